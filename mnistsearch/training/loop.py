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
    paces: Tensor
    noise: Tensor
    #: For distillation, the teacher's logits and (temperature, share of the loss); else empty.
    teaching: list[Tensor]


class Loop:
    """Rates, lengths, seeds and augmentation are all inputs, so one compilation serves them."""

    def __init__(self, architecture: Architecture, task: Task, rotate: bool):
        self.layout = Layout(architecture, task)
        self.optimizer = Optimizer(self.layout, rotate)
        #: Gives the next state, the sums of loss and accuracy, and those of the moments.
        self.run = backend.compiled(self._run)

    def _run(self, state: State, run: Run) -> tuple[State, Tensor, Tensor]:
        def step(at: Tensor, carried: tuple[State, Tensor, Tensor]) -> tuple[State, Tensor, Tensor]:
            state, scores, moments = carried
            gradients, (score, seen) = backend.gradients(
                lambda groups: self._loss(groups, run, at), state.weights
            )
            state = self.optimizer.update(state, gradients, backend.row(run.paces, at))
            return state, scores + score, moments + seen

        channels = sum(norm.size for norm in self.layout.norms)
        return backend.repeat(run.count, step, (state, ops.zeros((2,)), ops.zeros((2, channels))))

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
        if run.teaching:
            taught, (temperature, share) = (
                backend.row(run.teaching[0], at),
                ops.unstack(run.teaching[1]),
            )
            soft = ops.softmax(below / temperature, 0) - ops.softmax(taught / temperature, 0)
            error += share * (temperature * soft - error)
        hits = ops.cast(below >= 0, "float32")
        score = ops.sum(ops.stack([-log_shares * truth, hits * truth]), axis=(1, 2))
        seen = [network.moments[norm.name][..., 0] for norm in layout.norms]
        seen = ops.concatenate(seen, axis=1) if seen else ops.zeros((2, 0))
        return ops.sum(logits * error) / logits.shape[1], (score / logits.shape[1], seen)


@functools.lru_cache(maxsize=2)
def loop_for(architecture: Architecture, task: Task, rotate: bool) -> Loop:
    return Loop(architecture, task, rotate)


def _log_shares(below: Tensor) -> Tensor:
    return below - ops.log(ops.sum(ops.exp(below), axis=0, keepdims=True))
