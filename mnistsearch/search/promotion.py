"""After the probes: a long run for each band of sizes, which is then pruned step by step.

Each run goes on from the weights of the one before it, so a small model has had all the training
of the larger ones. Where there is time, a tiny network is the best of some wide starts.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from mnistsearch.core.fronts import pareto
from mnistsearch.core.lengths import epochs_for, lasting, standard_epochs, total_epochs
from mnistsearch.core.trials import Candidate, Stage, Trial
from mnistsearch.search import decisions
from mnistsearch.search.candidates import Proposal, open_choices, recipe_of, sized
from mnistsearch.search.effects import TINY
from mnistsearch.search.observations import is_probe
from mnistsearch.search.schedule import Band, Schedule, pruning_steps
from mnistsearch.search.speed import HANDLING, Timing, timing
from mnistsearch.search.steps import LAST_END, frame_of, next_step
from searchspace import Architecture, Recipe
from searchspace.channels import channels_of
from searchspace.choices import WIDTH_CHOICES, kind_of

#: The long run's share of its lineage's time, where pruning follows. Tiny networks take longer
#: to get over the loss of a channel.
LONG_SHARE, TINY_LONG_SHARE = 0.55, 0.4
#: A wide start has layers this much wider. Together they take this share of the long run's time.
WIDER, WIDE_SHARE = 1.5, 0.35
#: Bands up to this size have them. At 1,000 parameters they gained nothing.
WIDE_UP_TO = 600
#: The least and the most standard epochs of one. It must also train for longer than it compiles.
WIDE_EPOCHS = 3, 8
#: Without a clock, a pruning step is this share of a long run.
UNTIMED_STEP = 0.2
#: The rate of a run that goes on from a long one, against that of a fresh one.
LATER_RATE = 0.6
#: A long run that was pruned, as by diverging, is tried this many times in all.
ATTEMPTS = 2


class Promotions:
    def __init__(self, schedule: Schedule) -> None:
        self._schedule, self._context = schedule, schedule.context
        #: The trials of each of the plan's lineages.
        self._lineages: dict[int, list[Trial]] = {}
        for trial in self._context.history:
            stage = trial.candidate.stage
            if stage and stage.lineage is not None and stage.plan == schedule.plan:
                self._lineages.setdefault(stage.lineage, []).append(trial)

    @property
    def begun(self) -> bool:
        return bool(self._lineages)

    @property
    def under_way(self) -> bool:
        return any(own[-1].state in ("waiting", "running") for own in self._lineages.values())

    @property
    def cut_short(self) -> bool:
        """Whether a lineage ended early, as when the core was busy while its speed was measured."""
        results = (own[-1].result for own in self._lineages.values())
        return any(result and result.uncut_seconds for result in results)

    def next_run(self) -> Proposal | None:
        """The next run of a lineage that has some way to go: first, of one that is compiled."""
        tips = [own[-1] for own in self._lineages.values() if self._goes_on(own[-1])]
        if not tips:
            return None
        context = self._context
        tip = max(tips, key=lambda trial: frame_of(trial) == context.compiled)
        stage, most = tip.candidate.stage, math.inf
        assert stage
        if _is_wide_start(tip):
            return self._after_wide_start(tip, stage, self._lineages[stage.lineage or 0])
        if context.trials_left is not None:
            going = sum(self._has_steps(each[-1]) for each in self._lineages.values())
            waiting = len(self._unstarted())
            most = (context.trials_left - waiting) // (going + waiting)
        target, epochs, frame = next_step(tip, stage, most, context)
        epochs = min(epochs, UNTIMED_STEP * self._schedule.untimed_epochs())
        proposal = self._child(tip, replace(stage, kind="pruning"), epochs, target, frame)
        return _pruned_to(target, proposal)

    def long_run(self, sample: Callable[[], Proposal | None]) -> Proposal | None:
        """The start of the next lineage. A GPU trains all sizes at once, for all the time left.

        Where no probe has ended and nothing is believed, the choices come from `sample`.
        """
        if not (unstarted := self._unstarted()):
            return None
        context, schedule = self._context, self._schedule
        index, band = next(iter(unstarted.items()))
        # Lineages of the same band, and further attempts, take the next best architectures.
        rank = schedule.bands[:index].count(band) + len(self._lineages.get(index, ()))
        ranked = decisions.finalists(schedule, band.family, band.top, decisions.FINALISTS + rank)
        if not ranked:
            drawn = sample()
            ranked = [sized(drawn.choices if drawn else {}, band.family, band.top, schedule)]
        chosen = ranked[min(rank, len(ranked) - 1)]
        architecture = chosen.candidate.architecture
        params, parent = architecture.params(context.task), self._nearest(architecture)
        stage = Stage("long", schedule.plan, index, params if context.gpu else band.floor)
        if context.seconds_left is None or context.gpu:
            return self._long(architecture, chosen.choices, stage, None, parent)
        stage = replace(stage, until=self._until(band, unstarted))
        seconds = self._lineage_seconds(stage) * self._long_share(stage, params, len(unstarted))
        proposal = self._long(architecture, chosen.choices, stage, seconds, parent)
        if parent and not is_probe(parent):
            return proposal
        return self._wide_start(proposal, band, WIDE_SHARE * seconds) or proposal

    def continued_run(self) -> Proposal | None:
        """With time to spare: more training for the largest point of a front that has had none."""
        context = self._context
        if context.seconds_left is None:
            return None
        for family in context.families:
            trials = context.sampled[family]
            stages = ((trial.candidate.parent, trial.candidate.stage) for trial in trials)
            taken = {parent for parent, stage in stages if stage and stage.kind == "continued"}
            points = [t for t in reversed(pareto(trials)) if t.number not in taken and t.choices]
            ready = [t for t in trials[::-1] if t.result and frame_of(t) == context.compiled][:1]
            for trial in [*points, *ready]:
                recipe, frame = trial.candidate.recipe, frame_of(trial) if trial in ready else None
                speed = self._timing(frame or trial.candidate.architecture, recipe)
                seconds = context.seconds_left - LAST_END - speed.overhead
                # In the last seconds, only a network that is compiled already can gain.
                if frame or seconds > 3 * speed.compiling:
                    seconds -= 0 if frame else speed.compiling
                    epochs = max(seconds, 1) / speed.image / context.counts.train
                    epochs = min(epochs, self._schedule.untimed_epochs())
                    stage = Stage("continued", context.plan)
                    return self._child(trial, stage, epochs, trial.params, frame)
        return None

    def _child(
        self, parent: Trial, stage: Stage, epochs: float, params: int, frame: Architecture | None
    ) -> Proposal:
        """A run that goes on from a trial's weights, and ends with so many parameters."""
        images, architecture = self._context.counts.train, parent.candidate.architecture
        epochs, inherited = self._schedule.capped(epochs), total_epochs(parent, images)
        # Pruning makes a network forget some of what it had learnt by heart.
        seen, loss = epochs + inherited / 3, parent.result.val_loss if parent.result else None
        choices = self._rechosen(parent.choices, architecture.family, params, seen, loss)
        recipe = lasting(self._recipe(choices, params), epochs, images)
        if "rate" in choices and recipe.rate:
            share = LATER_RATE if stage.kind == "pruning" else min(epochs / inherited, LATER_RATE)
            recipe = replace(recipe, rate=max(float(f"{recipe.rate * share:.2g}"), 1e-6))
        mask = frame if frame != architecture else None
        fresh = Candidate(architecture, recipe, self._seed(), frame=mask, stage=stage)
        return Proposal(replace(fresh, parent=parent.number, inherited_epochs=inherited), choices)

    def _long(
        self,
        architecture: Architecture,
        choices: dict[str, Any],
        stage: Stage,
        seconds: float | None,
        parent: Trial | None,
    ) -> Proposal:
        schedule, images = self._schedule, self._context.counts.train
        params, epochs = architecture.params(self._context.task), schedule.untimed_epochs()
        for _ in range(2):  # the recipe depends on the length, and the speed on the recipe
            if seconds is not None:
                speed = self._timing(architecture, self._recipe(choices, params))
                training = max(seconds - speed.compiling - speed.overhead, seconds / 3)
                epochs = min(training / speed.image / images, schedule.untimed_epochs())
            epochs = schedule.capped(epochs)
            choices = self._rechosen(choices, architecture.family, params, epochs)
        recipe = lasting(self._recipe(choices, params), epochs, images)
        candidate = Candidate(architecture, recipe, self._seed(), stage=stage)
        if parent:
            inherited = total_epochs(parent, images)
            candidate = replace(candidate, parent=parent.number, inherited_epochs=inherited)
        return Proposal(candidate, choices)

    def _wide_start(self, long: Proposal, band: Band, seconds: float) -> Proposal | None:
        """A wider network for these seconds, pruned to the band, of which the best channels stay.

        A network of few channels cannot afford any that began badly. Pruning counts only
        parameters, so with other limits the widths must stay as they are.
        """
        context, schedule, candidate = self._context, self._schedule, long.candidate
        others = len(context.space.bounds) > 1 or context.trials_left is not None
        if others or band.top > WIDE_UP_TO or not schedule.prunes(band.family):
            return None
        assert candidate.stage
        channels, images = channels_of(candidate.architecture), context.counts.train
        wide = channels.resized([math.ceil(WIDER * width) for width in channels.widths])
        speed = self._timing(wide, candidate.recipe)
        training = seconds - speed.compiling - speed.overhead
        least, most = WIDE_EPOCHS
        epochs = schedule.capped(min(training / speed.image / images, epochs_for(images, most)))
        if training < speed.compiling or standard_epochs(epochs, images) < least:
            return None
        recipe, stage = lasting(candidate.recipe, epochs, images), candidate.stage
        start = Candidate(wide, recipe, candidate.seed, stage=replace(stage, kind="pruning"))
        # The widths that were fitted to the band can fall well short of it, if they are slow.
        target = min(band.top, round(1.2 * candidate.architecture.params(context.task)))
        return _pruned_to(target, Proposal(start, long.choices))

    def _after_wide_start(self, last: Trial, stage: Stage, starts: list[Trial]) -> Proposal:
        """Another from a new seed while their time lasts, and then a long run from the best."""
        done = [(trial, trial.result) for trial in starts if trial.result]
        times = [result.train_seconds + result.validate_seconds + HANDLING for _, result in done]
        spent = sum(times) + sum(result.compile_seconds for _, result in done)
        whole = (spent + self._lineage_seconds(stage)) * self._long_share(stage, last.params, 0)
        if spent + times[-1] < WIDE_SHARE * whole:
            return Proposal(replace(last.candidate.as_queued, seed=self._seed()), last.choices)
        best, _ = min(done, key=lambda each: each[1].val_loss)
        stage, seconds = replace(stage, kind="long"), max(whole - spent, times[-1])
        return self._long(best.candidate.architecture, best.choices, stage, seconds, best)

    def _until(self, band: Band, unstarted: dict[int, Band]) -> float:
        """The seconds of the study that are left when a lineage that starts now ends."""
        context = self._context
        assert context.seconds_left is not None
        # The workers that are busy with a lineage take the others as they become free.
        weights = [each.weight for each in unstarted.values()]
        later = sum(weights[max(context.workers - self._busy(), 1) :]) / max(context.workers, 1)
        return context.seconds_left * later / (band.weight + later)

    def _lineage_seconds(self, stage: Stage) -> float:
        assert self._context.seconds_left is not None
        return max(self._context.seconds_left - stage.until - LAST_END, 1)

    def _long_share(self, stage: Stage, params: int, unstarted: int) -> float:
        """Of its lineage's time."""
        context = self._context
        if not pruning_steps(params, stage.floor) or (context.trials_left or math.inf) <= unstarted:
            return 1
        return TINY_LONG_SHARE if params < min(TINY, 0.8 * context.space.budget) else LONG_SHARE

    def _busy(self) -> int:
        return sum(own[-1].state == "running" for own in self._lineages.values())

    def _unstarted(self) -> dict[int, Band]:
        def is_open(trials: list[Trial]) -> bool:
            return len(trials) < ATTEMPTS and all(trial.state == "pruned" for trial in trials)

        bands = enumerate(self._schedule.bands)
        return {index: band for index, band in bands if is_open(self._lineages.get(index, []))}

    def _has_steps(self, tip: Trial) -> bool:
        stage, architecture = tip.candidate.stage, tip.candidate.architecture
        narrowest = channels_of(architecture).narrowest == architecture
        return bool(stage and tip.params > stage.floor and tip.state != "pruned" and not narrowest)

    def _goes_on(self, tip: Trial) -> bool:
        """Trials that are left go to the long runs first."""
        left, family = self._context.trials_left, tip.candidate.architecture.family
        room = left is None or left > len(self._unstarted())
        prunes = room and self._has_steps(tip) and self._schedule.prunes(family)
        return bool(tip.result and (prunes or _is_wide_start(tip)))

    def _nearest(self, architecture: Architecture) -> Trial | None:
        """The trial to inherit from: one with the same layers, and the same widths if possible."""
        layers, params = (
            channels_of(architecture).narrowest,
            architecture.params(self._context.task),
        )
        alike = [
            trial
            for trial in self._context.sampled[architecture.family][-1000:]
            if trial.result
            and 0.3 * params < trial.params < 1.1 * params
            and channels_of(trial.candidate.architecture).narrowest == layers
        ]
        same = [trial for trial in alike if trial.candidate.architecture == architecture]
        return min(same or alike, key=lambda t: t.result.val_loss if t.result else 0, default=None)

    def _rechosen(
        self,
        choices: dict[str, Any],
        family: str,
        params: int,
        epochs: float,
        loss: float | None = None,
    ) -> dict[str, Any]:
        """The choices, with the recipe that the evidence favours for this size and length."""
        context = self._context
        if context.learns or any(name not in choices for name in open_choices(context)):
            return choices | decisions.best_recipe(context, family, params, epochs, loss)
        return choices

    def _recipe(self, choices: dict[str, Any], params: int) -> Recipe:
        return recipe_of(choices, params, self._context)

    def _timing(self, architecture: Architecture, recipe: Recipe) -> Timing:
        return timing(architecture, recipe, self._context.task, self._context.history)

    def _seed(self) -> int:
        return self._context.rng("seed").randrange(2**31)


def _is_wide_start(trial: Trial) -> bool:
    return bool(trial.candidate.recipe.prune_to) and trial.candidate.parent is None


def _pruned_to(params: int, proposal: Proposal) -> Proposal:
    """Pruning finds the widths, so no choice describes them."""
    choices = {n: v for n, v in proposal.choices.items() if kind_of(n) not in WIDTH_CHOICES}
    recipe = replace(proposal.candidate.recipe, prune_to=params)
    return Proposal(replace(proposal.candidate, recipe=recipe), choices)
