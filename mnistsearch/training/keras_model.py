"""The delivered form of a network: stock Keras layers, which load without this package."""

import keras
from keras.layers import Activation, BatchNormalization

import mnistsearch.training.layers  # noqa: F401
from mnistsearch.training.forms import EPSILON, KerasBlock, delivered
from searchspace import Architecture, Task
from searchspace.layers import Hidden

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
