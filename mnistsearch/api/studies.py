"""Create studies, find them, and read their fronts."""

from pathlib import Path
from typing import Any

from mnistsearch.api.study_file import read_settings
from mnistsearch.core.fronts import pareto
from mnistsearch.core.settings import Settings
from mnistsearch.core.trials import Trial
from mnistsearch.store import Store, Study


def create_study(
    file: "str | Path | Settings | None" = None, *, storage: str | None = None, **options: Any
) -> Study:
    """Check the settings and the images, and queue a study for the store's workers.

    The options are a study file's keys, and override the file's.
    """
    from mnistsearch.datasets import load

    settings = file if isinstance(file, Settings) else read_settings(file, **options)
    dataset = load(settings.dataset, image_size=settings.image_size, grey=settings.grey)
    settings.check(dataset.task)
    return Store(storage).create(settings, dataset)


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
        "macs": trial.macs,
        "ram": trial.ram,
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
