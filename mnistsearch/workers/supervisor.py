"""The supervisor: a thread for each training process, and one for the heartbeat."""

import contextlib
import functools
import logging
import socket
import threading
import time
import uuid
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, TypeVar

from optuna.samplers import BaseSampler

from mnistsearch.core.deadlines import Deadline
from mnistsearch.core.errors import CandidateError, MnistsearchError, OutOfTime
from mnistsearch.core.trials import Delivery, Epoch
from mnistsearch.store import (
    Store,
    StoreError,
    StoreUnavailable,
    Study,
    StudyGone,
    database,
    lineage,
    queue,
    teachers,
    workers,
)
from mnistsearch.system.process import ProcessLost
from mnistsearch.workers.dispatch import Assignment, Dispatcher, give_up
from mnistsearch.workers.processes import Pool, TrainingProcess
from searchspace import Architecture

#: Seconds between looks at a store that has no work, or does not answer.
POLL = 0.5
#: Losing this many different candidates in a row, and more than one a process, stops the worker.
FAULTS = 3

T = TypeVar("T")

log = logging.getLogger(__name__)


class _Stopping(Exception):
    pass


@dataclass
class Job:
    """A trial that this worker holds, or on a GPU a cohort of them."""

    assignment: Assignment
    lease: queue.Lease
    process: TrainingProcess
    claims: list[queue.Claim]
    #: The epoch that its current run has reached, and that run's length.
    epoch: int = 0
    epochs: int = 0
    training: bool = True
    cancelled: bool = False
    claimed: float = field(default_factory=time.monotonic)

    @property
    def token(self) -> str:
        return self.lease.token

    @property
    def deadline(self) -> Deadline | None:
        claim = self.assignment.claim
        if claim.seconds_left is None:
            return None
        return Deadline(self.claimed + claim.seconds_left, must_deliver=claim.first)

    def on_epoch(self, epoch: Epoch, epochs: int) -> None:
        self.epoch, self.epochs = epoch.get("epoch", 0), epochs


class Worker:
    """Keeps a pool's processes busy with the trials of every running study, or of one.

    While it is `attending` its one study, that study's clock runs between trials too.
    """

    def __init__(
        self,
        store: Store,
        pool: Pool,
        *,
        study: Study | None = None,
        until_idle: bool = False,
        refinements_only: bool = False,
        attending: bool = False,
        sampler: BaseSampler | None = None,
    ) -> None:
        self._store, self._pool, self._until_idle = store, pool, until_idle
        self._dispatcher = Dispatcher(store, study, refinements_only, sampler)
        self._attended = study if attending else None
        self._id = uuid.uuid4().hex
        self._jobs: dict[str, Job] = {}
        self._lock, self._claiming, self._fetching = (threading.Lock() for _ in range(3))
        self._stopping, self._wake = threading.Event(), threading.Event()
        self._error: BaseException | None = None
        self._waiting = False
        #: The candidates lost here since one last trained, and whether one ever has.
        self._lost: set[object] = set()
        self._proven = False
        self._dataset_bytes = functools.lru_cache(maxsize=1)(Study.dataset_bytes)

    def jobs(self) -> list[Job]:
        with self._lock:
            return list(self._jobs.values())

    def run(self, on_tick: Callable[[], object] = lambda: None, every: float = 1.0) -> None:
        """Work until idle, interrupted or broken; then hand back the trials under way."""
        self._pool.check()
        log.info("Serving %s with %s.", self._store, self._pool)
        tasks = [functools.partial(self._serve, process) for process in self._pool.processes]
        threads = [
            threading.Thread(target=self._guard, args=[task], daemon=True)
            for task in (*tasks, self._keep_alive)
        ]
        try:
            for thread in threads:
                thread.start()
            while not self._stopping.wait(every):
                with contextlib.suppress(StoreUnavailable):
                    on_tick()
        finally:
            self._stop()
            for process in self._pool.processes:
                process.close()
            for thread in filter(threading.Thread.is_alive, threads):
                thread.join()
            with contextlib.suppress(StoreError):
                workers.retire(self._store, self._id)
        if self._error:
            raise self._error

    def _stop(self) -> None:
        self._stopping.set()
        self._wake.set()

    def _guard(self, task: Callable[[], None]) -> None:
        try:
            task()
        except BaseException as error:
            if not self._stopping.is_set():
                self._error = error
            self._stop()

    def _pause(self) -> None:
        if self._stopping.wait(POLL):
            raise _Stopping

    def _patiently(self, action: Callable[..., T], *arguments: Any) -> T:
        """Repeat an action until the store answers."""
        while True:
            try:
                outcome = action(*arguments)
            except StoreUnavailable as error:
                if not self._waiting:
                    log.warning("Waiting: %s", error)
                self._waiting = True
                self._pause()
            else:
                if self._waiting:
                    log.warning("The store answers again.")
                self._waiting = False
                return outcome

    def _serve(self, process: TrainingProcess) -> None:
        compiled = None
        while True:
            process.wait_ready()
            job = self._claim(process, compiled)
            candidate = job.assignment.claim.candidate
            compiled = candidate.frame or candidate.architecture
            try:
                with contextlib.suppress(StudyGone):
                    self._work(job)
            except BaseException:
                with contextlib.suppress(MnistsearchError):
                    queue.hand_back(job.assignment.study, job.token)
                raise
            finally:
                with self._lock:
                    del self._jobs[job.token]
                self._wake.set()
            process.renew_if_grown(needed=bool(candidate.stage and candidate.stage.floor))
            compiled = compiled if process.alive else None
            # A process that must start again would keep the caller waiting, for nothing.
            if self._until_idle and not (process.alive or self._patiently(self._dispatcher.demand)):
                self._stop()
                return

    def _claim(self, process: TrainingProcess, compiled: Architecture | None) -> Job:
        lease = queue.Lease(uuid.uuid4().hex, socket.gethostname(), process.place.device)
        with self._claiming:
            while not self._stopping.is_set():
                self._wake.clear()
                cautious = bool(self._lost) or not self._proven
                found = self._patiently(self._dispatcher.next, lease, cautious, compiled)
                if isinstance(found, Assignment):
                    job = Job(found, lease, process, [found.claim])
                    with self._lock:
                        return self._jobs.setdefault(lease.token, job)
                if not found:
                    self._dataset_bytes.cache_clear()
                    if self._until_idle:
                        self._stop()
                self._wake.wait(POLL)
        raise _Stopping

    def _work(self, job: Job) -> None:
        study, claim = job.assignment.study, job.assignment.claim
        name = f"{study.name}: trial {claim.number}"
        try:
            outcomes = self._train(job)
        except CandidateError as error:
            for each in job.claims:
                self._record(job, each, error)
        except OutOfTime as error:
            self._patiently(queue.hand_back, study, job.token, needs := error.args[0])
            log.info("%s waits: it needs %.0f seconds, more than are left", name, needs)
        except ProcessLost as error:
            # A signal to the whole group can reach a new process a moment before this one.
            self._pause()
            if self._patiently(queue.lose, study, job.token, str(error)):
                log.warning("%s failed: %s", name, error)
                self._count_loss(job, error)
        except (StoreError, StudyGone):
            raise
        except MnistsearchError as error:
            job.process.wait_ready()  # raises if the fault is this machine's, not the study's
            self._patiently(give_up, study, job.token, str(error))
        else:
            for each, outcome in zip(job.claims, outcomes, strict=True):
                self._record(job, each, outcome)

    def _record(self, job: Job, claim: queue.Claim, outcome: Delivery | CandidateError) -> None:
        study, after_trial = job.assignment.study, self._dispatcher.after_trial
        name = f"{study.name}: trial {claim.number}"
        self._lost.clear()
        if isinstance(outcome, CandidateError):
            self._patiently(after_trial, study, claim, "pruned")
            if self._patiently(queue.prune, study, job.token, claim.number, str(outcome)):
                log.info("%s pruned: %s", name, outcome)
            return
        self._proven = True
        architecture = outcome.candidate.architecture
        size, accuracy = architecture.params(study.task), outcome.result.score
        self._patiently(after_trial, study, claim, "complete", [size, accuracy])
        if self._patiently(queue.complete, study, job.token, claim.number, outcome):
            log.info("%s: %.2f%% with %d parameters: %s", name, 100 * accuracy, size, architecture)

    def _train(self, job: Job) -> list[Delivery | CandidateError]:
        study, leader = job.assignment.study, job.assignment.claim.candidate
        try:
            teacher = self._teacher(job)
            if job.lease.device != "cpu" and (room := self._call(job, "room", leader)) > 1:
                job.claims = self._patiently(
                    self._dispatcher.cohort, job.assignment, job.lease, room
                )
            candidates = [
                (each.candidate, self._patiently(lineage.ancestry, study, each.candidate))
                for each in job.claims
            ]
            options = {"teacher": teacher, "deadline": job.deadline}
            if not candidates:  # all were cancelled meanwhile
                return []
            return self._call(job, "run", candidates, options, on_epoch=job.on_epoch)
        finally:
            with self._lock:
                job.training = False

    def _teacher(self, job: Job) -> bytes | None:
        """The candidate's teacher: from the store, trained here, or awaited from another worker."""
        study, name = job.assignment.study, job.assignment.claim.candidate.recipe.teacher
        if name is None:
            return None
        while (model := self._patiently(teachers.get, study, name)) is None:
            if self._patiently(teachers.claim, study, job.token, name):
                log.info("%s: training the teacher %s", study.name, name)
                recipe = job.assignment.claim.candidate.recipe
                model = self._call(job, "teach", recipe, study.settings.seed, job.deadline)
                self._patiently(teachers.keep, study, job.token, model)
            elif job.cancelled:
                raise ProcessLost("cancelled")
            else:
                self._pause()
        return model

    def _call(self, job: Job, function: str, *arguments: Any, **callbacks: Any) -> Any:
        study = job.assignment.study

        def fetch() -> bytes:
            with self._fetching:
                return self._patiently(self._dataset_bytes, study)

        return job.process.call(function, study.digest, *arguments, fetch=fetch, **callbacks)

    def _count_loss(self, job: Job, error: ProcessLost) -> None:
        self._lost.add(job.assignment.claim.candidate)
        if len(self._lost) >= max(FAULTS, len(self._pool.processes) + 1):
            raise MnistsearchError(
                f"{len(self._lost)} different trials failed in a row, the last because {error}. "
                "They are queued again: fix the cause, then resume."
            )

    def _keep_alive(self) -> None:
        """Renew leases, and sweep those of others after a whole grace of unbroken contact.

        After an outage every heartbeat is old, and healthy workers need time to renew theirs.
        """
        since = last = 0.0
        while not self._stopping.is_set():
            with contextlib.suppress(StoreUnavailable):
                entry = self._id, len(self._pool.processes), self._dispatcher.only
                now = workers.announce(self._store, *entry)
                self._renew()
                if now - last > database.GRACE / 2:
                    since = now
                last = now
                if now - since > database.GRACE:
                    self._sweep(now)
            self._stopping.wait(database.HEARTBEAT)

    def _renew(self) -> None:
        jobs = self.jobs()
        for study in filter(None, {self._attended, *(job.assignment.study for job in jobs)}):
            mine = {job.token: job for job in jobs if job.assignment.study is study}
            try:
                held = queue.beat(study, list(mine), attending=study is self._attended)
            except StudyGone:
                held = set()
            with self._lock:
                for job in (job for token, job in mine.items() if token not in held):
                    job.cancelled = True
                    if job.training:
                        job.process.kill()

    def _sweep(self, now: float) -> None:
        for study, need in self._dispatcher.demand():
            if need.seen is not None and need.seen < now - database.GRACE:
                with contextlib.suppress(StudyGone):
                    for number in queue.sweep(study, now):
                        log.warning("%s: trial %d failed: its worker was lost", study.name, number)
