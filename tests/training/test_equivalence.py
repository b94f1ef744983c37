"""The training form and the delivered stock layers are one function, with one gradient."""

import numpy as np
import pytest
from sampling import Uniform

from mnistsearch.training import runtime
from searchspace import FAMILIES, Architecture, Shape, Space, Task

runtime.start()

import keras  # noqa: E402

from mnistsearch.training import backend, stock, weights  # noqa: E402
from mnistsearch.training.network import Pass  # noqa: E402

GREY, COLOUR = Task(Shape(12, 11, 1), 4), Task(Shape(9, 13, 3), 3)

#: Every layer and option at least once.
TABLE = [
    (GREY, "conv3 maxpool sep4 sep4:same sep3:same:shared gap act=hswish"),
    (COLOUR, "centre conv3:same maxpool conv4:same:s2 dw:same grid2 dense5 act=tanh"),
    (GREY, "conv2:k5 maxpool3 conv3:k1 gmp dense4:linear act=gelu"),
    (COLOUR, "sep3:d2:same avgpool dw:s2:same conv2:k2:same flatten"),
    (GREY, "conv2:s2:same conv3:d2:same maxpool conv3:k1:s2 gap"),
    (COLOUR, "conv2:k1 sep3:k5:s2 maxpool flatten dense3"),
    (GREY, "lstm5 dense3"),
    (COLOUR, "avgpool3 gru4:pixels"),
    (COLOUR, "patches6:p4 encoder7:h4 token act=gelu"),
]
SAMPLED = [
    (task, str(Space(1500, FAMILIES if seed % 2 else ("conv",)).sample(Uniform(seed), task)))
    for seed, task in enumerate([GREY, COLOUR, COLOUR, GREY] * 2)
]


def setting(task, text):
    architecture = Architecture.parse(text)
    layout, rng = weights.Layout(architecture, task), np.random.default_rng(0)
    groups = [g + rng.normal(0, 0.2, g.shape).astype("f") for g in layout.initial("he", rng)]
    return layout, groups, rng.random((8, *task.shape), "f"), stock.build(architecture, task)


def forward(layout, groups, images):
    network = Pass(layout.architecture, layout.unpack(groups), keras.ops.zeros((), "int32"))
    logits = network.logits(layout.task, keras.ops.transpose(images, (3, 1, 2, 0)))
    return keras.ops.transpose(logits), [network.moments[norm.name] for norm in layout.norms]


def deliver(layout, groups, moments, model):
    moments = np.concatenate([np.zeros((2, 0, 1)), *moments], axis=1)[..., 0]
    layout.deliver(groups, moments, model)


@pytest.mark.parametrize(("task", "text"), TABLE + SAMPLED, ids=[t for _, t in TABLE + SAMPLED])
def test_delivered_model_gives_the_same_logits(task, text):
    layout, groups, images, model = setting(task, text)
    logits, moments = backend.compiled(lambda g, x: forward(layout, g, x))(groups, images)
    deliver(layout, groups, moments, model)
    np.testing.assert_allclose(model(images), logits, atol=3e-3, rtol=3e-3)


@pytest.mark.parametrize(("task", "text"), TABLE, ids=[text for _, text in TABLE])
def test_written_gradients_match_automatic_ones(task, text):
    norm = "after" if "dense" in text else "none"
    layout, groups, images, model = setting(task, f"{text} norm={norm}")
    target = np.random.default_rng(1).normal(size=(len(images), task.classes)).astype("f")

    def ours(groups, images):
        logits, moments = forward(layout, groups, images)
        return keras.ops.sum(logits * target), moments

    def theirs(values):
        fixed = [variable.value for variable in model.non_trainable_variables]
        logits, _ = model.stateless_call(values, fixed, images, training=True)
        return keras.ops.sum(logits * target), None

    gradient = backend.compiled(lambda g, x: backend.gradients(lambda g: ours(g, x), g))
    found, moments = gradient(groups, images)
    deliver(layout, groups, moments, model)
    values = [keras.ops.convert_to_tensor(v.numpy()) for v in model.trainable_variables]
    # An embedding's gradient is sparse until something is added to it.
    automatic = [
        0 * v + g for v, g in zip(values, backend.gradients(theirs, values)[0], strict=True)
    ]
    expected = dict(zip(map(id, model.trainable_variables), automatic, strict=True))
    found = layout.unpack([np.asarray(group) for group in found])
    for name, variable in weights.named(model).items():
        if variable.trainable:
            wanted = np.ravel(expected[id(variable)])
            tolerance = 2e-3 * max(1, np.abs(wanted).max())
            np.testing.assert_allclose(found[name].ravel(), wanted, atol=tolerance, err_msg=name)


@pytest.mark.parametrize("family", FAMILIES)
def test_predicted_size_is_count_params(family):
    for seed in range(30 if family == "conv" else 8):
        rng = np.random.default_rng(seed)
        task = Task(Shape(*rng.integers(4, 60, 2).tolist(), 1 + seed % 3), 2 + seed)
        architecture = Space(5000, (family,)).sample(Uniform(seed), task)
        model = stock.build(architecture, task)
        assert model.count_params() == architecture.params(task), architecture
        assert model.output_shape == (None, task.classes)
