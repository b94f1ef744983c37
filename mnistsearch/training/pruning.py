"""Gradual pruning of channels, soon enough that the rest of the run makes up for them."""

from collections.abc import Mapping

import numpy as np

from mnistsearch.training.masks import Mask
from mnistsearch.training.optimizer import State

#: The shares of a run between which it prunes. Fresh channels must first show what they are worth.
INHERITED, FRESH = (0.03, 0.15), (0.2, 0.6)


class Pruning:
    """The size falls by equal factors, from the network's own to the target."""

    def __init__(self, mask: Mask, target: int | None, *, fresh: bool) -> None:
        self._begin, self._end = FRESH if fresh else INHERITED
        self.mask, self._start = mask, mask.params
        self.target = min(target or self._start, self._start)

    @property
    def under_way(self) -> bool:
        return self.mask.params > self.target

    def due(self, done: float) -> int:
        """The most parameters that may be left after this share of the run."""
        share = min((done - self._begin) / (self._end - self._begin), 1)
        return max(round(self._start * (self.target / self._start) ** share), self.target)


def pruned(state: State, members: Mapping[int, Pruning], done: float) -> State:
    """The state with those channels masked that are due, for the members at these places.

    A weight's harm is its square times its gradient's: Fisher pruning (Theis et al., 2018).
    """
    over = {at: each for at, each in members.items() if each.mask.params > each.due(done)}
    if not over:
        return state
    weights, squares, kept = (
        [np.array(group) for group in groups]
        for groups in (state.weights, state.squares, state.kept)
    )
    for at, each in over.items():
        harm = [w[at].astype("float64") ** 2 * s[at] for w, s in zip(weights, squares, strict=True)]
        each.mask.prune(each.mask.layout.unpack(harm), each.due(done), each.target)
        for group, mask, own in zip(weights, kept, each.mask.kept(), strict=True):
            group[at], mask[at] = np.where(own, group[at], 0), own
    return state._replace(weights=weights, kept=kept)
