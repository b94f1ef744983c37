"""The training form and the delivered stock layers are one function, with one gradient."""

import numpy as np
import pytest
from sampling import Uniform

from mnistsearch.training import runtime
from searchspace import FAMILIES, Architecture, Shape, Space, Task

runtime.start()

import keras  # noqa: E402

from mnistsearch.training import backend, keras_model, weights  # noqa: E402
from mnistsearch.training.forms import EPSILON  # noqa: E402
from mnistsearch.training.network import Pass  # noqa: E402

GREY, COLOUR = Task(Shape(12, 11, 1), 4), Task(Shape(9, 13, 3), 3)
#: Seeds dropout.
NOISE = 7

#: Every layer and option at least once.
TABLE = [
    (GREY, "conv3 maxpool sep4 sep4:same sep3:same:shared gap act=hswish"),
    (COLOUR, "centre conv3:same maxpool conv4:same:s2 dw:same grid2 dense5 act=tanh"),
    (GREY, "conv2:k5 maxpool3 conv3:k1 gmp dense4:linear act=gelu"),
    (COLOUR, "sep3:d2:same avgpool dw:s2:same conv2:k2:same flatten"),
    (GREY, "conv2:s2:same conv3:d2:same maxpool conv3:k1:s2 gap"),
    (COLOUR, "conv2:k1 sep3:k5:s2 maxpool flatten dense3"),
    (GREY, "conv3 dropout0.3 sep4 gap dense6 dropout0.5"),
    (GREY, "flatten"),
    (COLOUR, "centre grey conv3 maxpool grid2"),
    (GREY, "lstm5 dense3"),
    (COLOUR, "avgpool3 gru4:pixels"),
    (COLOUR, "patches6:p4 encoder7:h4 token act=gelu"),
]
SAMPLED = [
    (task, str(Space(1500, FAMILIES if seed % 2 else ("conv",)).sample(Uniform(seed), task)[0]))
    for seed, task in enumerate([GREY, COLOUR, COLOUR, GREY] * 2)
]


def setting(task, text):
    architecture = Architecture.parse(text)
    layout, rng = weights.Layout(architecture, task), np.random.default_rng(0)
    first = {
        w.name: layout.draw(w, "he", rng) + rng.normal(0, 0.2, w.shape) for w in layout.weights
    }
    return layout, layout.pack(first), rng.random((8, *task.shape), "f")


def forward(layout, groups, images, noise=0):
    network = Pass(layout.architecture, layout.unpack(groups), keras.ops.array(noise, "int32"))
    logits = network.logits(layout.task, keras.ops.transpose(images, (3, 1, 2, 0)))
    return keras.ops.transpose(logits), [network.moments[norm.name] for norm in layout.norms]


@pytest.mark.parametrize(("task", "text"), TABLE + SAMPLED, ids=[t for _, t in TABLE + SAMPLED])
def test_delivered_model_gives_the_same_logits(task, text):
    layout, groups, images = setting(task, text)
    logits, moments = backend.compiled(lambda g, x: forward(layout, g, x))(groups, images)
    mean, square = np.concatenate([np.zeros((2, 0, 1)), *moments], axis=1)[..., 0]
    folded = layout.folded(groups, np.stack([mean, np.maximum(square - mean**2, 0)]))
    model = keras_model.filled(layout.architecture, task, folded)
    np.testing.assert_allclose(model(images), logits, atol=3e-3, rtol=3e-3)


def dropout_masks(layout, groups, images):
    """What the training form multiplies by in each dropout layer, with the batch first."""
    masks = []

    class Recording(Pass):
        def drop(self, x, rate):
            masks.append(super().drop(keras.ops.ones_like(x), rate))
            return x

    def run(groups, images):
        network = Recording(
            layout.architecture, layout.unpack(groups), keras.ops.array(NOISE, "int32")
        )
        network.logits(layout.task, keras.ops.transpose(images, (3, 1, 2, 0)))
        return masks

    return [np.swapaxes(mask, 0, -1) for mask in backend.compiled(run)(groups, images)]


def unfolded_model(layout, groups, images):
    """Stock layers that train as ours do, and their variables under the names of our weights.

    Dropout uses our masks. Keras has no layer for the normalisation of a pooling head, so a
    BatchNormalization is put there.
    """
    stock = keras_model.build(layout.architecture, layout.task, unfolded=True)
    values = layout.unpack(groups)
    masks = iter(dropout_masks(layout, groups, images) if "dropout" in str(stock.layers) else ())
    heads = {}

    def call(layer, *arguments, **keywords):
        if isinstance(layer, keras.layers.Dropout):
            return arguments[0] * next(masks)
        x = layer(*arguments, **keywords)
        block = layer.name.partition("_")[0]
        if f"{block}_head/gain" in values and len(x.shape) == 2 and block not in heads:
            heads[block] = keras.layers.BatchNormalization(epsilon=EPSILON)
            x = heads[block](x)
        return x

    model = keras.models.clone_model(stock, clone_function=lambda x: x, call_function=call)
    variables = {k: v for k, v in keras_model.named(stock).items() if v.trainable}
    for name in [name for name in variables if name.endswith("_folded/gamma")]:
        block = name.partition("_")[0]
        variables[f"{block}_bias"].assign(0 * variables[f"{block}_bias"])
        variables[f"{block}_bias"] = variables.pop(f"{block}_folded/beta")
        variables[f"{block}_gain"] = variables.pop(name)
    for block, norm in heads.items():
        variables |= {f"{block}_head/gain": norm.gamma, f"{block}_head/shift": norm.beta}
    assert variables.keys() == values.keys()
    for name, variable in variables.items():
        value = np.abs(values[name]) if name.endswith("_gain") else values[name]
        variable.assign(value.reshape(variable.shape))
    return model, variables


GRADIENTS = [
    *((task, f"{text} norm={'after' if 'dense' in text else 'none'}") for task, text in TABLE),
    *((task, text) for task, text in TABLE if "patches" not in text),
]


@pytest.mark.parametrize(("task", "text"), GRADIENTS, ids=[text for _, text in GRADIENTS])
def test_written_gradients_match_automatic_ones(task, text):
    layout, groups, images = setting(task, text)
    model, variables = unfolded_model(layout, groups, images)
    target = np.random.default_rng(1).normal(size=(len(images), task.classes)).astype("f")

    def ours(groups, images):
        return keras.ops.sum(forward(layout, groups, images, NOISE)[0] * target), []

    def theirs(values):
        fixed = [variable.value for variable in model.non_trainable_variables]
        logits, _ = model.stateless_call(values, fixed, images, training=True)
        return keras.ops.sum(logits * target), None

    gradient = backend.compiled(lambda g, x: backend.gradients(lambda g: ours(g, x), g)[0])
    found = layout.unpack([np.asarray(group) for group in gradient(groups, images)])
    values = [keras.ops.convert_to_tensor(v.numpy()) for v in model.trainable_variables]
    # An embedding's gradient is sparse until something is added to it.
    automatic = [
        0 * v + g for v, g in zip(values, backend.gradients(theirs, values)[0], strict=True)
    ]
    expected = dict(zip(map(id, model.trainable_variables), automatic, strict=True))
    for name, variable in variables.items():
        wanted = np.ravel(expected[id(variable)])
        tolerance = 2e-3 * max(1, np.abs(wanted).max())
        np.testing.assert_allclose(found[name].ravel(), wanted, atol=tolerance, err_msg=name)


def test_dropout_drops_its_share_and_keeps_the_mean():
    layout, groups, images = setting(GREY, "conv8 dropout0.3 gap")
    [mask] = dropout_masks(layout, groups, images)
    assert ((mask == 0).mean(), mask.mean()) == pytest.approx((0.3, 1), abs=0.03)


@pytest.mark.parametrize("family", FAMILIES)
def test_predicted_size_is_count_params(family):
    for seed in range(30 if family == "conv" else 8):
        rng = np.random.default_rng(seed)
        task = Task(Shape(*rng.integers(4, 60, 2).tolist(), 1 + seed % 3), 2 + seed)
        architecture = Space(5000, (family,)).sample(Uniform(seed), task)[0]
        model = keras_model.build(architecture, task)
        assert model.count_params() == architecture.params(task), architecture
        assert model.output_shape == (None, task.classes)
