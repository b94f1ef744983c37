"""The charts of a front and of a training run."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from mnistsearch.core.trials import Epoch
from mnistsearch.views.charts import (
    GREY,
    INK,
    Chart,
    Point,
    Series,
    accuracy_axis,
    linear_axis,
    log_axis,
)
from mnistsearch.views.picks import FAMILY_NAMES

#: In every chart a colour means a family, and red a mistake. These suit colour-blind readers.
FAMILY_COLOURS = {"conv": "#2b8cce", "mlp": "#e69f00", "rnn": "#009e73", "vit": "#cc79a7"}
#: Longer curves are thinned to about this many points.
CURVE_POINTS = 300


def front_chart(
    fronts: Mapping[str, Sequence[Point]],
    others: Sequence[Point],
    titles: tuple[str, str],
    images: float,
    guessing: float,
    limit: float | None,
) -> Chart:
    """Each family's front over the other trials, with the study's limit as a line."""
    series = [Series("other trials", GREY, others, line=None, dot=2.5)] if others else []
    for family, points in fronts.items():
        name = f"{FAMILY_NAMES[family]} front"
        series.append(Series(name, FAMILY_COLOURS[family], points, "steps", dot=3.5))
    drawn = [point for each in series for point in each.points]
    sizes = [point.x for point in drawn] + ([limit] if limit else [])
    accuracies = [y for point in drawn for y in point.bar or [point.y]]
    # Far below every trial, this line would only squeeze them together.
    if guessing > min(accuracies) - 0.15:
        ends = [Point(size, guessing) for size in (min(sizes), max(sizes))]
        series.insert(0, Series("guessing", GREY, ends, dashes="5 4"))
        accuracies.append(guessing)
    x, y = log_axis(f"{titles[0]} (log scale)", sizes), accuracy_axis(titles[1], accuracies, images)
    return Chart(x, y, series, (limit, f"budget {limit:,.10g}") if limit else None)


def curve_charts(
    curve: Sequence[Epoch], images: int, epochs: float = math.inf, balanced: bool = False
) -> list[Chart]:
    """Accuracy and loss as far as they were recorded, in a run of so many `epochs`."""
    moments: list[tuple[float, Mapping[str, Any]]] = []
    epoch: Any
    for epoch in curve:
        moments += [(glance["at"], glance) for glance in epoch.get("glances", ())]
        # An epoch's training figures are means over it, which its glances improve on.
        means = dict.fromkeys(["loss", "accuracy"]) if "glances" in epoch else {}
        moments.append((min(epoch["epoch"], epochs), epoch | means))
    charts = []
    for measure, scored in (
        ("accuracy", "val_balanced_accuracy" if balanced else "val_accuracy"),
        ("loss", "val_loss"),
    ):
        series = []
        for name, key, colour, dashes in (
            ("training", measure, GREY, "5 3"),
            ("validation", scored, INK, "none"),
        ):
            points = [
                Point(at, value)
                for at, figures in moments
                if isinstance(value := figures.get(key), float | int) and math.isfinite(value)
            ]
            # Counted from the end, which is where the delivered model is.
            points = points[:: -(1 + len(points) // CURVE_POINTS)][::-1]
            if points:
                dot = 2.5 * (len(points) <= 30)
                series.append(Series(name, colour, points, dot=dot, dashes=dashes))
        if values := [point.y for each in series for point in each.points]:
            y = (
                accuracy_axis("balanced " * balanced + measure, values, images, gap=13)
                if measure == "accuracy"
                else linear_axis(measure, values)
            )
            charts.append(Chart(linear_axis("epoch", [0, moments[-1][0]]), y, series))
    return charts
