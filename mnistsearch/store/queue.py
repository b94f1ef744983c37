"""Trials on lease to workers. Each call is one transaction, and safe to repeat after an outage."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import Any

from sqlalchemy import ColumnElement, Row, func, select, update

from mnistsearch.core.trials import Candidate, Delivery, Result
from mnistsearch.store import database, optuna_tables, teachers
from mnistsearch.store.optuna_tables import Record
from mnistsearch.store.progress import LIMITED
from mnistsearch.store.schema import queue
from mnistsearch.store.study import Study
from mnistsearch.store.transaction import ATTEMPTS, Transaction

#: A study stops once this many sampled trials are pruned before any completes.
HOPELESS = 10
#: How far down the queue a worker looks for the trial that suits it best.
LOOK_AHEAD = 50


@dataclass(frozen=True)
class Lease:
    """Who trains a trial. The token serves once: for one trial, or for one cohort."""

    token: str
    host: str
    device: str


@dataclass(frozen=True)
class Claim:
    """A trial that is now the worker's to train."""

    number: int
    candidate: Candidate
    seconds_left: float | None
    #: The study has no model yet.
    first: bool


@dataclass(frozen=True)
class Draw:
    """Permission to sample a candidate."""

    #: Counts the study's draws, and so seeds this one.
    number: int
    seconds_left: float | None
    trials_left: int | None
    #: The study's limits on trials and on seconds.
    limits: tuple[int | None, float | None]
    #: The training processes that serve the study.
    workers: int
    #: The trial to sample for: a blank one, or one that was queued through Optuna.
    draft: Record
    enqueued: bool


def take(
    study: Study, lease: Lease, *, refinements_only: bool = False, cautious: bool = False
) -> Claim | Draw | None:
    """Claim a waiting trial, or get permission to sample one; None if the study has no work.

    A cautious worker takes a candidate that was lost before only if there is nothing else, so
    that it can tell a bad candidate from a fault of its own.
    """
    with study.writing() as transaction:
        if (row := _held(transaction, lease.token)) and (claim := _start(transaction, row, lease)):
            return claim
        while True:
            progress = transaction.recount()
            limited = progress.open and not refinements_only
            rows = _waiting(transaction, limited)
            untrained = teachers.in_training(transaction) if rows else {}
            ranked = [((cautious and r.losses > 0, r.teacher in untrained), r) for r in rows]
            drawbacks, row = min(ranked, key=lambda pair: pair[0], default=([True], None))
            if any(drawbacks) and limited and progress.has_room:
                return _draw(transaction)
            if row is None:
                return None
            if transaction.is_ours(row) and (claim := _start(transaction, row, lease)):
                return claim


def add(
    study: Study,
    lease: Lease,
    candidate: Candidate,
    draft: Record,
    *,
    adopt: bool = False,
    known: int | None = None,
) -> Claim | None:
    """Start a sampled candidate, as a new trial or as the one of the draft's number.

    None if other workers have meanwhile filled the study, or have started the same candidate in a
    trial numbered `known` or higher.
    """
    with study.writing() as transaction:
        if row := _held(transaction, lease.token):
            return _start(transaction, row, lease)
        if not (transaction.progress.open and transaction.progress.has_room):
            return None
        if adopt:
            if not transaction.adopt(number := draft.number, candidate, draft):
                return None
        elif known is not None and _has_twin(transaction, candidate, known):
            return None
        else:
            [number] = transaction.add([candidate], [draft])
        return _start(transaction, transaction.row(number), lease)


def fill_cohort(
    study: Study,
    lease: Lease,
    room: int,
    joins: Callable[[Candidate], bool],
    sampled: Sequence[tuple[Candidate, Record]] = (),
) -> list[Claim]:
    """Put more trials on a lease that holds one, up to `room`, and return all that it holds.

    Waiting trials that may join come first, and then the sampled ones, as far as the limits allow.
    """
    with study.writing() as transaction:
        if len(held := _cohort(transaction, lease.token)) == 1:
            [leader], progress = held, transaction.progress
            same = queue.c.origin == leader.origin, queue.c.family == leader.family
            # A trial's last attempt is made alone, so that no other can be the cause of its loss.
            fresh = (
                queue.c.state == "waiting",
                queue.c.losses < ATTEMPTS - 1,
                queue.c.needs.is_(None),
            )
            if leader.losses < ATTEMPTS - 1 and (progress.open or leader.origin not in LIMITED):
                for row in transaction.rows(*same, *fresh, limit=room + LOOK_AHEAD):
                    trial = transaction.trial(row) if len(held) < room else None
                    if trial and joins(trial.candidate) and transaction.is_ours(row):
                        held.append(row)
                new = (
                    sampled[: room - len(held)][: progress.trials_left] if progress.has_room else ()
                )
                numbers = transaction.add([each for each, _ in new], [draft for _, draft in new])
                held += transaction.rows(queue.c.number.in_(numbers))
        return [claim for row in held if (claim := _start(transaction, row, lease))]


def reject(study: Study, number: int, reason: str) -> None:
    """Fail a trial that was queued through Optuna with parameters that the space lacks."""
    with study.writing() as transaction:
        if number in transaction.foreign_waiting():
            transaction.tell(number, "failed", {"reason": reason})


def exhaust(study: Study) -> None:
    with study.writing() as transaction:
        transaction.progress.exhausted = True


def complete(study: Study, token: str, number: int, delivery: Delivery) -> bool:
    """False if the lease has ended, as with `prune` and `lose`.

    An experiment that the deadline cut short is queued again, to be run whole when there is time.
    """
    with study.writing() as transaction:
        for row in (held := _cohort(transaction, token, queue.c.number == number)):
            transaction.complete(row, delivery)
            if delivery.result.uncut_seconds and row.origin == "experiment":
                transaction.queue_again(row, needs=delivery.result.uncut_seconds)
        return bool(held)


def prune(study: Study, token: str, number: int, reason: str) -> bool:
    with study.writing() as transaction:
        for row in (held := _cohort(transaction, token, queue.c.number == number)):
            transaction.end(row, "pruned", reason)
            _stop_if_hopeless(transaction, reason)
        return bool(held)


def lose(study: Study, token: str, reason: str) -> bool:
    """Fail the lease's trials, and queue their candidates again."""
    with study.writing() as transaction:
        for row in (held := _cohort(transaction, token)):
            transaction.lose(row, reason)
            _stop_if_hopeless(transaction, reason)
        return bool(held)


def hand_back(study: Study, token: str, needs: float | None = None) -> None:
    """Queue the lease's trials again. With `needs`, they wait for that many seconds to be left."""
    with study.writing() as transaction:
        for row in _cohort(transaction, token):
            transaction.hand_back(row, needs)


def record(study: Study, candidate: Candidate, result: Result, model: bytes) -> int:
    """Add a trial that was trained elsewhere, and return its number."""
    with study.writing() as transaction:
        [number] = transaction.add([candidate])
        transaction.complete(transaction.row(number), Delivery(candidate, result, model))
        return number


def attend(study: Study, spent: float) -> None:
    """Start the clock for a `search` command, which has already spent some seconds starting."""
    with study.writing() as transaction:
        progress = transaction.progress
        if not progress.counts.of("running", origins=LIMITED):
            progress.seconds += spent
        progress.attended = transaction.now


def beat(study: Study, tokens: Collection[str], *, attending: bool = False) -> set[str]:
    """Renew these leases, and return those that still hold."""
    with study.writing() as transaction:
        held = queue.c.study == study.uuid, queue.c.state == "running", queue.c.lease.in_(tokens)
        if attending:
            transaction.progress.attended = transaction.now
        if transaction.progress.overdue:
            # Other workers' too: one that was killed would keep the study from ending.
            late = transaction.rows(queue.c.state == "running", queue.c.origin.in_(LIMITED))
            for row in filter(transaction.is_ours, late):
                transaction.hand_back(row)
        transaction.connection.execute(update(queue).where(*held).values(seen=transaction.now))
        return set(transaction.connection.scalars(select(queue.c.lease).where(*held)))


def sweep(study: Study, at: float) -> list[int]:
    """Fail the trials that had gone a whole grace without a heartbeat at that time."""
    with study.writing() as transaction:
        silent = transaction.rows(queue.c.state == "running", queue.c.seen < at - database.GRACE)
        lost = list(filter(transaction.is_ours, silent))
        for row in lost:
            trial = transaction.trial(row)
            reason = f"its worker on {trial and trial.host} stopped answering"
            transaction.lose(row, reason)
            _stop_if_hopeless(transaction, reason)
        return [row.number for row in lost]


def _waiting(transaction: Transaction, limited: bool) -> list[Row[Any]]:
    """The head of the queue: refinements, or else the trials that there is time for."""
    waiting, progress = queue.c.state == "waiting", transaction.progress
    if progress.counts.of("waiting", origins=["refine"]):
        return transaction.rows(waiting, queue.c.origin == "refine", limit=LOOK_AHEAD)
    if not (limited and progress.counts.of("waiting")):
        return []
    left = progress.seconds_left
    in_time = [] if left is None else [func.coalesce(queue.c.needs, left) <= left]
    return transaction.rows(waiting, *in_time, limit=LOOK_AHEAD)


def _draw(transaction: Transaction) -> Draw:
    progress = transaction.progress
    progress.draws += 1
    enqueued = next(map(transaction.record, transaction.foreign_waiting()), None)
    draft = enqueued or Record(
        optuna_tables.next_number(transaction.connection, transaction.optuna_id)
    )
    left = progress.seconds_left, progress.trials_left
    limits = progress.trial_limit, progress.second_limit
    workers = transaction.study.count_workers(transaction.connection)
    return Draw(progress.draws - 1, *left, limits, workers, draft, bool(enqueued))


def _has_twin(transaction: Transaction, candidate: Candidate, known: int) -> bool:
    newer = [queue.c.number >= known]
    if not candidate.stage or candidate.stage.kind == "probe":  # others may have been pruned since
        newer.append(queue.c.params == candidate.architecture.params(transaction.study.task))
    rivals = map(transaction.trial, transaction.rows(*newer))
    return any(t and _work(t.candidate.as_queued) == _work(candidate) for t in rivals)


def _work(candidate: Candidate) -> object:
    """What no two trials should both do. Lengths that follow the clock differ between workers."""
    if (stage := candidate.stage) and stage.kind != "probe":
        starts = stage.kind == "long" or candidate.parent is None
        return (stage.plan, stage.lineage) if starts else (stage.kind, candidate.parent)
    return candidate.architecture, candidate.recipe


def _stop_if_hopeless(transaction: Transaction, reason: str) -> None:
    progress = transaction.recount()
    pruned = progress.counts.of("pruned", origins=["sampled"])
    if (
        pruned >= HOPELESS
        and progress.open
        and not progress.counts.of("complete", origins=["sampled"])
    ):
        progress.state = "stopped"
        progress.fault = f"its first {pruned} trials were all pruned; the last: {reason}"


def _held(transaction: Transaction, token: str) -> Row[Any] | None:
    return next(iter(_cohort(transaction, token)), None)


def _cohort(transaction: Transaction, token: str, *where: ColumnElement[bool]) -> list[Row[Any]]:
    rows = transaction.rows(queue.c.state == "running", queue.c.lease == token, *where)
    return list(filter(transaction.is_ours, rows))


def _start(transaction: Transaction, row: Row[Any], lease: Lease) -> Claim | None:
    if not (trial := transaction.trial(row)):
        transaction.end(row, "failed", "its stored record is damaged")
        return None
    if row.state == "waiting":
        transaction.start(row, lease.token, lease.host, lease.device)
    progress = transaction.progress
    seconds_left = progress.seconds_left if row.origin in LIMITED else None
    return Claim(row.number, trial.candidate, seconds_left, not progress.has_model)
