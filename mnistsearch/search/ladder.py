"""How long a candidate trains: a short run, then ever longer ones while it stays promising.

Every run is a whole schedule from fresh weights, on the same compiled loop, so the trial's seed
and recipe repeat its model.
"""

import time
from collections.abc import Callable, Sequence
from dataclasses import replace

from mnistsearch import training
from mnistsearch.datasets.dataset import Dataset
from mnistsearch.errors import CandidateError
from mnistsearch.lengths import epochs_for
from mnistsearch.trials import Candidate, Epoch, Result
from searchspace import Recipe

FIRST_EPOCHS = 4
GROWTH = 4


def run(
    candidate: Candidate,
    dataset: Dataset,
    bars: Sequence[float],
    *,
    max_epochs: int | None = None,
    seconds_left: float | None = None,
    teacher: bytes | None = None,
    on_epoch: Callable[[Epoch, int], None] | None = None,
) -> tuple[Result, bytes]:
    """The best run's result, and its model. `bars` holds the losses that earn the next runs."""
    started = time.monotonic()
    guide = training.load(teacher) if teacher else None

    def attempt(recipe: Recipe) -> "training.Trained":
        architecture, seed = candidate.architecture, candidate.seed
        return training.train(architecture, dataset, recipe, seed, teacher=guide, on_epoch=on_epoch)

    if candidate.origin != "sampled" or candidate.recipe.epochs:
        only = attempt(candidate.recipe)
        return replace(only.result, rungs=(only.result.val_loss,)), training.save(only.model)

    # Large networks learn more in an epoch, and take longer over it.
    first = FIRST_EPOCHS * min(1, (5000 / candidate.architecture.params(dataset.task)) ** 0.35)
    epochs = min(epochs_for(dataset, first), max_epochs or 10**9)
    runs = [attempt(replace(candidate.recipe, epochs=epochs))]
    spent = time.monotonic() - started - runs[0].result.compile_seconds
    for bar in bars:
        longer = min(GROWTH * epochs, max_epochs or 10**9)
        if seconds_left is not None:
            left = seconds_left - (time.monotonic() - started)
            longer = min(longer, int(0.9 * left / spent * epochs))
        if runs[-1].result.val_loss > bar or longer < 1.5 * epochs:
            break
        before = time.monotonic()
        try:
            runs.append(attempt(replace(candidate.recipe, epochs=longer)))
        except CandidateError:
            break
        epochs, spent = longer, time.monotonic() - before
    best = max(runs, key=lambda run: (run.result.val_accuracy, -run.result.val_loss))
    result = replace(
        best.result,
        rungs=tuple(run.result.val_loss for run in runs),
        total_train_seconds=sum(run.result.train_seconds for run in runs),
        compile_seconds=sum(run.result.compile_seconds for run in runs),
        peak_memory=runs[-1].result.peak_memory,
    )
    return result, training.save(best.model)
