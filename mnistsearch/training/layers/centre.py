"""Mapping pixels from 0..1 to -1..1."""

from keras import layers

from mnistsearch.training.backend import Tensor
from mnistsearch.training.forms import KerasBlock, TrainingBlock, delivered, training
from searchspace import layers as spec


@delivered.register
def _(layer: spec.Centre, x: Tensor, block: KerasBlock) -> Tensor:
    return layers.Rescaling(2.0, -1.0, name=f"{block.name}_centre")(x)


@training.register
def _(layer: spec.Centre, x: Tensor, block: TrainingBlock) -> Tensor:
    return 2 * x - 1
