"""The delivered form of a network: stock Keras layers, which load without this package."""

from collections.abc import Mapping

import keras
import numpy as np
from keras.layers import Activation, BatchNormalization

import mnistsearch.training.layers  # noqa: F401
from mnistsearch.training import backend
from mnistsearch.training.forms import EPSILON, KerasBlock, delivered
from searchspace import Architecture, Task
from searchspace.layers import LAYERS, Hidden

ACTIVATIONS = {"relu": "relu", "hswish": "hard_silu", "gelu": "gelu", "tanh": "tanh"}


def build(architecture: Architecture, task: Task, *, unfolded: bool = False) -> keras.Model:
    """A model with fresh weights, from floats in 0..1 to logits.

    The layers of block i that hold weights are named `block{i}_...`. `unfolded` spells out the
    normalisation that delivery folds away, as one would to train with `model.fit`.
    """
    x = inputs = keras.Input(task.shape, name="image")
    blocks, activation = architecture.blocks(task), ACTIVATIONS[architecture.activation]
    lent: dict[str, keras.Layer] = {}
    for index, (step, pool) in enumerate(blocks):
        layer, name, norm = step.layer, f"block{index}", architecture.norm_of(step.layer)
        later = [each.layer for each, _ in blocks[index + 1 :]]
        for part in filter(None, (step, pool)):
            x = delivered(part.layer, x, KerasBlock(name, part, activation, later, lent))
        if unfolded and norm == "before":
            x = BatchNormalization(epsilon=EPSILON, momentum=0.9, name=f"{name}_folded")(x)
        if isinstance(layer, Hidden) and not layer.linear:
            x = Activation(activation, name=f"{name}_act")(x)
        if norm == "after":
            x = BatchNormalization(epsilon=EPSILON, name=f"{name}_norm")(x)
    return keras.Model(inputs, x, name="classifier")


def filled(
    architecture: Architecture, task: Task, values: Mapping[str, np.ndarray] | None
) -> keras.Model:
    """A model with these weights, or with zeros.

    It draws no random ones first, for which JAX would compile a generator for each shape.
    """
    with keras.StatelessScope():  # variables get their values at its end
        model = build(architecture, task)
        for name, variable in named(model).items():
            value = values[name].reshape(variable.shape) if values else np.zeros(variable.shape)
            backend.initialise(variable, value.astype("float32"))
    return model


def named(model: keras.Model) -> dict[str, keras.Variable]:
    """Variables by block and role, the same for each stock form that a layer can take."""
    found = {}
    for layer in model.layers:
        block, _, part = layer.name.partition("_")
        for variable in layer.weights:
            if part == "depthwise" or variable.name == "depthwise_kernel":
                role = "depthwise"
            elif part in (*LAYERS, "pointwise", "logits"):
                role = variable.name.removeprefix("pointwise_")
            else:
                role = part + variable.path.partition(layer.name)[2]
            found[f"{block}_{role}"] = variable
    return found
