"""Measuring the normalisations' statistics, and scoring a whole cohort with them.

The training form with these statistics fixed is the function that the delivered model computes.
Stock layers are no faster at it than a training step, and would be traced for each member.
"""

import math

import numpy as np

from mnistsearch.datasets.dataset import Split
from mnistsearch.training.batches import Batches
from mnistsearch.training.loop import Loop, Outcome, Run
from mnistsearch.training.optimizer import State, step_scalars

#: Statistics are measured afresh, on about this many images, before each delivery.
STATISTICS_IMAGES = 5000
#: A check of more multiply-adds than this repays compiling a loop with no gradients. A smaller one
#: takes training steps at a rate of zero.
LARGE_CHECK = 1e10
#: The most that a step with no gradients costs, as a share of a training step.
FORWARD_SHARE = 0.5


class Validation:
    def __init__(self, loop: Loop, batches: Batches, split: Split, taught: bool) -> None:
        self._loop, self._batches, self._split, self._taught = loop, batches, split, taught
        runs, layout = math.ceil(STATISTICS_IMAGES / batches.batch / batches.run_steps), loop.layout
        steps = min(runs * batches.run_steps, batches.steps_per_epoch)
        self.statistics_steps = steps * bool(layout.norms)
        self.scoring_steps = math.ceil(len(split) / batches.batch)
        self.steps = self.statistics_steps + self.scoring_steps
        self.forward_only = (
            self.steps * batches.batch * layout.architecture.macs(layout.task) > LARGE_CHECK
        )

    def scoring_seconds(self, step: float) -> float:
        """How long scoring takes, if a training step takes this long."""
        return step * self.scoring_steps * (FORWARD_SHARE if self.forward_only else 1)

    def statistics(self, state: State, runs: list[tuple[np.ndarray, int]]) -> np.ndarray:
        """For each member, the channels' means and variances over these training images."""
        sums = np.zeros((state.weights[0].shape[0], 2, self._loop.layout.channels))
        with np.errstate(all="ignore"):  # a member may have diverged
            for rows, count in runs:
                sums += np.asarray(self._look(state, self._batches.split, rows, count).moments)
            mean, square = np.unstack(sums / max(sum(count for _, count in runs), 1), axis=1)
            return np.stack([mean, np.maximum(square - mean**2, 0)], axis=1)

    def scores(self, state: State, statistics: np.ndarray) -> np.ndarray:
        """For each member, its cross-entropy and accuracy: balanced, and then plain."""
        steps, batch = self._batches.run_steps, self._batches.batch
        sums = np.zeros((len(statistics), 4))
        for done in range(0, self.scoring_steps, steps):
            rows = np.arange(done * batch, (done + steps) * batch, dtype="int32")
            rows = rows.reshape(steps, 1, batch).repeat(len(statistics), axis=1)
            count = min(steps, self.scoring_steps - done)
            sums += np.asarray(self._look(state, self._split, rows, count, statistics).scores)
        means = batch * sums / len(self._split)
        # Rounding makes equal accuracies equal, however their floats were summed.
        means[:, 1] = means[:, 1].round(6).clip(0, 1)
        means[:, 3] = (batch * sums[:, 3]).round() / len(self._split)
        return means

    def glance(self, state: State, steps: int) -> np.ndarray:
        """Like `scores`, but on the same few batches each time, with their own statistics."""
        batch, members = self._batches.batch, state.weights[0].shape[0]
        order = np.random.default_rng(0).permutation(len(self._split)).astype("int32")
        rows = np.resize(order, (self._batches.run_steps, 1, batch))
        sums = self._look(state, self._split, rows.repeat(members, axis=1), steps).scores
        balanced = self._split.class_weights[rows[:steps]].sum() / batch
        return np.asarray(sums) / [balanced, balanced, steps, steps]

    def rehearse(self, state: State, rows: np.ndarray) -> None:
        for split in self._batches.split, self._split:
            self._look(state, split, rows, 0)

    def _look(
        self,
        state: State,
        split: Split,
        rows: np.ndarray,
        count: int,
        statistics: np.ndarray | None = None,
    ) -> Outcome:
        """Steps at a rate of zero and with no dropout. Rows beyond the split weigh nothing."""
        within, rows, lanes = rows < len(split), np.minimum(rows, len(split) - 1), rows.shape[:2]
        logits = self._loop.layout.task.classes, rows.shape[2]
        run = Run(
            self._batches.gathered(split, rows),
            split.labels[rows],
            (within * split.class_weights[rows]).astype("float32"),
            step_scalars(np.ones(lanes), np.zeros(lanes), np.zeros(lanes), 0.0),
            np.zeros(lanes, "int32"),
            [np.ones((*lanes, *shape), "float32") for shape in (logits, [2]) if self._taught],
        )
        return self._loop.run(state, run, count, statistics, learn=not self.forward_only)
