"""The charts that the dashboard and the report draw from trials."""

import math
from collections.abc import Mapping, Sequence

from mnistsearch.core.metrics import accuracy_interval
from mnistsearch.core.trials import Epoch, Trial
from mnistsearch.views.charts import (
    COLOURS,
    GREY,
    Chart,
    Point,
    Series,
    accuracy_axis,
    count_axis,
    linear_axis,
    log_axis,
)
from searchspace import FAMILIES

FAMILY_NAMES = {"conv": "convolutional", "mlp": "MLP", "rnn": "recurrent", "vit": "transformer"}
#: Longer curves are thinned to about this many points.
CURVE_POINTS = 300


def front_chart(
    trials: Sequence[Trial], fronts: Mapping[str, Sequence[Trial]], images: int, baseline: float
) -> Chart:
    """Each family's front, with 95% intervals for that many images, over the other trials."""

    def points(shown: Sequence[Trial], bars: bool) -> list[Point]:
        return [
            Point(
                trial.params,
                accuracy := trial.result.val_accuracy,
                accuracy_interval(accuracy, images) if bars else None,
                f"trial {trial.number}: {accuracy:.2%} with {trial.params:,} parameters, "
                f"{trial.candidate.architecture}",
            )
            for trial in shown
            if trial.result and trial.state == "complete"
        ]

    on_front = {trial.number for front in fronts.values() for trial in front}
    others = points([trial for trial in trials if trial.number not in on_front], bars=False)
    series = [Series("other trials", GREY, others, line=None, dot=2)] if others else []
    for family, colour in zip(FAMILIES, COLOURS, strict=False):
        if family in fronts:
            name = f"{FAMILY_NAMES[family]} front"
            series.append(Series(name, colour, points(fronts[family], bars=True), "steps", dot=3.5))
    drawn = [point for each in series for point in each.points]
    sizes = [point.x for point in drawn]
    accuracies = [y for point in drawn for y in point.bar or [point.y]]
    # Far below every trial, the baseline would only squeeze them together.
    if baseline > min(accuracies) - 0.25:
        ends = [Point(size, baseline) for size in (min(sizes), max(sizes))]
        series.insert(0, Series("commonest class", GREY, ends, "dashed"))
        accuracies.append(baseline)
    y = accuracy_axis("validation accuracy", accuracies, images)
    return Chart(log_axis("parameters (log scale)", sizes), y, series)


def curve_charts(curve: Sequence[Epoch], images: int) -> list[Chart]:
    """Accuracy and loss by epoch, as far as they were recorded."""
    charts = []
    for measure in "accuracy", "loss":
        series = []
        for name, key, colour in (
            ("training", measure, GREY),
            ("validation", f"val_{measure}", COLOURS[0]),
        ):
            points = [
                Point(epoch["epoch"], value)
                for epoch in curve
                if isinstance(value := epoch.get(key), float | int) and math.isfinite(value)
            ]
            # Counted from the end, which is where the delivered model is.
            points = points[:: -(1 + len(points) // CURVE_POINTS)][::-1]
            if points:
                series.append(Series(name, colour, points, dot=2.5 * (len(points) <= 30)))
        if values := [point.y for each in series for point in each.points]:
            y = (
                accuracy_axis(measure, values, images, gap=13)
                if measure == "accuracy"
                else linear_axis(measure, values)
            )
            charts.append(Chart(count_axis("epoch", curve[-1]["epoch"]), y, series))
    return charts
