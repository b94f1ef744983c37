"""The default sampler: good starting shapes, and then the changes most worth a probe."""

import itertools
import math
import random
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from optuna.distributions import BaseDistribution, CategoricalDistribution
from optuna.samplers import BaseSampler
from optuna.study import Study
from optuna.trial import FrozenTrial

from mnistsearch.core.optuna_support import distributions
from mnistsearch.search import decisions
from mnistsearch.search.candidates import Proposal, sized, suggest
from mnistsearch.search.mutation import mutations
from mnistsearch.search.schedule import Schedule
from mnistsearch.search.surrogate import worth_of_asking
from searchspace.choices import BLOCK_CHOICES, MAX_BLOCKS, prior
from searchspace.screening import penalty
from searchspace.starts import starting_choices

#: So many mutations are built, and the one most worth a probe is taken.
DRAFTS = 6
#: With no starting shapes, so many probes of a family come from the prior.
OPENING = 4
#: A long run is taken to be this many probes long.
LONG_RUN = 40
#: A new architecture takes this many times as long to probe as a recipe on a compiled one.
COMPILING = 2.5
#: No more recipes than this are tried on an architecture in a row.
RECIPES_IN_A_ROW = 3
#: A family is exhausted when this many draws in a row have all been tried before.
ATTEMPTS = 300


class SpaceExhausted(Exception):
    """Every candidate that fits has been tried."""


class PriorChooser:
    """Answers with the kept choices, and otherwise by a draw from the prior for this size."""

    def __init__(self, rng: random.Random, size: int, kept: Mapping[str, Any]):
        self._rng, self._size, self._kept = rng, size, kept

    def suggest_categorical(self, name: str, choices: Sequence[Any]) -> Any:
        if self._kept.get(name) in choices:
            return choices[choices.index(self._kept[name])]
        return self._rng.choices(choices, prior(name, choices, self._size))[0]

    def suggest_float(self, name: str, low: float, high: float) -> float:
        return float(self._kept[name])


class EvolutionSampler(BaseSampler):
    """Samples all of a probe's choices together, for one proposal.

    If its context does not learn, it draws from the prior, and no result steers it.
    """

    def __init__(self, schedule: Schedule) -> None:
        self._schedule, self._context = schedule, schedule.context
        self._rng = schedule.context.rng("choices")

    def infer_relative_search_space(
        self, study: Study, trial: FrozenTrial
    ) -> dict[str, BaseDistribution]:
        ranges = self._context.space.ranges
        blocks = [
            f"{n}.{kind}"
            for n in range(1, MAX_BLOCKS + 1)
            for kind in BLOCK_CHOICES
            if kind in ranges
        ]
        return distributions(["size", *ranges, *blocks], ranges)

    def sample_relative(
        self, study: Study, trial: FrozenTrial, search_space: dict[str, BaseDistribution]
    ) -> dict[str, Any]:
        fixed = trial.system_attrs.get("fixed_params", {})
        for family in [fixed["family"]] if "family" in fixed else self._context.families:
            for proposal, size in self._proposals(family):
                if not self._context.has_tried(proposal.candidate):
                    position = self._context.space.position_of(size, family, self._context.task)
                    return proposal.choices | {"size": position}
        if fixed:
            return {}
        raise SpaceExhausted

    def sample_independent(
        self,
        study: Study,
        trial: FrozenTrial,
        param_name: str,
        param_distribution: BaseDistribution,
    ) -> Any:
        """For a choice that comes up only because another was fixed."""
        if not isinstance(param_distribution, CategoricalDistribution):
            return 1.0
        values = param_distribution.choices
        return self._rng.choices(values, prior(param_name, values))[0]

    def _proposals(self, family: str) -> Iterator[tuple[Proposal, int]]:
        """Probes in the order of preference, each with the size that it was fitted to."""
        context, schedule = self._context, self._schedule
        size, count = schedule.probe_size(family), len(context.probes(family))
        recipe = self._recipe(family, size) if context.learns else {}
        knows = context.learns and context.surrogate(family).observations
        if knows and not count:
            best = decisions.finalists(schedule, family, size)[0]
            yield sized(best.choices | recipe, family, size, schedule), size
        if context.settings.shapes:
            tried = {trial.candidate.architecture for trial in context.probes(family)}
            for start in starting_choices(family, size) if count < 16 else ():
                drawn = self._drawn(family, size).choices
                own = recipe if context.learns else decisions.recipe_part(drawn)
                proposal = sized(start | own, family, size, schedule)
                if proposal.candidate.architecture not in tried:
                    yield proposal, size
        if context.learns and (context.settings.shapes or count >= OPENING):
            options = [*self._recipes(family), *self._architectures(family, size, recipe)]
            yield from ((p, own) for _, p, own in sorted(options, key=lambda each: -each[0]))
        if context.learns:
            drafts = [self._drawn(family, size, recipe) for _ in range(DRAFTS)]
            drafts.sort(key=lambda each: penalty(each.candidate.architecture, context.task, size))
            yield from ((draft, size) for draft in drafts)
        for attempt in range(ATTEMPTS):
            if attempt >= 4 * DRAFTS:  # nothing at this size is new
                size = context.space.size_at(self._rng.random(), family, context.task)
            yield self._drawn(family, size), size

    def _drawn(self, family: str, size: int, kept: Mapping[str, Any] | None = None) -> Proposal:
        position = self._context.space.position_of(size, family, self._context.task)
        aim = {**(kept or {}), "family": family, "size": position}
        return suggest(PriorChooser(self._rng, size, aim), self._schedule)

    def _epochs(self, family: str, probes: float) -> float:
        """The length of so many probes, or the study's own."""
        fixed = self._schedule.fixed_epochs
        return fixed or self._schedule.capped(probes * self._schedule.probe_epochs(family))

    def _recipe(self, family: str, size: int) -> dict[str, Any]:
        """What suits a run as short as a probe."""
        return decisions.best_recipe(self._context, family, size, self._epochs(family, 1))

    def _recipes(self, family: str) -> Iterator[tuple[float, Proposal, int]]:
        """The architecture that is compiled already, with one choice of its recipe changed."""
        context, schedule = self._context, self._schedule
        same = [t for t in context.probes(family) if t.candidate.architecture == context.compiled]
        done = [trial for trial in same if trial.result and trial.choices]
        if not done or len(same) > RECIPES_IN_A_ROW:
            return
        base, top = done[0], schedule.bands[0].top
        questions = decisions.recipe_questions(context, family, top, self._epochs(family, LONG_RUN))
        new = (each for each in questions if base.choices.get(each[1]) != each[2])
        for worth, name, value in itertools.islice(new, 3):
            for size in dict.fromkeys([base.params, *schedule.probe_sizes(family)]):
                proposal = sized(base.choices | {name: value}, family, size, schedule)
                if proposal.candidate.architecture == base.candidate.architecture:
                    yield worth * COMPILING, proposal, size
                    break

    def _architectures(
        self, family: str, size: int, recipe: Mapping[str, Any]
    ) -> Iterator[tuple[float, Proposal, int]]:
        """Mutations of the best architecture, each with what a probe of it is worth."""
        context, schedule = self._context, self._schedule
        best, surrogate = (
            decisions.finalists(schedule, family, size, 2)[0],
            context.surrogate(family),
        )
        tried = {trial.candidate.architecture for trial in context.probes(family)}
        changes = itertools.islice(
            mutations(best.choices, family, size, context, self._rng), DRAFTS
        )
        drafts = [
            sized({**best.choices, **each, **recipe}, family, size, schedule) for each in changes
        ]
        drafts = [draft for draft in drafts if draft.candidate.architecture not in tried]
        reference = decisions.long_score(best, context, size)
        gaps, doubts = surrogate.judge(
            [decisions.long_score(draft, context, size).minus(reference) for draft in drafts]
        )
        # An architecture must be probed before it can be chosen, so a likely gain counts in full.
        worths = worth_of_asking(gaps, doubts, surrogate.noise) + (-gaps).clip(0, math.inf)
        yield from (
            (float(worth), draft, size) for worth, draft in zip(worths, drafts, strict=True)
        )
