"""What to train next, as a pure function of the study's seed and its history.

A search sees tens of trials over some forty choices, too few to model them all at once. So a
candidate is a near-front trial rescaled to a new size, with a few of its choices made again:
by Optuna's TPE, which has seen how far each earlier trial lay from the front, or by the prior.
"""

import math
import random
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution

from mnistsearch.lengths import usual_rate
from mnistsearch.search.promise import bars, gaps
from mnistsearch.trials import Candidate, Trial
from searchspace import Recipe, Space, Task
from searchspace.choices import choose, prior
from searchspace.space import Given
from searchspace.starts import starting_choices

__all__ = ["Proposal", "bars", "propose"]

#: Trials of each family that start from a good shape, or else from the prior.
OPENING = 8
#: The share of later trials that ignore the history.
EXPLORING = 0.1
#: TPE sees this many of the latest trials. Parents come from those, and from as many of the best.
MEMORY = 200
ATTEMPTS = 300
GOLDEN = (math.sqrt(5) - 1) / 2


@dataclass(frozen=True)
class Proposal:
    candidate: Candidate
    choices: dict[str, Any]
    distributions: dict[str, BaseDistribution]


def propose(
    space: Space,
    task: Task,
    seed: int,
    number: int,
    history: Sequence[Trial],
    *,
    shapes: bool = True,
    sampler: str = "tpe",
    recipe: Mapping[str, Any] | None = None,
) -> Proposal | None:
    """The study's proposal of this number, or None when nothing new can be found."""
    rng = random.Random(f"{seed} {number}")
    tried = [t for t in history if t.candidate.origin == "sampled"]
    turn, first = divmod(number, len(space.families))
    for family in space.families[first:] + space.families[:first]:
        own = replace(space, families=(family,))
        kin = [t for t in tried if t.candidate.architecture.family == family]
        ranked = gaps(kin, MEMORY) if sampler == "tpe" and turn >= OPENING else []
        position = _position(seed, turn)
        for attempt in range(ATTEMPTS):
            size = own.size_at(position, family, task)
            chooser = _Chooser(rng, position)
            if shapes and turn < OPENING and attempt < 3:
                chooser.fallback = Given(starting_choices(family, size, turn))
            elif ranked and attempt < ATTEMPTS // 3 and rng.random() > EXPLORING:
                chooser.kept = _mutated(ranked, size, rng)
            architecture = own.sample(chooser, task)
            params = architecture.params(task)
            sampled = _recipe(chooser, params, task, recipe or {})
            alike = (t.candidate for t in tried if t.params == params)
            if (architecture, sampled) not in ((c.architecture, c.recipe) for c in alike):
                candidate = Candidate(architecture, sampled, rng.randrange(2**31))
                choices = chooser.choices
                return Proposal(candidate, choices, {name: _range(name) for name in choices})
            if attempt % 4 == 3 or turn < OPENING:
                position = rng.random()
    return None


class _Chooser:
    """Answers with kept choices, and otherwise from the fallback or by a draw from the prior."""

    def __init__(self, rng: random.Random, position: float):
        self.rng, self.position = rng, position
        self.kept: Mapping[str, Any] = {}
        self.fallback: Given | None = None
        self.choices: dict[str, Any] = {}

    def suggest_categorical(self, name: str, choices: Sequence[Any]) -> Any:
        if self.kept.get(name) in choices:
            value = self.kept[name]
        elif self.fallback:
            value = self.fallback.suggest_categorical(name, choices)
        else:
            value = self.rng.choices(choices, list(prior(name).values()))[0]
        return self.choices.setdefault(name, value)

    def suggest_float(self, name: str, low: float, high: float) -> float:
        return float(self.choices.setdefault(name, self.position))


def _position(seed: int, turn: int) -> float:
    """Sizes spread evenly over the turns, most densely near the budget, and every sixth at it."""
    if turn % 6 == 0:
        return 1.0
    spread = (random.Random(seed).random() + GOLDEN * (turn - turn // 6)) % 1
    # Two thirds of the turns go to the top third of the log scale.
    return 1 - (spread / 2 if spread < 2 / 3 else 2 * spread - 1)


def _mutated(ranked: list[tuple[Trial, float]], size: int, rng: random.Random) -> dict[str, Any]:
    """The choices of a trial near the front and near this size, with a few made again."""

    def appeal(entry: tuple[Trial, float]) -> float:
        trial, gap = entry
        return -gap - 0.15 * abs(math.log(trial.params / size)) + rng.gauss(0, 0.04)

    kept = dict(max(ranked, key=appeal)[0].choices)
    names = [name for name in kept if name != "size"]
    for name in rng.sample(names, min(len(names), rng.choice((1, 2, 2, 3)))):
        if rng.random() < 0.5:
            kept[name] = _by_tpe(name, ranked[-MEMORY:], rng)
        else:
            others = {value: weight for value, weight in prior(name).items() if value != kept[name]}
            kept[name] = rng.choices(list(others), list(others.values()))[0]
    return kept


def _by_tpe(name: str, ranked: list[tuple[Trial, float]], rng: random.Random) -> Any:
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    sampler = optuna.samplers.TPESampler(n_startup_trials=0, seed=rng.randrange(2**31))
    study, values = optuna.create_study(sampler=sampler), tuple(prior(name))
    ranges = {name: _range(name)}
    study.add_trials(
        optuna.trial.create_trial(params={name: t.choices[name]}, distributions=ranges, value=gap)
        for t, gap in ranked
        if t.choices.get(name) in values
    )
    return study.ask().suggest_categorical(name, values)


def _recipe(chooser: _Chooser, params: int, task: Task, fixed: Mapping[str, Any]) -> Recipe:
    values = dict(fixed)
    if values.get("rate") is None:
        usual = usual_rate(Recipe.from_dict(values).optimizer, params)
        values["rate"] = float(f"{usual * choose(chooser, 'rate'):.2g}")
    if "decay" not in values:
        values["decay"] = choose(chooser, "decay")
    full = {"shift": min(task.shape[:2]) / 28, "turn": 10, "zoom": 0.1, "shear": 0.15}
    if not full.keys() & values.keys():
        strength = choose(chooser, "augment")
        values |= {name: round(most * strength, 3) for name, most in full.items()}
    return Recipe.from_dict(values)


def _range(name: str) -> BaseDistribution:
    return (
        FloatDistribution(0, 1) if name == "size" else CategoricalDistribution(tuple(prior(name)))
    )
