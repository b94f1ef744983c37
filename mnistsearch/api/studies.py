"""Create studies, find them, and read their fronts."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mnistsearch.api.study_file import Request, read_request
from mnistsearch.core.errors import InputError
from mnistsearch.core.fronts import pareto
from mnistsearch.core.lengths import DEFAULT_EPOCHS, changed, epochs_for
from mnistsearch.core.settings import MAX_SEED, Settings, check_pruning, check_size, whole
from mnistsearch.core.trials import Candidate, Observation, Trial
from mnistsearch.store import Store, Study
from searchspace import Architecture, Recipe
from searchspace.costs import measure, worded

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
    if isinstance(file, Settings):
        request = Request(file)
    else:
        request = read_request(file, storage=storage, **options)
    return store_study(request, checked_images(request), storage)


def checked_images(request: Request) -> "Dataset":
    """The data set that is asked for, once it is sure that it suits the settings."""
    from mnistsearch.datasets import load

    settings = request.settings
    if request.earlier and request.same_images:
        dataset = request.earlier.dataset()
    else:
        source = settings.dataset if request.in_memory is None else request.in_memory
        dataset = load(
            source, image_size=settings.image_size, grey=settings.grey, group=settings.group
        )
    settings.check(dataset.task)
    return dataset


def store_study(request: Request, dataset: "Dataset", storage: str | None) -> Study:
    from mnistsearch.search.observations import MEMORY

    learnt = [*request.earlier.learnt, *_observed(request.earlier)] if request.earlier else []
    earlier = [replace(each, earlier=True) for each in learnt[-MEMORY:]]
    return Store(storage).create(request.settings, dataset, earlier)


def findings(
    study: Study | str | None = None, *, storage: str | None = None
) -> list[dict[str, Any]]:
    """What the study's probes show of each choice that they varied, the largest effects first."""
    from mnistsearch.search.findings import findings_of

    return list(map(asdict, findings_of(_observed(get_study(study, storage=storage)))))


def _observed(study: Study) -> list[Observation]:
    from mnistsearch.search.observations import MEMORY, observations

    return observations(study.latest(2 * MEMORY), study.task, study.counts)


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
    check_pruning(network, own, study.task)
    for name, limit in study.space.bounds.items() if study.space else ():
        if (cost := measure(name, network, study.task, study.board)) > limit:
            raise InputError(
                f"{network} has {worded(name, cost)}, and study {study.name!r} allows {limit:,}. "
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
    by: str = "params",
    storage: str | None = None,
) -> list[dict[str, Any]]:
    """Each family's front as plain records, smallest first.

    `overall` keeps only the points that no other family beats. Size is `by` parameters, or by
    "ms", "flash", "ram" or "macs".
    """
    fronts = get_study(study, storage=storage).fronts(by)
    points = sorted((t for each in fronts.values() for t in each), key=lambda t: t.size(by) or 0)
    best = {trial.number for trial in pareto(points, by)}
    return [
        record
        for record in (_record(trial) | {"overall": trial.number in best} for trial in points)
        if record["val_score"] >= (min_accuracy or 0)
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
        "flash_bytes": trial.costs["flash"],
        "ram_bytes": trial.ram,
        "val_accuracy": trial.result.val_accuracy,
        "val_balanced_accuracy": trial.result.val_balanced_accuracy,
        "val_score": trial.result.score,
        "val_loss": trial.result.val_loss,
        "family": candidate.architecture.family,
        "architecture": str(candidate.architecture),
        "recipe": trial.result.recipe.to_dict(),
        "seed": candidate.seed,
        "origin": candidate.origin,
        "experiment": candidate.label,
        "parent": candidate.parent,
        "inherited_epochs": candidate.inherited_epochs,
        "stage": candidate.stage and candidate.stage.kind,
        "host": trial.host,
        "device": trial.device,
    }
