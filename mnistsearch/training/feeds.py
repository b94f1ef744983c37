"""The host's side of each call of the compiled loop: its images, rates and random numbers."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np

from mnistsearch.training.batches import Batches, Draw
from mnistsearch.training.learners import Learner
from mnistsearch.training.loop import Run
from mnistsearch.training.optimizer import step_scalars

WARM_UP = 0.05
#: Under the linear schedule this last share of the steps sees the images as they are; but no
#: more than so many steps, in which a network would learn the images by heart.
PLAIN_ENDING, PLAIN_STEPS = 0.1, 1600
#: Threads that draw the members' epochs, while the GPU waits.
THREADS = 4


class Feed(NamedTuple):
    #: The steps that it has batches for.
    steps: int
    images: Draw
    #: All but its pixels.
    run: Run


class Feeds:
    """`lanes` are the learners, with some repeated to fill the cohort's size."""

    def __init__(self, lanes: Sequence[Learner], batches: Batches, taught: np.ndarray | None):
        self._learners, self._size = list(dict.fromkeys(lanes)), len(lanes)
        self._lanes, self._batches, self._taught = lanes, batches, taught

    def epoch(self, done: int, total: int) -> Iterator[Feed]:
        """The calls of the epoch that starts after `done` of a schedule's `total` steps.

        For several members a thread draws each call during the one before it.
        """
        runs = self.runs(lambda learner: learner.rng)
        starts = range(done, done + self._batches.steps_per_epoch, self._batches.run_steps)
        calls = [(*run, start, total) for run, start in zip(runs, starts, strict=True)]
        if self._size == 1:
            yield from (self._feed(*call) for call in calls)
            return
        with ThreadPoolExecutor(1) as helper:
            coming = helper.submit(self._feed, *calls[0])
            for call in calls[1:]:
                ready, coming = coming, helper.submit(self._feed, *call)
                yield ready.result()
            yield coming.result()

    def runs(self, rng: Callable[[Learner], np.random.Generator]) -> list[tuple[np.ndarray, int]]:
        """An epoch as each member's focus draws it, in rows of (steps, members, batch)."""

        def draw(learner: Learner) -> np.ndarray:
            return learner.focus.draw(rng(learner))

        if self._size == 1:
            return self._batches.epoch([draw(self._lanes[0])])
        with ThreadPoolExecutor(THREADS) as threads:
            return self._batches.epoch(self._padded(list(threads.map(draw, self._learners))))

    def rehearsal(self) -> Feed:
        """A call like the run's, which leaves the members' random numbers alone."""
        batches = self._batches
        shape = batches.run_steps, self._size, batches.batch
        rows = np.resize(np.arange(batches.count, dtype="int32"), shape)
        return self._feed(rows, shape[0], 0, 100 * shape[0], np.random.default_rng(0))

    def _feed(
        self,
        rows: np.ndarray,
        count: int,
        done: int,
        total: int,
        spare: np.random.Generator | None = None,
    ) -> Feed:
        learners, recipe, batches = self._learners, self._lanes[0].recipe, self._batches
        steps = done + 1.0 + np.arange(len(rows))[:, None]
        rates = np.ones_like(steps) * [lane.rate for lane in self._lanes]
        augmented = True
        if recipe.schedule == "linear":
            share = (steps - 0.5) / total
            rates *= np.minimum(share / WARM_UP, (1 - share) / (1 - WARM_UP))
            augmented = total - done > min(PLAIN_ENDING * total, PLAIN_STEPS)
        decays = np.array([lane.recipe.decay for lane in self._lanes])
        decays, memory = (0 * decays, 0.999) if recipe.optimizer == "adam" else (decays, 0.99)
        rngs = [spare or learner.rng for learner in learners]
        images = Draw(rows)
        if augmented:
            images = batches.augmented(rows, [learner.recipe for learner in learners], rngs)
        weights = [learner.focus.weights[rows[:, at]] for at, learner in enumerate(learners)]
        noise = [rng.integers(1, 2**31 - 1, len(rows), "int32") for rng in rngs]
        teaching = []
        if self._taught is not None:
            softening = np.tile([recipe.temperature, recipe.distill], (*rows.shape[:2], 1))
            teaching = [self._taught[rows].mT, softening.astype("float32")]
        run = Run(
            pixels=None,
            labels=batches.split.labels[rows],
            weights=np.stack(self._padded(weights), axis=1),
            scalars=step_scalars(steps, rates, decays, memory),
            noise=np.stack(self._padded(noise), axis=1),
            teaching=teaching,
        )
        return Feed(count, images, run)

    def _padded(self, each: list[np.ndarray]) -> list[np.ndarray]:
        return each + each[-1:] * (self._size - len(each))
