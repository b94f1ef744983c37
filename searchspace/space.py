"""The space that a study searches: its limits, its choices, and the networks that they give."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from searchspace.architecture import FAMILIES, Architecture
from searchspace.boards import Board
from searchspace.choices import (
    RECIPE_CHOICES,
    Chooser,
    Ranges,
    default_ranges,
    kind_of,
    likeliest,
)
from searchspace.costs import COSTS, measure, worded
from searchspace.families import FAMILY
from searchspace.notation import way_out
from searchspace.repair import Fitter
from searchspace.shapes import SpaceError, Task

MAX_BUDGET = 20_000_000


class Sample(NamedTuple):
    architecture: Architecture
    #: The choices that this network has: what was asked for, less what gave way to the limits.
    choices: dict[str, Any]


@dataclass(frozen=True)
class Space:
    budget: int
    families: tuple[str, ...] = FAMILIES[:1]
    #: Sizes are aimed at from here up. None stands for the smallest network that exists.
    min_params: int | None = None
    #: The most of each of `COSTS` that has a limit.
    limits: Mapping[str, float] = field(default_factory=dict)
    #: A choice that is left out has its default values.
    ranges: Ranges = field(default_factory=dict)
    #: Its flash and RAM are limits too.
    board: Board | None = None
    _fitters: dict[tuple[str, Task], Fitter] = field(
        default_factory=dict, init=False, compare=False, repr=False
    )

    def __post_init__(self) -> None:
        for family in self.families:
            if family not in FAMILIES:
                raise SpaceError(f"there is no family {family!r}. {way_out(family, FAMILIES)}")
        if self.budget > MAX_BUDGET:
            raise SpaceError(
                f"a budget of {self.budget:,} is too large. Use {MAX_BUDGET:,} at most."
            )
        if (self.min_params or 0) > self.budget:
            raise SpaceError(f"min_params is above the budget of {self.budget:,}. Lower it.")

    @property
    def bounds(self) -> dict[str, float]:
        """Every limit, by the name of its cost or as "params"."""
        memory = {"flash": self.board.flash, "ram": self.board.ram} if self.board else {}
        own = {name: min(most, memory.get(name, most)) for name, most in self.limits.items()}
        return {"params": self.budget, **memory, **own}

    def choices(self, task: Task) -> dict[str, tuple[Any, ...]]:
        """The values of every choice that these families and their recipes make."""
        names = [name for family in self.families for name in FAMILY[family].choices]
        order = list(dict.fromkeys([*names, *RECIPE_CHOICES]))
        ranges = default_ranges(task) | dict(self.ranges)
        used = sorted((order.index(kind_of(n)), "." in n, n) for n in ranges if kind_of(n) in order)
        several = {"family": self.families} if len(self.families) > 1 else {}
        return several | {name: ranges[name] for *_, name in used}

    def check(self, task: Task) -> None:
        """Raise SpaceError, naming the smallest limit that works, if a family has no network."""
        for family in self.families:
            fitter = self._fitter(family, task)
            kind = "network" if self.families == FAMILIES[:1] else f"{family} network"
            if outside := fitter.sketch(fitter.anchor)[1].outside():
                raise SpaceError(
                    f"no {kind} for {task.shape} images has these values of {outside[0]} together "
                    "with the other choices. Allow more values in [space]."
                )
            least = fitter.smallest
            for name in self.bounds:
                if measure(name, least, task, self.board) == math.inf:
                    option = f"--max-{name}" if name in self.limits else "--board"
                    raise SpaceError(
                        f"{option} bounds a cost that the {family} family lacks. Drop one of them."
                    )
            if self.admits(least, task):
                continue
            defaults = default_ranges(task)
            narrow = any(
                values != defaults.get(name, values) for name, values in self.ranges.items()
            )
            widen = ", or allow more values in [space]" * narrow
            for name, limit in self.bounds.items():
                alone = Fitter(family, task, fitter.ranges, {name: limit}, self.board)
                if (cost := measure(name, alone.smallest, task, self.board)) > limit:
                    advice = f"Raise --max-{name}" if name in COSTS else "Raise --budget"
                    if name in COSTS and limit != self.limits.get(name):
                        advice = "Choose a larger --board"
                    raise SpaceError(
                        f"no {kind} fits in {worded(name, limit)}: the smallest for "
                        f"{task.classes} classes has {cost:,}. {advice}{widen}."
                    )
            needs = (worded(n, measure(n, least, task, self.board)) for n in self.bounds)
            raise SpaceError(
                f"no {kind} meets all these limits at once: the nearest has {', '.join(needs)}. "
                f"Raise one{widen}."
            )

    def excess(self, architecture: Architecture, task: Task) -> dict[str, float]:
        """By how much the network exceeds each limit. It is within one at zero or below."""
        return {
            n: measure(n, architecture, task, self.board) - most for n, most in self.bounds.items()
        }

    def admits(self, architecture: Architecture, task: Task) -> bool:
        return max(self.excess(architecture, task).values()) <= 0

    def smallest(self, family: str, task: Task) -> Architecture:
        """The family's network of fewest parameters, among those within the limits."""
        return self._fitter(family, task).smallest

    def size_at(self, position: float, family: str, task: Task) -> int:
        """The size this far, from 0 to 1, along a log scale that ends at the budget."""
        low = self._lowest(family, task)
        return round(low * (self.budget / low) ** position)

    def position_of(self, size: float, family: str, task: Task) -> float:
        low = self._lowest(family, task)
        span = math.log(self.budget / low)
        return _clipped(math.log(size / low) / span) if span else 1.0

    def sample(self, chooser: Chooser, task: Task, *, max_macs: float = math.inf) -> Sample:
        """A network within the limits by construction; `chooser` may be an Optuna trial.

        `max_macs` is one more limit, kept as far as the family's smallest network allows.
        """
        family, chosen = self.families[0], {}
        if len(self.families) > 1:
            family = chosen["family"] = chooser.suggest_categorical("family", self.families)
        fitter = self._fitter(family, task)
        size = self.size_at(_clipped(chooser.suggest_float("size", 0.0, 1.0)), family, task)
        limits = {**self.bounds, "params": size}
        if max_macs < limits.get("macs", math.inf):
            limits["macs"] = max(max_macs, fitter.smallest.macs(task))
        architecture, used = fitter.fit(chooser, limits)
        position = self.position_of(architecture.params(task), family, task)
        return Sample(architecture, chosen | {"size": position} | used)

    def _lowest(self, family: str, task: Task) -> int:
        return max(self.smallest(family, task).params(task), self.min_params or 0)

    def _fitter(self, family: str, task: Task) -> Fitter:
        if (family, task) not in self._fitters:
            ranges = default_ranges(task) | dict(self.ranges)
            self._fitters[family, task] = Fitter(family, task, ranges, self.bounds, self.board)
        return self._fitters[family, task]


def _clipped(position: float) -> float:
    return min(max(position, 0.0), 1.0)


class Given:
    """A chooser that answers from a mapping, and otherwise with the likeliest value."""

    def __init__(self, values: Mapping[str, Any]):
        self.values = values

    def suggest_categorical(self, name: str, choices: Sequence[Any]) -> Any:
        given = self.values.get(name)
        # Equal is not the same: a store may hold a 0 for False.
        return choices[choices.index(given)] if given in choices else likeliest(name, choices)

    def suggest_float(self, name: str, low: float, high: float) -> float:
        return float(self.values.get(name, high))
