"""A Bayesian linear model of a probe's score, on its choices, its size and its length.

A search sees tens of probes over some forty choices. So each effect starts from a belief, and the
evidence moves it as far as the noise of the validation split allows.
"""

import math
import statistics
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from mnistsearch.core.trials import Observation
from mnistsearch.search import effects
from mnistsearch.search.effects import Terms
from searchspace.choices import RECIPE_CHOICES

#: How the score is expected to fall with the log of the size and of the length, and the doubt.
BY_SIZE, BY_LENGTH = (-0.6, 0.4), (-0.35, 0.2)
#: The score that each unit of a screening penalty is expected to add, and the doubt.
BY_PENALTY = (0.25, 0.07)
#: What an architecture may add beyond the sum of its choices.
OWN_DOUBT = 0.05
#: Noise is this over the root of the count of validation errors, times the likeliest factor.
NOISE, NOISE_FACTORS = 0.5, (1.0, 0.6, 1.7, 3.0)
#: An earlier study's evidence is noisier by this factor.
EARLIER = 1.5


class Estimate(NamedTuple):
    """A score, or a difference of scores: the part that is believed, and the unknown terms."""

    known: float
    terms: Terms

    def minus(self, other: "Estimate") -> "Estimate":
        return total([self, other.times(-1)])

    def times(self, factor: float) -> "Estimate":
        return Estimate(factor * self.known, {k: factor * v for k, v in self.terms.items()})


def total(parts: Iterable[Estimate]) -> Estimate:
    known, terms = 0.0, defaultdict[Any, float](float)
    for part in parts:
        known += part.known
        for key, weight in part.terms.items():
            terms[key] += weight
    return Estimate(known, terms)


def effect(name: str, value: Any, params: float) -> Estimate:
    """What a choice adds to the score of a probe that does not overfit."""
    known = effects.expected(name, value, effects.size_class(params))
    return Estimate(known, effects.terms(name, value))


def structure(choices: Mapping[str, Any], name: str, params: int, penalty: float) -> Estimate:
    """What an architecture adds, with its choices, its notation, its size and its penalty."""
    own = (effect(n, value, params) for n, value in choices.items() if n not in RECIPE_CHOICES)
    size = math.log(params)
    known = BY_SIZE[0] * size + BY_PENALTY[0] * penalty
    terms: Terms = {"size": BY_SIZE[1] * size, "bend": 0.05 * (size - 8) ** 2}
    terms |= {"penalty": BY_PENALTY[1] * penalty, ("architecture", name): OWN_DOUBT}
    return total([*own, Estimate(known, terms)])


class Surrogate:
    """With `believes=False` no value of a choice is expected to be better than another.

    `doubt` multiplies how far the effects may lie from what is expected.
    """

    def __init__(
        self, observations: Sequence[Observation], *, believes: bool = True, doubt: float = 1
    ) -> None:
        self.observations = observations
        rows = [_predicted(each, believes, doubt) for each in observations]
        keys = dict.fromkeys(key for row in rows for key in row.terms)
        self._columns = {key: place for place, key in enumerate(keys)}
        self._design = self._matrix(rows)
        scores = np.array([effects.score_of(each.loss) for each in observations])
        residuals = scores - [row.known for row in rows]
        noise = np.array([_noise(each) for each in observations])
        # On this scale the noise is the same everywhere, and one decomposition serves each factor.
        scaled = self._design / noise[:, None]
        values, vectors = np.linalg.eigh(scaled @ scaled.T)
        along = vectors.T @ (residuals / noise)

        def surprise(factor: float) -> float:
            spread = np.maximum(values, 0) + factor**2
            return float(np.sum(along**2 / spread + np.log(spread))) + 3 * math.log(factor) ** 2

        factor = min((each for each in NOISE_FACTORS if believes or each >= 1), key=surprise)
        spread = np.sqrt(np.maximum(values, 0) + factor**2)
        self._whitened = (vectors / spread).T @ scaled
        self._weights = (along / spread) @ self._whitened
        #: The standard deviation of a good probe's score between runs.
        self.noise = factor * float(np.quantile(noise, 0.3)) if len(noise) else 0.05

    def judge(self, estimates: Sequence[Estimate]) -> tuple[np.ndarray, np.ndarray]:
        """The mean and the standard deviation of each, given the evidence."""
        matrix = self._matrix(estimates)
        before = [sum(weight**2 for weight in each.terms.values()) for each in estimates]
        variances = before - np.sum((matrix @ self._whitened.T) ** 2, axis=1)
        means = matrix @ self._weights + [each.known for each in estimates]
        return means, np.sqrt(np.maximum(variances, 1e-12))

    def overfitting(self, params: int, epochs: float) -> float:
        """That of a run of this size and length, going by the better probes of the nearest size."""
        own = [each for each in self.observations if not each.earlier] or self.observations
        if not own:
            return effects.overfitting(0.3, epochs)
        near = sorted(
            own, key=lambda each: (round(abs(math.log(each.params / params)), 1), each.loss)
        )
        scaled = (each.capacity * (params / each.params) ** (1 - BY_SIZE[0]) for each in near[:5])
        return effects.overfitting(statistics.median_high(scaled), epochs)

    def _matrix(self, estimates: Sequence[Estimate]) -> np.ndarray:
        matrix = np.zeros((len(estimates), len(self._columns)))
        for row, estimate in zip(matrix, estimates, strict=True):
            seen = [key for key in estimate.terms if key in self._columns]
            row[[self._columns[key] for key in seen]] = [estimate.terms[key] for key in seen]
        return matrix


def worth_of_asking(gaps: np.ndarray, doubts: np.ndarray, noise: float) -> np.ndarray:
    """The knowledge gradient: what one more probe is expected to gain, by changing a decision.

    Each decision lies between two options, whose difference has this mean and this doubt.
    """
    moves = doubts**2 / np.sqrt(doubts**2 + 1.5 * noise**2)
    normal, distances = statistics.NormalDist(), -np.abs(gaps) / moves
    return moves * [normal.pdf(z) + z * normal.cdf(z) for z in distances]


def _predicted(seen: Observation, believes: bool, doubt: float) -> Estimate:
    parts = [structure(seen.choices, seen.architecture, seen.params, seen.penalty * believes)]
    overfit, recipe = effects.overfitting(seen.capacity, seen.epochs), []
    for name in RECIPE_CHOICES:
        if name in seen.choices:
            recipe.append(effect(name, seen.choices[name], seen.params))
            recipe.append(Estimate(-effects.gain(name, seen.choices[name], overfit), {}))
    length, size = math.log(seen.images / 1e5), math.log(seen.params)
    study: Terms = {("level", seen.earlier): 20.0, "length": BY_LENGTH[1] * length}
    known, terms = total([*parts, *recipe, Estimate(0, study)])
    own = {("architecture", seen.architecture): OWN_DOUBT}
    terms = {key: doubt * weight for key, weight in terms.items()} | own
    return Estimate((known if believes else BY_SIZE[0] * size) + BY_LENGTH[0] * length, terms)


def _noise(seen: Observation) -> float:
    """A loss near that of guessing says little: a run that fails may fail by any amount."""
    chance = NOISE / math.sqrt(seen.errors + 2) + 0.005
    return chance / max(1 - seen.loss, 0.15) * (EARLIER if seen.earlier else 1)
