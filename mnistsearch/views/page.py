"""The report's page, from plain values."""

import statistics
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from importlib.metadata import version

from mnistsearch.datasets import Dataset
from mnistsearch.trials import Trial
from mnistsearch.views import figures
from mnistsearch.views.diagnosis import ROBUSTNESS_IMAGES, Classifier, diagnose, robustness
from mnistsearch.views.templating import render


@dataclass(frozen=True)
class Repeats:
    """One architecture and recipe, trained from several seeds."""

    name: str
    runs: list[Trial]

    @property
    def accuracies(self) -> list[float]:
        return [run.result.val_accuracy for run in self.runs if run.result]

    @property
    def mean(self) -> float | None:
        return statistics.fmean(self.accuracies) if self.accuracies else None

    @property
    def deviation(self) -> float | None:
        return statistics.stdev(self.accuracies) if len(self.accuracies) > 1 else None

    @property
    def seconds(self) -> float:
        return statistics.fmean(run.result.train_seconds for run in self.runs if run.result)


def repeats(trials: Sequence[Trial], origin: str) -> list[Repeats]:
    """A study's experiments or refinements. A failed trial was run again, so it is left out."""
    groups = defaultdict(list)
    for trial in trials:
        candidate = trial.candidate
        if candidate.origin == origin and trial.state != "failed":
            name = candidate.label or f"trial {candidate.parent}"
            groups[name, candidate.architecture, candidate.recipe].append(trial)
    return [Repeats(name, runs) for (name, *_), runs in groups.items()]


def page(
    name: str,
    budget: int | None,
    dataset: Dataset,
    trials: Sequence[Trial],
    fronts: Mapping[str, Sequence[Trial]],
    models: Sequence[tuple[Trial, Classifier]],
    split: str = "test",
) -> str:
    """The whole page. `models` are the chosen trials, which are examined on that split."""
    data, images, examined = dataset.summary(), len(dataset.validation), dataset.splits[split]
    front = sorted((trial for each in fronts.values() for trial in each), key=lambda t: t.params)
    names = [f"trial {trial.number}" for trial, _ in models]
    spoiled = robustness([classify for _, classify in models], examined)
    return render(
        "report.html",
        name=name,
        budget=budget,
        data=data,
        task=dataset.task,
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
                "colour": figures.model_colour(i),
                "curves": figures.curve_charts(trial.result.curve if trial.result else (), images),
                "diagnosis": diagnose(classify, examined),
            }
            for i, (trial, classify) in enumerate(models)
        ],
        robustness=[(each, figures.robustness_chart(each, names)) for each in spoiled],
        robustness_images=min(ROBUSTNESS_IMAGES, len(examined)),
        version=version("mnistsearch"),
        written=datetime.now().astimezone(),
    )
