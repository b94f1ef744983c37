import itertools
import math
import random

import optuna
import pytest
from sampling import Uniform

from searchspace import FAMILIES, MNIST, Architecture, Shape, Space, SpaceError, Task, layers, ram
from searchspace.choices import default_ranges, narrowed, values_of
from searchspace.layers import LAYERS
from searchspace.space import MAX_BUDGET, Given


def assert_described(architecture, choices, task=MNIST):
    """Read the choices back from the network's layers."""
    seen = {"activation": architecture.activation, "norm": architecture.norm}
    kinds = {kind: [x for x in architecture.layers if isinstance(x, kind)] for kind in KINDS}
    seen["dropout"] = next((layer.rate for layer in kinds[layers.Dropout]), 0.0)
    first = architecture.layers[0]
    seen[f"{architecture.family}_pool"] = first.size if isinstance(first, layers.Pool) else 1
    seen["mlp_depth"] = len(kinds[layers.Dense])
    seen["vit_depth"] = len(kinds[layers.Encoder])
    for layer in kinds[layers.Encoder]:
        seen |= {"vit_heads": layer.heads, "dropout": layer.dropout}
    for layer in kinds[layers.Recurrent]:
        seen |= {"rnn_cell": layer.word, "rnn_over": "pixels" if layer.pixels else "rows"}
    if windows := kinds[layers.Window]:
        stem = choices["stem_layers"]
        words = str(architecture).split()
        [seen["head"]] = {"gap", "gmp", "grid2", "flatten"} & set(words)
        seen |= {"depth": len(windows) - stem, "shared": str(architecture).count(":shared")}
        seen["input_pool"] = seen["conv_pool"] / max(min(task.shape[:2]) // 48, 1)
        if choices["input_pool"] == 0.5:  # half of an odd pool is rounded down
            seen["input_pool"] = 0.5 * (0.3 < seen["input_pool"] <= 0.5)
        seen["input_colour"] = "grey" if "grey" in words or task.shape.channels == 1 else "colour"
        seen["stem_kernel"] = windows[0].kernel
        assert bool(choices["hidden"]) == bool(kinds[layers.Dense])
        assert {layer.same for layer in windows[:stem]} == {choices["stem_padding"] == "same"}
        pairs = [
            p for p in itertools.pairwise(architecture.layers) if isinstance(p[0], layers.Window)
        ]
        for index, (layer, after) in enumerate(pairs[stem - 1 :]):
            step = "stride" if layer.stride > 1 else "dilate" if layer.dilation > 1 else "none"
            step = after.word if isinstance(after, layers.Pool) else step
            seen[f"{index}.step" if index else "stem_step"] = step
            kind = {"sep": "separable", "dw": "depthwise", "conv": "standard"}[layer.word]
            seen[f"{index}.type"] = "1x1" if layer.kernel == 1 else kind
            seen[f"{index}.kernel"] = layer.kernel
            seen[f"{index}.padding"] = "same" if layer.same else "valid"
    relative = "size", "family", "width", "growth", "hidden", "taper", "expand", "grid"
    exact = {
        k: v for k, v in choices.items() if not k.endswith((*relative, "_layers", "m_padding"))
    }
    assert exact == {name: seen.get(name) for name in exact}, architecture


KINDS = layers.Dropout, layers.Dense, layers.Encoder, layers.Recurrent, layers.Window


def test_recorded_choices_give_the_same_network_again():
    space = Space(3000, FAMILIES)
    for seed in range(300):
        sample = space.sample(Uniform(seed), MNIST)
        assert space.sample(Given(sample.choices), MNIST) == sample


def test_a_narrowed_space_is_kept_to_or_refused():
    refused = 0
    for seed in range(150):
        rng = random.Random(seed)
        task = Task(Shape(*rng.choices((6, 12, 28, 96), k=2), 1), 4)
        defaults = default_ranges(task)
        names = rng.sample([*defaults, "2.kernel", "1.step"], 8)
        ranges = narrowed(defaults, {n: rng.choices(values_of(n, defaults), k=2) for n in names})
        space = Space(rng.choice((60, 300, 5000)), (rng.choice(FAMILIES),), ranges=ranges)
        try:
            space.check(task)
        except SpaceError:
            refused += 1
            continue
        for draw in range(4):
            architecture, choices = space.sample(Uniform(draw), task)
            assert architecture.params(task) <= space.budget
            assert_described(architecture, choices, task)
            del choices["size"]
            assert all(value in values_of(name, ranges) for name, value in choices.items())
    assert 0 < refused < 40


@pytest.mark.parametrize(
    ("wanted", "budget", "message"),
    [
        ({"depth": [7], "type": ["standard"], "kernel": [5]}, 100, "has 212. Raise --budget, or"),
        ({"depth": [7], "step": ["maxpool"]}, 10_000, "Allow more values"),
        ({"depth": [1], "shared": [3]}, 10_000, "values of shared"),
    ],
)
def test_a_space_with_no_network_is_refused(wanted, budget, message):
    with pytest.raises(SpaceError, match=message):
        Space(budget, ranges=narrowed(default_ranges(MNIST), wanted)).check(MNIST)


@pytest.mark.parametrize("family", FAMILIES)
def test_samples_keep_the_limits_for_any_images(family):
    for seed in range(60):
        rng = random.Random(seed)
        sides = rng.choices((1, 2, 3, 5, 8, 13, 28, 45, 96, 128), k=2)
        task = Task(Shape(*sides, rng.choice((1, 3))), rng.choice((2, 10, 100)))
        least = Space(MAX_BUDGET, (family,)).smallest(family, task)
        budget = round(least.params(task) * math.exp(rng.choice((0, 1, 4, 8)) * rng.random()))
        budget = min(budget, MAX_BUDGET)
        macs = least.macs(task) * rng.choice((1, 30, 10**6))
        memory = ram(least, task) and ram(least, task) * rng.choice((1, 4, 10**4))
        space = Space(budget, (family,), None, {"macs": macs} | ({"ram": memory} if memory else {}))
        space.check(task)
        architecture, choices = space.sample(Uniform(seed), task)
        assert_described(architecture, choices, task)
        assert architecture.family == family
        assert architecture.params(task) <= budget and architecture.macs(task) <= macs
        assert not memory or ram(architecture, task) <= memory
        assert Architecture.parse(str(architecture)) == architecture


def test_samples_use_every_layer_and_cover_the_sizes():
    space = Space(20_000, FAMILIES)
    samples = [space.sample(Uniform(seed), MNIST).architecture for seed in range(600)]
    text = " ".join(map(str, [*samples, space.sample(Given({"shared": 1}), MNIST)[0]]))
    options = ":k1", ":k5", ":same", ":s2", ":d2", ":shared", ":pixels", "norm=after", "norm=none"
    assert [word for word in (*LAYERS, *options) if word not in text] == ["centre", "grey"]
    sizes = sorted(each.params(MNIST) for each in samples if each.family == "conv")
    assert sizes[0] < 50 and sizes[-1] > 17_000
    assert max(larger / smaller for smaller, larger in itertools.pairwise(sizes)) < 2


@pytest.mark.parametrize("family", FAMILIES)
def test_a_budget_of_millions_is_used(family):
    class Largest(Uniform):
        def suggest_float(self, name, low, high):
            return high

    sizes = [
        Space(3 * 10**6, (family,)).sample(Largest(n), MNIST)[0].params(MNIST) for n in range(9)
    ]
    assert 2_900_000 < max(sizes) <= 3_000_000


def test_a_budget_that_nothing_fits_names_the_smallest():
    with pytest.raises(SpaceError, match=r"fits in 12 parameters: the smallest for 10 .* has 30"):
        Space(12).check(MNIST)
    assert Space(30).sample(Uniform(0), MNIST)[0].params(MNIST) == 30


def test_an_optuna_trial_is_a_chooser():
    study = optuna.create_study(sampler=optuna.samplers.TPESampler(seed=0))
    study.optimize(lambda trial: Space(700, FAMILIES).sample(trial, MNIST)[0].params(MNIST), 30)
    assert all(trial.value <= 700 for trial in study.trials)
