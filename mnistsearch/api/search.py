"""Run workers on this machine, for one study or for a whole store.

Each function starts its training processes before it imports anything heavy, so that they load
the back end while the store is opened and the images are read.
"""

import contextlib
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mnistsearch.api.study_file import read_settings
from mnistsearch.core.errors import MnistsearchError
from mnistsearch.workers.processes import Pool

if TYPE_CHECKING:
    from mnistsearch.store import Study
    from mnistsearch.workers.supervisor import Job

#: Called at the start and then every second, with the trials under way on this machine.
Watcher = Callable[["Study", list["Job"]], object]


def run_search(
    file: str | Path | None = None,
    *,
    storage: str | None = None,
    workers: int | None = None,
    device: str = "auto",
    watch: Watcher | None = None,
    **options: Any,
) -> "Study":
    """Create a study and train here until it ends. The options are a study file's keys.

    An interruption stops the study, and keeps what is done.
    """
    settings = read_settings(file, **options)
    with Pool(device, workers) as pool:
        from mnistsearch.api.studies import create_study

        pool.check()
        return _see_through(create_study(settings, storage=storage), pool, watch)


def resume_search(
    study: "Study | str | None" = None,
    *,
    trials: int | None = None,
    minutes: float | None = None,
    storage: str | None = None,
    workers: int | None = None,
    device: str = "auto",
    watch: Watcher | None = None,
) -> "Study":
    """Resume a study, adding to its limits, and train here until it ends."""
    with Pool(device, workers) as pool:
        from mnistsearch.api.studies import get_study

        study = get_study(study, storage=storage)
        pool.check()
        study.resume(trials=trials, minutes=minutes)
        return _see_through(study, pool, watch)


def work(
    *,
    storage: str | None = None,
    workers: int | None = None,
    device: str = "auto",
    until_idle: bool = False,
) -> None:
    """Serve every running study in turn, until interrupted or, if asked, until none is left."""
    with Pool(device, workers) as pool:
        from mnistsearch.store import Store
        from mnistsearch.workers.supervisor import Worker

        with Store(storage) as store:
            Worker(store, pool, until_idle=until_idle).run()


def serve(
    study: "Study", pool: Pool, watch: Watcher | None, refinements_only: bool = False
) -> None:
    """Train one study's trials until it has no more."""
    from mnistsearch.workers.supervisor import Worker

    worker = Worker(
        study.store, pool, study=study, until_idle=True, refinements_only=refinements_only
    )
    worker.run(lambda: watch and watch(study, worker.jobs()))


def _see_through(study: "Study", pool: Pool, watch: Watcher | None) -> "Study":
    try:
        if watch:
            watch(study, [])
        serve(study, pool, watch)
    except BaseException:
        with contextlib.suppress(MnistsearchError):
            study.stop()
        raise
    status = study.status()
    if status.fault:
        raise MnistsearchError(f"study {study.name!r} stopped: {status.fault}")
    if status.state == "finished" and not status.trials["complete"]:
        reasons = [trial.reason for trial in study.history() if trial.reason]
        cause = f"The last: {reasons[-1]}" if reasons else "Give it more --minutes."
        raise MnistsearchError(f"no trial of study {study.name!r} completed. {cause}")
    return study
