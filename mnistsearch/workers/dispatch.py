"""Which study a free training process serves next, and with which candidate."""

import contextlib
import copy
import functools
import logging
import threading
import time
from collections.abc import Sequence
from dataclasses import dataclass

from optuna.samplers import BaseSampler

from mnistsearch.core.errors import MnistsearchError
from mnistsearch.search import cohorts, proposals
from mnistsearch.search.candidates import Proposal, suggest
from mnistsearch.search.context import Context
from mnistsearch.search.schedule import Schedule
from mnistsearch.store import Store, StoreError, Study, StudyGone, queue, workers
from mnistsearch.store.draft import DraftStorage
from mnistsearch.store.optuna_tables import Record
from mnistsearch.store.queue import Claim, Draw, Lease
from searchspace import Architecture
from searchspace.choices import Chooser

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Assignment:
    study: Study
    claim: Claim
    #: Where the policy has just proposed it, that proposal and what was known.
    proposal: Proposal | None = None
    context: Context | None = None


class Dispatcher:
    """Serves every study in the store, or one. Only one thread at a time may call `next`.

    A `sampler` takes the place of the one that a study's settings name.
    """

    def __init__(
        self, store: Store, study: Study | None, refinements_only: bool, sampler: BaseSampler | None
    ) -> None:
        self._store, self._refinements_only = store, refinements_only
        self.only = study.uuid if study else None
        #: The studies with work. Each holds its history, so the others are let go.
        self._studies = {study.uuid: study} if study else {}
        self._served: dict[str, float] = {}
        #: The study that was being asked when the store went away: it may hold the claim.
        self._asked: Study | None = None
        self._lock, self._sampling = threading.Lock(), threading.Lock()
        self._drafts: dict[str, DraftStorage] = {}
        # Optuna's samplers serve one study each, so any further study gets a copy.
        self._sampler, self._unused = sampler, None if study else copy.deepcopy(sampler)
        self._samplers: dict[str, BaseSampler] = {}

    def demand(self) -> list[tuple[Study, workers.Demand]]:
        with self._lock:
            found = workers.demand(self._store, refinements_only=self._refinements_only)
            wanted = {each.uuid: each for each in found if self.only in (None, each.uuid)}
            if wanted.keys() - self._studies.keys():
                self._studies = {s.uuid: s for s in self._store.studies()} | self._studies
            if not self.only:
                self._studies = {key: s for key, s in self._studies.items() if key in wanted}
                self._drafts = {key: d for key, d in dict(self._drafts).items() if key in wanted}
            return [(s, wanted[key]) for key, s in self._studies.items() if key in wanted]

    def next(
        self, lease: Lease, cautious: bool, compiled: Architecture | None = None
    ) -> Assignment | bool:
        """A claimed trial; or else whether any study still has work waiting or under way.

        `compiled` is the network that the free process has ready.
        """
        demand = self.demand()
        # The study with the fewest running trials goes first; among equals, they take turns.
        demand.sort(key=lambda pair: (pair[1].running, self._served.get(pair[0].uuid, 0)))
        unanswered = [self._asked] if self._asked else []
        for study in unanswered + [study for study, need in demand if need.open]:
            self._asked = None
            try:
                if assignment := self._claim(study, lease, cautious, compiled):
                    self._served[study.uuid] = time.monotonic()
                    return assignment
            except (StudyGone, proposals.NotYet):
                pass
            except StoreError:
                self._asked = study
                raise
            except Exception as error:  # one study's fault must not stop the others
                log.debug("sampling failed", exc_info=True)
                fault = f"sampling failed: {type(error).__name__}: {error}"
                if self._sampler or isinstance(error, OSError | MemoryError | ImportError):
                    raise MnistsearchError(fault) from error  # this worker's, not the study's
                give_up(study, lease.token, fault)
        return bool(demand)

    def cohort(self, assignment: Assignment, lease: Lease, room: int) -> list[Claim]:
        """The assigned trial with others that can train beside it, up to `room` in all."""
        study, leader, sampled = assignment.study, assignment.claim.candidate, []
        # Optuna's samplers cannot be asked for a network of given layers.
        if assignment.proposal and assignment.context and self._is_ours(study):
            attrs = {"sampler": study.settings.sampler}
            sampled = [
                (each.candidate, Record(0, params=each.choices, user_attrs=attrs))
                for each in cohorts.companions(assignment.proposal, assignment.context, room)
            ]
        joins = functools.partial(cohorts.joins, leader)
        return queue.fill_cohort(study, lease, room, joins, sampled)

    def after_trial(
        self, study: Study, claim: Claim, state: str, values: Sequence[float] | None = None
    ) -> None:
        """Let the caller's sampler see how a trial ends. The named ones need only the store."""
        if self._sampler and claim.candidate.origin == "sampled":
            with self._sampling:
                self._draft_storage(study).after_trial(
                    self._own_sampler(study), claim.number, state, values
                )

    def _claim(
        self, study: Study, lease: Lease, cautious: bool, compiled: Architecture | None
    ) -> Assignment | None:
        while True:
            taken = queue.take(
                study, lease, refinements_only=self._refinements_only, cautious=cautious
            )
            if not isinstance(taken, Draw):
                return Assignment(study, taken) if taken else None
            with self._sampling:
                if assignment := self._sample(study, lease, taken, compiled):
                    return assignment

    def _sample(
        self, study: Study, lease: Lease, draw: Draw, compiled: Architecture | None
    ) -> Assignment | None:
        """Proposals are made outside the study's lock, so workers never wait for each other's."""
        assert study.space
        history, storage = study.history(), self._draft_storage(study)
        context = Context(
            study.settings,
            study.space,
            study.task,
            study.counts,
            draw.number,
            history,
            draw.seconds_left,
            draw.trials_left,
            draw.limits,
            draw.workers,
            study.learnt,
            gpu=lease.device != "cpu",
            compiled=compiled,
            learns=not self._sampler and study.settings.sampler == "evolution",
        )

        def ask(named: BaseSampler) -> Chooser:
            return storage.ask(self._own_sampler(study) if self._sampler else named, draw.draft)

        try:
            if draw.enqueued:
                schedule = Schedule(context)
                proposal: Proposal | None = suggest(
                    ask(proposals.named_sampler(schedule)), schedule
                )
            else:
                proposal = proposals.propose(context, ask, insist=not self._sampler)
        except (ValueError, TypeError, KeyError) as error:
            if not draw.enqueued:
                raise
            queue.reject(study, draw.draft.number, f"its parameters are not in the space: {error}")
            return None
        if proposal is None:
            queue.exhaust(study)
            return None
        # Optuna's samplers may repeat themselves, with a new seed. Ours must not, nor a promotion.
        unique = self._is_ours(study) or not storage.asked
        known = (history[-1].number + 1 if history else 0) if unique else None
        record = storage.sampled(draw.draft, dict(proposal.choices))
        record.user_attrs["sampler"] = str(self._sampler or study.settings.sampler)
        claim = queue.add(
            study, lease, proposal.candidate, record, adopt=draw.enqueued, known=known
        )
        return Assignment(study, claim, proposal, context) if claim else None

    def _is_ours(self, study: Study) -> bool:
        return not self._sampler and study.settings.sampler in ("evolution", "random")

    def _draft_storage(self, study: Study) -> DraftStorage:
        if not (storage := self._drafts.get(study.uuid)):
            storage = self._drafts[study.uuid] = DraftStorage(study)
        return storage

    def _own_sampler(self, study: Study) -> BaseSampler:
        if study.uuid not in self._samplers:
            sampler = copy.deepcopy(self._unused) if self._samplers else self._sampler
            assert sampler
            self._samplers[study.uuid] = sampler
        return self._samplers[study.uuid]


def give_up(study: Study, token: str, fault: str) -> None:
    """Stop a study for a fault that would hit each of its trials, and burn none of them."""
    log.error("%s: stopped: %s", study.name, fault)
    with contextlib.suppress(StudyGone):
        study.stop(fault)
        queue.hand_back(study, token)
