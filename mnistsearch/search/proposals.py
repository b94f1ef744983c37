"""What to train next, as a pure function of the study's seed, its history and the time left."""

import random
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from optuna.distributions import BaseDistribution

from mnistsearch.core.lengths import usual_rate
from mnistsearch.core.trials import Candidate, Trial
from mnistsearch.search.mutation import MEMORY, Chooser, Ranked, distribution, mutated
from mnistsearch.search.promotion import encore, gaps
from mnistsearch.search.sizes import OPENING, position_for
from searchspace import Architecture, Recipe, Space, Task
from searchspace.choices import choose
from searchspace.flaws import flaws
from searchspace.recipe import WARPS
from searchspace.space import Given
from searchspace.starts import starting_choices

#: The share of later trials that ignore the history.
EXPLORING = 0.1
#: The first new candidate with fewer flaws than this is taken, or else the least flawed of so
#: many: of those that come from the prior, and of those that have a parent.
SOUND, AUDITIONS, CHILDREN = 0.08, 12, 4
ATTEMPTS = 300


@dataclass(frozen=True)
class Proposal:
    candidate: Candidate
    choices: dict[str, Any]

    @property
    def distributions(self) -> dict[str, BaseDistribution]:
        return {name: distribution(name) for name in self.choices}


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
    max_epochs: int | None = None,
    seconds_left: float | None = None,
) -> Proposal | None:
    """The study's proposal of this number, or None when nothing is left to try."""
    rng = random.Random(f"{seed} {number}")
    tried = [t for t in history if t.candidate.origin == "sampled"]
    turn, first = divmod(number, len(space.families))
    for family in space.families[first:] + space.families[:first]:
        kin = [t for t in tried if t.candidate.architecture.family == family]
        again = encore(kin, max_epochs, seconds_left) if turn >= OPENING and turn % 2 else None
        if again:
            return Proposal(again.candidate, again.choices)
        own = replace(space, families=(family,))
        ranked = gaps(kin, MEMORY) if sampler == "tpe" and turn >= OPENING else []
        floored = space.min_params is not None
        position = position_for(seed, turn, kin if ranked else [], floored=floored)
        auditions = []
        for architecture, chooser in _drafts(own, task, turn, position, ranked, shapes, rng):
            params = architecture.params(task)
            sampled = _recipe(chooser, params, task, recipe or {})
            alike = (t.candidate for t in tried if t.params == params)
            if (architecture, sampled) in ((c.architecture, c.recipe) for c in alike):
                continue
            trusted = chooser.fallback or sampler == "random"
            flaw = 0 if trusted else flaws(architecture, task, chooser.size)
            candidate = Candidate(architecture, sampled, rng.randrange(2**31))
            auditions.append((flaw, Proposal(candidate, chooser.choices)))
            if flaw < SOUND or len(auditions) >= (CHILDREN if chooser.kept else AUDITIONS):
                break
        if auditions:
            return min(auditions, key=lambda audition: audition[0])[1]
    return None


def _drafts(
    space: Space,
    task: Task,
    turn: int,
    position: float,
    ranked: Ranked,
    shapes: bool,
    rng: random.Random,
) -> Iterator[tuple[Architecture, Chooser]]:
    """Architectures of one family for a turn. They stray from its size when none there is new."""
    [family] = space.families
    exploring = rng.random() < EXPLORING
    for attempt in range(ATTEMPTS):
        if attempt >= 2 * AUDITIONS:
            position = rng.random()
        size = space.size_at(position, family, task)
        chooser = Chooser(rng, position, size)
        if shapes and turn < OPENING and not attempt:
            chooser.fallback = Given(starting_choices(family, size, turn))
        elif ranked and not exploring and attempt < ATTEMPTS // 3:
            chooser.kept = mutated(ranked, size, rng)
        yield space.sample(chooser, task), chooser


def _recipe(chooser: Chooser, params: int, task: Task, fixed: Mapping[str, Any]) -> Recipe:
    values = dict(fixed)
    if values.get("rate") is None:
        usual = usual_rate(Recipe.from_dict(values).optimizer, params)
        values["rate"] = float(f"{usual * choose(chooser, 'rate'):.2g}")
    values |= {name: choose(chooser, name) for name in ("decay", "focus") if name not in values}
    if not values.keys().isdisjoint(WARPS):
        return Recipe.from_dict(values)
    pixel, strength = round(min(task.shape[:2]) / 28, 3), choose(chooser, "augment")
    full = {"shift": pixel, "turn": 10, "zoom": 0.1, "shear": 0.15, "bend": pixel}
    return Recipe.from_dict({"plain": 0.25 * bool(strength), **full, **values}).augmented(strength)
