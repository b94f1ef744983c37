"""A study's books while its lock is held: its limits, its clock and its trials' states."""

from collections import Counter
from collections.abc import Iterable
from typing import Any

from sqlalchemy import ColumnElement, Connection, Row, delete, func, insert, select, update

from mnistsearch.core.settings import Settings
from mnistsearch.core.trials import Result
from mnistsearch.store import database, records
from mnistsearch.store.schema import models, studies, trials

STATES = ("waiting", "running", "complete", "pruned", "failed")
#: The origins that a study's limits bind. A refinement runs whatever the study's state.
LIMITED = ("sampled", "experiment")
#: How many times a candidate may be lost before it is pruned.
ATTEMPTS = 3

_KEPT = ("state", "fault", "exhausted", "trial_limit", "second_limit", "seconds", "draws")
_COPIED = ("origin", "family", "params", "macs", "ram", "candidate", "choices", "distributions")


class Counts(Counter[tuple[str, str]]):
    """Trials by state and origin."""

    def of(self, *states: str, origins: Iterable[str] = (*LIMITED, "refine")) -> int:
        return sum(self[state, origin] for origin in origins for state in states)


def count_trials(connection: Connection, study: int) -> Counts:
    groups = trials.c.state, trials.c.origin
    query = select(*groups, func.count()).where(trials.c.study == study).group_by(*groups)
    return Counts({(state, origin): count for state, origin, count in connection.execute(query)})


class Ledger:
    """Change the attributes freely: `close` writes them back."""

    state: str
    fault: str | None
    exhausted: bool
    trial_limit: int | None
    second_limit: float | None
    seconds: float
    draws: int

    def __init__(self, connection: Connection, row: Row[Any], now: float, settings: Settings):
        self.connection, self.now = connection, now
        self.study: int = row.id
        self._revision, self._samples = row.revision, settings.budget is not None
        self._counts: Counts | None = None
        for name in _KEPT:
            setattr(self, name, getattr(row, name))
        # Heartbeats pass through here, so a long silence means that nothing was training.
        self._silence = 3 * database.HEARTBEAT
        if row.clock is not None:
            self.seconds += min(max(now - row.clock, 0), self._silence)

    def close(self) -> None:
        running = self.counts.of("running", origins=LIMITED)
        if self.state == "running" and not running and self.done():
            self.state = "finished"
        alive = trials.c.seen > self.now - self._silence
        ticking = running and self.rows(
            trials.c.state == "running", trials.c.origin.in_(LIMITED), alive, limit=1
        )
        values = {name: getattr(self, name) for name in _KEPT}
        this = update(studies).where(studies.c.id == self.study)
        self.connection.execute(this.values(clock=self.now if ticking else None, **values))

    @property
    def counts(self) -> Counts:
        if self._counts is None:
            self._counts = count_trials(self.connection, self.study)
        return self._counts

    @property
    def seconds_left(self) -> float | None:
        return None if self.second_limit is None else self.second_limit - self.seconds

    @property
    def out_of_time(self) -> bool:
        return self.second_limit is not None and self.seconds >= self.second_limit

    @property
    def open(self) -> bool:
        """Whether trials within the limits may start."""
        return self.state == "running" and not self.out_of_time

    def has_room(self) -> bool:
        """Whether the study takes another sampled trial. A failed one gives its place back."""
        if not self._samples or self.exhausted:
            return False
        return self.trial_limit is None or self._placed() < self.trial_limit

    def done(self) -> bool:
        unfinished = self.counts.of("waiting", "running", origins=LIMITED)
        return self.out_of_time or not (unfinished or self.has_room())

    def extend(self, more_trials: int | None, more_seconds: float | None) -> None:
        if more_trials:
            self.trial_limit = (self.trial_limit or self._ended()) + more_trials
        elif more_seconds and self.trial_limit and self._ended() >= self.trial_limit:
            self.trial_limit = None
        if more_seconds:
            self.second_limit = max(self.second_limit or 0, self.seconds) + more_seconds
        elif more_trials and self.out_of_time:
            self.second_limit = None

    def rows(self, *where: ColumnElement[bool], limit: int | None = None) -> list[Row[Any]]:
        query = select(trials).where(trials.c.study == self.study, *where)
        return list(self.connection.execute(query.order_by(trials.c.number).limit(limit)))

    def add(self, columns: dict[str, Any]) -> int:
        """Add a waiting trial, and return its number."""
        last = select(func.max(trials.c.number)).where(trials.c.study == self.study)
        number = 0 if (highest := self.connection.scalar(last)) is None else highest + 1
        place = {"study": self.study, "number": number, "revision": self._revision}
        self.connection.execute(insert(trials), columns | place | {"state": "waiting"})
        self._counts = None
        return number

    def change(self, *where: ColumnElement[bool], **values: Any) -> None:
        these = update(trials).where(trials.c.study == self.study, *where)
        self.connection.execute(these.values(revision=self._revision, **values))
        self._counts = None

    def end(self, row: Row[Any], state: str, **values: Any) -> None:
        this = trials.c.number == row.number
        self.change(this, state=state, ended=self.now, lease=None, **values)

    def cancel(self, *where: ColumnElement[bool]) -> None:
        for row in self.rows(trials.c.state.in_(["waiting", "running"]), *where):
            self.end(row, "pruned", reason="cancelled")

    def hand_back(self, row: Row[Any]) -> None:
        cleared = dict.fromkeys(["lease", "started", "host", "device"])
        self.change(trials.c.number == row.number, state="waiting", **cleared)

    def lose(self, row: Row[Any], reason: str) -> None:
        """Fail a trial and queue its candidate again, or prune it after its last attempt."""
        if row.losses + 1 >= ATTEMPTS:
            self.end(row, "pruned", reason=f"lost {ATTEMPTS} times: {reason}")
        else:
            self.end(row, "failed", reason=reason)
            self.add({name: getattr(row, name) for name in _COPIED} | {"losses": row.losses + 1})

    def complete(self, row: Row[Any], result: Result, model: bytes) -> None:
        """Record a result, moving its family's front and the kept models in the same step."""
        rivals = self.connection.execute(
            select(trials.c.number, trials.c.origin, trials.c.params, trials.c.val_accuracy).where(
                trials.c.study == self.study, trials.c.leads, trials.c.family == row.family
            )
        ).all()
        accuracy = result.val_accuracy
        leads = not any(r.params <= row.params and r.val_accuracy >= accuracy for r in rivals)
        self.end(row, "complete", leads=leads, **records.result_columns(result))
        if leads or row.origin != "sampled":
            kept = {"study": self.study, "number": row.number, "data": model}
            self.connection.execute(insert(models), kept)
        beaten = [r for r in rivals if r.params >= row.params and r.val_accuracy <= accuracy]
        if leads and beaten:
            self.change(trials.c.number.in_([r.number for r in beaten]), leads=False)
            dropped = models.c.number.in_([r.number for r in beaten if r.origin == "sampled"])
            self.connection.execute(delete(models).where(models.c.study == self.study, dropped))

    def _ended(self) -> int:
        return self.counts.of("complete", "pruned", origins=["sampled"])

    def _placed(self) -> int:
        return self._ended() + self.counts.of("waiting", "running", origins=["sampled"])
