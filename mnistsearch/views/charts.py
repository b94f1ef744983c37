"""A chart as plain data. `templates/chart.html` draws it with no script, at any width."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

#: Okabe and Ito's colours, which stay apart under colour blindness.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9")
GREY = "#9aa3ad"
#: The share of an axis that is left free at each end.
MARGIN = 0.05


class Point(NamedTuple):
    x: float
    y: float
    #: The ends of its error bar.
    bar: tuple[float, float] | None = None
    #: Shown under the pointer.
    note: str = ""


@dataclass(frozen=True)
class Series:
    name: str
    colour: str
    points: Sequence[Point]
    line: Literal["solid", "dashed", "steps"] | None = "solid"
    #: The radius of the points' dots, in pixels.
    dot: float = 0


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

    def path(self, series: Series) -> str:
        """The series' line as SVG path data, in a box of 100 by 100."""
        places = [(self.x.place(p.x), round(100 - self.y.place(p.y), 2)) for p in series.points]
        step = "H{} V{}" if series.line == "steps" else "L{} {}"
        path = " ".join((step if i else "M{} {}").format(*at) for i, at in enumerate(places))
        # The last step holds to the end of the axis.
        return f"{path} H{self.x.place(self.x.high)}" if series.line == "steps" else path


def linear_axis(
    title: str, values: Sequence[float], label: Callable[[float], str] = "{:g}".format
) -> Axis:
    low, high = min(values), max(values)
    return Axis(title, low, high, {}).with_ticks(_even_steps(low, high), label, gap=8)


def count_axis(title: str, highest: int) -> Axis:
    whole = (value for value in _even_steps(1, highest) if value % 1 == 0 < value)
    return Axis(title, 1, highest, {}).with_ticks(whole, "{:,.0f}".format, gap=8)


def log_axis(title: str, values: Sequence[float]) -> Axis:
    low, high = min(values), max(values)
    powers = range(math.floor(math.log10(low)), math.ceil(math.log10(high)) + 1)
    round_values = [digit * 10.0**power for digit in (1, 2, 5, 3, 7) for power in powers]
    ranked = round_values if high > 3 * low else _even_steps(low, high)
    return Axis(title, low, high, {}, math.log10).with_ticks(filter(None, ranked), _short, gap=10)


def accuracy_axis(title: str, values: Sequence[float], images: int, gap: int = 7) -> Axis:
    """Equal steps are equal ratios of the error rate, so 98% and 99% lie as far apart as 80% and
    90%. One extra error, among that many images, keeps 100% on the axis."""

    def scale(accuracy: float) -> float:
        return -math.log10(1 - accuracy + 1 / images)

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
