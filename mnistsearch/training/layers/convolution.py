"""The standard convolution."""

from keras import layers

from mnistsearch.training import kernels
from mnistsearch.training.backend import Tensor
from mnistsearch.training.forms import KerasBlock, TrainingBlock, delivered, geometry, training
from searchspace import layers as spec


@delivered.register
def _(layer: spec.Conv, x: Tensor, block: KerasBlock) -> Tensor:
    return layers.Conv2D(layer.width, name=f"{block.name}_conv", **geometry(layer))(x)


@training.register
def _(layer: spec.Conv, x: Tensor, block: TrainingBlock) -> Tensor:
    if block.first and block.pool == 2 and layer.stride == layer.dilation == 1:
        block.pool = 1
        return kernels.pooled_stem(x, block.weights["kernel"], layer)
    return kernels.convolve(x, block.weights["kernel"], layer, first=block.first)
