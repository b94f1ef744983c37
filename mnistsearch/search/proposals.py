"""What to train next: a probe from the sampler, or a run that goes on from an earlier one."""

from collections.abc import Callable
from dataclasses import replace

import optuna
from optuna.samplers import BaseSampler, NSGAIISampler, TPESampler

from mnistsearch.core.optuna_support import quiet
from mnistsearch.search.candidates import Proposal, suggest
from mnistsearch.search.context import Context
from mnistsearch.search.evolution import EvolutionSampler, SpaceExhausted
from mnistsearch.search.promotion import Promotions
from mnistsearch.search.schedule import LINEAGE_SECONDS, Schedule
from searchspace.choices import Chooser

#: Optuna's 50 would be more trials than most searches have.
POPULATION = 10
#: How often a sampler is asked for a new candidate, before a repeat is taken.
ASKS = 5
#: A plan that ends with more than this share of its time or its trials left is followed by another.
SPARE = 0.25

#: Starts a trial with the sampler that the settings name, or with one that replaces it.
Ask = Callable[[BaseSampler], Chooser]


class NotYet(Exception):
    """The trials that are left belong to lineages whose runs are under way."""


def named_sampler(schedule: Schedule) -> BaseSampler:
    """The sampler that the study's settings name, seeded for one proposal."""
    seed = schedule.context.rng("sampler").randrange(2**31)
    match schedule.context.settings.sampler:
        case "tpe":
            return TPESampler(seed=seed)
        case "nsga2":
            return NSGAIISampler(population_size=POPULATION, seed=seed)
    return EvolutionSampler(schedule)


def propose(context: Context, ask: Ask | None = None, *, insist: bool = True) -> Proposal | None:
    """None when nothing is left to try. By default, trials are asked of a study in memory.

    With `insist`, a sampler that repeats a candidate is asked a few times more.
    """
    schedule = Schedule(context)
    promotions = Promotions(schedule)

    def probe(schedule: Schedule = schedule) -> Proposal | None:
        sampler = named_sampler(schedule)
        try:
            for _ in range(ASKS if insist else 1):
                proposal = suggest((ask or _in_memory)(sampler), schedule)
                if not context.has_tried(proposal.candidate):
                    break
        except SpaceExhausted:
            return None
        return proposal

    if schedule.fixed_epochs:
        return probe()
    probing = not promotions.begun and schedule.probing
    if probing and (proposal := probe()):
        return proposal
    if proposal := (not context.gpu and promotions.next_run()) or promotions.long_run(probe):
        return proposal
    if promotions.under_way and context.trials_left is not None:
        raise NotYet
    if not (promotions.under_way or promotions.cut_short) and _has_spare(context):
        afresh = Schedule(replace(context, new_plan=True))
        if afresh.probing:
            return probe(afresh)
    return promotions.next_run() or promotions.continued_run() or probe()


def _has_spare(context: Context) -> bool:
    plan, seconds, trials = context.plan, context.seconds_left, context.trials_left
    if (
        plan.seconds
        and seconds is not None
        and seconds < max(SPARE * plan.seconds, LINEAGE_SECONDS)
    ):
        return False
    return not (plan.trials and trials is not None and trials < SPARE * plan.trials)


def _in_memory(sampler: BaseSampler) -> optuna.Trial:
    with quiet():
        return optuna.create_study(sampler=sampler).ask()
