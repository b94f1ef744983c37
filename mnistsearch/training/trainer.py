"""Train one network by a recipe, and deliver it as a stock Keras model."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass, replace

import keras
import numpy as np

from mnistsearch.core.deadlines import (
    Deadline,
    Speed,
    check_possible,
    statistics_steps,
)
from mnistsearch.core.errors import CandidateError, InputError
from mnistsearch.core.lengths import resolved
from mnistsearch.core.settings import check_pruning
from mnistsearch.core.trials import Epoch, Result
from mnistsearch.datasets.dataset import Dataset
from mnistsearch.system.resources import peak_memory
from mnistsearch.training import backend, keras_model, models
from mnistsearch.training.batches import batches_of
from mnistsearch.training.checkpoints import Checkpoint
from mnistsearch.training.focus import Focus
from mnistsearch.training.length import Length
from mnistsearch.training.loop import Outcome, Run, loop_for
from mnistsearch.training.masks import Mask
from mnistsearch.training.optimizer import State, step_scalars
from mnistsearch.training.pruning import Pruning
from mnistsearch.training.weights import Weight, deliver
from searchspace import Architecture, Recipe

WARM_UP = 0.05
#: Under the linear schedule this last share of the steps sees the images as they are; but no
#: more than so many steps, in which a network would learn the images by heart.
PLAIN_ENDING, PLAIN_STEPS = 0.1, 1600
#: Normalisation statistics are measured afresh, on about this many images, before each delivery.
STATISTICS_IMAGES = 5000
#: Steps are timed for about this many seconds before a run is planned.
PROBE_SECONDS = 0.2

OnEpoch = Callable[[Epoch, int], None]


@dataclass(frozen=True)
class Trained:
    model: keras.Model
    result: Result
    #: Its architecture is the model's: after pruning, narrower than the one that was given.
    checkpoint: Checkpoint


def train(
    architecture: Architecture,
    dataset: Dataset,
    recipe: Recipe | None = None,
    seed: int = 0,
    *,
    teacher: keras.Model | None = None,
    parent: Checkpoint | None = None,
    frame: Architecture | None = None,
    deadline: Deadline | None = None,
    on_epoch: OnEpoch | None = None,
) -> Trained:
    """Train on the training split and score on the validation split.

    It starts from the `parent`'s weights, as far as they fit. With a `frame`, a network of the same
    layers that is nowhere narrower, it runs as a mask on the frame's compiled loop.

    A recipe that names a teacher trains it first, unless it is given. Raises CandidateError if
    the network diverges or does not fit in memory. A deadline shortens the run to fit, and the
    result's recipe repeats the shortened run; if too little would be left, it raises OutOfTime.
    """
    recipe = resolved(recipe or Recipe(), architecture.params(dataset.task), len(dataset.train))
    check_pruning(architecture, recipe, dataset.task)
    if deadline and not backend.count_gpus():
        batch = min(recipe.batch, len(dataset.train))
        check_possible(architecture.macs(dataset.task), batch, len(dataset.validation), deadline)
    if recipe.teacher and teacher is None:
        teacher = train_teacher(recipe, dataset, seed).model
    try:
        run = _Training(architecture, dataset, recipe, seed, teacher, parent, frame or architecture)
        return run.run(deadline, on_epoch)
    except Exception as error:
        if not backend.out_of_memory(error):
            raise
        raise CandidateError("the network ran out of memory. Lower its size or batch.") from None


def train_teacher(
    recipe: Recipe, dataset: Dataset, seed: int = 0, deadline: Deadline | None = None
) -> Trained:
    """The recipe's teacher, trained by the whole default recipe or not at all."""
    if recipe.teacher is None:
        raise InputError("the recipe names no teacher. Give it one.")
    whole = deadline and replace(deadline, may_cut=False)
    return train(Architecture.parse(recipe.teacher), dataset, Recipe(), seed, deadline=whole)


class _Training:
    def __init__(
        self,
        architecture: Architecture,
        dataset: Dataset,
        recipe: Recipe,
        seed: int,
        teacher: keras.Model | None,
        parent: Checkpoint | None,
        frame: Architecture,
    ):
        assert recipe.epochs is not None and recipe.rate is not None
        self.dataset, self.recipe, self.rate = dataset, recipe, recipe.rate
        self.taught = models.logits(teacher, dataset.train.images) if recipe.teacher else None
        started = time.perf_counter()
        self.rng = np.random.default_rng(seed)
        self.batches = batches_of(dataset.train, recipe.batch)
        self.focus = Focus(len(dataset.train), recipe.focus)
        self.loop = loop_for(frame, dataset.task, recipe.optimizer == "soap")
        self.mask = Mask(layout := self.loop.layout, architecture)
        blank = self.mask.narrowed({w.name: np.empty(w.shape, bool) for w in layout.weights})
        weights = {
            name: layout.draw(Weight(name, (len(own), own.shape[1])), recipe.init, self.rng)
            for name, own in blank.items()
        }
        if parent:
            parent.pass_on(architecture, dataset.task, weights)
        self.state = self.loop.optimizer.start(self.mask.widened(weights), self.mask.kept())
        self.pruning = Pruning(self.mask, recipe.prune_to)
        self.model = keras_model.build(architecture, dataset.task)
        self.steps, self.seconds = 0, 0.0
        self.length = Length(recipe, self.batches.steps_per_epoch, architecture.macs(dataset.task))
        self.speed: Speed | None = None
        self._rehearse(0)  # compiles everything
        self.compile_seconds = time.perf_counter() - started

    def run(self, deadline: Deadline | None, on_epoch: OnEpoch | None) -> Trained:
        if deadline:
            self.speed = self._measured_speed()
            self.length.plan(deadline, self.speed)
        recipe, length, curve = self.recipe, self.length, []
        best, best_weights, flat, validating = Epoch(val_loss=math.inf), None, 0, 0.0
        for number in range(1, length.epochs + 1):
            loss, accuracy = self._epoch(deadline)
            epoch = Epoch(epoch=number, loss=loss, accuracy=accuracy)
            last = self.steps == length.end
            if last or (length.checks_after(number) and not self.pruning.under_way):
                started = time.perf_counter()
                epoch["val_accuracy"], epoch["val_loss"] = self._validate()
                validating += time.perf_counter() - started
                flat = 0 if epoch["val_loss"] < best["val_loss"] else flat + 1
                if not flat or not recipe.stop_after:
                    best_weights = self.model.get_weights() if recipe.stop_after else None
                    chosen, kept = epoch, self._checkpoint()
                if not flat:
                    best = epoch
                elif recipe.schedule == "plateau" and flat % recipe.patience == 0:
                    self.rate /= 2
            curve.append(epoch)
            if on_epoch:
                on_epoch(epoch, length.epochs)
            if last or (recipe.stop_after and flat >= recipe.stop_after):
                break
        if best_weights:
            self.model.set_weights(best_weights)
        result = Result(
            length.recipe,
            chosen["val_accuracy"],
            chosen["val_loss"],
            tuple(curve),
            train_seconds=self.seconds,
            total_train_seconds=self.seconds,
            compile_seconds=self.compile_seconds,
            images_per_second=self.steps * self.batches.batch / self.seconds,
            validate_seconds=validating,
            peak_memory=peak_memory(),
            uncut_seconds=length.uncut_seconds,
        )
        return Trained(self.model, result, kept)

    def _measured_speed(self) -> Speed:
        longest, overhead = self.batches.run_steps, self._rehearse(0)
        one = max(self._rehearse(1) - overhead, 1e-6)
        if (count := min(longest, int(PROBE_SECONDS / one))) > 1:
            one = max(self._rehearse(count) - overhead, 1e-6) / count
        scoring = models.scoring_seconds(self.model, self.dataset.validation.images)
        return Speed(
            self.compile_seconds, one + overhead / longest, scoring, self._statistics_steps()
        )

    def _rehearse(self, count: int) -> float:
        """Seconds for a call of so many steps, which leaves weights and random numbers alone."""
        spare = np.random.default_rng(0)
        rows = self._runs(spare)[0][0]
        started = time.perf_counter()
        outcome = self._call(rows, count, self.recipe, spare)
        np.asarray(outcome.scores)
        self._turned(outcome.state)
        return time.perf_counter() - started

    def _statistics_steps(self) -> int:
        batches = self.batches
        runs = math.ceil(STATISTICS_IMAGES / batches.batch / batches.run_steps)
        return min(runs * batches.run_steps, batches.steps_per_epoch) * bool(self.loop.layout.norms)

    def _runs(self, rng: np.random.Generator) -> list[tuple[np.ndarray, int]]:
        return self.batches.epoch(self.focus.draw(rng))

    def _epoch(self, deadline: Deadline | None) -> tuple[float, float]:
        length = self.length
        sums, first, started = np.zeros(2), self.steps, time.perf_counter() - self.seconds
        for rows, count in self._runs(self.rng):
            if deadline and self.speed:
                if self.steps:
                    self.speed = replace(self.speed, step=self.seconds / self.steps)
                length.keep_to(
                    deadline, self.speed, self.steps, min(count, length.end - self.steps)
                )
            if not (count := min(count, length.end - self.steps)):
                break
            total = length.schedule_steps
            ending = total - self.steps <= min(PLAIN_ENDING * total, PLAIN_STEPS)
            plain = ending and self.recipe.schedule == "linear"
            outcome = self._call(rows, count, None if plain else self.recipe, self.rng)
            sums += np.asarray(outcome.scores)
            self._check(sums)
            self.steps += count
            self.focus.note(rows[:count], np.asarray(outcome.misses)[:count])
            self.state = self._turned(outcome.state)
            if self.pruning.under_way:
                done = 1 if self.steps == length.end else self.steps / length.schedule_steps
                self.state = self.pruning.after(self.state, outcome.squares, done)
            self.seconds = time.perf_counter() - started
        loss, accuracy = (sums / (self.steps - first)).tolist()
        return loss, min(accuracy, 1.0)  # with weighted images it is an estimate

    def _checkpoint(self) -> Checkpoint:
        weights = self.loop.layout.unpack([np.asarray(group) for group in self.state.weights])
        return Checkpoint(self.mask.architecture, self.mask.narrowed(weights))

    def _turned(self, state: State) -> State:
        self._check(*map(np.asarray, state.covariances))
        return self.loop.optimizer.turn(state)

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
            done = (steps - 0.5) / self.length.schedule_steps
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
        layout, length = self.loop.layout, self.length
        cut = length.recipe.steps or length.recipe.max_steps
        cut_at = self.steps if cut and self.steps == length.end else None
        steps, rng = statistics_steps(self._statistics_steps(), cut_at), np.random.default_rng(0)
        sums, left = np.zeros((2, sum(norm.size for norm in layout.norms))), steps
        # Drawn as the batches are, since the network has learnt with their statistics.
        for rows, count in self._runs(rng):
            if count := min(count, left):
                sums += np.asarray(self._call(rows, count, None, rng, learn=False).moments)
                left -= count
        weights = [np.asarray(group) for group in self.state.weights]
        self._check(sums, *weights)
        if self.model.count_params() != self.mask.architecture.params(layout.task):
            self.model = keras_model.build(self.mask.architecture, layout.task)
        deliver(self.mask.narrowed(layout.folded(weights, sums / max(steps, 1))), self.model)
        scores = models.score(self.model, self.dataset.validation)
        self._check(np.array(scores))
        return scores

    def _check(self, *values: np.ndarray) -> None:
        if not all(np.isfinite(value).all() for value in values):
            raise CandidateError(f"training diverged at a rate of {self.rate:g}. Lower the rate.")
