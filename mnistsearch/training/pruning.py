"""Gradual pruning of channels, early in a run, so that the rest of it makes up for them."""

import numpy as np

from mnistsearch.training.backend import Tensor
from mnistsearch.training.masks import Mask
from mnistsearch.training.optimizer import State

#: The shares of a run between which it prunes.
BEGIN, END = 0.03, 0.3
#: How much of the squared gradients survives each call of the compiled loop.
MEMORY = 0.8


class Pruning:
    """A weight's harm is its square times its gradient's: Fisher pruning (Theis et al., 2018)."""

    def __init__(self, mask: Mask, target: int | None) -> None:
        self._mask, self._task = mask, mask.layout.task
        self._start = self._size = mask.architecture.params(self._task)
        self._target = min(target or self._start, self._start)
        self._squares: list[np.ndarray] = []

    @property
    def under_way(self) -> bool:
        return self._size > self._target

    def after(self, state: State, squares: list[Tensor], done: float) -> State:
        """The state with those channels masked that are due by this share of the run."""
        pairs = zip(self._squares or [0.0] * len(squares), squares, strict=True)
        self._squares = [MEMORY * before + np.asarray(new) for before, new in pairs]
        share = min((done - BEGIN) / (END - BEGIN), 1)
        due = max(round(self._start * (self._target / self._start) ** share), self._target)
        if self._size <= due:
            return state
        weights = [np.asarray(group) for group in state.weights]
        harm = [w * w * total for w, total in zip(weights, self._squares, strict=True)]
        self._mask.prune(self._mask.layout.unpack(harm), due)
        self._size, kept = self._mask.architecture.params(self._task), self._mask.kept()
        return state._replace(weights=list(map(np.multiply, weights, kept)), kept=kept)
