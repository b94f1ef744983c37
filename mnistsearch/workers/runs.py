"""Train candidates from the weights that they inherit, alone or as a cohort."""

import functools
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from mnistsearch import training
from mnistsearch.core.deadlines import Deadline
from mnistsearch.core.errors import CandidateError
from mnistsearch.core.trials import Ancestry, Candidate, Delivery, Epoch
from mnistsearch.datasets.dataset import Dataset
from mnistsearch.training.checkpoints import Checkpoint
from searchspace.channels import widest

if TYPE_CHECKING:
    import keras


def inherited(
    ancestry: Ancestry, dataset: Dataset, teacher: "keras.Model | None" = None
) -> Checkpoint | None:
    """The weights at the end of an ancestry, whose runs are made again."""
    checkpoint = Checkpoint.from_bytes(ancestry.checkpoint) if ancestry.checkpoint else None
    for each in ancestry.runs:
        checkpoint = training.train(
            each.architecture,
            dataset,
            each.recipe,
            each.seed,
            teacher=teacher,
            parent=checkpoint,
            frame=each.frame,
        ).checkpoint
    return checkpoint


def afresh(runs: Sequence[Candidate], dataset: Dataset) -> "training.Trained":
    """A lineage on other images, where pruning may leave other widths than its trials had."""
    first, trained, pruned = runs[0].recipe, None, False
    teacher = training.train_teacher(first, dataset, runs[0].seed).model if first.teacher else None
    for each in runs:
        parent = trained and trained.checkpoint
        network = parent.architecture if parent and pruned else each.architecture
        guide = teacher if each.recipe.teacher == first.teacher else None
        trained = training.train(
            network, dataset, each.recipe, each.seed, teacher=guide, parent=parent
        )
        pruned |= bool(each.recipe.prune_to)
    assert trained
    return trained


def run(
    candidates: Sequence[tuple[Candidate, Ancestry]],
    dataset: Dataset,
    *,
    deadline: Deadline | None = None,
    teacher: bytes | None = None,
    on_epoch: Callable[[Epoch, int], None] | None = None,
) -> list[Delivery | CandidateError]:
    guide = training.load(teacher) if teacher else None
    first_weights = functools.cache(lambda ancestry: inherited(ancestry, dataset, guide))
    members = [
        training.Member(each.architecture, each.recipe, each.seed, first_weights(ancestry))
        for each, ancestry in candidates
    ]
    frame = widest([each.frame or each.architecture for each, _ in candidates])
    outcomes = training.train_cohort(
        members, dataset, frame=frame, teacher=guide, deadline=deadline, on_epoch=on_epoch
    )
    return [
        outcome if isinstance(outcome, CandidateError) else _delivery(candidate, outcome)
        for (candidate, _), outcome in zip(candidates, outcomes, strict=True)
    ]


def _delivery(candidate: Candidate, trained: "training.Trained") -> Delivery:
    final = candidate.trained_into(trained.checkpoint.architecture)
    model, weights = training.save(trained.model), trained.checkpoint.to_bytes()
    return Delivery(final, trained.result, model, weights)
