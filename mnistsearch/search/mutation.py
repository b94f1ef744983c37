"""A candidate's choices: drawn from the prior, or those of a good trial with a few made again.

A search sees tens of trials over some forty choices, too few to model them all at once. So
Optuna's TPE, which has seen how far each trial lay from the front, is asked for one at a time.
"""

import math
import random
from collections.abc import Mapping, Sequence
from typing import Any

import optuna

from mnistsearch.core.optuna_support import distributions, quiet
from mnistsearch.core.trials import Trial
from searchspace.choices import Ranges, prior, values_of

#: TPE sees this many of the latest trials. Parents come from those, and from as many of the best.
MEMORY = 200
#: How many choices TPE is asked about for one proposal.
QUESTIONS = 3

#: Trials with how far each lies from the front.
Ranked = list[tuple[Trial, float]]


class PriorChooser:
    """Answers with the kept choices, and otherwise by a draw from the prior for this size."""

    def __init__(self, rng: random.Random, size: int, kept: Mapping[str, Any]):
        self._rng, self._size, self._kept = rng, size, kept

    def suggest_categorical(self, name: str, choices: Sequence[Any]) -> Any:
        if self._kept.get(name) in choices:
            return self._kept[name]
        return self._rng.choices(choices, prior(name, choices, self._size))[0]

    def suggest_float(self, name: str, low: float, high: float) -> float:
        return float(self._kept[name])


def mutated(
    ranked: Ranked, size: int, ranges: Ranges, rng: random.Random, advice: dict[str, Any]
) -> dict[str, Any]:
    """The choices of a parent near the front and near this size, with a few made again.

    `advice` keeps TPE's answers for a proposal's further drafts, since asking is slow.
    """

    def appeal(entry: tuple[Trial, float]) -> float:
        trial, gap = entry
        return -gap - 0.3 * abs(math.log(trial.params / size)) + rng.gauss(0, 0.04)

    kept = dict(max(ranked, key=appeal)[0].choices)
    weights = {}
    for name in kept:
        if name not in ("size", "family") and len(values := values_of(name, ranges)) > 1:
            weights[name] = dict(zip(values, prior(name, values, size), strict=True))
    # The less the prior thinks of a choice, the sooner it is made again.
    doubts = [1 - own.get(kept[name], 0) / sum(own.values()) for name, own in weights.items()]
    count = rng.choice((0, 1, 1, 2, 2, 3))
    for name in dict.fromkeys(rng.choices(list(weights), doubts, k=count) if weights else ()):
        others = {value: weight for value, weight in weights[name].items() if value != kept[name]}
        if rng.random() < 0.5:
            if name not in advice and len(advice) < QUESTIONS:
                advice[name] = _by_tpe(name, ranked[-MEMORY:], ranges, rng)
            if advice.get(name) in others:
                others[advice[name]] *= 10
        kept[name] = rng.choices(list(others), list(others.values()))[0]
    return kept


def _by_tpe(name: str, ranked: Ranked, ranges: Ranges, rng: random.Random) -> Any:
    sampler = optuna.samplers.TPESampler(n_startup_trials=0, seed=rng.randrange(2**31))
    values, own = values_of(name, ranges), distributions([name], ranges)
    with quiet():
        study = optuna.create_study(sampler=sampler)
    study.add_trials(
        optuna.trial.create_trial(params={name: t.choices[name]}, distributions=own, value=gap)
        for t, gap in ranked
        if t.choices.get(name) in values
    )
    return study.ask().suggest_categorical(name, values)
