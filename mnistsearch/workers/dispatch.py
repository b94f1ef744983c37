"""Which study a free training process serves next, and with which candidate."""

import contextlib
import logging
import threading
import time
from dataclasses import dataclass
from typing import Any

from optuna.distributions import distribution_to_json

from mnistsearch.core.trials import Result
from mnistsearch.search import promotion as promise
from mnistsearch.search import proposals
from mnistsearch.store import Store, StoreError, Study, StudyGone, queue
from mnistsearch.store import workers as roster
from mnistsearch.store.queue import Claim, Draw, Lease

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Assignment:
    study: Study
    claim: Claim
    #: How good the candidate must be to earn each longer run.
    bars: Any
    #: The result of the trial whose runs this one carries on.
    earlier: Result | None


class Dispatcher:
    """Serves every study in the store, or one. Only one thread at a time may call `next`."""

    def __init__(self, store: Store, study: Study | None, refinements_only: bool) -> None:
        self._store, self._refinements_only = store, refinements_only
        self.only = study.uuid if study else None
        #: The studies with work. Each holds its history, so the others are let go.
        self._studies = {study.uuid: study} if study else {}
        self._served: dict[str, float] = {}
        #: The study that was being asked when the store went away: it may hold the claim.
        self._asked: Study | None = None
        self._lock = threading.Lock()

    def demand(self) -> list[tuple[Study, roster.Demand]]:
        with self._lock:
            found = roster.demand(self._store, refinements_only=self._refinements_only)
            wanted = {each.uuid: each for each in found if self.only in (None, each.uuid)}
            if wanted.keys() - self._studies.keys():
                self._studies = {s.uuid: s for s in self._store.studies()} | self._studies
            if not self.only:
                self._studies = {key: s for key, s in self._studies.items() if key in wanted}
            return [(s, wanted[key]) for key, s in self._studies.items() if key in wanted]

    def next(self, lease: Lease, wary: bool) -> Assignment | bool:
        """A claimed trial; or else whether any study still has work waiting or under way."""
        demand = self.demand()
        # The study with the fewest running trials goes first; among equals, they take turns.
        demand.sort(key=lambda pair: (pair[1].running, self._served.get(pair[0].uuid, 0)))
        unanswered = [self._asked] if self._asked else []
        for study in unanswered + [study for study, need in demand if need.open]:
            self._asked = None
            try:
                if claim := self._claim(study, lease, wary):
                    self._served[study.uuid] = time.monotonic()
                    candidate, history = claim.candidate, study.history()
                    bars = promise.bars(candidate, study.task, history)
                    return Assignment(study, claim, bars, promise.earlier(candidate, history))
            except StudyGone:
                pass
            except StoreError:
                self._asked = study
                raise
            except Exception as error:  # one study's fault must not stop the others
                log.debug("sampling failed", exc_info=True)
                give_up(study, lease.token, f"sampling failed: {type(error).__name__}: {error}")
        return bool(demand)

    def _claim(self, study: Study, lease: Lease, wary: bool) -> Claim | None:
        """Proposals are made outside the study's lock, so workers never wait for each other's."""
        settings = study.settings
        while True:
            taken = queue.take(study, lease, refinements_only=self._refinements_only, wary=wary)
            if not isinstance(taken, Draw):
                return taken
            assert settings.space
            history = study.history()
            proposal = proposals.propose(
                settings.space,
                study.task,
                settings.seed,
                taken.number,
                history,
                shapes=settings.shapes,
                sampler=settings.sampler,
                recipe=settings.recipe or None,
                max_epochs=settings.max_epochs,
                seconds_left=taken.seconds_left,
            )
            if proposal is None:
                queue.exhaust(study)
                continue
            ranges = {k: distribution_to_json(v) for k, v in proposal.distributions.items()}
            candidate, choices = proposal.candidate, dict(proposal.choices)
            if claim := queue.add(study, lease, candidate, choices, ranges, known=len(history)):
                return claim


def give_up(study: Study, token: str, fault: str) -> None:
    """Stop a study for a fault that would hit each of its trials, and burn none of them."""
    log.error("%s: stopped: %s", study.name, fault)
    with contextlib.suppress(StudyGone):
        study.stop(fault)
        queue.hand_back(study, token)
