"""What a training process does. `fetch` asks its parent for the data set's bytes."""

import importlib
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from mnistsearch import training
from mnistsearch.core.deadlines import Deadline
from mnistsearch.core.errors import CandidateError
from mnistsearch.core.metrics import class_figures
from mnistsearch.core.trials import Ancestry, Candidate, Delivery, Epoch
from mnistsearch.datasets import Dataset
from mnistsearch.training.runtime import configure, own_process
from searchspace import Recipe

#: How many data sets stay loaded, for studies that take turns.
KEPT = 2

Fetch = Callable[[], bytes]

_datasets: dict[str, Dataset] = {}


def prepare(device: str) -> None:
    own_process()
    configure(device)
    importlib.import_module("mnistsearch.workers.runs")


def run(
    digest: str,
    candidates: Sequence[tuple[Candidate, Ancestry]],
    options: dict[str, Any],
    *,
    fetch: Fetch,
    on_epoch: Callable[[Epoch, int], None],
) -> list[Delivery | CandidateError]:
    from mnistsearch.workers import runs

    return runs.run(candidates, _dataset(digest, fetch), on_epoch=on_epoch, **options)


def room(digest: str, candidate: Candidate, *, fetch: Fetch) -> int:
    """How many candidates like this one the device can train at once."""
    task = _dataset(digest, fetch).task
    return training.cohort_room(candidate.architecture, task, candidate.recipe.batch)


def teach(
    digest: str, recipe: Recipe, seed: int, deadline: Deadline | None, *, fetch: Fetch
) -> bytes:
    trained = training.train_teacher(recipe, _dataset(digest, fetch), seed, deadline)
    return training.save(trained.model)


def score(
    digest: str, models: Sequence[bytes], split: str, *, fetch: Fetch
) -> list[dict[str, float]]:
    """Both accuracies on a split: of each model, and last of the mean of their probabilities."""
    data = _dataset(digest, fetch).splits[split]
    logits = np.stack([training.logits(training.load(model), data.images) for model in models])
    odds = np.exp(logits - logits.max(axis=-1, keepdims=True))
    votes = (odds / odds.sum(axis=-1, keepdims=True)).mean(axis=0)
    chosen = np.concatenate([logits, votes[None]]).argmax(axis=-1).tolist()
    figures = (class_figures(data.labels.tolist(), own, logits.shape[-1]) for own in chosen)
    return [{key: each[key] for key in ("accuracy", "balanced_accuracy")} for each in figures]


def answers(digest: str, runs: Sequence[Candidate], *, fetch: Fetch) -> list[int]:
    """Make a lineage's runs on other images, and classify their validation split."""
    from mnistsearch.workers.runs import afresh

    dataset = _dataset(digest, fetch)
    model = afresh(runs, dataset).model
    return training.logits(model, dataset.validation.images).argmax(axis=1).tolist()


def _dataset(digest: str, fetch: Fetch) -> Dataset:
    dataset = _datasets.pop(digest, None)
    while len(_datasets) >= KEPT:
        del _datasets[next(iter(_datasets))]
    _datasets[digest] = dataset or Dataset.from_bytes(fetch(), digest)
    return _datasets[digest]
