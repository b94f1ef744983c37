"""Make any choices fit: change as few as need be, towards those of the smallest network."""

import functools
import math
from collections.abc import Iterator, Mapping
from typing import Any

from searchspace.architecture import Architecture
from searchspace.boards import Board
from searchspace.choices import Choices, Chooser, Ranges, likeliest, values_of
from searchspace.costs import measure
from searchspace.families import FAMILY
from searchspace.fitting import Sketch
from searchspace.shapes import SpaceError, Task

#: By a cost's name or "params", the most that a network may have.
Limits = Mapping[str, float]
Values = dict[str, Any]

#: The misfit of choices that are all in the space, and within every limit.
FITS = (0, 0.0)


class Fitter:
    """Turns choices into networks of one family, within a study's ranges and limits."""

    def __init__(
        self, family: str, task: Task, ranges: Ranges, limits: Limits, board: Board | None
    ) -> None:
        self.board = board
        self.family, self.task, self.ranges, self.limits = FAMILY[family], task, ranges, limits

    @functools.cached_property
    def anchor(self) -> Values:
        """The choices of the smallest network, found by changing one at a time."""

        def badness(values: Values) -> tuple[Any, ...]:
            least = self.sketch(values)[0].narrowest(1)
            misfit = self._misfit(values, self.limits, 1)
            return misfit, least.params(self.task), least.macs(self.task)

        def descended(values: Values) -> Values:
            before = None
            while values != before:
                before = values
                for name in self.sketch(values)[1].used:
                    if name not in self.sketch(values)[1].used:
                        continue
                    values = min([values, *self._varied(values, name)], key=badness)
            return values

        # Some choices can be had only at another depth, and only after further changes there.
        best = descended({})
        if badness(best)[0] != FITS and "depth" in self.family.choices:
            best = min([best, *map(descended, self._varied({}, "depth"))], key=badness)
        return self.sketch(best)[1].used

    @functools.cached_property
    def smallest(self) -> Architecture:
        return self.sketch(self.anchor)[0].narrowest(1)

    def sketch(self, values: Values) -> tuple[Sketch, Choices]:
        """A choice that is not among the values takes its likeliest one."""

        def ask(name: str) -> Any:
            return values[name] if name in values else self._likeliest(name)

        choices = Choices(self.ranges, ask)
        return self.family.sketch(choices, self.task), choices

    def fit(self, chooser: Chooser, limits: Limits) -> tuple[Architecture, Values]:
        """The widest network within limits that the smallest one meets, and its choices."""
        values: Values = {}

        def ask(name: str) -> Any:
            values[name] = chooser.suggest_categorical(name, values_of(name, self.ranges))
            return values[name]

        self.family.sketch(Choices(self.ranges, ask), self.task)
        width = self.family.narrowest
        while (misfit := self._misfit(values, limits, width)) != FITS:
            better = (v for v in self._simpler(values) if self._misfit(v, limits, width) < misfit)
            if simpler := next(better, None):
                values = simpler
            elif self._misfit(values, limits, 1) == FITS:
                width = 1
                break
            elif self._is_anchor(values):
                raise SpaceError("no network of this space is within its limits. Raise them.")
            else:
                values = self.anchor

        def fits(architecture: Architecture) -> bool:
            return all(
                measure(n, architecture, self.task, self.board) <= most
                for n, most in limits.items()
            )

        sketch, choices = self.sketch(values)
        return sketch.fitted(fits, width), choices.used

    def _varied(self, values: Values, name: str) -> list[Values]:
        return [values | {name: value} for value in values_of(name, self.ranges)]

    def _is_anchor(self, values: Values) -> bool:
        return self.sketch(values)[1].used == self.anchor

    def _likeliest(self, name: str) -> Any:
        return likeliest(name, values_of(name, self.ranges))

    def _misfit(self, values: Values, limits: Limits, width: int) -> tuple[int, float]:
        """How many choices lie outside the space, and how far the limits are exceeded."""
        sketch, choices = self.sketch(values)
        least = sketch.narrowest(width)
        ratios = (
            measure(name, least, self.task, self.board) / most for name, most in limits.items()
        )
        return len(choices.outside()), sum(math.log(ratio) for ratio in ratios if ratio > 1)

    def _simpler(self, values: Values) -> Iterator[Values]:
        """The values with one moved towards the anchor's: numbers by the shortest step first."""
        used = self.sketch(values)[1].used
        for name in dict.fromkeys([*self.family.sacrifices(used, self.task), *used]):
            if name in used:
                now = values.get(name, used[name])
                goal = self.anchor[name] if name in self.anchor else self._likeliest(name)
                way = [goal] * (goal != now)
                if not isinstance(now, str):
                    low, high = sorted([now, goal])
                    way = [v for v in values_of(name, self.ranges) if low <= v <= high and v != now]
                    way.sort(key=lambda value: abs(value - now))
                yield from (values | {name: value} for value in way)
