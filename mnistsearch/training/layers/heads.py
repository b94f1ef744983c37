"""Heads: the layers that turn an image into a vector."""

import numpy as np
from keras import layers, ops

from mnistsearch.training import kernels
from mnistsearch.training.backend import Tensor
from mnistsearch.training.forms import KerasBlock, TrainingBlock, delivered, training
from searchspace import layers as spec


@delivered.register
def _(layer: spec.GlobalAverage, x: Tensor, block: KerasBlock) -> Tensor:
    return layers.GlobalAveragePooling2D(name=f"{block.name}_gap")(x)


@training.register
def _(layer: spec.GlobalAverage, x: Tensor, block: TrainingBlock) -> Tensor:
    return kernels.global_average(x)


@delivered.register
def _(layer: spec.GlobalMax, x: Tensor, block: KerasBlock) -> Tensor:
    return layers.GlobalMaxPooling2D(name=f"{block.name}_gmp")(x)


@training.register
def _(layer: spec.GlobalMax, x: Tensor, block: TrainingBlock) -> Tensor:
    return ops.max(ops.reshape(x, (x.shape[0], -1, x.shape[-1])), axis=1)


@delivered.register
def _(layer: spec.Flatten, x: Tensor, block: KerasBlock) -> Tensor:
    return layers.Flatten(name=f"{block.name}_flatten")(x)


@training.register
def _(layer: spec.Flatten, x: Tensor, block: TrainingBlock) -> Tensor:
    return ops.reshape(ops.transpose(x, (1, 2, 0, 3)), (-1, x.shape[-1]))


@delivered.register
def _(layer: spec.Grid, x: Tensor, block: KerasBlock) -> Tensor:
    size, stride = zip(*map(layer.window, block.step.input[:2]), strict=True)
    x = layers.AveragePooling2D(size, stride, name=f"{block.name}_grid")(x)
    return layers.Flatten(name=f"{block.name}_flatten")(x)


@training.register
def _(layer: spec.Grid, x: Tensor, block: TrainingBlock) -> Tensor:
    channels, height, width, batch = x.shape
    cells = np.kron(_cells(layer, height), _cells(layer, width))
    x = ops.einsum("kp,cpb->kcb", cells, ops.reshape(x, (channels, -1, batch)))
    return ops.reshape(x, (-1, batch))


def _cells(grid: spec.Grid, length: int) -> np.ndarray:
    """The matrix that averages an axis down to the grid's cells."""
    size, stride = grid.window(length)
    offset = np.arange(length) - stride * np.arange(grid.cells)[:, None]
    return (((offset >= 0) & (offset < size)) / size).astype("float32")
