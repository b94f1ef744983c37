"""Progress on standard error: redrawn in place on a terminal, and as log lines elsewhere."""

import contextlib
import logging
import os
import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, Self

from mnistsearch.cli import output, tables

if TYPE_CHECKING:
    from mnistsearch.store import Study
    from mnistsearch.workers.supervisor import Job

#: The most trials under way that a terminal lists.
SHOWN_JOBS = 8


class _Lines(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        output.say(self.format(record))


@contextlib.contextmanager
def logs(level: int = logging.INFO, form: str = "%(message)s") -> Iterator[None]:
    logger, handler = logging.getLogger("mnistsearch"), _Lines()
    handler.setFormatter(logging.Formatter(form, "%Y-%m-%d %H:%M:%S"))
    logger.setLevel(logging.DEBUG if os.environ.get("MNISTSEARCH_DEBUG") else level)
    logger.addHandler(handler)
    try:
        yield
    finally:
        logger.removeHandler(handler)


class Progress:
    """A watcher for `run_search` and `refine`. It remembers the study that it was shown."""

    def __init__(self, *, introduce: bool) -> None:
        self.study: Study | None = None
        self._introduce = introduce
        self._terminal = sys.stderr.isatty() and os.environ.get("TERM") != "dumb"
        self._stack = contextlib.ExitStack()
        self._live: Any = None
        self._complete = -1
        self._front: list[dict[str, Any]] = []

    def __enter__(self) -> Self:
        self._stack.enter_context(logs(logging.WARNING if self._terminal else logging.INFO))
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def __call__(self, study: Study, jobs: list[Job]) -> None:
        from mnistsearch.api.studies import front

        first, self.study = self.study is None, study
        if first and self._introduce:
            tables.describe_data(study)
            output.say(
                f"Study {study.name} in {study.store}. Ctrl-C stops it and keeps the results."
            )
        status = study.status()
        headline = f"{study.name}: {tables.progress(status)}"
        if status.trials["waiting"]:
            headline += f", {status.trials['waiting']:,} waiting"
        if status.trials["complete"] != self._complete:
            self._complete, before, self._front = (
                status.trials["complete"],
                self._front,
                front(study),
            )
            if self._front != before and not self._terminal:
                points = (f"{p['params']}: {p['val_score']:.2%}" for p in self._front)
                output.say(f"{headline}. Front: {', '.join(points)}")
        if self._terminal:
            self._draw(study, headline, jobs)

    def _draw(self, study: Study, headline: str, jobs: list[Job]) -> None:
        from rich.console import Console
        from rich.live import Live
        from rich.text import Text

        if self._live is None:
            live = Live(console=Console(stderr=True), auto_refresh=False, transient=True)
            self._live = self._stack.enter_context(live)
        lines = [headline, *map(_doing, jobs[:SHOWN_JOBS])]
        room = max(1, self._live.console.height - len(lines) - 3)
        if self._front:
            lines += ["", *tables.front_lines(study, self._front[-room:])]
        text = Text(output.plain("\n".join(lines)), no_wrap=True, overflow="ellipsis")
        text.stylize("bold", 0, len(headline))
        self._live.update(text, refresh=True)


def _doing(job: Job) -> str:
    claim = job.assignment.claim
    stage = f"epoch {job.epoch}/{job.epochs}" if job.epochs else "starting"
    return f"  trial {claim.number:<4} {stage:<14} {claim.candidate.architecture}"
