"""What the policy knows when it makes a proposal."""

import functools
import math
import random
import statistics
from collections.abc import Sequence
from dataclasses import dataclass

from mnistsearch.core.settings import Settings
from mnistsearch.core.trials import Candidate, Counts, Observation, Plan, Trial
from mnistsearch.search.observations import is_probe, observations
from mnistsearch.search.surrogate import Surrogate
from searchspace import Architecture, Space, Task

#: Until it is measured, a core is taken to train networks at this many of their multiply-adds a
#: second. Networks with fewer than `MEASURABLE_MACS` are too small to show that speed.
ASSUMED_SPEED, MEASURABLE_MACS = 8e9, 1e6
#: A run is worth starting if it can train on this many images, in this share of the time left
#: after compiling, and in this share of its plan's.
WORTHWHILE_IMAGES, SHARE_OF_TIME, SHARE_OF_PLAN, COMPILE_SECONDS = 20_000, 0.6, 0.2, 4.0


@dataclass(frozen=True)
class Context:
    settings: Settings
    space: Space
    task: Task
    counts: Counts
    #: Counts the study's proposals. With the study's seed, it is all of this one's randomness.
    number: int = 0
    history: Sequence[Trial] = ()
    seconds_left: float | None = None
    trials_left: int | None = None
    #: The study's limits on trials and on seconds.
    limits: tuple[int | None, float | None] = (None, None)
    #: The training processes that serve the study.
    workers: int = 1
    #: What the study that this one started from had observed.
    learnt: Sequence[Observation] = ()
    #: Whether the asking process has a GPU, and the network that it compiled last.
    gpu: bool = False
    compiled: Architecture | None = None
    #: Whether evidence steers the choices. If not, a long run takes those of the best probe.
    learns: bool = True
    #: Begin a plan, though the limits are those of the last.
    new_plan: bool = False

    def rng(self, purpose: str) -> random.Random:
        return random.Random(f"{self.settings.seed} {self.number} {purpose}")

    @functools.cached_property
    def plan(self) -> Plan:
        stages = (trial.candidate.stage for trial in reversed(self.history))
        last = next(filter(None, stages), None)
        if last and last.plan.limits == self.limits and not self.new_plan:
            return last.plan
        return Plan(self.limits, self.trials_left, self.seconds_left)

    @functools.cached_property
    def families(self) -> list[str]:
        """All of them, from the one that has had fewest trials."""
        return sorted(self.space.families, key=lambda family: len(self.sampled[family]))

    @functools.cached_property
    def sampled(self) -> dict[str, list[Trial]]:
        """The sampled trials of each family. A lost one is there as the trial that replaced it."""
        found: dict[str, list[Trial]] = {family: [] for family in self.space.families}
        for trial in self.history:
            if trial.candidate.origin == "sampled" and trial.state != "failed":
                found.setdefault(trial.candidate.architecture.family, []).append(trial)
        return found

    def probes(self, family: str) -> list[Trial]:
        return list(filter(is_probe, self.sampled[family]))

    def surrogate(self, family: str) -> Surrogate:
        if family not in self._surrogates:
            own = observations(self.probes(family), self.task, self.counts)
            known = [o for o in self.learnt if Architecture.parse(o.architecture).family == family]
            self._surrogates[family] = Surrogate([*known, *own])
        return self._surrogates[family]

    def has_tried(self, candidate: Candidate) -> bool:
        """Whether a sampled trial has this architecture and recipe, with any seed."""
        architecture, params = candidate.architecture, candidate.architecture.params(self.task)
        alike = (t.candidate for t in self.sampled[architecture.family] if t.params == params)
        return (architecture, candidate.recipe) in ((c.architecture, c.recipe) for c in alike)

    @functools.cached_property
    def max_macs(self) -> float:
        """The most multiply-adds of a network that there is still time to train."""
        if self.seconds_left is None:
            return math.inf
        latest = self.history[-100:]
        speeds = [
            trial.macs * trial.result.images_per_second
            for trial in latest
            if trial.result and trial.result.images_per_second and trial.macs >= MEASURABLE_MACS
        ]
        seconds = SHARE_OF_TIME * max(self.seconds_left - COMPILE_SECONDS, 1)
        seconds = min(seconds, SHARE_OF_PLAN * (self.plan.seconds or math.inf))
        images = WORTHWHILE_IMAGES + self.counts.validation / 2
        by_speed = statistics.median(speeds or [ASSUMED_SPEED]) * seconds / images
        too_slow = [
            t.macs * self.seconds_left / t.needs / 2 for t in latest if t.needs and t.choices
        ]
        return min([by_speed, *too_slow])

    @functools.cached_property
    def _surrogates(self) -> dict[str, Surrogate]:
        return {}
