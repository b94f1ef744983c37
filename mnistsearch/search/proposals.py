"""What to train next: a finished candidate for longer, or a new one from the sampler."""

from collections.abc import Callable, Iterable

import optuna
from optuna.samplers import BaseSampler, NSGAIISampler, TPESampler

from mnistsearch.core.optuna_support import quiet
from mnistsearch.search.candidates import Proposal, suggest
from mnistsearch.search.context import Context
from mnistsearch.search.evolution import EvolutionSampler, SpaceExhausted
from mnistsearch.search.promotion import promotable
from mnistsearch.search.sizes import OPENING

#: Optuna's 50 would be more trials than most searches have.
POPULATION = 10
#: How often a sampler is asked for a new candidate, before a repeat is taken.
ASKS = 5


def named_sampler(context: Context) -> BaseSampler:
    """The sampler that the study's settings name, seeded for one proposal."""
    seed = context.rng("sampler").randrange(2**31)
    match context.settings.sampler:
        case "tpe":
            return TPESampler(seed=seed)
        case "nsga2":
            return NSGAIISampler(population_size=POPULATION, seed=seed)
    return EvolutionSampler(context, learns=context.settings.sampler != "random")


def propose(
    context: Context, ask: Callable[[], optuna.Trial] | None = None, *, insist: bool = True
) -> Proposal | None:
    """None when nothing is left to try. `ask` starts a trial; by default, in a study in memory.

    With `insist`, a sampler that repeats a candidate is asked a few times more.
    """
    due = context.turn >= OPENING and context.turn % 2
    if due and (promoted := _promoted(context, context.families[:1])):
        return promoted
    try:
        ask = ask or _in_memory(context).ask
        for _ in range(ASKS if insist else 1):
            if not context.has_tried((proposal := suggest(ask(), context)).candidate):
                break
        return proposal
    except SpaceExhausted:
        return _promoted(context, context.families)


def _promoted(context: Context, families: Iterable[str]) -> Proposal | None:
    for family in families:
        limits = context.settings.max_epochs, context.seconds_left
        if trial := promotable(context.sampled[family], *limits):
            return Proposal(trial.candidate, trial.choices)
    return None


def _in_memory(context: Context) -> optuna.Study:
    with quiet():
        return optuna.create_study(sampler=named_sampler(context))
