"""How many steps of training fit before a deadline, at a measured speed."""

import math
import time
from dataclasses import dataclass, replace

from mnistsearch.core.errors import OutOfTime

#: A run of fewer steps than this learns nothing.
LEAST_STEPS = 20
#: The share of the time that is planned for; the rest absorbs changes of speed.
PLANNED_SHARE = 0.92
#: A run that must deliver a model may end this many seconds late.
LATENESS = 3.0
#: After a cut run, normalisation statistics are measured for one step in this many.
STEPS_PER_STATISTICS_STEP = 8
#: Multiply-adds a second that no core exceeds, and those that one usually reaches on large layers.
FASTEST_CORE, USUAL_CORE = 150e9, 30e9


@dataclass(frozen=True)
class Deadline:
    #: On the clock of `time.monotonic`, which all processes of a machine share.
    at: float
    #: Whether a run may be made shorter than its recipe says.
    may_cut: bool = True
    #: The study has no model yet, so a slightly late one is better than none.
    must_deliver: bool = False

    @property
    def left(self) -> float:
        return self.at - time.monotonic()

    def share(self, share: float) -> "Deadline":
        """The deadline for a first part of the work."""
        return replace(self, at=self.at - (1 - share) * max(self.left, 0))


@dataclass(frozen=True)
class Speed:
    """Seconds to compile a network, for a training step, and to score the validation split."""

    compiling: float
    step: float
    scoring: float
    #: The steps that measure the normalisations' statistics after a whole run.
    statistics_steps: int

    def validation(self, cut_at: int | None = None) -> float:
        """Seconds to deliver and score a model, after a whole run or one of so many steps."""
        return self.scoring + self.step * statistics_steps(self.statistics_steps, cut_at)

    def seconds(self, steps: int, checks: int = 1) -> float:
        """The time to set aside for a whole run, with so many checks on validation."""
        return (steps * self.step + checks * self.validation()) / PLANNED_SHARE

    def steps_within(self, seconds: float) -> int:
        """The longest cut run that ends, validation included, within this time."""
        steps = (seconds - self.scoring) / self.step
        share = 1 / (1 + STEPS_PER_STATISTICS_STEP)
        return math.floor(steps - min(self.statistics_steps, steps * share))


def statistics_steps(usual: int, cut_at: int | None) -> int:
    return usual if cut_at is None else min(usual, math.ceil(cut_at / STEPS_PER_STATISTICS_STEP))


def check_possible(macs: int, batch: int, validation_images: int, deadline: Deadline) -> None:
    """Raise OutOfTime for a network so slow on a core that even timing it would take too long."""
    work = macs * (3 * LEAST_STEPS * batch + validation_images)  # a step costs three passes
    if work / FASTEST_CORE > max(deadline.left, LATENESS):
        raise OutOfTime(work / USUAL_CORE)


def affordable_steps(wanted: int, speed: Speed, deadline: Deadline) -> int:
    """As many of the wanted steps as fit.

    Raises OutOfTime if that is too few to be worth having.
    """
    least = min(LEAST_STEPS, wanted) if deadline.may_cut else wanted
    seconds = max(deadline.left, LATENESS * deadline.must_deliver)
    if speed.steps_within(seconds) < least:
        needed = least * speed.step + speed.validation(least)
        raise OutOfTime(speed.compiling + needed / PLANNED_SHARE)
    return min(wanted, max(least, speed.steps_within(PLANNED_SHARE * deadline.left)))


def minutes_for(seconds: float) -> str:
    """A value for --minutes that leaves room for work of this length, and for starting."""
    minutes = (1.1 * seconds + 10) / 60
    return str(math.ceil(minutes) if minutes > 3 else math.ceil(10 * minutes) / 10)
