"""The policy, against a made-up loss on a made-up clock."""

import itertools
import statistics
from collections import Counter
from dataclasses import replace

import pytest
from search.simulation import IMAGES, context, finished, search

from mnistsearch.core.fronts import pareto
from mnistsearch.core.lengths import total_epochs
from mnistsearch.core.trials import Counts
from mnistsearch.search import cohorts
from mnistsearch.search.decisions import best_recipe
from mnistsearch.search.effects import gain
from mnistsearch.search.findings import findings_of
from mnistsearch.search.observations import observations
from mnistsearch.search.proposals import propose
from searchspace import FAMILIES, MNIST, Architecture, Recipe, Shape, Task
from searchspace.channels import channels_of
from searchspace.screening import penalty, reach
from searchspace.space import Given

COLOUR = Task(Shape(32, 32, 3), 10)


def of(kind, history):
    return [trial for trial in history if trial.candidate.stage.kind == kind]


def digits(choices):
    """Mirrors and turns do harm, and the head that the prior favours is not the best."""
    mirrored = choices["flip"] != "none" or choices["quarter_turns"]
    return mirrored + 0.4 * (choices["head"] != "gmp") + 0.1 * choices["augment"]


@pytest.fixture(scope="module")
def five_minutes():
    return search(context(budget=1000, min_params=200), flaws=digits)


def test_a_seed_repeats_and_no_run_does():
    first, again, other = (search(context(budget=1000, trials=30, seed=s))[0] for s in (0, 0, 1))
    assert first == again != other
    assert len({(t.candidate.architecture, t.result.recipe) for t in first}) == 30


def test_probes_are_alike_in_length_and_vary_heads_types_and_widths(five_minutes):
    probes = of("probe", five_minutes[0])
    assert len({(t.result.recipe.epochs, t.result.recipe.steps) for t in probes}) == 1
    for kind in "head", "type", "growth", "flip":
        assert len({v for t in probes for n, v in t.choices.items() if n.endswith(kind)}) > 1


def test_the_front_is_dense_and_each_point_has_had_a_long_run_by_the_deadline(five_minutes):
    history, ended = five_minutes
    front = sorted(of("long", history) + of("pruning", history), key=lambda trial: trial.params)
    sizes = [trial.params for trial in front]
    assert sizes[0] <= 200 and sizes[-1] > 970 and len(sizes) > 10
    assert max(b / a for a, b in itertools.pairwise(sizes)) < 1.4
    probe = total_epochs(history[0], IMAGES)
    shipped = [trial for trial in front if trial.candidate.parent is not None]
    assert min(total_epochs(trial, IMAGES) for trial in shipped) > 15 * probe
    assert 290 < ended <= 300
    for step in of("pruning", shipped):
        parent = history[step.candidate.parent]
        assert step.candidate.unpruned == parent.candidate.architecture
        assert step.candidate.inherited_epochs == total_epochs(parent, IMAGES)
        assert "growth" not in step.choices


def test_a_tiny_long_run_goes_on_from_the_best_of_some_wide_starts():
    history, ended = search(context(budget=500, min_params=500, minutes=3))
    *starts, long = history[len(of("probe", history)) :]
    assert len({start.candidate.seed for start in starts}) == len(starts) > 2
    for start in starts:
        assert start.candidate.parent is None and start.candidate.unpruned.params(MNIST) > 800
        assert 450 < start.params <= 500
    best = min(starts, key=lambda start: start.result.val_loss)
    assert (long.candidate.parent, long.candidate.stage.kind) == (best.number, "long")
    assert long.candidate.architecture == best.candidate.architecture
    assert "growth" not in long.choices and 170 < ended <= 180
    assert long.result.train_seconds > sum(start.result.train_seconds for start in starts)


def test_a_tiny_network_that_overfits_a_little_gets_warps_and_nothing_else():
    recipe = best_recipe(context(budget=1000), "conv", 1000, 300)
    assert 0 < recipe["augment"] <= 1
    assert not any(recipe[name] for name in ("crop", "brightness", "contrast", "cutout"))


def test_the_strongest_warps_are_only_for_runs_that_overfit_plainly():
    assert gain("augment", 1.6, 0.6) == gain("augment", 1.0, 0.6) > gain("augment", 0.6, 0.6)
    assert gain("augment", 1.6, 1.2) > gain("augment", 1.0, 1.2)


@pytest.mark.parametrize(
    "settings", [{"max_macs": 60_000}, {"minutes": 0.5}, {"space": {"growth": [1.0]}}], ids=str
)
def test_no_lineage_starts_wide_under_other_limits_or_with_little_time(settings):
    first = context(**{"budget": 500, "min_params": 300, "minutes": 2} | settings)
    history, _ = search(first, compiling=4)
    assert of("long", history)
    assert all(first.space.admits(t.candidate.as_queued.architecture, MNIST) for t in history)


def test_time_that_a_busy_core_cost_a_long_run_goes_back_to_it():
    first = context(budget=1000, min_params=1000, minutes=2)
    *history, long = search(first)[0]

    def after(**result):
        ended = replace(long, result=replace(long.result, **result))
        return propose(replace(first, history=[*history, ended], seconds_left=50)).candidate

    assert after().stage.kind == "probe"
    assert after(uncut_seconds=130.0).parent == long.number


def test_validation_decides_on_flips_and_overturns_the_prior(five_minutes):
    def photos(choices):
        upright = choices["flip"] in ("none", "horizontal") and not choices["quarter_turns"]
        return 0.5 * (not upright) + 0.4 * (choices["head"] != "gap")

    other, _ = search(context(COLOUR, budget=10_000, minutes=4), flaws=photos, noise=0.01)
    for history, wanted in (five_minutes[0], ("none", "gmp")), (other, ("horizontal", "gap")):
        best = of("long", history)[0].choices
        assert (best["flip"], best["head"], best["quarter_turns"]) == (*wanted, False)


def test_random_probes_are_the_same_whatever_the_results():
    def probes(**world):
        history, _ = search(context(budget=1000, trials=20, sampler="random"), **world)
        assert of("long", history) and of("pruning", history)
        return [trial.candidate for trial in of("probe", history)]

    assert probes(flaws=digits) == probes()


def test_the_findings_name_what_mattered_and_nothing_in_pure_noise(five_minutes):
    def mattered(history, validation):
        found = findings_of(observations(history, MNIST, Counts.independent(IMAGES, validation)))
        return {each.choice: each.better for each in found if each.verdict == "mattered"}

    found = mattered(five_minutes[0], 10_000)
    assert (found.pop("flip"), found.pop("head")) == ("none", "gmp")
    assert found.keys() <= {"quarter_turns", "augment"}
    assert not mattered(search(context(budget=1000, validation=150, trials=40), noise=0.2)[0], 150)


def test_a_small_validation_split_moves_the_beliefs_less(five_minutes):
    def noise(images):
        known = context(budget=1000, validation=images)
        return replace(known, history=five_minutes[0]).surrogate("conv").noise

    assert noise(100) > 2 * noise(10_000)


def test_a_rare_class_or_groups_of_images_call_for_more_augmentation_and_more_doubt():
    def searched(effective):
        counts = Counts(IMAGES, 10_000, effective, effective / 5)
        first = replace(context(budget=1000, trials=8), counts=counts)
        history, _ = search(first)
        noise = replace(first, history=history).surrogate("conv").noise
        return of("long", history)[0].choices["augment"], noise

    independent, grouped = searched(IMAGES), searched(500)
    assert grouped[0] > independent[0] and grouped[1] > 2 * independent[1]


def test_a_search_starts_from_what_another_has_learnt(five_minutes):
    learnt = observations(five_minutes[0], MNIST, Counts.independent(IMAGES, 10_000))
    first = context(budget=1500, trials=1)
    assert propose(first).choices["head"] == "gap"
    taught = replace(first, learnt=[replace(each, earlier=True) for each in learnt])
    assert propose(taught).choices["head"] == "gmp"


@pytest.mark.parametrize(("workers", "minutes"), [(1, 0.5), (2, 2), (6, 1.5)])
def test_every_worker_is_busy_to_the_end_and_none_overruns(workers, minutes):
    history, ended = search(context(COLOUR, budget=20_000, minutes=minutes), workers)
    assert 60 * minutes - 6 < ended < 60 * minutes + 3
    assert len(of("long", history)) >= workers
    assert pareto(history)[-1].candidate.stage.kind != "probe"


@pytest.mark.parametrize("compiling", [7, 9, 12])
def test_the_smallest_size_is_reached_on_a_slow_machine(compiling):
    first = context(COLOUR, budget=10_000, min_params=2000)
    history, ended = search(first, speed=3e9, compiling=compiling)
    assert min(trial.params for trial in history) <= 2000 and ended < 304


@pytest.mark.parametrize(("workers", "trials"), [(1, 1), (1, 2), (4, 20)])
def test_a_limit_on_trials_leaves_room_for_the_long_run(workers, trials):
    history, _ = search(context(budget=1000, trials=trials), workers)
    assert len(history) == trials and of("long", history)[0].params > 950
    assert len(of("pruning", history)) >= trials // 4


def test_a_candidate_is_no_slower_than_the_time_left_allows():
    def macs(minutes, history=()):
        first = replace(context(budget=2_000_000, trials=1, minutes=minutes), history=history)
        return propose(first).candidate.architecture.macs(MNIST)

    assert macs(0.2) < macs(1) < 14e6 < macs(None)
    slow, _ = finished(0, propose(context(budget=200_000, trials=9)), speed=1e8)
    assert macs(1, [slow]) < macs(1) / 10


def test_families_take_turns_and_each_has_a_long_run():
    history, _ = search(context(budget=5000, families=FAMILIES, trials=24))
    counts = Counter(t.candidate.architecture.family for t in of("probe", history))
    assert counts.keys() == set(FAMILIES) and max(counts.values()) - min(counts.values()) <= 1
    assert {t.candidate.architecture.family for t in of("long", history)} == set(FAMILIES)


def test_users_fix_or_forbid_each_kind_and_narrowed_widths_are_not_pruned():
    space = {"flip": ["none"], "cutout": [0.3], "input_colour": ["grey"], "growth": [1.0]}
    first = context(COLOUR, budget=3000, trials=20, space=space, recipe={"brightness": 0.2})
    for trial in search(first)[0]:
        recipe = trial.result.recipe
        assert (recipe.flip, recipe.cutout, recipe.brightness) == ("none", 0.3, 0.2)
        assert "grey" in str(trial.candidate.architecture) and not recipe.prune_to


def test_a_fixed_length_makes_all_trials_alike_and_a_small_space_runs_out():
    fixed = {"epochs": 3, "rate": 0.004, "decay": 0.0, "shift": 2.0, "focus": 0.5, "flip": "none"}
    fixed |= {"quarter_turns": False} | dict.fromkeys(["brightness", "contrast", "cutout"], 0.0)
    few = {"depth": [0], "stem_step": ["maxpool"], "dropout": [0.0], "head": ["gap"]}
    history, _ = search(context(budget=30, trials=200, recipe=fixed, space=few))
    assert 1 < len(history) < 200
    assert {trial.candidate.recipe for trial in history} == {Recipe(**fixed)}
    history, _ = search(context(budget=2000, min_params=200, trials=18, recipe={"epochs": 3}))
    sizes = sorted(trial.params for trial in history)
    assert sizes[0] < 300 < statistics.median(sizes) < 1500 < sizes[-1]


def test_a_gpu_gets_cohorts_of_probes_and_then_every_size_at_once():
    first = replace(context(budget=1000, min_params=200), gpu=True)
    leader = propose(first)
    members = [each.candidate for each in (leader, *cohorts.companions(leader, first, 20))]
    assert len({(each.architecture, each.recipe) for each in members}) == 20
    assert len({channels_of(each.architecture).narrowest for each in members}) == 1
    assert len({each.architecture for each in members}) > 3

    late = replace(first, history=[finished(0, leader)[0]], seconds_left=100)
    targets = [
        each.candidate.recipe.prune_to for each in cohorts.companions(propose(late), late, 8)
    ]
    assert len(targets) == 7 and targets == sorted(targets, reverse=True) and targets[-1] == 200


def test_reach_is_the_share_of_the_side_that_the_last_layer_sees():
    assert reach(Architecture.parse("conv8 maxpool sep8 sep8:d2 gap"), MNIST) == 16 / 28


def test_too_few_features_for_the_classes_count_against_a_draft():
    narrow, wide = (Architecture.parse(f"conv6 maxpool sep6 sep6 sep6 sep{n} gap") for n in (3, 6))
    two = replace(MNIST, classes=2)
    assert penalty(narrow, MNIST, 100) > penalty(narrow, two, 100) == 0
    assert penalty(wide, MNIST, 100) == 0


def test_a_sampler_that_repeats_itself_is_asked_again():
    first = context(budget=1000, trials=20)
    later = replace(first, history=[finished(0, propose(first, lambda _: Given({"depth": 2})))[0]])

    def depth(**options):
        answers = iter([2, 2, 3])
        return propose(later, lambda _: Given({"depth": next(answers)}), **options).choices["depth"]

    assert (depth(), depth(insist=False)) == (3, 2)
