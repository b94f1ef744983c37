import itertools
import math
import random

import optuna
import pytest
from sampling import Uniform

from searchspace import FAMILIES, MNIST, Architecture, Shape, Space, SpaceError, Task, ram
from searchspace.layers import LAYERS
from searchspace.space import MAX_BUDGET, smallest


@pytest.mark.parametrize("family", FAMILIES)
def test_samples_keep_the_limits_for_any_images(family):
    for seed in range(250):
        rng = random.Random(seed)
        sides = rng.choices((1, 2, 3, 5, 8, 13, 28, 45, 96, 128), k=2)
        task = Task(Shape(*sides, rng.choice((1, 3))), rng.choice((2, 10, 100)))
        least = smallest(family, task)
        budget = round(least.params(task) * math.exp(rng.choice((0, 1, 4, 8)) * rng.random()))
        budget = min(budget, MAX_BUDGET)
        macs = least.macs(task) * rng.choice((1, 30, 10**6))
        memory = ram(least, task) and ram(least, task) * rng.choice((1, 4, 10**4))
        architecture = Space(budget, (family,), None, macs, memory).sample(Uniform(seed), task)
        assert architecture.family == family
        assert architecture.params(task) <= budget and architecture.macs(task) <= macs
        assert not memory or ram(architecture, task) <= memory
        assert Architecture.parse(str(architecture)) == architecture


def test_samples_use_every_layer_and_cover_the_sizes():
    samples = [Space(20_000, FAMILIES).sample(Uniform(seed), MNIST) for seed in range(600)]
    text = " ".join(map(str, samples))
    options = ":k1", ":k5", ":same", ":s2", ":d2", ":shared", ":pixels", "norm=after", "norm=none"
    assert [word for word in (*LAYERS, *options) if word not in text] == ["centre"]
    sizes = sorted(each.params(MNIST) for each in samples if each.family == "conv")
    assert sizes[0] < 50 and sizes[-1] > 17_000
    assert max(larger / smaller for smaller, larger in itertools.pairwise(sizes)) < 2


@pytest.mark.parametrize("family", FAMILIES)
def test_a_budget_of_millions_is_used(family):
    class Largest(Uniform):
        def suggest_float(self, name, low, high):
            return high

    sizes = [Space(3 * 10**6, (family,)).sample(Largest(n), MNIST).params(MNIST) for n in range(9)]
    assert 2_900_000 < max(sizes) <= 3_000_000


def test_a_budget_that_nothing_fits_names_the_smallest():
    with pytest.raises(SpaceError, match=r"fits in 12 parameters: the smallest for 10 .* has 30"):
        Space(12).check(MNIST)
    assert Space(30).sample(Uniform(0), MNIST).params(MNIST) == 30


def test_an_optuna_trial_is_a_chooser():
    study = optuna.create_study(sampler=optuna.samplers.TPESampler(seed=0))
    study.optimize(lambda trial: Space(700, FAMILIES).sample(trial, MNIST).params(MNIST), 30)
    assert all(trial.value <= 700 for trial in study.trials)
