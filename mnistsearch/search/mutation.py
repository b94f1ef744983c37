"""A candidate's choices: drawn from the prior, or those of a good trial with a few made again.

A search sees tens of trials over some forty choices, too few to model them all at once. So
Optuna's TPE, which has seen how far each trial lay from the front, is asked for one at a time.
"""

import math
import random
from collections.abc import Mapping, Sequence
from typing import Any

import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution

from mnistsearch.core.trials import Trial
from searchspace.choices import prior
from searchspace.space import Given

#: TPE sees this many of the latest trials. Parents come from those, and from as many of the best.
MEMORY = 200

#: Trials with how far each lies from the front.
Ranked = list[tuple[Trial, float]]


class Chooser:
    """Answers with kept choices, and otherwise from the fallback or by a draw from the prior."""

    def __init__(self, rng: random.Random, position: float, size: int):
        self.rng, self.position, self.size = rng, position, size
        self.kept: Mapping[str, Any] = {}
        self.fallback: Given | None = None
        self.choices: dict[str, Any] = {}

    def suggest_categorical(self, name: str, choices: Sequence[Any]) -> Any:
        if self.kept.get(name) in choices:
            value = self.kept[name]
        elif self.fallback:
            value = self.fallback.suggest_categorical(name, choices)
        else:
            value = self.rng.choices(choices, list(prior(name, self.size).values()))[0]
        return self.choices.setdefault(name, value)

    def suggest_float(self, name: str, low: float, high: float) -> float:
        return float(self.choices.setdefault(name, self.position))


def mutated(ranked: Ranked, size: int, rng: random.Random) -> dict[str, Any]:
    """The choices of a trial near the front and near this size, with a few made again."""

    def appeal(entry: tuple[Trial, float]) -> float:
        trial, gap = entry
        return -gap - 0.3 * abs(math.log(trial.params / size)) + rng.gauss(0, 0.04)

    kept = {name: v for name, v in max(ranked, key=appeal)[0].choices.items() if name != "size"}
    # The less the prior thinks of a choice, the sooner it is made again.
    priors = {name: prior(name, size) for name in kept}
    doubts = [1 - priors[name][kept[name]] / sum(priors[name].values()) for name in kept]
    for name in dict.fromkeys(rng.choices(list(kept), doubts, k=rng.choice((0, 1, 1, 2, 2, 3)))):
        others = {value: weight for value, weight in priors[name].items() if value != kept[name]}
        if rng.random() < 0.5 and (advised := _by_tpe(name, ranked[-MEMORY:], rng)) in others:
            others[advised] *= 10
        kept[name] = rng.choices(list(others), list(others.values()))[0]
    return kept


def distribution(name: str) -> BaseDistribution:
    return (
        FloatDistribution(0, 1) if name == "size" else CategoricalDistribution(tuple(prior(name)))
    )


def _by_tpe(name: str, ranked: Ranked, rng: random.Random) -> Any:
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    sampler = optuna.samplers.TPESampler(n_startup_trials=0, seed=rng.randrange(2**31))
    study, values = optuna.create_study(sampler=sampler), tuple(prior(name))
    ranges = {name: distribution(name)}
    study.add_trials(
        optuna.trial.create_trial(params={name: t.choices[name]}, distributions=ranges, value=gap)
        for t, gap in ranked
        if t.choices.get(name) in values
    )
    return study.ask().suggest_categorical(name, values)
