"""AdamW, and SOAP: AdamW in the eigenbasis of each matrix's gradients (Vyas et al., 2024).

The small matrices of a network are padded into one stack of slabs, so that SOAP costs six
batched products a step however many layers there are.
"""

from typing import Any, NamedTuple

import numpy as np
from keras import ops

from mnistsearch.training import backend
from mnistsearch.training.backend import Tensor
from mnistsearch.training.weights import Layout

#: Matrices with a longer side than this get plain AdamW.
LONGEST_SIDE = 100
MOMENTUM = 0.9
#: How much of the gradients' covariance survives a change of basis.
COVARIANCE_MEMORY = 0.5
#: The share by which a covariance's diagonal is raised before its eigenvectors are found.
SHRINKAGE = 0.01
#: How much of the squared gradients survives each call of the compiled loop.
SQUARES_MEMORY = 0.8


class State(NamedTuple):
    """Outside a step, each tensor starts with an axis of members."""

    weights: list[Tensor]
    first: list[Tensor]
    second: list[Tensor]
    #: For SOAP, the left and the right side of the slabs; else empty.
    covariances: list[Tensor]
    bases: list[Tensor]
    #: One for each weight that is in use, and zero for those of masked channels.
    kept: list[Tensor]
    #: For pruning, each weight's recent squared gradients.
    squares: list[Tensor]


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
        self.matrices = len(matrices)
        rows, columns = np.max([matrix.shape for matrix in matrices], axis=0)
        rest = np.setdiff1d(np.arange(starts[-1]), np.concatenate([m.ravel() for m in matrices]))
        # The other weights fill further slabs, whose basis never turns.
        places = np.full((len(matrices) - (-len(rest) // (rows * columns)), rows, columns), -1)
        for slab, matrix in zip(places, matrices, strict=False):
            slab[: matrix.shape[0], : matrix.shape[1]] = matrix
        places[len(matrices) :].reshape(-1)[: len(rest)] = rest
        self.used = (places >= 0).astype("float32")
        self.places = np.maximum(places, 0).astype("int32")
        self.back = np.argsort(places, axis=None)[-starts[-1] :].astype("int32")
        self._turn_on_device = backend.compiled(self._turned)

    def start(self, weights: list[list[np.ndarray]], kept: list[list[np.ndarray]]) -> State:
        """From each member's packed weights, and its mask."""
        groups, masks = (list(map(np.stack, zip(*each, strict=True))) for each in (weights, kept))
        zeros = [np.zeros_like(group) for group in groups]
        moments, bases = list(zeros), []
        if self.rotate:
            slabs, *sides = self.used.shape
            moments[0] = np.zeros((len(weights), *self.used.shape), "float32")
            bases = [
                np.tile(np.eye(side, dtype="f"), (len(weights), slabs, 1, 1)) for side in sides
            ]
        return State(groups, moments, moments, list(map(np.zeros_like, bases)), bases, masks, zeros)

    def aged(self, state: State) -> State:
        """The state at the start of a call."""
        return state._replace(squares=[SQUARES_MEMORY * total for total in state.squares])

    def update(self, state: State, gradients: list[Tensor], scalars: Tensor) -> State:
        """One step of one member. `scalars` is its entry of `step_scalars`."""
        size, shrink, memory, correction = ops.unstack(scalars)
        squares = [total + g * g for total, g in zip(state.squares, gradients, strict=True)]
        covariances = state.covariances
        if self.rotate:
            left, right = state.bases
            slabs = backend.rows(gradients[0], self.places) * self.used
            covariances = [covariances[0] + slabs @ _t(slabs), covariances[1] + _t(slabs) @ slabs]
            gradients = [_t(left) @ slabs @ right, *gradients[1:]]
        first = [m + (1 - MOMENTUM) * (g - m) for m, g in zip(state.first, gradients, strict=True)]
        second = [
            v + (1 - memory) * (g * g - v) for v, g in zip(state.second, gradients, strict=True)
        ]
        steps = [m / (ops.sqrt(v * correction) + 1e-8) for m, v in zip(first, second, strict=True)]
        if self.rotate:
            steps[0] = backend.rows(ops.reshape(left @ steps[0] @ _t(right), (-1,)), self.back)
        each = zip(state.weights, steps, state.kept, strict=True)
        weights = [(w * shrink - size * step) * kept for w, step, kept in each]
        return State(weights, first, second, covariances, state.bases, state.kept, squares)

    def turn(self, state: State) -> State:
        """Move to the eigenbases of the recent gradients, taking the moments along."""
        if not self.rotate:
            return state
        parts = state.first[0], state.second[0], *state.covariances, *state.bases
        if backend.on_gpu():
            first, second, *sides = self._turn_on_device(*parts)
        else:
            with np.errstate(all="ignore"):  # a member may have diverged
                first, second, *sides = self._turned(*map(np.asarray, parts))
        return state._replace(
            first=[first, *state.first[1:]],
            second=[second, *state.second[1:]],
            covariances=sides[:2],
            bases=sides[2:],
        )

    def _turned(self, first: Tensor, second: Tensor, *sides: Tensor) -> list[Tensor]:
        """In NumPy for its arrays, which on a CPU needs no compiling; otherwise in Keras."""
        library: Any = np if isinstance(first, np.ndarray) else ops
        covariances, olds, count = sides[:2], sides[2:], self.matrices
        bases = [
            library.concatenate([_eigenvectors(covariance[:, :count], library), old[:, count:]], 1)
            for covariance, old in zip(covariances, olds, strict=True)
        ]
        left, right = (
            library.swapaxes(old, 2, 3) @ new for old, new in zip(olds, bases, strict=True)
        )
        left = library.swapaxes(left, 2, 3)
        moments = left @ first @ right, (left * left) @ second @ (right * right)
        return [*moments, *(covariance * COVARIANCE_MEMORY for covariance in covariances), *bases]


def step_scalars(
    steps: np.ndarray, rates: np.ndarray, decays: np.ndarray, memory: float
) -> np.ndarray:
    """What each step, counted from one, needs at run time, so that no recipe recompiles."""
    columns = rates / (1 - MOMENTUM**steps), 1 - rates * decays, memory, 1 / (1 - memory**steps)
    return np.stack(np.broadcast_arrays(*columns), axis=-1).astype("float32")


def _eigenvectors(covariances: Tensor, library: Any) -> Tensor:
    diagonal = np.eye(covariances.shape[-1], dtype="float32")
    scaled = covariances / (library.max(covariances, axis=(2, 3), keepdims=True) + 1e-30)
    # The solver would fail, or never settle, on the numbers of a member that has diverged.
    scaled = library.where(library.isfinite(scaled), scaled, 0.0)
    # After a few steps many eigenvalues are zero, and rounding alone would choose their vectors.
    scaled = scaled * (1 + SHRINKAGE * diagonal)
    # Negative eigenvalues keep padding and masked channels apart from the others.
    scaled = library.where(library.equal(scaled, 0), -diagonal, scaled)
    return library.linalg.eigh(scaled)[1]


def _t(slabs: Tensor) -> Tensor:
    return ops.transpose(slabs, (0, 2, 1))
