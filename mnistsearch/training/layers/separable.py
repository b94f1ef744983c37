"""The separable convolution, which may share its depthwise kernel with the one before it."""

from keras import layers

from mnistsearch.training import kernels
from mnistsearch.training.backend import Tensor
from mnistsearch.training.forms import KerasBlock, TrainingBlock, delivered, geometry, training
from mnistsearch.training.kernels import mix
from searchspace import layers as spec


@delivered.register
def _(layer: spec.Separable, x: Tensor, block: KerasBlock) -> Tensor:
    name = block.name
    following = [each for each in block.later if isinstance(each, spec.Separable)][:1]
    if not any(each.shared for each in (layer, *following)):
        return layers.SeparableConv2D(layer.width, name=f"{name}_sep", **geometry(layer))(x)
    if not layer.shared:
        block.lent["depthwise"] = layers.DepthwiseConv2D(
            use_bias=False, name=f"{name}_depthwise", **geometry(layer)
        )
    return layers.Conv2D(layer.width, 1, name=f"{name}_pointwise")(block.lent["depthwise"](x))


@training.register
def _(layer: spec.Separable, x: Tensor, block: TrainingBlock) -> Tensor:
    if not layer.shared:
        block.lent["depthwise"] = block.weights["depthwise"]
    return mix(kernels.depthwise(x, block.lent["depthwise"], layer), block.weights["kernel"])
