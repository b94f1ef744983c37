"""The compiled loop: a run of optimizer steps in one call.

A step is written for one network, and mapped over the members of a cohort.
"""

import functools
from collections.abc import Callable, Hashable
from typing import NamedTuple

import keras
import numpy as np
from keras import ops

from mnistsearch.training import backend
from mnistsearch.training.backend import Tensor
from mnistsearch.training.network import Pass
from mnistsearch.training.optimizer import Optimizer, State
from mnistsearch.training.weights import Layout
from searchspace import Architecture, Task

#: This many loops stay compiled.
KEPT = 8


class Run(NamedTuple):
    """Each tensor starts with the axes (steps, members)."""

    pixels: Tensor
    labels: Tensor
    #: Each image's weight in the loss.
    weights: Tensor
    #: The optimizer's `step_scalars`.
    scalars: Tensor
    #: Seeds dropout; zero turns it off.
    noise: Tensor
    #: For distillation, the teacher's logits and (temperature, share of the loss); else empty.
    teaching: list[Tensor]


class Outcome(NamedTuple):
    state: State
    #: For each member, sums over the steps: of loss and accuracy, weighted and then plain, and of
    #: the batches' moments. An image of no weight counts in neither.
    scores: Tensor
    moments: Tensor
    #: For each image of each step, the probability that went to other classes than its own.
    misses: Tensor


class Loop:
    """Widths, rates, lengths, seeds and augmentation are inputs, so one compilation serves all."""

    def __init__(self, architecture: Architecture, task: Task, rotate: bool):
        self.layout = Layout(architecture, task)
        self.optimizer = Optimizer(self.layout, rotate)
        self._mapped = functools.partial(backend.mapped, loops=architecture.family == "rnn")
        self._learn = backend.compiled(functools.partial(self._run, self._step))
        self._watch = backend.compiled(functools.partial(self._run, self._forward))
        #: How long a step took in the last run of each kind.
        self.step_seconds: dict[Hashable, float] = {}

    def run(
        self,
        state: State,
        run: Run,
        count: int,
        statistics: np.ndarray | None = None,
        *,
        learn: bool = True,
    ) -> Outcome:
        """Take the first `count` steps. Members' `statistics` replace each batch's own."""
        fixed = np.full(len(run.labels[0]), statistics is not None)
        if statistics is None:
            statistics = np.zeros((len(fixed), 2, self.layout.channels))
        compiled = self._learn if learn else self._watch
        return compiled(state, run, np.array(count, "int32"), [fixed, statistics.astype("f")])

    def _run(
        self,
        each: Callable[..., Outcome],
        state: State,
        run: Run,
        count: Tensor,
        known: list[Tensor],
    ) -> Outcome:
        def step(at: Tensor, so_far: Outcome) -> Outcome:
            now = keras.tree.map_structure(lambda tensor: backend.row(tensor, at), run)
            state, score, seen, missed = self._mapped(each, so_far.state, now, known)
            misses = backend.with_row(so_far.misses, at, missed)
            return Outcome(state, so_far.scores + score, so_far.moments + seen, misses)

        shapes = (known[1].shape[0], 4), known[1].shape, run.labels.shape
        start = Outcome(self.optimizer.aged(state), *map(ops.zeros, shapes))
        return backend.repeat(count, step, start)

    def _step(self, state: State, run: Run, known: list[Tensor]) -> Outcome:
        gradients, seen = backend.gradients(lambda w: self._loss(w, run, *known), state.weights)
        return Outcome(self.optimizer.update(state, gradients, run.scalars), *seen)

    def _forward(self, state: State, run: Run, known: list[Tensor]) -> Outcome:
        return Outcome(state, *self._loss(state.weights, run, *known)[1])

    def _loss(
        self, groups: list[Tensor], run: Run, fixed: Tensor, statistics: Tensor
    ) -> tuple[Tensor, tuple[Tensor, ...]]:
        layout = self.layout
        known = fixed, layout.by_norm(statistics[..., None])
        network = Pass(layout.architecture, layout.unpack(groups), run.noise, known)
        logits = network.logits(layout.task, run.pixels)
        classes = np.arange(layout.task.classes, dtype="int32")[:, None]
        truth = ops.cast(ops.equal(classes, run.labels), "float32")
        values = ops.stop_gradient(logits)
        below = values - ops.max(values, axis=0, keepdims=True)
        log_shares = _log_shares(below)
        # The gradient of cross-entropy is known, so the loss that is differentiated is linear.
        error = ops.exp(log_shares) - truth
        missed = -ops.sum(error * truth, axis=0)
        if run.teaching:
            taught, (temperature, share) = run.teaching[0], ops.unstack(run.teaching[1])
            soft = ops.softmax(below / temperature, 0) - ops.softmax(taught / temperature, 0)
            error += share * (temperature * soft - error)
        # Of equal logits the first wins, as in any argmax.
        answers = ops.min(ops.where(below < 0, np.int32(len(classes)), classes), axis=0)
        hits = ops.cast(ops.equal(classes, answers), "float32")
        weights = run.weights / logits.shape[1]
        each = ops.sum(ops.stack([-log_shares, hits]) * truth, axis=1)
        shares = ops.stack([weights, ops.sign(weights) / logits.shape[1]])
        score = ops.reshape(ops.sum(shares[:, None] * each, axis=2), (4,))
        seen = [network.moments[norm.name][..., 0] for norm in layout.norms]
        seen = ops.concatenate(seen, axis=1) if seen else statistics
        return ops.sum(logits * (error * weights)), (score, seen, missed)


@functools.lru_cache(maxsize=KEPT)
def loop_for(architecture: Architecture, task: Task, rotate: bool, gpu: bool) -> Loop:
    """`gpu` keeps the loops of two devices apart: they are compiled from different kernels."""
    return Loop(architecture, task, rotate)


def _log_shares(below: Tensor) -> Tensor:
    return below - ops.log(ops.sum(ops.exp(below), axis=0, keepdims=True))
