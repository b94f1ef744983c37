"""Cross-validation of one trial, for a validation split too small to trust."""

import queue
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from mnistsearch.api.refine import chosen_points
from mnistsearch.api.studies import get_study
from mnistsearch.core.metrics import class_figures, grouped_interval
from mnistsearch.core.settings import whole
from mnistsearch.datasets.folds import Folds
from mnistsearch.store import Study
from mnistsearch.store.lineage import as_run, forebears
from mnistsearch.system.signals import interrupted_once
from mnistsearch.workers.devices import assign
from mnistsearch.workers.processes import Pool, TrainingProcess

MAX_FOLDS = 50


def crossvalidate(
    study: Study | str | None = None,
    *,
    trial: int | None = None,
    max_params: int | None = None,
    folds: int = 5,
    storage: str | None = None,
    workers: int | None = None,
    device: str = "auto",
    say: Callable[[str], None] = lambda _: None,
) -> dict[str, Any]:
    """Train a trial afresh once for each fold, and score each image by the model that never saw it.

    It is the given trial, else the best within `max_params`. The folds share out the training and
    validation images by group. The test split is not read, and the study does not change.
    """
    study, count = get_study(study, storage=storage), whole("folds", folds, 2, MAX_FOLDS)
    numbers, sizes = ([] if each is None else [each] for each in (trial, max_params))
    points = chosen_points(study, numbers, [] if numbers else sizes, None, False)
    point = max(points, key=lambda each: each.result.score if each.result else 0)
    lineage = [*reversed(list(forebears(study, point.candidate))), point]
    runs, dataset = list(map(as_run, lineage)), study.dataset()
    parts = Folds.of(dataset, count)
    labels, answers = parts.pooled.labels, np.zeros(len(parts.pooled), int)
    seconds = sum(each.result.train_seconds for each in lineage if each.result)
    say(f"Training trial {point.number} {count} times, for about {seconds:.0f} seconds each.")
    idle: queue.SimpleQueue[TrainingProcess] = queue.SimpleQueue()

    def answer(fold: int) -> list[int]:
        part, process = parts.validating_on(fold), idle.get()
        try:
            return process.call("answers", part.digest, runs, fetch=part.to_bytes)
        finally:
            idle.put(process)

    workers = min(workers or len(assign(device, None)), count)
    # The pool closes first, which ends the calls that an interruption leaves under way.
    with interrupted_once(), ThreadPoolExecutor(workers) as threads, Pool(device, workers) as pool:
        for process in pool.processes:
            idle.put(process)
        for fold, own in enumerate(threads.map(answer, range(count))):
            answers[parts.places == fold] = own
            say(f"Fold {fold + 1} of {count} is done.")
    return {
        "study": study.name,
        "trial": point.number,
        "params": point.params,
        "metric": study.metric,
        "val_score": point.result and point.result.score,
        "folds": count,
        "interval": _interval(parts, answers, study.metric),
        "class_names": list(dataset.class_names),
        **class_figures(labels.tolist(), answers.tolist(), study.task.classes),
    }


def _interval(parts: Folds, answers: np.ndarray, metric: str) -> tuple[float, float]:
    images, groups = parts.pooled, parts.groups
    weights = images.weights(metric)
    hits = weights * (answers == images.labels)
    totals = np.bincount(groups, hits).tolist(), np.bincount(groups, weights).tolist()
    return grouped_interval(*totals, most=images.effective_count(metric))
