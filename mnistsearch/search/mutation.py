"""Changes to an architecture's choices, by Thompson sampling of the effect of each."""

import random
from collections.abc import Iterator, Mapping
from typing import Any

from mnistsearch.search.context import Context
from mnistsearch.search.surrogate import effect, total
from searchspace.choices import BLOCK_CHOICES, RECIPE_CHOICES, kind_of, values_of

Change = dict[str, Any]

#: Kinds of choice with large effects. Each is varied before any is varied twice.
FIRST_ASKED = ("head", "input_colour", "type", "input_pool", "growth")
#: How many changes one mutation makes. The surrogate tells their effects apart.
COUNTS = (1, 2, 2, 2, 3)


def mutations(
    choices: Mapping[str, Any], family: str, size: int, context: Context, rng: random.Random
) -> Iterator[Change]:
    """Endless draws of the few changes that would gain most, if the effects were as drawn."""
    if not (changes := list(_changes(choices, context))):
        return
    surrogate = context.surrogate(family)
    means, doubts = surrogate.judge(
        [
            total(
                effect(n, value, size).minus(effect(n, choices[n], size))
                for n, value in each.items()
            )
            for each in changes
        ]
    )
    kinds = [kind_of(next(iter(each))) for each in changes]
    seen = [each.choices for each in surrogate.observations]
    seen += [trial.choices for trial in context.probes(family)[-64:] if not trial.result]
    unasked = [kind for kind in FIRST_ASKED if kind in kinds and not _varied(kind, seen)]
    while True:
        drawn = [rng.gauss(mean, doubt) for mean, doubt in zip(means, doubts, strict=True)]
        order = sorted(range(len(changes)), key=drawn.__getitem__)
        count = rng.choice(COUNTS)
        if unasked:
            order, count = [next(place for place in order if kinds[place] == unasked[0])], 1
        taken = {kinds[place]: changes[place] for place in reversed(order[:count])}
        yield {name: value for change in taken.values() for name, value in change.items()}


def _changes(choices: Mapping[str, Any], context: Context) -> Iterator[Change]:
    """Each other value of each choice; and of each kind of block choice, in all blocks at once."""
    ranges = context.space.ranges
    names = [name for name in choices if name not in ("size", "family", *RECIPE_CHOICES)]
    for name in names:
        yield from ({name: value} for value in values_of(name, ranges) if value != choices[name])
    for kind in BLOCK_CHOICES[:3]:
        blocks = [name for name in names if kind_of(name) == kind]
        for value in ranges[kind] if blocks else ():
            change = {
                n: value for n in blocks if value != choices[n] and value in values_of(n, ranges)
            }
            if len(change) > 1:
                yield change


def _varied(kind: str, seen: list[dict[str, Any]]) -> bool:
    return len({v for each in seen for name, v in each.items() if kind_of(name) == kind}) > 1
