"""Train networks by their recipes, alone or as a cohort, and deliver them as stock Keras models."""

from collections.abc import Sequence
from dataclasses import replace

import keras
import numpy as np

from mnistsearch.core.deadlines import Deadline, check_possible
from mnistsearch.core.errors import CandidateError, InputError
from mnistsearch.core.lengths import resolved
from mnistsearch.core.settings import check_pruning
from mnistsearch.datasets.dataset import Dataset
from mnistsearch.training import backend, models
from mnistsearch.training.checkpoints import Checkpoint
from mnistsearch.training.cohort import Cohort, OnEpoch
from mnistsearch.training.learners import Trained
from mnistsearch.training.members import Member, frame_of
from mnistsearch.training.room import SIZES, padded
from searchspace import Architecture, Recipe


def train(
    architecture: Architecture,
    dataset: Dataset,
    recipe: Recipe | None = None,
    seed: int = 0,
    *,
    teacher: keras.Model | None = None,
    parent: Checkpoint | None = None,
    frame: Architecture | None = None,
    deadline: Deadline | None = None,
    on_epoch: OnEpoch | None = None,
) -> Trained:
    """Train on the training split and score on the validation split.

    It starts from the `parent`'s weights, as far as they fit. With a `frame`, a network of the same
    layers that is nowhere narrower, it runs as a mask on the frame's compiled loop.

    A recipe that names a teacher trains it first, unless it is given. Raises CandidateError if
    the network diverges or does not fit in memory. A deadline shortens the run to fit, and the
    result's recipe repeats the shortened run; if too little would be left, it raises OutOfTime.
    """
    member = Member(architecture, recipe or Recipe(), seed, parent)
    [trained] = train_cohort(
        [member], dataset, frame=frame, teacher=teacher, deadline=deadline, on_epoch=on_epoch
    )
    if isinstance(trained, CandidateError):
        raise trained
    return trained


def train_cohort(
    members: Sequence[Member],
    dataset: Dataset,
    *,
    frame: Architecture | None = None,
    teacher: keras.Model | None = None,
    deadline: Deadline | None = None,
    on_epoch: OnEpoch | None = None,
) -> list[Trained | CandidateError]:
    """What `train` gives for each member, or the error that it raises, all in one compiled loop.

    The members have the same layers, and the same values for `COHORT_KEYS`. The frame is by
    default the narrowest that holds them all. A teacher that is not given is trained once, with
    the first member's seed. `on_epoch` hears of the first member that has not diverged.
    """
    if not members:
        return []
    task, images = dataset.task, len(dataset.train)
    members = [
        replace(member, recipe=resolved(member.recipe, member.architecture.params(task), images))
        for member in members
    ]
    frame, recipe = frame_of(members, frame), members[0].recipe
    for member in members:
        check_pruning(member.architecture, member.recipe, task)
    if deadline and not backend.on_gpu():
        macs = frame.macs(task) * len(members)
        check_possible(macs, min(recipe.batch, images), len(dataset.validation), deadline)
    if recipe.teacher and teacher is None:
        teacher = train_teacher(recipe, dataset, members[0].seed).model
    taught = models.logits(teacher, dataset.train.images) if recipe.teacher else None
    return _as_memory_allows(members, dataset, frame, taught, deadline, on_epoch)


def train_teacher(
    recipe: Recipe, dataset: Dataset, seed: int = 0, deadline: Deadline | None = None
) -> Trained:
    """The recipe's teacher, trained by the whole default recipe or not at all."""
    if recipe.teacher is None:
        raise InputError("the recipe names no teacher. Give it one.")
    whole = deadline and replace(deadline, may_cut=False)
    return train(
        Architecture.parse(recipe.teacher),
        dataset,
        Recipe(balanced=recipe.balanced),
        seed,
        deadline=whole,
    )


def _as_memory_allows(
    members: Sequence[Member],
    dataset: Dataset,
    frame: Architecture,
    taught: np.ndarray | None,
    deadline: Deadline | None,
    on_epoch: OnEpoch | None,
) -> list[Trained | CandidateError]:
    """Train them at once; or else in two parts, which share the time that is left."""
    try:
        if len(members) <= SIZES[-1]:
            return Cohort(members, dataset, frame, taught).run(deadline, on_epoch)
    except Exception as error:
        if not backend.out_of_memory(error):
            raise
    if len(members) == 1:
        return [CandidateError("the network ran out of memory. Lower its size or batch.")]
    half = padded(len(members)) // 2
    sooner = deadline and deadline.share(half / len(members))
    first = _as_memory_allows(members[:half], dataset, frame, taught, sooner, on_epoch)
    return first + _as_memory_allows(members[half:], dataset, frame, taught, deadline, on_epoch)
