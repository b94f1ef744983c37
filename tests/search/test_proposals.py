"""The sampler, against a made-up loss that favours hard-swish, depth and size."""

import math
from collections import Counter
from dataclasses import replace

import pytest

from mnistsearch.core.trials import Candidate, Result, Trial
from mnistsearch.search.promotion import bars, earlier, encore, gaps
from mnistsearch.search.proposals import propose
from mnistsearch.search.sizes import position_for
from searchspace import FAMILIES, MNIST, Architecture, Recipe, Space
from searchspace.flaws import flaws as screened
from searchspace.flaws import reach


def flaws(architecture):
    return (architecture.activation != "hswish") + abs(len(architecture.layers) - 7) / 2


def finished(number, candidate, losses, choices=None):
    recipe = replace(candidate.recipe, epochs=4 ** len(losses))
    result = Result(recipe, 0.9, losses[-1], rungs=losses, train_seconds=recipe.epochs)
    size = candidate.architecture.params(MNIST)
    return Trial(number, "complete", candidate, size, 0, None, choices or {}, result)


def search(space, count, seed=0, **options):
    history = []
    for number in range(count):
        if not (proposal := propose(space, MNIST, seed, number, history, **options)):
            break
        architecture = proposal.candidate.architecture
        loss = 40 / architecture.params(MNIST) * math.exp(flaws(architecture) / 2)
        before = earlier(proposal.candidate, history)
        losses = (*before.rungs, 0.8 * before.val_loss) if before else (loss,)
        history.append(finished(number, proposal.candidate, losses, proposal.choices))
    return history


def test_a_seed_repeats_and_no_run_does():
    first = search(Space(1000), 60)
    assert first == search(Space(1000), 60) != search(Space(1000), 60, seed=1)
    assert len({(t.candidate.architecture, t.result.recipe) for t in first}) == 60
    sizes = sorted(trial.params for trial in first)
    assert sizes[0] < 60 and 970 < sizes[-1] <= 1000


def test_the_history_steers_towards_better_networks():
    def late_flaws(sampler):
        late = search(Space(1000, min_params=500), 70, shapes=False, sampler=sampler)[35:]
        return sum(flaws(trial.candidate.architecture) for trial in late)

    assert late_flaws("tpe") < 0.6 * late_flaws("random")


def test_families_take_turns():
    history = search(Space(5000, FAMILIES), 48)
    assert Counter(t.candidate.architecture.family for t in history) == dict.fromkeys(FAMILIES, 12)


def test_fixed_recipe_keys_hold_and_a_small_space_runs_out():
    fixed = {"rate": 0.004, "decay": 0.0, "shift": 2.0, "focus": 0.5}
    history = search(Space(30), 200, recipe=fixed)
    assert 1 < len(history) < 200
    assert {trial.candidate.recipe for trial in history} == {Recipe(**fixed)}


def test_the_bar_follows_the_front_of_runs_of_the_same_length():
    def candidate(width):
        return Candidate(Architecture.parse(f"conv{width} gap"), Recipe(), 0)

    assert bars(candidate(9), MNIST, []) == ()
    history = [
        finished(0, candidate(4), (1.0, 0.8)),
        finished(1, candidate(6), (2.0,)),
        finished(2, candidate(16), (0.5, 0.2)),
        finished(3, candidate(17), (0.9,)),
    ]
    # Long runs go to the largest networks first.
    assert [len(bars(candidate(width), MNIST, history * 3)) for width in (9, 17)] == [1, 2]
    first, second = bars(candidate(9), MNIST, history * 5)
    assert 0.6 < first < 1.0 and 0.25 < second < 0.6


def test_front_trials_are_taken_up_again_once_each_while_the_limits_allow():
    def trial(number, width, *losses):
        candidate = Candidate(Architecture.parse(f"conv{width} gap"), Recipe(), number)
        return finished(number, candidate, losses)

    history = [trial(0, 16, 0.5, 0.4), trial(1, 4, 1.0), trial(2, 6, 2.0), trial(3, 8, 0.7)]
    assert encore(history[1:], None, None) is None
    history += [trial(4, 6, 2.0), trial(5, 6, 2.0)]
    assert encore(history, 4, None) is encore(history, None, 5) is None
    for wanted in history[3], history[1]:
        assert encore(history, None, 60) == wanted
        assert earlier(wanted.candidate, history) == wanted.result
        history.append(replace(wanted, number=len(history), state="running", result=None))
    assert encore(history, None, None) is None
    history += [trial(number, 6, 2.0) for number in range(8, 12)]
    assert encore(history, None, None) == history[0]


def test_a_floor_is_reached_at_once_and_drafts_that_see_little_are_passed_over():
    def blind(sampler):
        space = Space(1000, min_params=200)
        draws = [propose(space, MNIST, n, 3, [], shapes=False, sampler=sampler) for n in range(60)]
        return sum(reach(draw.candidate.architecture, MNIST) < 0.6 for draw in draws)

    assert blind("tpe") == 0 < blind("random")
    assert 170 < search(Space(1000, min_params=200), 2)[1].params <= 200
    assert reach(Architecture.parse("conv8 maxpool sep8 sep8:d2 gap"), MNIST) == 16 / 28


def test_a_floored_search_aims_where_the_front_has_most_to_gain():
    def aim(*points):
        trial = finished(0, Candidate(Architecture.parse("conv4 gap"), Recipe(), 0), (1.0,))
        kin = [
            replace(trial, choices={"size": at}, result=a and replace(trial.result, val_accuracy=a))
            for at, a in points
        ]
        return position_for(0, 8, kin, floored=True)

    assert 0.3 < aim((0, 0.9), (0.3, 0.9), (1, 0.99)) < 1
    assert 0 < aim((0, 0.8), (0.3, 0.98), (1, 0.99)) < 0.3
    # A trial that is still running counts as there already.
    assert 0.3 < aim((0, 0.8), (0.15, None), (0.3, 0.98), (1, 0.99)) < 1
    assert 0 < aim((0, 1.0), (0.9, 1.0)) < 0.9


def test_too_few_features_for_the_classes_count_against_a_draft():
    narrow, wide = (Architecture.parse(f"conv6 maxpool sep6 sep6 sep6 sep{n} gap") for n in (3, 6))
    two = replace(MNIST, classes=2)
    assert screened(narrow, MNIST, 100) > screened(narrow, two, 100) == 0
    assert screened(wide, MNIST, 100) == 0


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
