"""The two forms that every kind of layer has, and what each is told of its place in a network."""

import functools
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import keras

from mnistsearch.training.backend import Tensor
from searchspace import Step
from searchspace import layers as spec

#: Added to the variance in every normalisation.
EPSILON = 1e-5


@dataclass
class KerasBlock:
    """A layer's place in a delivered model."""

    #: Starts the names of its Keras layers. The one that holds its weights is `{name}_{word}`.
    name: str
    step: Step
    #: Keras's name for the network's activation.
    activation: str
    #: The layers after it.
    later: list[spec.Layer]
    #: Keras layers that earlier blocks lend to later ones.
    lent: dict[str, keras.Layer] = field(default_factory=dict)


@dataclass
class TrainingBlock:
    """A layer's place in a forward pass."""

    step: Step
    #: Its weights, as matrices or columns, by their names in the delivered form.
    weights: dict[str, Tensor]
    activate: Callable[[Tensor], Tensor]
    #: Applies dropout at a rate.
    drop: Callable[[Tensor, float], Tensor]
    #: No weights come before it, so it need pass no gradient back.
    first: bool
    #: The side of the max-pool that follows it. A layer that does the pooling itself sets 1.
    pool: int
    #: Weights that earlier blocks lend to later ones.
    lent: dict[str, Tensor]


@functools.singledispatch
def delivered(layer: spec.Layer, x: Tensor, block: KerasBlock) -> Tensor:
    """Apply the layer as stock Keras layers, without its normalisation and activation."""
    raise NotImplementedError(layer)


@functools.singledispatch
def training(layer: spec.Layer, x: Tensor, block: TrainingBlock) -> Tensor:
    """Apply the layer to (channels, height, width, batch) or (features, batch).

    The caller adds a `Hidden` layer's bias, normalisation and activation.
    """
    raise NotImplementedError(layer)


def geometry(layer: spec.Window) -> dict[str, Any]:
    """A window as the arguments of a Keras convolution."""
    return {
        "kernel_size": layer.kernel,
        "strides": layer.stride,
        "dilation_rate": layer.dilation,
        "padding": "same" if layer.same else "valid",
    }
