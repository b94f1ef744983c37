"""The sampler, against a made-up loss that favours hard-swish, depth and size."""

import math
import statistics
from collections import Counter
from dataclasses import replace

import pytest

from mnistsearch.core.settings import Settings
from mnistsearch.core.trials import Candidate, Result, Trial
from mnistsearch.search.context import Context
from mnistsearch.search.promotion import gaps, previous_result, promotable, thresholds
from mnistsearch.search.proposals import propose
from mnistsearch.search.sizes import position_for
from searchspace import FAMILIES, MNIST, Architecture, Recipe
from searchspace.costs import costs
from searchspace.screening import penalty, reach
from searchspace.space import Given


def flaws(architecture):
    return (architecture.activation != "hswish") + abs(len(architecture.layers) - 7) / 2


def finished(number, candidate, losses, choices=None):
    recipe = replace(candidate.recipe, epochs=4 ** len(losses))
    result = Result(recipe, 0.9, losses[-1], rungs=losses, train_seconds=recipe.epochs)
    size = candidate.architecture.params(MNIST)
    return Trial(
        number,
        "complete",
        candidate,
        size,
        costs(candidate.architecture, MNIST),
        choices or {},
        result,
    )


def context(number=0, history=(), seconds_left=None, **settings):
    settings = Settings.of(**settings)
    return Context(settings, settings.search_space(MNIST), MNIST, number, history, seconds_left)


def search(count, judge=flaws, **settings):
    history, first = [], context(**settings)
    for number in range(count):
        if not (proposal := propose(replace(first, number=number, history=history))):
            break
        architecture = proposal.candidate.architecture
        loss = 40 / architecture.params(MNIST) * math.exp(judge(architecture) / 2)
        before = previous_result(proposal.candidate, history)
        losses = (*before.rungs, 0.8 * before.val_loss) if before else (loss,)
        history.append(finished(number, proposal.candidate, losses, proposal.choices))
    return history


def test_a_seed_repeats_and_no_run_does():
    first = search(60, budget=1000)
    assert first == search(60, budget=1000) != search(60, budget=1000, seed=1)
    assert len({(t.candidate.architecture, t.result.recipe) for t in first}) == 60
    sizes = sorted(trial.params for trial in first)
    assert sizes[0] < 60 and 970 < sizes[-1] <= 1000


def test_results_steer_the_choices_either_way():
    """Only the results differ between these searches, so neither prior nor screening can do it."""

    def late_share_of_relu(favourite, sampler):
        def judge(architecture):
            return 2 * (architecture.activation != favourite)

        settings = {"budget": 20_000, "min_params": 8000, "shapes": False, "sampler": sampler}
        late = search(70, judge, **settings)[30:]
        fresh = [t for t in late if len(t.result.rungs) == 1]
        return statistics.mean(t.choices["activation"] == "relu" for t in fresh)

    assert late_share_of_relu("relu", "evolution") > 0.7
    assert late_share_of_relu("hswish", "evolution") < 0.3
    assert 0.2 < late_share_of_relu("relu", "random") < 0.6


def test_a_candidate_is_no_slower_than_the_time_left_allows():
    def macs(seconds, history=()):
        proposal = propose(context(0, history, seconds, budget=2_000_000))
        return proposal.candidate.architecture.macs(MNIST)

    assert macs(10) < macs(60) < 14e6 < macs(None)
    slow = finished(0, Candidate(Architecture.parse("conv99 conv99 gap"), Recipe(), 0), (1.0,))
    slow = replace(slow, result=replace(slow.result, images_per_second=10))
    assert macs(60, [slow]) < macs(60) / 10


def test_families_take_turns():
    history = search(48, budget=5000, families=FAMILIES)
    assert Counter(t.candidate.architecture.family for t in history) == dict.fromkeys(FAMILIES, 12)


def test_fixed_recipe_keys_hold_and_a_small_space_runs_out():
    fixed = {"rate": 0.004, "decay": 0.0, "shift": 2.0, "focus": 0.5}
    few = {"depth": [0], "stem_step": ["maxpool"], "dropout": [0.0], "head": ["gap"]}
    history = search(200, budget=30, recipe=fixed, space=few)
    assert 1 < len(history) < 200
    assert {trial.candidate.recipe for trial in history} == {Recipe(**fixed)}


def test_the_threshold_follows_the_front_of_runs_of_the_same_length():
    def candidate(width):
        return Candidate(Architecture.parse(f"conv{width} gap"), Recipe(), 0)

    assert thresholds(candidate(9), MNIST, []) == ()
    history = [
        finished(0, candidate(4), (1.0, 0.8)),
        finished(1, candidate(6), (2.0,)),
        finished(2, candidate(16), (0.5, 0.2)),
        finished(3, candidate(17), (0.9,)),
    ]
    # Long runs go to the largest networks first.
    assert [len(thresholds(candidate(width), MNIST, history * 3)) for width in (9, 17)] == [1, 2]
    first, second = thresholds(candidate(9), MNIST, history * 5)
    assert 0.6 < first < 1.0 and 0.25 < second < 0.6


def test_front_trials_are_taken_up_again_once_each_while_the_limits_allow():
    def trial(number, width, *losses):
        candidate = Candidate(Architecture.parse(f"conv{width} gap"), Recipe(), number)
        return finished(number, candidate, losses)

    history = [trial(0, 16, 0.5, 0.4), trial(1, 4, 1.0), trial(2, 6, 2.0), trial(3, 8, 0.7)]
    assert promotable(history[1:], None, None) is None
    history += [trial(4, 6, 2.0), trial(5, 6, 2.0)]
    assert promotable(history, 4, None) is promotable(history, None, 5) is None
    for wanted in history[3], history[1]:
        assert promotable(history, None, 60) == wanted
        assert previous_result(wanted.candidate, history) == wanted.result
        history.append(replace(wanted, number=len(history), state="running", result=None))
    assert promotable(history, None, None) is None
    history += [trial(number, 6, 2.0) for number in range(8, 12)]
    assert promotable(history, None, None) == history[0]


def test_a_floor_is_reached_at_once_and_drafts_that_see_little_are_passed_over():
    def blind(sampler):
        settings = {"budget": 1000, "min_params": 200, "shapes": False, "sampler": sampler}
        draws = [propose(context(3, seed=seed, **settings)) for seed in range(60)]
        return sum(reach(draw.candidate.architecture, MNIST) < 0.6 for draw in draws)

    assert blind("evolution") == 0 < blind("random")
    assert 170 < search(2, budget=1000, min_params=200)[1].params <= 200
    assert reach(Architecture.parse("conv8 maxpool sep8 sep8:d2 gap"), MNIST) == 16 / 28


def test_a_floored_search_aims_where_the_front_has_most_to_gain():
    def aim(*points):
        trial = finished(0, Candidate(Architecture.parse("conv4 gap"), Recipe(), 0), (1.0,))
        trials = [
            replace(trial, choices={"size": at}, result=a and replace(trial.result, val_accuracy=a))
            for at, a in points
        ]
        return position_for(0, 8, trials, floored=True)

    assert 0.3 < aim((0, 0.9), (0.3, 0.9), (1, 0.99)) < 1
    assert 0 < aim((0, 0.8), (0.3, 0.98), (1, 0.99)) < 0.3
    # A trial that is still running counts as there already.
    assert 0.3 < aim((0, 0.8), (0.15, None), (0.3, 0.98), (1, 0.99)) < 1
    assert 0 < aim((0, 1.0), (0.9, 1.0)) < 0.9


def test_too_few_features_for_the_classes_count_against_a_draft():
    narrow, wide = (Architecture.parse(f"conv6 maxpool sep6 sep6 sep6 sep{n} gap") for n in (3, 6))
    two = replace(MNIST, classes=2)
    assert penalty(narrow, MNIST, 100) > penalty(narrow, two, 100) == 0
    assert penalty(wide, MNIST, 100) == 0


def test_a_long_history_is_cut_to_its_best_and_its_latest():
    candidate = Candidate(Architecture.parse("conv4 gap"), Recipe(), 0)
    losses = [(0.9,), (0.5, 0.3), (0.8,), (0.6,), (2.0,), (1.0,)]
    history = [
        replace(finished(number, candidate, rungs), choices={"depth": 0})
        for number, rungs in enumerate(losses)
    ]
    found = {trial.number: gap for trial, gap in gaps(history, 2)}
    above = {number: math.log(losses[number][0] / 0.5) - 0.03 for number in (3, 4, 5)}
    assert found == pytest.approx({1: -0.06} | above)
    assert gaps([], 2) == []


def test_a_sampler_that_repeats_itself_is_asked_again():
    first = context(budget=1000)
    tried = propose(first, lambda: Given({"depth": 2}))
    later = replace(first, history=[finished(0, tried.candidate, (1.0,), tried.choices)])

    def depth(**options):
        answers = iter([2, 2, 3])
        return propose(later, lambda: Given({"depth": next(answers)}), **options).choices["depth"]

    assert (depth(), depth(insist=False)) == (3, 2)
