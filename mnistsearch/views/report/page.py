"""The report's page."""

import itertools
from collections.abc import Sequence
from datetime import datetime
from importlib.metadata import version
from typing import Any

from mnistsearch.core import seeds
from mnistsearch.core.trials import Trial
from mnistsearch.views.charts import INK, Axis, Chart, Point, Series, linear_axis, percent_label
from mnistsearch.views.overview import Overview
from mnistsearch.views.report.diagnosis import (
    ROBUSTNESS_IMAGES,
    Classifier,
    Robustness,
    diagnose,
    robustness,
)
from mnistsearch.views.templating import render

#: Colours mean families, so these tell the models apart.
DASHES = ("none", "7 3", "2 3", "9 3 2 3", "4 7", "13 3")


def repeats(trials: Sequence[Trial], origin: str) -> list[dict[str, Any]]:
    """A row for each of a study's experiments or refinements."""
    return [
        seeds.summary(runs) | {"name": each.label or f"trial {each.parent}", "first": runs[0]}
        for each, runs in seeds.by_seed(trials, origin).items()
    ]


def page(view: Overview, classifiers: Sequence[Classifier], split: str = "test") -> str:
    """The whole page. The view's picks, whose classifiers these are, are examined on that split."""
    study = view.study
    trials, examined = study.history(), study.dataset().splits[split]
    names = [f"trial {trial.number}" for trial, _ in view.picks]
    spoiled = robustness(list(classifiers), examined, view.balanced)
    return render(
        "report.html",
        view=view,
        split=split,
        experiments=repeats(trials, "experiment"),
        refinements=repeats(trials, "refine"),
        diagnoses=[diagnose(classify, examined) for classify in classifiers],
        robustness=[(each, robustness_chart(each, names, view.metric)) for each in spoiled],
        robustness_images=min(ROBUSTNESS_IMAGES, len(examined)),
        version=version("mnistsearch"),
        written=datetime.now().astimezone(),
    )


def robustness_chart(found: Robustness, names: Sequence[str], metric: str) -> Chart:
    strengths = (0, *found.distortion.strengths)
    ticks = {strength: found.distortion.label.format(strength) for strength in strengths}
    series = [
        Series(
            name, INK, list(map(Point, strengths, accuracies, strict=True)), dot=2, dashes=dashes
        )
        for name, accuracies, dashes in zip(names, found.accuracies, itertools.cycle(DASHES))
    ]
    values = [accuracy for row in found.accuracies for accuracy in row]
    y = linear_axis(metric, values, percent_label)
    return Chart(Axis("", 0, strengths[-1], ticks), y, series)
