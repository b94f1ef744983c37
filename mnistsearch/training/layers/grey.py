"""Colour to grey, as the mean of the channels."""

from keras import layers, ops

from mnistsearch.training.backend import Tensor
from mnistsearch.training.forms import KerasBlock, TrainingBlock, delivered, training
from searchspace import layers as spec


@delivered.register
def _(layer: spec.Grey, x: Tensor, block: KerasBlock) -> Tensor:
    # Keras has no layer for this, so the channels become a third axis, which is pooled.
    name = f"{block.name}_grey"
    x = layers.Reshape((*block.step.input, 1), name=f"{name}_apart")(x)
    x = layers.AveragePooling3D((1, 1, block.step.input.channels), name=name)(x)
    return layers.Reshape(block.step.output, name=f"{name}_joined")(x)


@training.register
def _(layer: spec.Grey, x: Tensor, block: TrainingBlock) -> Tensor:
    return ops.mean(x, axis=0, keepdims=True)
