"""How long a candidate trains: a short run, then ever longer ones while it stays promising.

Every run is a whole schedule from fresh weights, on the same compiled loop, so the trial's seed
and recipe repeat its model.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace

from mnistsearch import training
from mnistsearch.core.deadlines import Deadline
from mnistsearch.core.errors import CandidateError, OutOfTime
from mnistsearch.core.lengths import eased, epochs_for, longer
from mnistsearch.core.trials import Candidate, Epoch, Result
from mnistsearch.datasets.dataset import Dataset
from searchspace import Recipe

FIRST_EPOCHS = 4


def run(
    candidate: Candidate,
    dataset: Dataset,
    thresholds: Sequence[float],
    *,
    previous: Result | None = None,
    ease: bool = False,
    max_epochs: int | None = None,
    deadline: Deadline | None = None,
    teacher: bytes | None = None,
    on_epoch: Callable[[Epoch, int], None] | None = None,
) -> tuple[Result, bytes]:
    """The best run's result, and its model. `thresholds` are the losses that earn further runs.

    It goes on after the runs of a `previous` trial. `ease` lets short runs augment less.
    """
    images = len(dataset.train)
    guide = training.load(teacher) if teacher else None

    def attempt(recipe: Recipe) -> "training.Trained":
        architecture, seed = candidate.architecture, candidate.seed
        return training.train(
            architecture, dataset, recipe, seed, teacher=guide, deadline=deadline, on_epoch=on_epoch
        )

    if candidate.origin != "sampled" or candidate.recipe.epochs or candidate.recipe.steps:
        only = attempt(candidate.recipe)
        return replace(only.result, rungs=(only.result.val_loss,)), training.save(only.model)

    def rung(epochs: int) -> "training.Trained":
        recipe = eased(candidate.recipe, epochs, images) if ease else candidate.recipe
        return attempt(replace(recipe, epochs=epochs))

    def left() -> float | None:
        return deadline.left if deadline else None

    if previous:
        losses = previous.rungs
        epochs = longer(previous, max_epochs, left()) or previous.recipe.epochs or 1
    else:
        # Large networks learn more in an epoch, and take longer over it.
        first = FIRST_EPOCHS * min(1, (5000 / candidate.architecture.params(dataset.task)) ** 0.35)
        losses, epochs = (), min(epochs_for(images, first), max_epochs or 10**9)
    runs = [rung(epochs)]
    for threshold in thresholds[len(losses) :]:
        last = runs[-1].result
        if (
            last.uncut_seconds
            or last.val_loss > threshold
            or not (epochs := longer(last, max_epochs, left()))
        ):
            break
        try:
            runs.append(rung(epochs))
        except (CandidateError, OutOfTime):
            break
    best = max(runs, key=lambda run: (run.result.val_accuracy, -run.result.val_loss))
    result = replace(
        best.result,
        rungs=(*losses, *(run.result.val_loss for run in runs)),
        total_train_seconds=sum(run.result.train_seconds for run in runs),
        compile_seconds=sum(run.result.compile_seconds for run in runs),
        validate_seconds=sum(run.result.validate_seconds for run in runs),
        peak_memory=runs[-1].result.peak_memory,
    )
    return result, training.save(best.model)
