"""The default sampler: good starting shapes, and then mutations of trials near the front."""

from collections.abc import Iterator
from typing import Any

from optuna.distributions import BaseDistribution, CategoricalDistribution
from optuna.samplers import BaseSampler
from optuna.study import Study
from optuna.trial import FrozenTrial

from mnistsearch.core.optuna_support import distributions
from mnistsearch.search.candidates import suggest
from mnistsearch.search.context import Context
from mnistsearch.search.mutation import MEMORY, PriorChooser, Ranked, mutated
from mnistsearch.search.promotion import gaps
from mnistsearch.search.sizes import OPENING, position_for
from searchspace.choices import BLOCK_CHOICES, MAX_BLOCKS, Chooser, prior
from searchspace.screening import penalty
from searchspace.space import Given
from searchspace.starts import starting_choices

#: The share of later trials that ignore the history.
EXPLORING = 0.1
#: The first new draft with a screening penalty below this is taken, or else the best of so many:
#: of those that come from the prior, and of those that have a parent.
ACCEPTABLE, DRAFTS, CHILDREN = 0.08, 12, 4
#: A family is exhausted when this many drafts in a row have all been tried before.
ATTEMPTS = 300


class SpaceExhausted(Exception):
    """Every candidate that fits has been tried."""


class EvolutionSampler(BaseSampler):
    """Samples all of a trial's choices together, for one proposal.

    With `learns=False` it draws from the prior, and no result steers it.
    """

    def __init__(self, context: Context, *, learns: bool = True) -> None:
        self._context, self._learns, self._rng = context, learns, context.rng("choices")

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
            if choices := self._new_choices(family):
                return choices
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

    def _new_choices(self, family: str) -> dict[str, Any] | None:
        """Those of a candidate that has not been tried, and that screening does not fault."""
        context, drafts = self._context, []
        for chooser, size, enough in self._drafts(family):
            proposal = suggest(chooser, context)
            if context.has_tried(candidate := proposal.candidate):
                continue
            drafts.append((penalty(candidate.architecture, context.task, size), proposal.choices))
            if drafts[-1][0] < ACCEPTABLE or len(drafts) >= enough:
                break
        return min(drafts, key=lambda draft: draft[0])[1] if drafts else None

    def _drafts(self, family: str) -> Iterator[tuple[Chooser, int, int]]:
        """Choosers, each with its size and how many drafts of its kind to screen.

        They stray from this turn's size when nothing there is new.
        """
        context, rng, space = self._context, self._rng, self._context.space
        ranked: Ranked = []
        if self._learns and context.turn >= OPENING:
            ranked = gaps(context.sampled[family], MEMORY)
        seen, floored = context.sampled[family] if ranked else [], space.min_params is not None
        position = position_for(context.settings.seed, context.turn, seen, floored=floored)
        exploring, advice = rng.random() < EXPLORING, dict[str, Any]()
        for attempt in range(ATTEMPTS):
            if attempt >= 2 * DRAFTS:
                position = rng.random()
            size, aim = (
                space.size_at(position, family, context.task),
                {"family": family, "size": position},
            )
            if context.settings.shapes and context.turn < OPENING and not attempt:
                yield Given(starting_choices(family, size, context.turn) | aim), size, 1
            elif ranked and not exploring and attempt < ATTEMPTS // 3:
                kept = mutated(ranked, size, space.ranges, rng, advice)
                yield PriorChooser(rng, size, kept | aim), size, CHILDREN
            else:
                yield PriorChooser(rng, size, aim), size, DRAFTS if self._learns else 1
