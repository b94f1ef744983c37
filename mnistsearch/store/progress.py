"""How far a study has come against its limits, and so whether a trial may start."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field

STATES = ("waiting", "running", "complete", "pruned", "failed")
#: The origins that a study's state and time bind. A refinement runs whatever they are.
LIMITED = ("sampled", "experiment", "enqueued")

#: Once there is a model, no trial starts with fewer seconds left than this or a tenth of the limit.
LAST_START = 5.0
#: Seconds past the limit after which running trials are taken back.
OVERRUN = 3.0
#: A study with no model yet gives a trial this many seconds, as far as `promised` allows.
FIRST_MODEL = 12.0
#: Seconds past the promised end after which even a study with no model gives up.
LAST_RESORT = 25.0
#: Sampling ends when this many sampled trials have turned out too slow for the time left.
TOO_SLOW = 3


def promised(second_limit: float) -> float:
    """The seconds by which a search's last trial ends, leaving a few to print the front."""
    return 1.05 * second_limit + 6


class Counts(Counter[tuple[str, str]]):
    """Trials by state and origin. Those that wait for more time are "postponed" as well."""

    def of(self, *states: str, origins: Iterable[str] = (*LIMITED, "refine")) -> int:
        return sum(self[state, origin] for origin in origins for state in states)


@dataclass
class Progress:
    state: str
    fault: str | None
    exhausted: bool
    trial_limit: int | None
    second_limit: float | None
    seconds: float
    draws: int
    attended: float | None
    #: Whether the study has a budget to sample under.
    samples: bool
    has_model: bool = False
    counts: Counts = field(default_factory=Counts)

    @property
    def seconds_left(self) -> float | None:
        """The time that a trial starting now may take."""
        if self.second_limit is None:
            return None
        left = self.second_limit - self.seconds
        first = min(FIRST_MODEL, promised(self.second_limit) - self.seconds)
        return left if self.has_model else max(left, first)

    @property
    def out_of_time(self) -> bool:
        if self.second_limit is None or self.seconds_left is None:
            return False
        return self.seconds_left <= min(LAST_START, self.second_limit / 10) * self.has_model

    @property
    def overdue(self) -> bool:
        """Whether running trials are to be taken back."""
        if self.second_limit is None:
            return False
        if self.has_model:
            return self.seconds > self.second_limit + OVERRUN
        return self.seconds > promised(self.second_limit) + LAST_RESORT

    @property
    def open(self) -> bool:
        """Whether trials that the limits bind may start."""
        return self.state == "running" and not self.out_of_time

    @property
    def has_room(self) -> bool:
        """Whether the study takes another sampled trial. A failed one gives its place back."""
        too_slow = self.counts.of("postponed", origins=["sampled"]) >= TOO_SLOW
        if not self.samples or self.exhausted or too_slow:
            return False
        return self.trial_limit is None or self._placed < self.trial_limit

    @property
    def trials_left(self) -> int | None:
        return None if self.trial_limit is None else self.trial_limit - self._placed

    @property
    def done(self) -> bool:
        unfinished = self.counts.of("waiting", "running", origins=LIMITED)
        unfinished -= self.counts.of("postponed", origins=LIMITED)
        return self.out_of_time or not (unfinished or self.has_room)

    def extend(self, more_trials: int | None, more_seconds: float | None) -> None:
        """Add to the limits that are given, and lift the other if it is spent."""
        if more_trials:
            self.trial_limit = (self.trial_limit or self._ended) + more_trials
        elif more_seconds and self.trial_limit is not None and self._ended >= self.trial_limit:
            self.trial_limit = None
        if more_seconds:
            self.second_limit = max(self.second_limit or 0, self.seconds) + more_seconds
        elif more_trials and (self.out_of_time or self.counts.of("postponed")):
            self.second_limit = None

    def reopen(self) -> None:
        """Let a finished study train what is queued. If its time is up, it samples no more."""
        if self.state == "finished":
            self.state = "running"
            if self.out_of_time:
                self.second_limit = None
                self.trial_limit = self._placed if self.samples else None

    @property
    def _ended(self) -> int:
        return self.counts.of("complete", "pruned", origins=["sampled"])

    @property
    def _placed(self) -> int:
        return self._ended + self.counts.of("waiting", "running", origins=["sampled"])
