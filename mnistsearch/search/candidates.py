"""From a trial's choices to a candidate. Every sampler's trials go through here."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from mnistsearch.core.lengths import usual_rate
from mnistsearch.core.trials import Candidate
from mnistsearch.search.context import Context
from searchspace import Recipe, Task
from searchspace.choices import Chooser
from searchspace.recipe import WARPS


@dataclass(frozen=True)
class Proposal:
    candidate: Candidate
    #: The choices that describe it.
    choices: dict[str, Any]


def suggest(chooser: Chooser, context: Context) -> Proposal:
    """Ask an Optuna trial, or anything like one, for an architecture and then for its recipe."""
    space, task = context.space, context.task
    architecture, choices = space.sample(chooser, task, max_macs=context.max_macs)

    def choose(name: str) -> Any:
        choices[name] = chooser.suggest_categorical(name, space.ranges[name])
        return choices[name]

    values = dict(context.settings.recipe)
    if values.get("rate") is None:
        usual = usual_rate(Recipe.from_dict(values).optimizer, architecture.params(task))
        values["rate"] = float(f"{usual * choose('rate'):.2g}")
    values |= {name: choose(name) for name in ("decay", "focus") if name not in values}
    recipe = Recipe.from_dict(values)
    if values.keys().isdisjoint(WARPS):
        recipe = _augmented(values, choose("augment"), task)
    return Proposal(Candidate(architecture, recipe, context.rng("seed").randrange(2**31)), choices)


def _augmented(values: Mapping[str, Any], strength: float, task: Task) -> Recipe:
    pixel = round(min(task.shape[:2]) / 28, 3)
    full = {"shift": pixel, "turn": 10, "zoom": 0.1, "shear": 0.15, "bend": pixel}
    return Recipe.from_dict({"plain": 0.25 * bool(strength), **full, **values}).augmented(strength)
