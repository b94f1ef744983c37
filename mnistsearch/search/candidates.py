"""From a trial's choices to a candidate. Every sampler's trials go through here."""

import random
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from mnistsearch.core.lengths import lasting, usual_rate
from mnistsearch.core.trials import Candidate, Stage
from mnistsearch.search.context import Context
from mnistsearch.search.schedule import Schedule
from searchspace import Recipe
from searchspace.choices import RECIPE_CHOICES, Chooser
from searchspace.space import Given

#: The share of images that are not warped or jittered.
PLAIN = 0.25


@dataclass(frozen=True)
class Proposal:
    candidate: Candidate
    #: The choices that describe it.
    choices: dict[str, Any]


def suggest(chooser: Chooser, schedule: Schedule) -> Proposal:
    """A probe, by asking an Optuna trial or anything like one for an architecture and a recipe."""
    context = schedule.context
    architecture, choices = context.space.sample(chooser, context.task, max_macs=context.max_macs)
    for name in open_choices(context):
        choices[name] = chooser.suggest_categorical(name, context.space.ranges[name])
    recipe = recipe_of(choices, architecture.params(context.task), context)
    if not schedule.fixed_epochs:
        recipe = lasting(recipe, schedule.probe_epochs(architecture.family), context.counts.train)
    # Our own probes of one architecture start alike, so that only their recipes differ.
    paired = random.Random(f"{context.settings.seed} {architecture}")
    seed = (paired if context.learns else context.rng("seed")).randrange(2**31)
    return Proposal(
        Candidate(architecture, recipe, seed, stage=Stage("probe", context.plan)), choices
    )


def sized(choices: Mapping[str, Any], family: str, size: float, schedule: Schedule) -> Proposal:
    """A probe with these choices at this size. Those that are left out are the likeliest."""
    position = schedule.context.space.position_of(size, family, schedule.context.task)
    return suggest(Given({**choices, "family": family, "size": position}), schedule)


def open_choices(context: Context) -> list[str]:
    """The recipe's choices that the study leaves to the search."""
    ranges, settings = context.space.ranges, context.settings
    return [name for name in RECIPE_CHOICES if name in ranges and not settings.fixes(name)]


def recipe_of(choices: Mapping[str, Any], params: int, context: Context) -> Recipe:
    fixed = {key: value for key, value in context.settings.recipe.items() if value is not None}
    values = {name: choices[name] for name in open_choices(context)}
    if "rate" in values:
        usual = usual_rate(fixed.get("optimizer", Recipe.optimizer), params)
        values["rate"] = float(f"{usual * values['rate']:.2g}")
    if "augment" in values:
        side = min(context.task.shape[:2])
        strength, crop = values.pop("augment"), values.pop("crop", 0)
        full = {"shift": side / 28, "turn": 10, "zoom": 0.1, "shear": 0.15, "bend": side / 28}
        values |= {key: round(most * strength, 3) for key, most in full.items()}
        values["shift"] = round(values["shift"] + crop * side, 3)
        values["plain"] = PLAIN * bool(strength or crop)
    return Recipe.from_dict(values | fixed)
