"""The depthwise convolution."""

from keras import layers

from mnistsearch.training import kernels
from mnistsearch.training.backend import Tensor
from mnistsearch.training.forms import KerasBlock, TrainingBlock, delivered, geometry, training
from searchspace import layers as spec


@delivered.register
def _(layer: spec.Depthwise, x: Tensor, block: KerasBlock) -> Tensor:
    return layers.DepthwiseConv2D(name=f"{block.name}_dw", **geometry(layer))(x)


@training.register
def _(layer: spec.Depthwise, x: Tensor, block: TrainingBlock) -> Tensor:
    return kernels.depthwise(x, block.weights["kernel"], layer)
