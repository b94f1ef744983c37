"""What the policy knows when it makes a proposal."""

import functools
import math
import random
import statistics
from collections.abc import Sequence
from dataclasses import dataclass

from mnistsearch.core.settings import Settings
from mnistsearch.core.trials import Candidate, Trial
from searchspace import Space, Task

#: Until it is measured, a core is taken to train networks at this many of their multiply-adds a
#: second. Networks with fewer than `MEASURABLE_MACS` are too small to show that speed.
ASSUMED_SPEED, MEASURABLE_MACS = 8e9, 1e6
#: A run is worth starting if it can train on this many images, in this share of the time left
#: after compiling.
WORTHWHILE_IMAGES, SHARE_OF_TIME, COMPILE_SECONDS = 20_000, 0.6, 4.0


@dataclass(frozen=True)
class Context:
    settings: Settings
    space: Space
    task: Task
    #: Counts the study's proposals. With the study's seed, it is all of this one's randomness.
    number: int = 0
    history: Sequence[Trial] = ()
    seconds_left: float | None = None
    validation_images: int = 0

    def rng(self, purpose: str) -> random.Random:
        return random.Random(f"{self.settings.seed} {self.number} {purpose}")

    @property
    def turn(self) -> int:
        """Families take turns. This counts the rounds."""
        return self.number // len(self.space.families)

    @property
    def families(self) -> tuple[str, ...]:
        """All of them, from the one whose turn it is."""
        first = self.number % len(self.space.families)
        return self.space.families[first:] + self.space.families[:first]

    @functools.cached_property
    def sampled(self) -> dict[str, list[Trial]]:
        """The sampled trials of each family."""
        found: dict[str, list[Trial]] = {family: [] for family in self.space.families}
        for trial in self.history:
            if trial.candidate.origin == "sampled":
                found.setdefault(trial.candidate.architecture.family, []).append(trial)
        return found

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
        images = WORTHWHILE_IMAGES + self.validation_images / 2
        by_speed = statistics.median(speeds or [ASSUMED_SPEED]) * seconds / images
        too_slow = [
            t.macs * self.seconds_left / t.needs / 2 for t in latest if t.needs and t.choices
        ]
        return min([by_speed, *too_slow])
