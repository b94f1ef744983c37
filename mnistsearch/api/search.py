"""Run workers on this machine, for one study or for a whole store.

Each function starts its training processes before it imports anything heavy, so that they load
the back end while the store is opened and the images are read.
"""

import contextlib
import logging
import time
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mnistsearch.api.study_file import read_request
from mnistsearch.core.deadlines import minutes_for
from mnistsearch.core.errors import InputError, MnistsearchError
from mnistsearch.system.signals import interrupted_once
from mnistsearch.workers.processes import Pool

if TYPE_CHECKING:
    from optuna.samplers import BaseSampler

    from mnistsearch.store import Study
    from mnistsearch.workers.supervisor import Job

#: Called at the start and then every second, with the trials under way on this machine.
Watcher = Callable[["Study", list["Job"]], object]

#: About how many seconds the back end takes to start, and the smallest run to compile and score.
STARTING, LEAST_RUN = 3.0, 4.0
#: About how many bytes of images a second are stored, fetched and laid out for training.
IMAGE_BYTES_A_SECOND = 100e6

log = logging.getLogger(__name__)


def run_search(
    file: str | Path | None = None,
    *,
    sampler: "str | BaseSampler | None" = None,
    storage: str | None = None,
    workers: int | None = None,
    device: str = "auto",
    watch: Watcher | None = None,
    **options: Any,
) -> "Study":
    """Create a study and train here until it ends. The options are a study file's keys.

    `sampler` is a name, or any Optuna sampler for this call's workers. The minutes count from the
    call. An interruption stops the study, and keeps what is done.
    """
    started = time.monotonic()
    own = None if isinstance(sampler, str) else _checked_sampler(sampler)
    request = read_request(file, storage=storage, sampler=None if own else sampler, **options)
    with interrupted_once(), Pool(device, workers) as pool:
        from mnistsearch.api.studies import checked_images, store_study

        pool.check()
        dataset = checked_images(request)
        _check_time(request.settings.minutes, started, dataset.summary())
        return _see_through(store_study(request, dataset, storage), pool, watch, own, started)


def resume_search(
    study: "Study | str | None" = None,
    *,
    trials: int | None = None,
    minutes: float | None = None,
    sampler: "BaseSampler | None" = None,
    storage: str | None = None,
    workers: int | None = None,
    device: str = "auto",
    watch: Watcher | None = None,
) -> "Study":
    """Resume a study, adding to its limits, and train here until it ends."""
    started, own = time.monotonic(), _checked_sampler(sampler)
    with interrupted_once(), Pool(device, workers) as pool:
        from mnistsearch.api.studies import get_study

        study = get_study(study, storage=storage)
        pool.check()
        study.resume(trials=trials, minutes=minutes)
        return _see_through(study, pool, watch, own, started)


def work(
    *,
    sampler: "BaseSampler | None" = None,
    storage: str | None = None,
    workers: int | None = None,
    device: str = "auto",
    until_idle: bool = False,
) -> None:
    """Serve every running study in turn, until interrupted or, if asked, until none is left."""
    own = _checked_sampler(sampler)
    with interrupted_once(), Pool(device, workers) as pool:
        from mnistsearch.store import Store
        from mnistsearch.workers.supervisor import Worker

        with Store(storage) as store:
            Worker(store, pool, until_idle=until_idle, sampler=own).run()


def serve(study: "Study", pool: Pool, watch: Watcher | None, **options: Any) -> None:
    """Train one study's trials until it has no more. The options are the `Worker`'s."""
    from mnistsearch.workers.supervisor import Worker

    worker = Worker(study.store, pool, study=study, until_idle=True, **options)
    worker.run(lambda: watch and watch(study, worker.jobs()))


def _checked_sampler(sampler: object) -> "BaseSampler | None":
    if sampler is None:
        return None
    from optuna.samplers import BaseSampler

    if not isinstance(sampler, BaseSampler):
        raise InputError(f"{sampler!r} is no Optuna sampler. Give one such as TPESampler(seed=0).")
    return sampler


def _check_time(minutes: float | None, started: float, summary: dict[str, Any]) -> None:
    """Refuse a time limit that reading the images has left no room in."""
    from mnistsearch.store.progress import promised

    height, width, channels = summary["shape"]
    copying = sum(summary["counts"].values()) * height * width * channels / IMAGE_BYTES_A_SECOND
    needed = max(time.monotonic() - started + copying, STARTING) + LEAST_RUN
    if minutes and needed > promised(60 * minutes) + 3:
        raise InputError(
            f"reading these images and training one model takes about {needed:.0f} seconds. "
            f"Give --minutes {minutes_for(needed)} or more."
        )


def _see_through(
    study: "Study", pool: Pool, watch: Watcher | None, sampler: "BaseSampler | None", started: float
) -> "Study":
    """Train until the study ends. A fault of this machine leaves it running, for other workers."""
    from mnistsearch.api.studies import unfinished_experiments
    from mnistsearch.store import queue

    try:
        queue.attend(study, time.monotonic() - started)
        if watch:
            watch(study, [])
        serve(study, pool, watch, attending=True, sampler=sampler)
    except KeyboardInterrupt:
        with contextlib.suppress(MnistsearchError):
            study.stop()
        raise
    status = study.status()
    if status.fault:
        raise MnistsearchError(f"study {study.name!r} stopped: {status.fault}")
    if status.state == "finished" and (unfinished := unfinished_experiments(study)):
        log.warning("%s", unfinished)
    if status.state == "finished" and not status.trials["complete"]:
        raise MnistsearchError(f"no trial of study {study.name!r} completed. {_cause(study)}")
    return study


def _cause(study: "Study") -> str:
    if needs := [trial.needs for trial in study.waiting() if trial.needs]:
        return f"The quickest needs more time: resume with --minutes {minutes_for(min(needs))}."
    last = study.troubles(1)
    return f"The last: {last[0].reason}" if last else "Give it more --minutes."
