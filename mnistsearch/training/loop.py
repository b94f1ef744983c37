"""The compiled loop: a run of optimizer steps in one call."""

import functools
from typing import NamedTuple

import numpy as np
from keras import ops

from mnistsearch.training import backend
from mnistsearch.training.backend import Tensor
from mnistsearch.training.network import Pass
from mnistsearch.training.optimizer import Optimizer, State
from mnistsearch.training.weights import Layout
from searchspace import Architecture, Task


class Run(NamedTuple):
    """Each tensor has a row for each step; only the first `count` are used."""

    count: Tensor
    pixels: Tensor
    labels: Tensor
    #: Each image's weight in the loss.
    weights: Tensor
    #: The optimizer's `step_scalars`.
    scalars: Tensor
    noise: Tensor
    #: For distillation, the teacher's logits and (temperature, share of the loss); else empty.
    teaching: list[Tensor]


class Outcome(NamedTuple):
    state: State
    #: Sums over the steps: of loss and accuracy, and of the normalisations' moments.
    scores: Tensor
    moments: Tensor
    #: For each image of each step, the probability that went to other classes than its own.
    misses: Tensor
    #: Each weight's squared gradient, summed over the steps.
    squares: list[Tensor]


class Loop:
    """Rates, lengths, seeds and augmentation are all inputs, so one compilation serves them."""

    def __init__(self, architecture: Architecture, task: Task, rotate: bool):
        self.layout = Layout(architecture, task)
        self.optimizer = Optimizer(self.layout, rotate)
        self.run = backend.compiled(self._run)

    def _run(self, state: State, run: Run) -> Outcome:
        def step(at: Tensor, so_far: Outcome) -> Outcome:
            gradients, (score, seen, missed) = backend.gradients(
                lambda groups: self._loss(groups, run, at), so_far.state.weights
            )
            return Outcome(
                self.optimizer.update(so_far.state, gradients, backend.row(run.scalars, at)),
                so_far.scores + score,
                so_far.moments + seen,
                backend.with_row(so_far.misses, at, missed),
                [total + g * g for total, g in zip(so_far.squares, gradients, strict=True)],
            )

        channels = sum(norm.size for norm in self.layout.norms)
        scores, moments, misses = map(ops.zeros, ((2,), (2, channels), run.labels.shape))
        squares = [ops.zeros(group.shape) for group in state.weights]
        return backend.repeat(run.count, step, Outcome(state, scores, moments, misses, squares))

    def _loss(
        self, groups: list[Tensor], run: Run, at: Tensor
    ) -> tuple[Tensor, tuple[Tensor, ...]]:
        layout = self.layout
        network = Pass(layout.architecture, layout.unpack(groups), backend.row(run.noise, at))
        logits = network.logits(layout.task, backend.row(run.pixels, at))
        classes = np.arange(layout.task.classes, dtype="int32")[:, None]
        truth = ops.cast(ops.equal(classes, backend.row(run.labels, at)), "float32")
        fixed = ops.stop_gradient(logits)
        below = fixed - ops.max(fixed, axis=0, keepdims=True)
        log_shares = _log_shares(below)
        # The gradient of cross-entropy is known, so the loss that is differentiated is linear.
        error = ops.exp(log_shares) - truth
        missed = -ops.sum(error * truth, axis=0)
        if run.teaching:
            taught, (temperature, share) = (
                backend.row(run.teaching[0], at),
                ops.unstack(run.teaching[1]),
            )
            soft = ops.softmax(below / temperature, 0) - ops.softmax(taught / temperature, 0)
            error += share * (temperature * soft - error)
        hits = ops.cast(below >= 0, "float32")
        weights = backend.row(run.weights, at) / logits.shape[1]
        score = ops.sum(ops.stack([-log_shares, hits]) * (truth * weights), axis=(1, 2))
        seen = [network.moments[norm.name][..., 0] for norm in layout.norms]
        seen = ops.concatenate(seen, axis=1) if seen else ops.zeros((2, 0))
        return ops.sum(logits * (error * weights)), (score, seen, missed)


@functools.lru_cache(maxsize=2)
def loop_for(architecture: Architecture, task: Task, rotate: bool) -> Loop:
    return Loop(architecture, task, rotate)


def _log_shares(below: Tensor) -> Tensor:
    return below - ops.log(ops.sum(ops.exp(below), axis=0, keepdims=True))
