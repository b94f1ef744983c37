"""Dropout."""

from keras import layers

from mnistsearch.training.backend import Tensor
from mnistsearch.training.forms import KerasBlock, TrainingBlock, delivered, training
from searchspace import layers as spec


@delivered.register
def _(layer: spec.Dropout, x: Tensor, block: KerasBlock) -> Tensor:
    return layers.Dropout(layer.rate, name=f"{block.name}_dropout")(x)


@training.register
def _(layer: spec.Dropout, x: Tensor, block: TrainingBlock) -> Tensor:
    return block.drop(x, layer.rate)
