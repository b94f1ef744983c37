"""A chart as plain data. `templates/chart.html` draws it with no script, at any width."""

import functools
import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

#: Lines that are no family's take the colour of the text around them, so any theme suits.
INK, GREY = "currentColor", "#8c959f"
#: The share of an axis that is left free at each end.
MARGIN = 0.05


class Point(NamedTuple):
    x: float
    y: float
    #: The ends of its error bar.
    bar: tuple[float, float] | None = None
    #: Shown under the pointer.
    note: str = ""
    link: str | None = None
    #: Written beside it, with a ring around it.
    label: str = ""


@dataclass(frozen=True)
class Series:
    name: str
    colour: str
    points: Sequence[Point]
    line: Literal["straight", "steps"] | None = "straight"
    #: The radius of the points' dots, in pixels.
    dot: float = 0
    #: SVG's lengths of dashes and gaps.
    dashes: str = "none"


@dataclass(frozen=True)
class Axis:
    title: str
    low: float
    high: float
    ticks: dict[float, str]
    scale: Callable[[float], float] = float

    def place(self, value: float) -> float:
        """How far along the axis a value lies, from 0 to 100."""
        low, high = self.scale(self.low), self.scale(self.high)
        share = (self.scale(value) - low) / (high - low) if high > low else 0.5
        return round(100 * (MARGIN + (1 - 2 * MARGIN) * share), 2)

    def with_ticks(self, ranked: Iterable[float], label: Callable[[float], str], gap: int) -> Axis:
        """Take each tick, roundest first, that is on the axis and `gap` away from those taken."""
        taken: list[float] = []
        for value in ranked:
            place = self.place(value)
            on_axis = 0 <= place <= 100 and (self.high > self.low or value == self.low)
            if on_axis and all(abs(place - self.place(other)) >= gap for other in taken):
                taken.append(value)
        ticks = {value: label(value) for value in sorted(taken)}
        return Axis(self.title, self.low, self.high, ticks, self.scale)


@dataclass(frozen=True)
class Chart:
    x: Axis
    y: Axis
    series: Sequence[Series]
    #: A place on the x axis that is marked by an upright line, and what it is.
    limit: tuple[float, str] | None = None

    def path(self, series: Series) -> str:
        """The series' line as SVG path data, in a box of 100 by 100."""
        places = [(self.x.place(p.x), round(100 - self.y.place(p.y), 2)) for p in series.points]
        step = "H{} V{}" if series.line == "steps" else "L{} {}"
        path = " ".join((step if i else "M{} {}").format(*at) for i, at in enumerate(places))
        # The last step holds as far as the limit.
        end = max(self.limit[0] if self.limit else self.x.high, series.points[-1].x)
        return f"{path} H{self.x.place(end)}" if series.line == "steps" else path


def linear_axis(
    title: str, values: Sequence[float], label: Callable[[float], str] = "{:g}".format
) -> Axis:
    low, high = min(values), max(values)
    return Axis(title, low, high, {}).with_ticks(_even_steps(low, high), label, gap=8)


def log_axis(title: str, values: Sequence[float]) -> Axis:
    low, high = min(values), max(values)
    powers = range(math.floor(math.log10(low)), math.ceil(math.log10(high)) + 1)
    round_values = [digit * 10.0**power for digit in (1, 2, 5, 3, 7) for power in powers]
    ranked = round_values if high > 3 * low else _even_steps(low, high)
    return Axis(title, low, high, {}, math.log10).with_ticks(filter(None, ranked), _short, gap=10)


def error_scale(accuracy: float, images: float) -> float:
    """Equal steps are equal ratios of the error rate, so 98% and 99% lie as far apart as 80% and
    90%. One extra error, among that many images, keeps 100% on the scale."""
    return -math.log10(1 - accuracy + 1 / images)


def accuracy_axis(title: str, values: Sequence[float], images: float, gap: int = 7) -> Axis:
    scale = functools.partial(error_scale, images=images)
    low, high = min(values), max(values)
    errors = [digit / 10**power for digit in (1, 5, 2, 3) for power in range(1, 5)]
    round_values = [0, *(1 - error for error in errors), 1]
    wide = scale(high) - scale(low) > 0.6
    ranked = round_values if wide else [v for v in _even_steps(low, high) if 0 <= v <= 1]
    return Axis(title, low, high, {}, scale).with_ticks(ranked, percent_label, gap)


def percent_label(fraction: float) -> str:
    return f"{100 * fraction:g}%"


def _even_steps(low: float, high: float) -> list[float]:
    """About five round values that cover a range."""
    if high <= low:
        return [low]
    unit = 10.0 ** math.floor(math.log10((high - low) / 6))
    step = next(unit * digit for digit in (1, 2, 5, 10) if 6 * unit * digit >= high - low)
    return [round(i * step, 12) for i in range(math.floor(low / step), math.ceil(high / step) + 1)]


def _short(value: float) -> str:
    for size, suffix in (1e6, "M"), (1e3, "k"):
        if value >= size:
            return f"{value / size:g}{suffix}"
    return f"{value:g}"
