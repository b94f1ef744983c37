"""One run of a cohort: its epochs, its checks on validation, and keeping to its deadline."""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from mnistsearch.core.deadlines import Deadline, Speed, statistics_steps
from mnistsearch.core.errors import CandidateError
from mnistsearch.core.trials import Epoch, Glance, Result
from mnistsearch.datasets.dataset import Dataset
from mnistsearch.system.resources import peak_memory, release_memory
from mnistsearch.training import backend, pruning
from mnistsearch.training.batches import batches_of
from mnistsearch.training.feeds import Feed, Feeds
from mnistsearch.training.learners import Learner, Trained
from mnistsearch.training.length import Length
from mnistsearch.training.loop import Outcome, loop_for
from mnistsearch.training.members import Member
from mnistsearch.training.room import padded
from mnistsearch.training.validation import Validation
from searchspace import Architecture

#: Steps are timed for about this many seconds before a run that may not fit is planned.
PROBE_SECONDS = 0.2
#: A run plainly fits if it would with steps this many times as slow as the loop's last run had.
MARGIN = 1.5
#: SOAP's bases turn between calls, but after the first few no more often than in so many steps.
TURN_STEPS = 20

OnEpoch = Callable[[Epoch, int], None]


class Check(NamedTuple):
    """The members' weights and statistics at some step, and what validation made of them."""

    weights: list[np.ndarray]
    statistics: np.ndarray
    scores: list[Epoch]


class Cohort:
    """Every tensor has an axis of members. A network that trains alone is a cohort of one."""

    def __init__(
        self,
        members: Sequence[Member],
        dataset: Dataset,
        frame: Architecture,
        taught: np.ndarray | None,
    ) -> None:
        started, size, gpu = time.perf_counter(), padded(len(members)), backend.on_gpu()
        self.recipe = recipe = members[0].recipe
        self.batches = batches = batches_of(dataset.train, recipe.batch, gpu)
        self.loop = loop = loop_for(frame, dataset.task, recipe.optimizer == "soap", gpu)
        self.learners = [Learner(member, loop.layout, dataset.train) for member in members]
        lanes = self.learners + self.learners[-1:] * (size - len(members))
        first = {learner: learner.first_weights() for learner in self.learners}
        self.state = loop.optimizer.start(
            [first[lane] for lane in lanes], [lane.mask.kept() for lane in lanes]
        )
        self.feeds = Feeds(lanes, batches, taught)
        self.validation = Validation(loop, batches, dataset.validation, taught is not None)
        self.length = Length(recipe, batches.steps_per_epoch, self.validation.steps)
        self.steps, self.turned_at, self.seconds, self.validating = 0, 0, 0.0, 0.0
        self.speed: Speed | None = None
        #: Runs that agree in this have the same compiled loop.
        self.kind = (
            size,
            batches.run_steps,
            batches.batch,
            taught is not None,
            self.validation.forward_only,
        )
        self._compile()
        self.compile_seconds = time.perf_counter() - started

    def run(
        self, deadline: Deadline | None, on_epoch: OnEpoch | None
    ) -> list[Trained | CandidateError]:
        if deadline:
            self.speed = self._measured_speed(deadline)
            self.length.plan(deadline, self.speed)
        recipe, length = self.recipe, self.length
        longest = min(self.batches.run_steps, self.validation.scoring_steps)
        self._glances_due, self._glance_steps = length.glances(longest)
        chosen, least, flat = None, math.inf, 0
        for number in range(1, length.epochs + 1):
            self._epoch(number, deadline)
            last = self.steps == length.end
            prunes = any(learner.pruning.under_way for learner in self._living())
            if self._living() and (last or (length.checks_after(number) and not prunes)):
                check = self._check()
                # Only a network that trains alone can have a schedule that follows its loss.
                loss = check.scores[0]["val_loss"]
                least, flat = (loss, 0) if loss < least else (least, flat + 1)
                if not flat or not recipe.stop_after:
                    chosen = check
                if flat and recipe.schedule == "plateau" and flat % recipe.patience == 0:
                    self.learners[0].rate /= 2
            if not (living := self._living()):
                break
            if on_epoch:
                on_epoch(living[0].curve[-1], length.epochs)
            if last or (recipe.stop_after and flat >= recipe.stop_after):
                break
        if self._living():
            self.loop.step_seconds[self.kind] = self.seconds / self.steps
        return [each.error or self._trained(at, chosen) for at, each in enumerate(self.learners)]

    def _living(self) -> list[Learner]:
        return [learner for learner in self.learners if not learner.error]

    def _compile(self) -> None:
        """Call whatever the run will, so that no compiling counts as training."""
        feed = self.feeds.rehearsal()
        if self.kind in self.loop.step_seconds:
            self.batches.compile_for(feed.images)
            return
        self._rehearse(feed, 0)
        self.validation.rehearse(self.state, feed.images.rows)
        release_memory()

    def _rehearse(self, feed: Feed, count: int) -> float:
        """Seconds for a call of so many steps, whose outcome is dropped."""
        started = time.perf_counter()
        np.asarray(self.loop.optimizer.turn(self._call(feed, count).state).first[0][:1])
        return time.perf_counter() - started

    def _measured_speed(self, deadline: Deadline) -> Speed:
        """A rough bound if the deadline is plainly far by that, and otherwise a probe's figure."""
        validation, longest = self.validation, self.batches.run_steps

        def speed(step: float) -> Speed:
            scoring = validation.scoring_seconds(step)
            return Speed(self.compile_seconds, step, scoring, validation.statistics_steps)

        last = self.loop.step_seconds.get(self.kind)
        rough = speed(MARGIN * last if last else self._rehearse(self.feeds.rehearsal(), 1))
        if rough.seconds(self.length.end, self.length.checks) < deadline.left:
            return rough
        overhead = self._rehearse(feed := self.feeds.rehearsal(), 0)
        one = max(self._rehearse(feed, 1) - overhead, 1e-6)
        if (count := min(longest, int(PROBE_SECONDS / one))) > 1:
            one = max(self._rehearse(feed, count) - overhead, 1e-6) / count
        return speed(one + overhead / longest)

    def _epoch(self, number: int, deadline: Deadline | None) -> None:
        length, first, started = self.length, self.steps, time.perf_counter() - self.seconds
        sums = np.zeros((len(self.learners), 2))
        glances: list[list[Glance]] = []
        for feed in self.feeds.epoch(first, length.schedule_steps):
            if deadline and self.speed:
                if self.steps:
                    self.speed = replace(self.speed, step=self.seconds / self.steps)
                coming = min(feed.steps, length.end - self.steps)
                length.keep_to(deadline, self.speed, self.steps, coming)
            if not (count := min(feed.steps, length.end - self.steps)):
                break
            outcome = self._call(feed, count)
            self.steps += count
            sums += np.asarray(outcome.scores)[: len(sums), :2]
            self._drop_diverged(sums)
            if not self._living():
                return
            self._follow(outcome, feed.images.rows[:count])
            if self._glances_due and self._glances_due[0] <= self.steps < length.end:
                glances.append(self._glance(np.asarray(outcome.scores)[:, :2] / count))
            self.seconds = time.perf_counter() - started
        means = (sums / (self.steps - first)).tolist()
        for at, (learner, (loss, accuracy)) in enumerate(zip(self.learners, means, strict=True)):
            # With weighted images the accuracy is an estimate.
            learner.curve.append(Epoch(epoch=number, loss=loss, accuracy=min(accuracy, 1.0)))
            if glances:
                learner.curve[-1]["glances"] = [each[at] for each in glances]

    def _glance(self, training: np.ndarray) -> list[Glance]:
        """A point for each member, whose last call had these mean losses and accuracies."""
        self._glances_due = [step for step in self._glances_due if step > self.steps]
        scores = self.validation.glance(self.state, self._glance_steps)
        figures = np.nan_to_num(np.hstack([training, scores]).astype(float)).round(4).tolist()
        return [
            Glance(
                at=round(self.steps / self.batches.steps_per_epoch, 4),
                loss=row[0],
                accuracy=min(row[1], 1.0),
                val_loss=row[2 if learner.recipe.balanced else 4],
                val_accuracy=row[5],
                val_balanced_accuracy=min(row[3], 1.0),
            )
            for learner, row in zip(self.learners, figures, strict=False)
        ]

    def _call(self, feed: Feed, count: int) -> Outcome:
        run = feed.run._replace(pixels=self.batches.pixels(feed.images))
        return self.loop.run(self.state, run, count)

    def _follow(self, outcome: Outcome, rows: np.ndarray) -> None:
        """What comes between two calls: noting hard images, turning SOAP's bases, and pruning."""
        state, length = outcome.state, self.length
        living = {at: each for at, each in enumerate(self.learners) if not each.error}
        if focused := {at: each.focus for at, each in living.items() if each.focus.share}:
            misses = np.asarray(outcome.misses)[: len(rows)]
            for at, focus in focused.items():
                focus.note(rows[:, at], misses[:, at])
        if self.steps - self.turned_at >= min(TURN_STEPS, self.turned_at):
            state, self.turned_at = self.loop.optimizer.turn(state), self.steps
        done = 1 if self.steps == length.end else self.steps / length.schedule_steps
        self.state = pruning.pruned(state, {at: each.pruning for at, each in living.items()}, done)

    def _check(self) -> Check:
        started, length, validation = time.perf_counter(), self.length, self.validation
        cut = length.recipe.steps or length.recipe.max_steps
        cut_at = self.steps if cut and self.steps == length.end else None
        left, runs = statistics_steps(validation.statistics_steps, cut_at), []
        # Drawn as the batches are, since the network has learnt with their statistics.
        for rows, count in self.feeds.runs(lambda _: np.random.default_rng(0)) if left else ():
            if count := min(count, left):
                runs.append((rows, count))
                left -= count
        statistics = validation.statistics(self.state, runs)
        weights = [np.asarray(group) for group in self.state.weights]
        scores = validation.scores(self.state, statistics)
        self._drop_diverged(statistics, scores, *weights)
        points = []
        for learner, row in zip(self.learners, scores.tolist(), strict=False):
            loss = row[0 if learner.recipe.balanced else 2]
            points.append(Epoch(val_loss=loss, val_accuracy=row[3], val_balanced_accuracy=row[1]))
            learner.curve[-1].update(points[-1])
        self.validating += time.perf_counter() - started
        return Check(weights, statistics, points)

    def _drop_diverged(self, *values: np.ndarray) -> None:
        """A dropped member's numbers stay in the loop, where no other member reads them."""
        finite = [np.isfinite(value).all(axis=tuple(range(1, value.ndim))) for value in values]
        for learner, sound in zip(self.learners, np.all(finite, axis=0), strict=False):
            if not sound:
                learner.diverge()

    def _trained(self, at: int, check: Check | None) -> Trained:
        assert check is not None
        learner, cut = self.learners[at], self.length.recipe
        scores = check.scores[at]
        result = Result(
            replace(learner.recipe, epochs=cut.epochs, steps=cut.steps, max_steps=cut.max_steps),
            scores["val_accuracy"],
            scores["val_loss"],
            tuple(learner.curve),
            train_seconds=self.seconds,
            total_train_seconds=self.seconds,
            compile_seconds=self.compile_seconds,
            images_per_second=self.steps * self.batches.batch / self.seconds,
            validate_seconds=self.validating,
            peak_memory=peak_memory(),
            uncut_seconds=self.length.uncut_seconds,
            val_balanced_accuracy=scores["val_balanced_accuracy"],
        )
        return learner.trained(result, [group[at] for group in check.weights], check.statistics[at])
