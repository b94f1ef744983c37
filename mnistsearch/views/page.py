"""The report's page."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from datetime import datetime
from importlib.metadata import version
from typing import Any

from mnistsearch.repeats import summarise
from mnistsearch.store import Study
from mnistsearch.trials import Trial
from mnistsearch.views import figures
from mnistsearch.views.diagnosis import ROBUSTNESS_IMAGES, Classifier, diagnose, robustness
from mnistsearch.views.templating import render


def repeats(study: Study, trials: Sequence[Trial], origin: str) -> list[dict[str, Any]]:
    """A study's experiments or refinements. A failed trial was run again, so it is left out."""
    groups = defaultdict(list)
    for trial in trials:
        candidate = trial.candidate
        if candidate.origin == origin and trial.state != "failed":
            name = candidate.label or f"trial {candidate.parent}"
            groups[name, candidate.architecture, candidate.recipe].append(trial)
    records = summarise(study, list(groups.values()), test=False, ensemble=False)
    return [
        record | {"name": name, "first": runs[0]}
        for ((name, *_), runs), record in zip(groups.items(), records, strict=True)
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
        experiments=repeats(study, trials, "experiment"),
        refinements=repeats(study, trials, "refine"),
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
