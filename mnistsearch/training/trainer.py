"""Train one network by a recipe, and deliver it as a stock Keras model."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass, replace

import keras
import numpy as np

from mnistsearch.core.errors import CandidateError, InputError
from mnistsearch.core.lengths import resolved
from mnistsearch.core.trials import Epoch, Result
from mnistsearch.datasets.dataset import Dataset
from mnistsearch.system.resources import peak_memory
from mnistsearch.training import backend, keras_model, models
from mnistsearch.training.batches import batches_of
from mnistsearch.training.focus import Focus
from mnistsearch.training.loop import Outcome, Run, loop_for
from mnistsearch.training.optimizer import step_scalars
from searchspace import Architecture, Recipe

WARM_UP = 0.05
#: Under the linear schedule this last share of the steps sees the images as they are; but no
#: more than so many steps, in which a network would learn the images by heart.
PLAIN_ENDING, PLAIN_STEPS = 0.1, 1600
#: Normalisation statistics are measured afresh, on about this many images, before each delivery.
STATISTICS_IMAGES = 5000

OnEpoch = Callable[[Epoch, int], None]


@dataclass(frozen=True)
class Trained:
    model: keras.Model
    result: Result


def train(
    architecture: Architecture,
    dataset: Dataset,
    recipe: Recipe | None = None,
    seed: int = 0,
    *,
    teacher: keras.Model | None = None,
    on_epoch: OnEpoch | None = None,
) -> Trained:
    """Train on the training split and score on the validation split.

    A recipe that names a teacher trains it first, unless it is given. Raises CandidateError if
    the network diverges or does not fit in memory.
    """
    recipe = resolved(recipe or Recipe(), architecture.params(dataset.task), len(dataset.train))
    if recipe.teacher and teacher is None:
        teacher = train_teacher(recipe, dataset, seed).model
    try:
        return _Training(architecture, dataset, recipe, seed, teacher).run(on_epoch)
    except Exception as error:
        if not backend.out_of_memory(error):
            raise
        raise CandidateError("the network ran out of memory. Lower its size or batch.") from None


def train_teacher(recipe: Recipe, dataset: Dataset, seed: int = 0) -> Trained:
    """The recipe's teacher, trained by the default recipe."""
    if recipe.teacher is None:
        raise InputError("the recipe names no teacher. Give it one.")
    return train(Architecture.parse(recipe.teacher), dataset, Recipe(), seed)


class _Training:
    def __init__(
        self,
        architecture: Architecture,
        dataset: Dataset,
        recipe: Recipe,
        seed: int,
        teacher: keras.Model | None,
    ):
        assert recipe.epochs is not None and recipe.rate is not None
        self.dataset, self.recipe, self.epochs, self.rate = (
            dataset,
            recipe,
            recipe.epochs,
            recipe.rate,
        )
        self.taught = models.logits(teacher, dataset.train.images) if recipe.teacher else None
        started = time.perf_counter()
        self.rng = np.random.default_rng(seed)
        self.batches = batches_of(dataset.train, recipe.batch)
        self.focus = Focus(len(dataset.train), recipe.focus)
        self.loop = loop_for(architecture, dataset.task, recipe.optimizer == "soap")
        self.model = keras_model.build(architecture, dataset.task)
        self.state = self.loop.optimizer.start(self.loop.layout.initial(recipe.init, self.rng))
        self.steps, self.last_step = 0, self.epochs * self.batches.steps_per_epoch
        # A run of no steps compiles everything, and leaves the random numbers alone.
        spare = np.random.default_rng(0)
        np.asarray(self._call(self._runs(spare)[0][0], 0, recipe, spare).scores)
        self.compile_seconds = time.perf_counter() - started

    def run(self, on_epoch: OnEpoch | None) -> Trained:
        recipe, curve = self.recipe, []
        seconds, best, best_weights, flat = 0.0, Epoch(val_loss=math.inf), None, 0
        validating, every = 0.0, self._epochs_between_checks()
        for number in range(1, self.epochs + 1):
            started = time.perf_counter()
            loss, accuracy = self._epoch()
            seconds += time.perf_counter() - started
            epoch = Epoch(epoch=number, loss=loss, accuracy=accuracy)
            if (self.epochs - number) % every == 0:
                started = time.perf_counter()
                epoch["val_accuracy"], epoch["val_loss"] = self._validate()
                validating += time.perf_counter() - started
                flat = 0 if epoch["val_loss"] < best["val_loss"] else flat + 1
                if not flat or not recipe.stop_after:
                    best_weights = self.model.get_weights() if recipe.stop_after else None
                    chosen = epoch
                if not flat:
                    best = epoch
                elif recipe.schedule == "plateau" and flat % recipe.patience == 0:
                    self.rate /= 2
            curve.append(epoch)
            if on_epoch:
                on_epoch(epoch, self.epochs)
            if recipe.stop_after and flat >= recipe.stop_after:
                break
        if best_weights:
            self.model.set_weights(best_weights)
        result = Result(recipe, chosen["val_accuracy"], chosen["val_loss"], tuple(curve))
        return Trained(
            self.model,
            replace(
                result,
                train_seconds=seconds,
                total_train_seconds=seconds,
                compile_seconds=self.compile_seconds,
                images_per_second=self.steps * self.batches.batch / seconds,
                validate_seconds=validating,
                peak_memory=peak_memory(),
            ),
        )

    def _epochs_between_checks(self) -> int:
        """Scoring a tiny network takes about as long as an epoch of it, so check seldom."""
        if self.recipe.stop_after or self.recipe.schedule == "plateau":
            return 1
        layout = self.loop.layout
        tiny = layout.architecture.macs(layout.task) < 500_000
        return max(math.ceil(self.epochs / 20), 12 if tiny else 1)

    def _runs(self, rng: np.random.Generator) -> list[tuple[np.ndarray, int]]:
        return self.batches.epoch(self.focus.draw(rng))

    def _epoch(self) -> tuple[float, float]:
        sums = np.zeros(2)
        for rows, count in self._runs(self.rng):
            ending = self.last_step - self.steps <= min(PLAIN_ENDING * self.last_step, PLAIN_STEPS)
            plain = ending and self.recipe.schedule == "linear"
            outcome = self._call(rows, count, None if plain else self.recipe, self.rng)
            sums += np.asarray(outcome.scores)
            self._check(sums)
            self._check(*map(np.asarray, outcome.state.covariances))
            self.steps += count
            self.focus.note(rows[:count], np.asarray(outcome.misses)[:count])
            self.state = self.loop.optimizer.turn(outcome.state)
        loss, accuracy = (sums / self.batches.steps_per_epoch).tolist()
        return loss, min(accuracy, 1.0)  # with weighted images it is an estimate

    def _call(
        self,
        rows: np.ndarray,
        count: int,
        augment: Recipe | None,
        rng: np.random.Generator,
        *,
        learn: bool = True,
    ) -> Outcome:
        recipe = self.recipe
        steps = self.steps + 1.0 + np.arange(len(rows))
        rates = np.full(len(rows), self.rate * learn)
        if recipe.schedule == "linear":
            done = (steps - 0.5) / self.last_step
            rates *= np.minimum(done / WARM_UP, (1 - done) / (1 - WARM_UP))
        decay, memory = (0.0, 0.999) if recipe.optimizer == "adam" else (recipe.decay, 0.99)
        teaching = []
        if self.taught is not None:
            teaching = [self.taught[rows].mT, np.array([recipe.temperature, recipe.distill], "f")]
        run = Run(
            np.array(count, "int32"),
            self.batches.pixels(rows, augment, rng),
            self.batches.labels[rows],
            self.focus.weights[rows],
            step_scalars(steps, rates, decay, memory),
            rng.integers(1, 2**31 - 1, len(rows), "int32") * np.int32(learn),
            teaching,
        )
        return self.loop.run(self.state, run)

    def _validate(self) -> tuple[float, float]:
        """Deliver the weights as they are now into the stock model, and score that."""
        layout, batches = self.loop.layout, self.batches
        sums, steps = np.zeros((2, 0)), 0
        if layout.norms:
            rng = np.random.default_rng(0)
            # Drawn as the batches are, since the network has learnt with their statistics.
            runs = self._runs(rng)[
                : math.ceil(STATISTICS_IMAGES / batches.batch / batches.run_steps)
            ]
            seen = [self._call(rows, count, None, rng, learn=False).moments for rows, count in runs]
            sums, steps = np.sum(seen, axis=0, dtype="float64"), sum(count for _, count in runs)
        weights = [np.asarray(group) for group in self.state.weights]
        self._check(sums, *weights)
        layout.deliver(weights, sums / max(steps, 1), self.model)
        scores = models.score(self.model, self.dataset.validation)
        self._check(np.array(scores))
        return scores

    def _check(self, *values: np.ndarray) -> None:
        if not all(np.isfinite(value).all() for value in values):
            raise CandidateError(f"training diverged at a rate of {self.rate:g}. Lower the rate.")
