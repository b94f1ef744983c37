"""The limits within which architectures are sampled, and sampling within them."""

import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from searchspace.architecture import FAMILIES, Architecture
from searchspace.choices import Chooser, prior
from searchspace.families import SKETCHES
from searchspace.memory import ram
from searchspace.notation import way_out
from searchspace.shapes import SpaceError, Task

MAX_BUDGET = 20_000_000


@dataclass(frozen=True)
class Space:
    budget: int
    families: tuple[str, ...] = FAMILIES[:1]
    #: Sizes are aimed at from here up. None stands for the smallest network that exists.
    min_params: int | None = None
    max_macs: int | None = None
    max_ram: int | None = None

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

    def check(self, task: Task) -> None:
        """Raise SpaceError, naming the smallest limit that works, if a family has no network."""
        for family in self.families:
            least = smallest(family, task)
            kind = "network" if self.families == FAMILIES[:1] else f"{family} network"
            if self.max_ram is not None and ram(least, task) is None:
                raise SpaceError(
                    f"--max-ram bounds the C form, which the {family} family lacks. "
                    "Drop one of them."
                )
            for limit, cost, unit, option in (
                (self.budget, least.params(task), "parameters", "--budget"),
                (self.max_macs, least.macs(task), "multiply-adds", "--max-macs"),
                (self.max_ram, ram(least, task) or 0, "bytes of RAM", "--max-ram"),
            ):
                if limit is not None and cost > limit:
                    raise SpaceError(
                        f"no {kind} fits in {limit:,} {unit}: the smallest for "
                        f"{task.classes} classes has {cost:,}. Raise {option}."
                    )

    def allows(self, architecture: Architecture, task: Task, size: int | None = None) -> bool:
        """Whether it is within the limits, and has at most `size` parameters."""
        steps = architecture.walk(task)
        return (
            sum(step.params for step in steps) <= min(size or self.budget, self.budget)
            and (self.max_macs is None or sum(step.macs for step in steps) <= self.max_macs)
            and (self.max_ram is None or (ram(architecture, task) or 0) <= self.max_ram)
        )

    def size_at(self, position: float, family: str, task: Task) -> int:
        """The size this far, from 0 to 1, along a log scale that ends at the budget."""
        low = max(smallest(family, task).params(task), self.min_params or 0)
        return round(low * (self.budget / low) ** position)

    def sample(self, chooser: Chooser, task: Task) -> Architecture:
        """An architecture within the limits by construction; `chooser` may be an Optuna trial."""
        self.check(task)
        family = self.families[0]
        if len(self.families) > 1:
            family = chooser.suggest_categorical("family", self.families)
        size = self.size_at(chooser.suggest_float("size", 0.0, 1.0), family, task)
        sketches, floor = SKETCHES[family]

        def fits(architecture: Architecture) -> bool:
            return self.allows(architecture, task, size)

        for sketch in sketches(chooser, task):
            if fits(sketch.narrowest(floor)):
                return sketch.fitted(fits, floor)
        return sketch.fitted(fits, 1) if fits(sketch.narrowest(1)) else smallest(family, task)


class Given:
    """A chooser that answers from a mapping, and otherwise with the likeliest value."""

    def __init__(self, values: Mapping[str, Any]):
        self.values = values

    def suggest_categorical(self, name: str, choices: Sequence[Any]) -> Any:
        return (
            self.values[name] if name in self.values else max(choices, key=prior(name).__getitem__)
        )

    def suggest_float(self, name: str, low: float, high: float) -> float:
        return float(self.values.get(name, high))


@functools.cache
def smallest(family: str, task: Task) -> Architecture:
    *_, sketch = SKETCHES[family][0](Given({"activation": "relu"}), task)
    return sketch.narrowest(1)
