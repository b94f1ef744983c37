import contextlib
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

import click

from mnistsearch.cli import options, output, tables
from mnistsearch.cli.dashboard import running_address
from mnistsearch.core.errors import InputError
from mnistsearch.core.metrics import METRICS
from searchspace.costs import worded

if TYPE_CHECKING:
    from mnistsearch.store import Study

#: How many of a study's latest pruned and failed trials `show` explains.
REASONS = 3


@click.group("study")
def command() -> None:
    """Queue studies for workers, and manage them."""


@command.command()
@options.settings
@options.storage
@options.output_format()
def create(storage: str | None, form: str, **settings: Any) -> None:
    """Check the images and queue a study."""
    from mnistsearch.api.studies import create_study

    study = create_study(storage=storage, **settings)
    tables.describe_data(study)
    running = running_address(study.store.location)
    address = running or "http://127.0.0.1:8080"
    if form == "json":
        output.print_json(_record(study) | {"dashboard": address})
    else:
        hint = "" if running else " (once `mnistsearch dashboard` runs)"
        output.print_fields(
            {"study": study.name, "store": study.store, "dashboard": address + hint}
        )
    _warn_if_unserved(study)


@command.command("list")
@options.storage
@options.output_format()
def list_(storage: str | None, form: str) -> None:
    """List the studies, oldest first."""
    from mnistsearch.store import Store, StudyGone

    store, records = Store(storage, create=False), []
    for study in store.studies():
        with contextlib.suppress(StudyGone):
            records.append(_record(study))
    if form == "json":
        output.print_json(records)
    elif records:
        output.print_table(
            ["name", "state", "data", "budget", "complete", "best", "created"],
            (
                [
                    *(r["name"], r["state"], r["dataset"]["name"], output.count(r["budget"])),
                    output.count(r["trials"]["complete"]),
                    output.percent(r["best"] and r["best"]["val_score"]),
                    r["created"][:16].replace("T", " "),
                ]
                for r in records
            ),
        )
    output.say(f"Store: {store}" if records else f"There is no study in {store}.")
    if store.location.other:
        output.say(store.location.other)


@command.command()
@options.name
@options.storage
@options.output_format()
def show(name: str | None, storage: str | None, form: str) -> None:
    """Show a study's settings and progress."""
    from mnistsearch.api.studies import findings

    study = options.open_study(name, storage)
    record, status, settings = _record(study), study.status(), study.settings
    found = findings(study)
    if form == "json":
        output.print_json(record | {"findings": found})
        return
    best, summary = record["best"], study.summary
    bounds = study.space.bounds if study.space else {}
    guess = 1 / study.task.classes if study.metric == "balanced" else summary["commonest_accuracy"]
    output.print_fields(
        {
            "study": study.name,
            "state": status.state + (f": {status.fault}" if status.fault else ""),
            "store": study.store,
            "data": f"{summary['name']}, {study.task.shape}, {study.task.classes} classes",
            "budget": ", ".join(worded(*bound) for bound in bounds.items()) or None,
            "board": study.board,
            "ranked by": METRICS[study.metric],
            "families": ", ".join(settings.families) if settings.budget else None,
            "sampler": settings.sampler if settings.budget else None,
            "from": settings.from_study,
            "experiments": len(settings.experiments) or None,
            "seed": settings.seed,
            "progress": tables.progress(status),
            "trials": ", ".join(f"{number:,} {state}" for state, number in status.trials.items()),
            "workers": f"{status.workers} training processes alive",
            "best": best
            and f"{best['val_score']:.2%} with {best['params']:,} parameters "
            f"(trial {best['trial']}); guessing scores {guess:.1%}",
        }
        | {f"trial {t.number}": f"{t.state}: {t.reason}" for t in study.troubles(REASONS)}
    )
    if space := record["space"]:
        click.echo()
        rows = ((name, ", ".join(map(str, values)).lower()) for name, values in space.items())
        output.print_table(["space", "values"], rows)
    if lines := tables.finding_lines(found):
        output.print_lines(["", *lines])
    _warn_if_unfinished(study)
    _warn_if_unserved(study)


@command.command()
@options.name
@click.option(
    "--architecture", required=True, metavar="A", help="Such as 'conv8 maxpool sep10 gap'."
)
@click.option("--seed", type=int, metavar="S", help="[default: the study's]")
@options.recipe
@options.storage
@options.output_format()
def enqueue(
    name: str | None,
    architecture: str,
    seed: int | None,
    storage: str | None,
    form: str,
    **recipe: Any,
) -> None:
    """Queue a network of your own in a study, ahead of the sampled ones."""
    from mnistsearch.api.studies import enqueue
    from mnistsearch.store.commands import typed

    study = options.open_study(name, storage)
    given = {key: value for key, value in recipe.items() if value is not None}
    number = enqueue(study, architecture=architecture, recipe=given, seed=seed)
    params, status = study.trial(number).params, study.status()
    if form == "json":
        output.print_json({"study": study.name, "trial": number, "params": params})
    else:
        click.echo(f"Queued trial {number} in {study.name}, with {params:,} parameters.")
    if status.state == "stopped" or not status.workers:
        output.say(f"To train it here: {typed(study, 'search --resume')}")


@command.command()
@options.name
@options.storage
def stop(name: str | None, storage: str | None) -> None:
    """Start no more trials. Those under way finish."""
    study = options.open_study(name, storage)
    study.stop()
    status = study.status()
    running = f" Trials still finishing: {status.trials['running']}." * bool(
        status.trials["running"]
    )
    click.echo(f"{study.name} is {status.state}.{running}")


@command.command()
@options.name
@options.limits
@options.storage
def resume(
    name: str | None, trials: int | None, minutes: float | None, storage: str | None
) -> None:
    """Let a study go on, adding to its limits."""
    study = options.open_study(name, storage)
    study.resume(trials=trials, minutes=minutes)
    click.echo(f"{study.name} is running: {tables.progress(study.status())}.")
    _warn_if_unserved(study)


@command.command()
@options.name
@click.option("--yes", "-y", is_flag=True, help="Do not ask. It needs the NAME.")
@options.storage
def delete(name: str | None, yes: bool, storage: str | None) -> None:
    """Delete a study with its trials and models."""
    from mnistsearch.store import Store, StoreError

    if yes and name is None:
        raise InputError(
            "--yes needs the name of the study to delete. See `mnistsearch study list`."
        )
    store = Store(storage, create=False)
    row, held = store.find(name), "trials"
    if not yes:
        with contextlib.suppress(StoreError):  # a damaged study can be deleted too
            held = f"{store.study(row.study_name).status().trials['complete']:,} complete trials"
        question = f"Delete {output.plain(row.study_name)}, with its {held} and their models?"
        click.confirm(question, abort=True, err=True)
    store.delete(row.uuid)
    click.echo(output.plain(f"Deleted {row.study_name}."))


@command.command("experiments")
@options.name
@options.scoring
@options.storage
@options.output_format()
def experiments_(name: str | None, storage: str | None, form: str, **scoring: bool) -> None:
    """Tabulate each experiment's accuracy over its seeds."""
    from mnistsearch.api.experiments import experiments

    study = options.open_study(name, storage)
    if not study.settings.experiments:
        raise InputError(f"study {study.name!r} has no experiments. List them in a study file.")
    records = experiments(study, test=scoring["test"], ensemble=scoring["ensemble"])
    tables.print_repeats("experiment", "name", records, form)
    _warn_if_unfinished(study)


def _record(study: Study) -> dict[str, Any]:
    from mnistsearch.api.studies import front

    points = front(study, overall=True)
    return {
        "name": study.name,
        "budget": study.settings.budget,
        **asdict(study.status()),
        "best": points[-1] if points else None,
        "created": study.created.astimezone().isoformat(timespec="seconds"),
        "store": str(study.store),
        "settings": study.settings.to_dict(),
        "space": study.space and study.space.ranges,
        "dataset": study.summary,
    }


def _warn_if_unfinished(study: Study) -> None:
    from mnistsearch.api.studies import unfinished_experiments

    if (
        study.settings.experiments
        and study.status().state == "finished"
        and (which := unfinished_experiments(study))
    ):
        output.say(which)


def _warn_if_unserved(study: Study) -> None:
    status = study.status()
    if status.state == "running" and not status.workers:
        output.say("No worker is alive on this store. Start one there with `mnistsearch worker`.")
