from typing import TYPE_CHECKING, Any

import click

from mnistsearch.cli import options, output, tables

if TYPE_CHECKING:
    from mnistsearch.store import Study


@click.command("search")
@options.settings
@options.processes
@click.option("--resume", is_flag=True, help="Go on with the study NAME, or with the newest.")
@click.argument("study", metavar="[NAME]", required=False)
@options.storage
@options.output_format("csv")
def command(
    study: str | None,
    resume: bool,
    workers: int | None,
    device: str,
    storage: str | None,
    form: str,
    **settings: Any,
) -> None:
    """Search on this machine, and print the front.

    With neither --trials nor --minutes it trains for five minutes. With --resume, those two
    add to the study's limits.
    """
    from mnistsearch.api.search import resume_search, run_search
    from mnistsearch.cli.progress import Progress

    given = {key: value for key, value in settings.items() if value is not None}
    if study is not None and not resume:
        raise click.UsageError(f"unexpected {study!r}. Did you mean --file, --name or --resume?")
    if resume:
        given["study"] = given.pop("name", study)
        if given.keys() - {"study", "trials", "minutes"}:
            raise click.UsageError(
                "a study keeps its settings. --resume adds --trials or --minutes."
            )
    run: Any = resume_search if resume else run_search
    progress = Progress(introduce=True)
    try:
        with progress:
            done = run(storage=storage, workers=workers, device=device, watch=progress, **given)
    except KeyboardInterrupt:
        if progress.study:
            _conclude(progress.study, form)
        raise
    _conclude(done, form)


def _conclude(study: Study, form: str) -> None:
    from mnistsearch.api.studies import findings, front
    from mnistsearch.store.commands import typed

    status, points = study.status(), front(study)
    output.say(f"\n{study.name} is {status.state}: {tables.progress(status)}.")
    if status.exhausted:
        output.say("Every candidate that fits has been tried.")
    tables.print_front(study, points, form)
    if status.trials["complete"] and not points:
        output.say("No complete trial is within the study's limits, so the front is empty.")
    if lines := tables.finding_lines(findings(study)):
        output.say("\n".join(["", *lines]))
    steps = []
    if study.settings.experiments:
        steps.append(("study experiments", "", "compare the experiments"))
    if points:
        form = "c" if study.board else "keras"
        steps.append(
            ("export", f"--as {form} --out model", "the best model; --help has more forms")
        )
        steps.append(("refine", "", "train the best for longer"))
        steps.append(("report", "--out report.html", "all of it on one page"))
    if status.state == "stopped":
        steps.append(("search --resume", "", "go on"))
    elif status.trials["waiting"] and not study.settings.budget:
        steps.append(("search --resume", "--minutes 10", "run the rest"))
    elif study.settings.budget and not status.exhausted:
        steps.append(("search --resume", "--minutes 10", "search further"))
    rows = [("", typed(study, name, rest), f"# {why}") for name, rest, why in steps]
    output.say("\n".join(["\nNext:", *output.table(("", "", ""), rows)[1:]]))
