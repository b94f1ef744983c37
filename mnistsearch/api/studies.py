"""Create studies, find them, and read their fronts."""

import math
from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mnistsearch.api.study_file import read_settings
from mnistsearch.core.errors import InputError
from mnistsearch.core.fronts import pareto
from mnistsearch.core.lengths import DEFAULT_EPOCHS, changed, epochs_for
from mnistsearch.core.settings import MAX_SEED, Settings, check_size, whole
from mnistsearch.core.trials import Candidate, Trial
from mnistsearch.store import Store, Study
from searchspace import COSTS, Architecture, Recipe
from searchspace.repair import measure

if TYPE_CHECKING:
    from mnistsearch.datasets import Dataset

#: How many unfinished experiments are named.
NAMED = 20


def create_study(
    file: "str | Path | Settings | None" = None, *, storage: str | None = None, **options: Any
) -> Study:
    """Check the settings and the images, and queue a study for the store's workers.

    The options are a study file's keys, and override the file's.
    """
    settings = file if isinstance(file, Settings) else read_settings(file, **options)
    dataset = checked_images(settings)
    return Store(storage).create(settings, dataset)


def checked_images(settings: Settings) -> "Dataset":
    """The data set that the settings name, once it is sure that they suit each other."""
    from mnistsearch.datasets import load

    dataset = load(settings.dataset, image_size=settings.image_size, grey=settings.grey)
    settings.check(dataset.task)
    return dataset


def enqueue(
    study: Study | str | None = None,
    *,
    architecture: str | Architecture,
    recipe: Mapping[str, Any] | None = None,
    seed: int | None = None,
    storage: str | None = None,
) -> int:
    """Queue a network of your own in a study, and return its trial's number.

    It must be within the study's limits. The keys of `recipe` replace those of the study's.
    """
    study = get_study(study, storage=storage)
    settings, network = study.settings, Architecture.parse(str(architecture))
    own = changed(Recipe.from_dict(settings.recipe), recipe or {})
    if settings.max_epochs and not (own.epochs or own.steps):
        usual = epochs_for(study.summary["counts"]["train"], DEFAULT_EPOCHS)
        own = changed(own, {"epochs": min(usual, settings.max_epochs)})
    for each in network, Architecture.parse(own.teacher) if own.teacher else network:
        check_size(each, study.task)
    for name, limit in {"params": settings.budget, **settings.limits}.items():
        if limit and (cost := measure(name, network, study.task)) > limit:
            unit = COSTS[name].unit if name in COSTS else "parameters"
            has = f"{cost:,} {unit}" if cost < math.inf else f"no figure for its {unit}"
            raise InputError(
                f"{network} has {has}, and study {study.name!r} allows {limit:,}. "
                "Make it smaller, or run it with `mnistsearch train`."
            )
    seed = settings.seed if seed is None else whole("seed", seed, 0, MAX_SEED)
    return study.enqueue([Candidate(network, own, seed, "enqueued")])[0]


def unfinished_experiments(study: Study) -> str | None:
    """A sentence that names the experiments with runs still waiting, if there are any."""
    waiting = Counter(
        t.candidate.label for t in study.waiting() if t.candidate.origin == "experiment"
    )
    names = [
        f"{each.name} ({waiting[each.name]} of {len(each.seeds)} seeds)"
        for each in study.settings.experiments
        if waiting[each.name]
    ]
    if not names:
        return None
    more = f" and {len(names) - NAMED:,} more" * (len(names) > NAMED)
    return (
        f"The time ran out before these experiments were run, or run in full: "
        f"{', '.join(names[:NAMED])}{more}. Resume with more --minutes to run them."
    )


def get_study(study: Study | str | None = None, *, storage: str | None = None) -> Study:
    """The study of that name, or the newest."""
    return study if isinstance(study, Study) else Store(storage, create=False).study(study)


def list_studies(*, storage: str | None = None) -> list[Study]:
    """Every study in the store, oldest first."""
    return Store(storage, create=False).studies()


def front(
    study: Study | str | None = None,
    *,
    min_accuracy: float | None = None,
    max_params: int | None = None,
    family: str | None = None,
    overall: bool = False,
    storage: str | None = None,
) -> list[dict[str, Any]]:
    """Each family's front as plain records, smallest first.

    `overall` keeps only the points that no other family beats.
    """
    fronts = get_study(study, storage=storage).fronts()
    points = sorted((t for each in fronts.values() for t in each), key=lambda t: t.params)
    best = {trial.number for trial in pareto(points)}
    return [
        record
        for record in (_record(trial) | {"overall": trial.number in best} for trial in points)
        if record["val_accuracy"] >= (min_accuracy or 0)
        and (max_params is None or record["params"] <= max_params)
        and family in (None, record["family"])
        and (record["overall"] or not overall)
    ]


def _record(trial: Trial) -> dict[str, Any]:
    assert trial.result
    candidate = trial.candidate
    return {
        "trial": trial.number,
        "params": trial.params,
        **trial.costs,
        "val_accuracy": trial.result.val_accuracy,
        "val_loss": trial.result.val_loss,
        "family": candidate.architecture.family,
        "architecture": str(candidate.architecture),
        "recipe": trial.result.recipe.to_dict(),
        "seed": candidate.seed,
        "origin": candidate.origin,
        "experiment": candidate.label,
        "parent": candidate.parent,
        "host": trial.host,
        "device": trial.device,
    }
