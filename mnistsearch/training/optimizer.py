"""AdamW, and SOAP: AdamW in the eigenbasis of each matrix's gradients (Vyas et al., 2024).

The small matrices of a network are padded into one stack of slabs, so that SOAP costs six
batched products a step however many layers there are.
"""

from typing import NamedTuple

import numpy as np
from keras import ops

from mnistsearch.training.backend import Tensor
from mnistsearch.training.weights import Layout

#: Matrices with a longer side than this get plain AdamW.
LONGEST_SIDE = 100
MOMENTUM = 0.9
#: How much of the gradients' covariance survives a change of basis.
COVARIANCE_MEMORY = 0.5


class State(NamedTuple):
    weights: list[Tensor]
    first: list[Tensor]
    second: list[Tensor]
    #: For SOAP, the left and the right side of the slabs; else empty.
    covariances: list[Tensor]
    bases: list[Tensor]
    #: One for each weight that is in use, and zero for those of masked channels.
    kept: list[Tensor]


class Optimizer:
    def __init__(self, layout: Layout, rotate: bool):
        starts = np.cumsum([0] + [weight.size for weight in layout.packed])
        matrices = [
            start + np.arange(weight.size).reshape(weight.shape)
            for start, weight in zip(starts, layout.packed, strict=False)
            if weight.is_matrix and max(weight.shape) <= LONGEST_SIDE
        ]
        self.rotate = rotate and bool(matrices)
        if not self.rotate:
            return
        matrices = [m if m.shape[0] >= m.shape[1] else m.T for m in matrices]
        self.sides = np.array([matrix.shape for matrix in matrices])
        rows, columns = self.sides.max(axis=0)
        rest = np.setdiff1d(np.arange(starts[-1]), np.concatenate([m.ravel() for m in matrices]))
        # The other weights fill further slabs, whose basis never turns.
        places = np.full((len(matrices) - (-len(rest) // (rows * columns)), rows, columns), -1)
        for slab, matrix in zip(places, matrices, strict=False):
            slab[: matrix.shape[0], : matrix.shape[1]] = matrix
        places[len(matrices) :].reshape(-1)[: len(rest)] = rest
        self.used = (places >= 0).astype("float32")
        self.places = np.maximum(places, 0).astype("int32")
        self.back = np.argsort(places, axis=None)[-starts[-1] :].astype("int32")

    def start(self, weights: list[np.ndarray], kept: list[np.ndarray]) -> State:
        moments = [np.zeros_like(group) for group in weights]
        bases = []
        if self.rotate:
            moments[0] = np.zeros_like(self.used)
            slabs, *sides = self.used.shape
            bases = [np.tile(np.eye(side, dtype="float32"), (slabs, 1, 1)) for side in sides]
        return State(weights, moments, moments, list(map(np.zeros_like, bases)), bases, kept)

    def update(self, state: State, gradients: list[Tensor], scalars: Tensor) -> State:
        """One step. `scalars` is a row of `step_scalars`."""
        size, shrink, memory, correction = ops.unstack(scalars)
        covariances = state.covariances
        if self.rotate:
            left, right = state.bases
            slabs = ops.take(gradients[0], self.places) * self.used
            covariances = [covariances[0] + slabs @ _t(slabs), covariances[1] + _t(slabs) @ slabs]
            gradients = [_t(left) @ slabs @ right, *gradients[1:]]
        first = [m + (1 - MOMENTUM) * (g - m) for m, g in zip(state.first, gradients, strict=True)]
        second = [
            v + (1 - memory) * (g * g - v) for v, g in zip(state.second, gradients, strict=True)
        ]
        steps = [m / (ops.sqrt(v * correction) + 1e-8) for m, v in zip(first, second, strict=True)]
        if self.rotate:
            steps[0] = ops.take(ops.reshape(left @ steps[0] @ _t(right), (-1,)), self.back)
        each = zip(state.weights, steps, state.kept, strict=True)
        weights = [(w * shrink - size * step) * kept for w, step, kept in each]
        return State(weights, first, second, covariances, state.bases, state.kept)

    def turn(self, state: State) -> State:
        """Move to the eigenbases of the recent gradients, taking the moments along."""
        if not self.rotate:
            return state
        bases, changes = [], []
        covariances = [np.asarray(covariance) for covariance in state.covariances]
        for covariance, old, sides in zip(covariances, state.bases, self.sides.T, strict=True):
            padded = covariance[: len(sides)].astype("float64")
            diagonal = np.arange(padded.shape[1])
            # Negative eigenvalues keep padding and masked channels apart from the others.
            padded[:, diagonal, diagonal] -= padded[:, diagonal, diagonal] == 0
            new = np.array(old)
            new[: len(sides)] = np.linalg.eigh(padded)[1]
            bases.append(new)
            changes.append(np.asarray(old).mT @ new)
        left, right = changes
        first = left.mT @ np.asarray(state.first[0]) @ right
        second = (left**2).mT @ np.asarray(state.second[0]) @ right**2
        return State(
            state.weights,
            [first, *state.first[1:]],
            [second, *state.second[1:]],
            [covariance * np.float32(COVARIANCE_MEMORY) for covariance in covariances],
            bases,
            state.kept,
        )


def step_scalars(steps: np.ndarray, rates: np.ndarray, decay: float, memory: float) -> np.ndarray:
    """What each step, counted from one, needs at run time, so that no recipe recompiles."""
    columns = rates / (1 - MOMENTUM**steps), 1 - rates * decay, memory, 1 / (1 - memory**steps)
    return np.stack(np.broadcast_arrays(*columns), axis=1).astype("float32")


def _t(slabs: Tensor) -> Tensor:
    return ops.transpose(slabs, (0, 2, 1))
