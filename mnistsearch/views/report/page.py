"""The report's page."""

from collections import Counter
from collections.abc import Mapping, Sequence
from datetime import datetime
from importlib.metadata import version
from typing import Any

from mnistsearch.core import seeds
from mnistsearch.core.trials import Trial
from mnistsearch.store import Study
from mnistsearch.views import figures
from mnistsearch.views.charts import COLOURS, Axis, Chart, Point, Series, linear_axis, percent_label
from mnistsearch.views.report.diagnosis import (
    ROBUSTNESS_IMAGES,
    Classifier,
    Robustness,
    diagnose,
    robustness,
)
from mnistsearch.views.templating import render


def repeats(trials: Sequence[Trial], origin: str) -> list[dict[str, Any]]:
    """A row for each of a study's experiments or refinements."""
    return [
        seeds.summary(runs) | {"name": each.label or f"trial {each.parent}", "first": runs[0]}
        for each, runs in seeds.by_seed(trials, origin).items()
    ]


def page(
    study: Study,
    fronts: Mapping[str, Sequence[Trial]],
    models: Sequence[tuple[Trial, Classifier]],
    split: str = "test",
) -> str:
    """The whole page. `models` are the chosen trials, which are examined on that split."""
    trials, examined = study.history(), study.dataset().splits[split]
    data, images = study.summary, study.summary["counts"]["validation"]
    front = sorted((trial for each in fronts.values() for trial in each), key=lambda t: t.params)
    names = [f"trial {trial.number}" for trial, _ in models]
    spoiled = robustness([classify for _, classify in models], examined)
    return render(
        "report.html",
        name=study.name,
        budget=study.settings.budget,
        data=data,
        task=study.task,
        split=split,
        states=Counter(trial.state for trial in trials),
        family_names=figures.FAMILY_NAMES,
        fronts=fronts,
        front=front,
        best=max(front, key=lambda trial: trial.result.val_accuracy if trial.result else 0),
        front_chart=figures.front_chart(trials, fronts, images, data["commonest_accuracy"]),
        experiments=repeats(trials, "experiment"),
        refinements=repeats(trials, "refine"),
        models=[
            {
                "trial": trial,
                "colour": model_colour(i),
                "curves": figures.curve_charts(trial.result.curve if trial.result else (), images),
                "diagnosis": diagnose(classify, examined),
            }
            for i, (trial, classify) in enumerate(models)
        ],
        robustness=[(each, robustness_chart(each, names)) for each in spoiled],
        robustness_images=min(ROBUSTNESS_IMAGES, len(examined)),
        version=version("mnistsearch"),
        written=datetime.now().astimezone(),
    )


def robustness_chart(found: Robustness, names: Sequence[str]) -> Chart:
    strengths = (0, *found.distortion.strengths)
    ticks = {strength: found.distortion.label.format(strength) for strength in strengths}
    series = [
        Series(name, model_colour(i), list(map(Point, strengths, accuracies, strict=True)), dot=3)
        for i, (name, accuracies) in enumerate(zip(names, found.accuracies, strict=True))
    ]
    values = [accuracy for row in found.accuracies for accuracy in row]
    y = linear_axis("accuracy", values, percent_label)
    return Chart(Axis("", 0, strengths[-1], ticks), y, series)


def model_colour(index: int) -> str:
    return COLOURS[index % len(COLOURS)]
