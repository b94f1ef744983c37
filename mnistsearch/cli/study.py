import contextlib
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

import click

from mnistsearch.cli import options, output, tables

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
    address = _dashboard(study)
    if form == "json":
        output.print_json(_record(study) | {"dashboard": address})
    else:
        hint = "" if study.store.location.compose else " (once `mnistsearch dashboard` runs)"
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
                    output.percent(r["best"] and r["best"]["val_accuracy"]),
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
    study = options.open_study(name, storage)
    record, status, settings = _record(study), study.status(), study.settings
    if form == "json":
        output.print_json(record)
        return
    best, summary = record["best"], study.summary
    bounds = {"parameters": settings.budget, "macs": settings.max_macs, "bytes": settings.max_ram}
    output.print_fields(
        {
            "study": study.name,
            "state": status.state + (f": {status.fault}" if status.fault else ""),
            "store": study.store,
            "data": f"{summary['name']}, {study.task.shape}, {study.task.classes} classes",
            "budget": ", ".join(f"{n:,} {unit}" for unit, n in bounds.items() if n) or None,
            "families": ", ".join(settings.families) if settings.budget else None,
            "experiments": len(settings.experiments) or None,
            "seed": settings.seed,
            "progress": tables.progress(status),
            "trials": ", ".join(f"{number:,} {state}" for state, number in status.trials.items()),
            "workers": f"{status.workers} training processes alive",
            "best": best
            and f"{best['val_accuracy']:.2%} with {best['params']:,} parameters "
            f"(trial {best['trial']}); guessing scores {summary['commonest_accuracy']:.1%}",
        }
        | {f"trial {t.number}": f"{t.state}: {t.reason}" for t in study.troubles(REASONS)}
    )
    _warn_if_unserved(study)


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
@click.option("--yes", "-y", is_flag=True, help="Do not ask.")
@options.storage
def delete(name: str | None, yes: bool, storage: str | None) -> None:
    """Delete a study with its trials and models."""
    study = options.open_study(name, storage)
    if not yes:
        trials = study.status().trials["complete"]
        question = f"Delete {study.name}, with its {trials:,} complete trials and their models?"
        click.confirm(question, abort=True, err=True)
    study.delete()
    click.echo(f"Deleted {study.name}.")


@command.command("experiments")
@options.name
@options.scoring
@options.storage
@options.output_format()
def experiments_(name: str | None, storage: str | None, form: str, **scoring: bool) -> None:
    """Tabulate each experiment's accuracy over its seeds."""
    from mnistsearch.api.experiments import experiments
    from mnistsearch.core.errors import InputError

    study = options.open_study(name, storage)
    if not study.settings.experiments:
        raise InputError(f"study {study.name!r} has no experiments. List them in a study file.")
    records = experiments(study, test=scoring["test"], ensemble=scoring["ensemble"])
    tables.print_repeats("experiment", "name", records, form)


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
        "dataset": study.summary,
    }


def _dashboard(study: Study) -> str:
    from mnistsearch.store.location import DASHBOARD_FILE

    if study.store.location.compose and DASHBOARD_FILE.exists():
        return DASHBOARD_FILE.read_text(encoding="utf-8").strip()
    return "http://127.0.0.1:8080"


def _warn_if_unserved(study: Study) -> None:
    status = study.status()
    if status.state == "running" and not status.workers:
        output.say("No worker is alive on this store. Start one there with `mnistsearch worker`.")
