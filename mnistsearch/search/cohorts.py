"""Candidates that a GPU can train together, in one compiled step."""

from dataclasses import replace

import numpy as np

from mnistsearch.core.lengths import epochs_of
from mnistsearch.core.trials import Candidate
from mnistsearch.search import decisions
from mnistsearch.search.candidates import Proposal, open_choices, recipe_of, suggest
from mnistsearch.search.context import Context
from mnistsearch.search.evolution import PriorChooser
from mnistsearch.search.schedule import Schedule, pruning_steps
from searchspace import Recipe
from searchspace.channels import channels_of
from searchspace.choices import WIDTH_CHOICES, kind_of
from searchspace.recipe import COHORT_KEYS

#: The most members of a sampled cohort: of probes, and of long runs, which more would slow.
PROBES, LONG_RUNS = 64, 16
#: With less time left, compiling for a cohort could take all of it.
LEAST_SECONDS = 30
#: Each companion of a probe draws this many of its widths and recipe choices again.
REDRAWN = 3


def joins(leader: Candidate, other: Candidate) -> bool:
    """Whether two candidates differ only in what is an input of the compiled step."""

    def common(candidate: Candidate) -> object:
        keys = [getattr(candidate.recipe, key) for key in COHORT_KEYS]
        return channels_of(candidate.architecture).narrowest, keys, candidate.recipe.stop_after

    steered = leader.recipe.stop_after or leader.recipe.schedule == "plateau"
    return not steered and common(leader) == common(other)


def companions(leader: Proposal, context: Context, room: int) -> list[Proposal]:
    """For a probe, others of its layers. For a long run, the same network pruned to each size."""
    stage = leader.candidate.stage
    if context.seconds_left is not None and context.seconds_left < LEAST_SECONDS:
        return []
    if stage and stage.kind == "probe":
        found = _probes(leader, context, min(room, PROBES) - 1)
    elif stage and stage.kind == "long":
        found = _pruned(leader, context, min(room, LONG_RUNS) - 1)
    else:
        found = []
    return [each for each in found if joins(leader.candidate, each.candidate)]


def _probes(leader: Proposal, context: Context, count: int) -> list[Proposal]:
    schedule, rng, first = Schedule(context), context.rng("cohort"), leader.candidate
    names = [name for name in leader.choices if kind_of(name) in WIDTH_CHOICES]
    names += open_choices(context)
    size, found = (
        first.architecture.params(context.task),
        {(first.architecture, first.recipe): leader},
    )
    for _ in range(3 * count):
        redrawn = rng.sample(names, min(REDRAWN, len(names)))
        kept = {name: value for name, value in leader.choices.items() if name not in redrawn}
        proposal = suggest(PriorChooser(rng, size, kept), schedule)
        candidate = _as_long_as(proposal.candidate, first)
        if not context.has_tried(candidate):
            found.setdefault(
                (candidate.architecture, candidate.recipe), replace(proposal, candidate=candidate)
            )
        if len(found) > count:
            break
    return list(found.values())[1 : count + 1]


def _pruned(leader: Proposal, context: Context, count: int) -> list[Proposal]:
    schedule, first = Schedule(context), leader.candidate
    family, top = first.architecture.family, first.architecture.params(context.task)
    if not (first.stage and schedule.prunes(family)):
        return []
    floor = min(band.floor for band in schedule.bands if band.family == family and band.weight >= 1)
    floor = max(floor, channels_of(first.architecture).narrowest.params(context.task))
    sizes = np.geomspace(top, floor, min(count, pruning_steps(top, floor)) + 1)[1:]
    epochs, found = epochs_of(first.recipe, context.counts.train), []
    for size in dict.fromkeys(sizes.round().astype(int).tolist()):
        choices = {n: v for n, v in leader.choices.items() if kind_of(n) not in WIDTH_CHOICES}
        if context.learns:
            choices |= decisions.best_recipe(context, family, size, epochs)
        recipe = replace(recipe_of(choices, size, context), prune_to=size)
        member = replace(first, recipe=recipe, stage=replace(first.stage, lineage=None))
        found.append(Proposal(_as_long_as(member, first), choices))
    return found


def _as_long_as(candidate: Candidate, leader: Candidate) -> Candidate:
    recipe: Recipe = leader.recipe
    own = replace(candidate.recipe, epochs=recipe.epochs, steps=recipe.steps)
    return replace(candidate, recipe=own)
