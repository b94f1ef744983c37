"""Trials on loan to workers. Each call is one transaction, and safe to repeat after an outage."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

from sqlalchemy import Row, delete, insert, select, update

from mnistsearch.core.trials import Candidate, Result
from mnistsearch.store import database, records
from mnistsearch.store.ledger import LIMITED, Ledger
from mnistsearch.store.schema import teachers, trials
from mnistsearch.store.study import Study

#: Seconds past a study's time, plus a tenth of that time, before running trials are taken back.
OVERRUN = 60.0
#: A study stops if this many sampled trials are pruned before any completes.
HOPELESS = 10
#: How far down the queue a worker looks for the trial that suits it best.
LOOK_AHEAD = 50


@dataclass(frozen=True)
class Lease:
    """Who trains a trial. The token serves for one trial only."""

    token: str
    host: str
    device: str


@dataclass(frozen=True)
class Claim:
    number: int
    candidate: Candidate
    seconds_left: float | None


@dataclass(frozen=True)
class Draw:
    """Leave to propose a candidate, with the number that seeds the proposal."""

    number: int
    seconds_left: float | None


def take(
    study: Study, lease: Lease, *, refinements_only: bool = False, wary: bool = False
) -> Claim | Draw | None:
    """Claim a waiting trial, or get leave to sample one; None if the study has no work to give.

    A wary worker takes a candidate that was lost before only if there is nothing else, so that
    it can tell a bad candidate from a fault of its own.
    """
    with study.writing() as ledger:
        if row := _held(ledger, lease.token):
            return _start(ledger, row, lease)
        limited = ledger.open and not refinements_only
        waiting = trials.c.state == "waiting"
        rows = ledger.rows(waiting, trials.c.origin == "refine", limit=LOOK_AHEAD)
        if limited and not rows:
            rows = ledger.rows(waiting, limit=LOOK_AHEAD)
        untrained = _teachers_in_training(ledger) if rows else {}

        def drawbacks(row: Row[Any]) -> tuple[bool, bool]:
            return wary and row.losses > 0, row.candidate["recipe"]["teacher"] in untrained

        row = min(rows, key=drawbacks, default=None)
        if (row is None or any(drawbacks(row))) and limited and ledger.has_room():
            ledger.draws += 1
            return Draw(ledger.draws - 1, ledger.seconds_left)
        return row and _start(ledger, row, lease)


def add(
    study: Study,
    lease: Lease,
    candidate: Candidate,
    choices: Mapping[str, Any],
    distributions: Mapping[str, str],
    *,
    known: int,
) -> Claim | None:
    """Start a proposal that was made from the first `known` trials. Distributions are JSON.

    None if other workers have meanwhile filled the study, or proposed the same.
    """
    columns = records.candidate_columns(candidate, study.task)
    with study.writing() as ledger:
        if row := _held(ledger, lease.token):
            return _start(ledger, row, lease)
        if not (ledger.open and ledger.has_room()):
            return None
        for row in ledger.rows(trials.c.number >= known, trials.c.params == columns["params"]):
            rival = records.read_candidate(row.candidate)
            if (rival.architecture, rival.recipe) == (candidate.architecture, candidate.recipe):
                return None
        number = ledger.add(columns | {"choices": choices, "distributions": distributions})
        return _start(ledger, ledger.rows(trials.c.number == number)[0], lease)


def exhaust(study: Study) -> None:
    with study.writing() as ledger:
        ledger.exhausted = True


def complete(study: Study, token: str, result: Result, model: bytes) -> bool:
    """False if the lease has ended, as with `prune` and `lose`."""
    with study.writing() as ledger:
        if row := _held(ledger, token):
            ledger.complete(row, result, model)
        return bool(row)


def prune(study: Study, token: str, reason: str) -> bool:
    with study.writing() as ledger:
        if row := _held(ledger, token):
            ledger.end(row, "pruned", reason=reason)
            pruned = ledger.counts.of("pruned", origins=["sampled"])
            hopeless = row.origin == "sampled" and pruned == HOPELESS
            if hopeless and ledger.open and not ledger.counts.of("complete"):
                ledger.state = "stopped"
                ledger.fault = f"its first {HOPELESS} trials were all pruned; the last: {reason}"
        return bool(row)


def lose(study: Study, token: str, reason: str) -> bool:
    with study.writing() as ledger:
        if row := _held(ledger, token):
            ledger.lose(row, reason)
        return bool(row)


def hand_back(study: Study, token: str) -> None:
    with study.writing() as ledger:
        if row := _held(ledger, token):
            ledger.hand_back(row)


def record(study: Study, candidate: Candidate, result: Result, model: bytes) -> int:
    """Add a trial that was trained elsewhere, and return its number."""
    with study.writing() as ledger:
        number = ledger.add(records.candidate_columns(candidate, study.task))
        ledger.change(trials.c.number == number, started=ledger.now)
        ledger.complete(ledger.rows(trials.c.number == number)[0], result, model)
        return number


def beat(study: Study, tokens: Collection[str]) -> set[str]:
    """Renew these leases, and return those that still hold."""
    with study.writing() as ledger:
        held = trials.c.state == "running", trials.c.lease.in_(tokens)
        limit = ledger.second_limit
        if limit is not None and ledger.seconds > 1.1 * limit + OVERRUN:
            for row in ledger.rows(*held, trials.c.origin.in_(LIMITED)):
                ledger.hand_back(row)
        ledger.connection.execute(update(trials).where(*held).values(seen=ledger.now))
        return set(ledger.connection.scalars(select(trials.c.lease).where(*held)))


def sweep(study: Study, at: float) -> list[int]:
    """Fail the trials that had gone a whole grace without a heartbeat at that time."""
    with study.writing() as ledger:
        stale = ledger.rows(trials.c.state == "running", trials.c.seen < at - database.GRACE)
        for row in stale:
            ledger.lose(row, f"its worker on {row.host} stopped answering")
        return [row.number for row in stale]


def teacher(study: Study, architecture: str) -> bytes | None:
    this = teachers.c.study == study.id, teachers.c.architecture == architecture
    with study.reading() as (connection, _):
        return connection.scalar(select(teachers.c.data).where(*this))


def claim_teacher(study: Study, token: str, architecture: str) -> bool:
    """Whether this lease's holder is the one to train the teacher. The duty ends with the lease."""
    this = teachers.c.study == study.id, teachers.c.architecture == architecture
    with study.writing() as ledger:
        trained = select(teachers.c.study).where(*this, teachers.c.data.is_not(None))
        if ledger.connection.scalar(trained) or not _held(ledger, token):
            return False
        if _teachers_in_training(ledger).get(architecture, token) != token:
            return False
        ledger.connection.execute(delete(teachers).where(*this))
        claim = {"study": study.id, "architecture": architecture, "lease": token}
        ledger.connection.execute(insert(teachers), claim)
        return True


def keep_teacher(study: Study, token: str, model: bytes) -> None:
    with study.writing() as ledger:
        this = update(teachers).where(teachers.c.study == study.id, teachers.c.lease == token)
        ledger.connection.execute(this.values(data=model, lease=None))


def _teachers_in_training(ledger: Ledger) -> dict[str, str]:
    """The lease of each one's trainer, by architecture."""
    running = select(trials.c.lease).where(trials.c.state == "running")
    query = select(teachers.c.architecture, teachers.c.lease).where(
        teachers.c.study == ledger.study, teachers.c.lease.in_(running)
    )
    return {row.architecture: row.lease for row in ledger.connection.execute(query)}


def _held(ledger: Ledger, token: str) -> Row[Any] | None:
    return next(iter(ledger.rows(trials.c.state == "running", trials.c.lease == token)), None)


def _start(ledger: Ledger, row: Row[Any], lease: Lease) -> Claim:
    holder = {"lease": lease.token, "host": lease.host, "device": lease.device}
    times = {"started": ledger.now, "seen": ledger.now}
    ledger.change(trials.c.number == row.number, state="running", **holder, **times)
    seconds_left = ledger.seconds_left if row.origin in LIMITED else None
    return Claim(row.number, records.read_candidate(row.candidate), seconds_left)
