"""Pools that leave a smaller image."""

from keras import layers

from mnistsearch.training import kernels
from mnistsearch.training.backend import Tensor
from mnistsearch.training.forms import KerasBlock, TrainingBlock, delivered, training
from searchspace import layers as spec


@delivered.register
def _(layer: spec.MaxPool, x: Tensor, block: KerasBlock) -> Tensor:
    return layers.MaxPooling2D(layer.size, name=f"{block.name}_pool")(x)


@training.register
def _(layer: spec.MaxPool, x: Tensor, block: TrainingBlock) -> Tensor:
    return kernels.max_pool(x, layer.size)


@delivered.register
def _(layer: spec.AvgPool, x: Tensor, block: KerasBlock) -> Tensor:
    return layers.AveragePooling2D(layer.size, name=f"{block.name}_pool")(x)


@training.register
def _(layer: spec.AvgPool, x: Tensor, block: TrainingBlock) -> Tensor:
    return kernels.average_pool(x, layer.size)
