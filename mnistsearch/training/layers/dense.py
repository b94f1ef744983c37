"""The dense layer, and so the classifier."""

from keras import layers

from mnistsearch.training.backend import Tensor
from mnistsearch.training.forms import KerasBlock, TrainingBlock, delivered, training
from mnistsearch.training.kernels import mix
from searchspace import layers as spec


@delivered.register
def _(layer: spec.Dense, x: Tensor, block: KerasBlock) -> Tensor:
    return layers.Dense(layer.width, name=f"{block.name}_{layer.word}")(x)


@training.register
def _(layer: spec.Dense, x: Tensor, block: TrainingBlock) -> Tensor:
    return mix(x, block.weights["kernel"])
