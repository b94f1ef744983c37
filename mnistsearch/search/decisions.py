"""What the evidence says is best for a long run, and which question is most worth a probe."""

import math
from collections.abc import Mapping
from typing import Any

from mnistsearch.core.lengths import standard_epochs
from mnistsearch.search import effects
from mnistsearch.search.candidates import Proposal, open_choices, sized
from mnistsearch.search.context import Context
from mnistsearch.search.schedule import Schedule
from mnistsearch.search.speed import timing, work
from mnistsearch.search.surrogate import (
    BY_SIZE,
    Estimate,
    effect,
    structure,
    worth_of_asking,
)
from searchspace import Recipe
from searchspace.choices import RECIPE_CHOICES
from searchspace.screening import penalty
from searchspace.starts import starting_choices

#: A run of E epochs on 50,000 images scores about SHORTFALL / E ** FADING above an endless one.
SHORTFALL, FADING = 1.3, 0.35
#: About the share of a plan's time that a long run gets.
LONG_RUN_SHARE = 0.25
#: Without a clock, each factor of e in a network's work counts for this much.
BY_WORK = 0.03
#: A probe's loss is at least this many times a long run's.
PROBE_LOSS = 1.5
#: Probes that overfit this much can show what augmentation gains.
OVERFITS = 0.3
#: A run that goes on from another has little time to recover, and is augmented as if it overfitted
#: no more than this.
RECOVERING = 0.5
#: So many of the best architectures that were probed are fitted to a size, and compared there.
FINALISTS = 4


def best_recipe(
    context: Context, family: str, params: int, epochs: float, loss: float | None = None
) -> dict[str, Any]:
    """The recipe's choices for a run of this size and length, from weights that have this loss."""
    seen = context.surrogate(family).observations[-1:]
    best, overfits = {}, any(effects.overfitting(o.capacity, o.epochs) > OVERFITS for o in seen)
    for name, options in _recipe_options(context, family, params, epochs, loss).items():
        means, _ = context.surrogate(family).judge(list(options.values()))
        if name in effects.AUGMENTATION and name not in effects.SYMMETRIES and not overfits:
            means = means.clip([_at_best(name, *each, params) for each in options.items()])
        best[name] = list(options)[means.argmin()]
    return best


def recipe_questions(
    context: Context, family: str, params: int, epochs: float
) -> list[tuple[float, str, Any]]:
    """For each value of each recipe choice, what a probe of it is worth to such a run."""
    surrogate, asked, differences = context.surrogate(family), [], []
    for name, options in _recipe_options(context, family, params, epochs).items():
        means, _ = surrogate.judge(list(options.values()))
        order = [list(options)[place] for place in means.argsort()]
        for value in order if len(order) > 1 else ():
            rival = order[1] if value == order[0] else order[0]
            asked.append((name, value))
            differences.append(options[value].minus(options[rival]))
    worths = worth_of_asking(*surrogate.judge(differences), surrogate.noise * effects.LASTING)
    questions = [(float(worth), *each) for worth, each in zip(worths, asked, strict=True)]
    return sorted(questions, key=lambda question: -question[0])


def long_score(proposal: Proposal, context: Context, size: int) -> Estimate:
    """What the architecture is expected to reach in a long run, for which speed counts."""
    architecture, task = proposal.candidate.architecture, context.task
    fault = penalty(architecture, task, size)
    known, terms = structure(proposal.choices, str(architecture), architecture.params(task), fault)
    known += sum(effects.flattery(*each, size) for each in _structural(proposal.choices).items())
    if context.plan.seconds is None:
        return Estimate(known + BY_WORK * math.log(work(architecture, Recipe(), task)), terms)
    seconds = timing(architecture, Recipe(shift=1), task, context.history).image
    images = LONG_RUN_SHARE * context.plan.seconds / seconds
    epochs = max(standard_epochs(images / context.counts.train, context.counts.train), 1)
    return Estimate(known + SHORTFALL / epochs**FADING, terms)


def finalists(schedule: Schedule, family: str, size: int, count: int = FINALISTS) -> list[Proposal]:
    """The best of the probed architectures, fitted to a size, best first."""
    context = schedule.context
    surrogate = context.surrogate(family)
    seen = list({each.architecture: each for each in surrogate.observations}.values())
    starts = starting_choices(family, size)
    if not context.learns:
        return _by_loss(schedule, family, size, count)
    means, _ = surrogate.judge(
        [structure(o.choices, o.architecture, size, o.penalty) for o in seen]
    )
    drafts = [seen[place].choices for place in means.argsort(kind="stable")[:count]]
    if drafts and "shared" in starts[0]:
        # What sharing kernels is worth depends on the size more than probes at another can show.
        drafts.append(drafts[0] | {"shared": starts[0]["shared"]})
    if context.settings.shapes or not drafts:
        drafts.append(starts[0] if context.settings.shapes else {})
    fitted = (sized(_structural(each), family, size, schedule) for each in drafts)
    proposals = list({each.candidate.architecture: each for each in fitted}.values())
    means, _ = surrogate.judge([long_score(each, context, size) for each in proposals])
    return [proposals[place] for place in means.argsort(kind="stable")]


def _by_loss(schedule: Schedule, family: str, size: int, count: int) -> list[Proposal]:
    """The probes of least loss for their size and length, with their own recipes."""
    seen = [each for each in schedule.context.surrogate(family).observations if not each.earlier]

    def distance(place: int) -> float:
        one = seen[place]
        ratio = math.log(one.params / size)
        return effects.score_of(one.loss) - BY_SIZE[0] * ratio + 0.5 * abs(ratio)

    best = sorted(range(len(seen)), key=distance)[:count]
    return [sized(seen[place].choices, family, size, schedule) for place in best]


def _at_best(name: str, value: Any, option: Estimate, params: int) -> float:
    """Probes that do not overfit gain nothing from augmentation, so any gain they show is noise."""
    return option.known - effects.lasting(name, params) * effect(name, value, params).known / 2


def recipe_part(choices: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in choices.items() if name in RECIPE_CHOICES}


def _structural(choices: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in choices.items() if name not in RECIPE_CHOICES}


def _recipe_options(
    context: Context, family: str, params: int, epochs: float, loss: float | None = None
) -> dict[str, dict[Any, Estimate]]:
    """What each value of each open choice adds to the score of a run of this size and length."""
    epochs = standard_epochs(epochs, context.counts.train)
    overfit = context.surrogate(family).overfitting(params, epochs)
    if loss:
        capacity = params / context.counts.effective_train / (PROBE_LOSS * loss)
        overfit = min(max(overfit, effects.overfitting(capacity, epochs)), RECOVERING)

    def option(name: str, value: Any) -> Estimate:
        known, terms = effect(name, value, params).times(effects.lasting(name, params))
        return Estimate(known - effects.gain(name, value, overfit), terms)

    ranges = context.space.ranges
    return {n: {value: option(n, value) for value in ranges[n]} for n in open_choices(context)}
