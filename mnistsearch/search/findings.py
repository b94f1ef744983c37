"""What mattered and what did not, from the probes' evidence alone."""

import itertools
import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

from mnistsearch.core.trials import Observation
from mnistsearch.search.effects import terms
from mnistsearch.search.surrogate import Estimate, Surrogate

#: A difference is taken as real at this many standard deviations. There are many to look at.
SURE = 2.5
#: A choice did not matter if, at two standard deviations, it changes the loss by less than this.
SMALL = 0.15
#: The search's doubts are widened this much, so that they do not hold a difference near zero.
WIDER = 3.0


@dataclass(frozen=True)
class Finding:
    """The two values of a choice whose probes differ most clearly."""

    choice: str
    better: Any
    worse: Any
    #: The share by which the worse value raised a probe's validation loss, and its 95% interval.
    loss_added: float
    interval: tuple[float, float]
    #: How many probes had the rarer of the two.
    probes: int
    verdict: Literal["mattered", "did not matter", "unclear"]


def findings_of(observations: Sequence[Observation]) -> list[Finding]:
    if not observations:
        return []
    surrogate, counts = Surrogate(observations, believes=False, doubt=WIDER), _counts(observations)
    # From scores back to losses, as they are for the better probes.
    slope = max(1 - sorted(each.loss for each in observations)[len(observations) // 4], 0.15)
    found = []
    for name, values in counts.items():
        if not (pairs := list(itertools.combinations(values, 2))):
            continue
        effects = {value: Estimate(0, terms(name, value)).times(WIDER) for value in values}
        means, doubts = surrogate.judge([effects[b].minus(effects[a]) for a, b in pairs])
        clearest = (abs(means) / doubts).argmax()
        better, worse = pairs[clearest][:: 1 if means[clearest] >= 0 else -1]
        mean, doubt = slope * abs(means[clearest]), slope * doubts[clearest]
        small = slope * (abs(means) + 2 * doubts).max() < math.log1p(SMALL)
        found.append(
            Finding(
                name,
                better,
                worse,
                math.expm1(mean),
                (math.expm1(mean - 2 * doubt), math.expm1(mean + 2 * doubt)),
                min(values[better], values[worse]),
                "mattered" if mean > SURE * doubt else "did not matter" if small else "unclear",
            )
        )
    return sorted(found, key=lambda finding: -finding.loss_added)


def _counts(observations: Sequence[Observation]) -> dict[str, Counter[Any]]:
    counts = defaultdict[str, Counter[Any]](Counter)
    for each in observations:
        for name, value in each.choices.items():
            if name not in ("size", "family"):
                counts[name][value] += 1
    return counts
