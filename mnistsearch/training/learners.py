"""What the host keeps for one member of a cohort, from its first weights to its delivered model."""

import functools
from dataclasses import dataclass, field

import keras
import numpy as np

from mnistsearch.core.errors import CandidateError
from mnistsearch.core.trials import Epoch, Result
from mnistsearch.datasets.dataset import Split
from mnistsearch.training import keras_model
from mnistsearch.training.checkpoints import Checkpoint
from mnistsearch.training.focus import Focus
from mnistsearch.training.masks import Mask
from mnistsearch.training.members import Member
from mnistsearch.training.pruning import Pruning
from mnistsearch.training.weights import Layout, Weight
from searchspace import Task


@dataclass(frozen=True)
class Trained:
    result: Result
    #: Its architecture is the model's: after pruning, narrower than the one that was given.
    checkpoint: Checkpoint
    _task: Task = field(repr=False)
    #: The model's weights, with the normalisations folded in.
    _folded: dict[str, np.ndarray] = field(repr=False)

    @functools.cached_property
    def model(self) -> keras.Model:
        """Built when first asked for: on a GPU that can take longer than training it did."""
        return keras_model.filled(self.checkpoint.architecture, self._task, self._folded)


class Learner:
    """All its random numbers come from its own seed, so no other member changes its run."""

    def __init__(self, member: Member, layout: Layout, train: Split) -> None:
        assert member.recipe.rate is not None
        self.member, self.recipe, self.rate = member, member.recipe, member.recipe.rate
        self.rng = np.random.default_rng(member.seed)
        self.focus = Focus(
            len(train), self.recipe.focus, train.class_weights if self.recipe.balanced else None
        )
        self.mask = Mask(layout, member.architecture)
        self.pruning = Pruning(self.mask, member.recipe.prune_to, fresh=not member.parent)
        self.curve: list[Epoch] = []
        self.error: CandidateError | None = None

    def first_weights(self) -> list[np.ndarray]:
        """The frame's, packed."""
        layout, member = self.mask.layout, self.member
        weights = {
            name: layout.draw(Weight(name, shape), self.recipe.init, self.rng)
            for name, shape in self.mask.shapes().items()
        }
        if member.parent:
            member.parent.pass_on(member.architecture, layout.task, weights)
        return self.mask.widened(weights)

    def diverge(self) -> None:
        message = f"training diverged at a rate of {self.rate:g}. Lower the rate."
        self.error = self.error or CandidateError(message)

    def trained(self, result: Result, weights: list[np.ndarray], statistics: np.ndarray) -> Trained:
        mask, layout = self.mask, self.mask.layout
        checkpoint = Checkpoint(mask.architecture, mask.narrowed(layout.unpack(weights)))
        folded = mask.narrowed(layout.folded(weights, statistics))
        return Trained(result, checkpoint, layout.task, folded)
