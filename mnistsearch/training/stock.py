"""The delivered form of a network: stock Keras layers, which load without this package."""

from typing import Any

import keras
from keras import layers, ops

from searchspace import Architecture, Step, Task
from searchspace import layers as spec

Tensor = Any

ACTIVATIONS = {"relu": "relu", "hswish": "hard_silu", "gelu": "gelu", "tanh": "tanh"}
EPSILON = 1e-5


def build(architecture: Architecture, task: Task, *, unfolded: bool = False) -> keras.Model:
    """A model with fresh weights, from floats in 0..1 to logits.

    The layers of block i that hold weights are named `block{i}_...`. `unfolded` spells out the
    normalisation that delivery folds away, as one would to train with `model.fit`.
    """
    x = inputs = keras.Input(task.shape, name="image")
    blocks = architecture.blocks(task)
    depthwise = None
    for index, (step, pool) in enumerate(blocks):
        layer, name = step.layer, f"block{index}"
        norm = architecture.norm_of(layer)
        if isinstance(layer, spec.Separable) and _shares(blocks, index):
            if not layer.shared:
                depthwise = layers.DepthwiseConv2D(
                    use_bias=False, name=f"{name}_depthwise", **_geometry(layer)
                )
            assert depthwise is not None
            x = layers.Conv2D(layer.width, 1, name=f"{name}_pointwise")(depthwise(x))
        else:
            x = apply(step, x, name)
        if pool:
            x = apply(pool, x, name)
        if unfolded and norm == "before":
            x = layers.BatchNormalization(epsilon=EPSILON, momentum=0.9)(x)
        if isinstance(layer, spec.Hidden) and not layer.linear:
            x = layers.Activation(ACTIVATIONS[architecture.activation], name=f"{name}_act")(x)
        if norm == "after":
            x = layers.BatchNormalization(epsilon=EPSILON, name=f"{name}_norm")(x)
        if isinstance(layer, spec.Encoder):
            x = encoder(step, x, name, architecture.activation)
    return keras.Model(inputs, x, name="classifier")


def apply(step: Step, x: Tensor, name: str) -> Tensor:
    """One layer, without its normalisation and activation."""
    match layer := step.layer:
        case spec.Conv():
            return layers.Conv2D(layer.width, name=f"{name}_conv", **_geometry(layer))(x)
        case spec.Separable():
            return layers.SeparableConv2D(layer.width, name=f"{name}_sep", **_geometry(layer))(x)
        case spec.Depthwise():
            return layers.DepthwiseConv2D(name=f"{name}_dw", **_geometry(layer))(x)
        case spec.MaxPool():
            return layers.MaxPooling2D(layer.size, name=f"{name}_pool")(x)
        case spec.AvgPool():
            return layers.AveragePooling2D(layer.size, name=f"{name}_pool")(x)
        case spec.Centre():
            return layers.Rescaling(2.0, -1.0, name=f"{name}_centre")(x)
        case spec.GlobalAverage():
            return layers.GlobalAveragePooling2D(name=f"{name}_gap")(x)
        case spec.GlobalMax():
            return layers.GlobalMaxPooling2D(name=f"{name}_gmp")(x)
        case spec.Grid():
            size, stride = zip(*map(layer.window, step.input[:2]), strict=True)
            x = layers.AveragePooling2D(size, stride, name=f"{name}_grid")(x)
            return layers.Flatten(name=f"{name}_flatten")(x)
        case spec.Flatten():
            return layers.Flatten(name=f"{name}_flatten")(x)
        case spec.Dense():
            return layers.Dense(layer.width, name=f"{name}_{layer.word}")(x)
        case spec.Dropout():
            return layers.Dropout(layer.rate, name=f"{name}_dropout")(x)
        case spec.Recurrent():
            kind = layers.LSTM if isinstance(layer, spec.Lstm) else layers.GRU
            x = layers.Reshape(layer.sequence(step.input), name=f"{name}_sequence")(x)
            return kind(layer.width, name=f"{name}_{layer.word}")(x)
        case spec.Patches():
            return _patches(layer, step.output.width, x, name)
        case spec.Encoder():
            return x
        case spec.ClassToken():
            return layers.LayerNormalization(epsilon=EPSILON, name=f"{name}_norm")(x[:, 0])
    raise NotImplementedError(layer)


def encoder(step: Step, x: Tensor, name: str, activation: str) -> Tensor:
    layer = step.layer
    assert isinstance(layer, spec.Encoder)

    def added(x: Tensor, branch: Tensor, part: str) -> Tensor:
        if layer.dropout:
            branch = layers.Dropout(layer.dropout, name=f"{name}_{part}_dropout")(branch)
        return layers.LayerNormalization(epsilon=EPSILON, name=f"{name}_{part}_norm")(x + branch)

    attention = layers.MultiHeadAttention(
        layer.heads, layer.head_width(step.input), name=f"{name}_attention"
    )
    x = added(x, attention(x, x), "attention")
    wide = layers.Dense(layer.width, ACTIVATIONS[activation], name=f"{name}_expand")(x)
    return added(x, layers.Dense(step.input.channels, name=f"{name}_project")(wide), "project")


def _patches(layer: spec.Patches, tokens: int, x: Tensor, name: str) -> Tensor:
    x = layers.Conv2D(layer.width, name=f"{name}_embed", **_geometry(layer.embedding))(x)
    x = layers.Reshape((tokens - 1, layer.width), name=f"{name}_sequence")(x)
    # Stock layers can hold a learned constant only as an embedding, looked up by constant indices.
    zero = ops.zeros_like(x[:, :1, 0], dtype="int32")
    x = ops.concatenate([layers.Embedding(1, layer.width, name=f"{name}_token")(zero), x], axis=1)
    places = ops.cumsum(ops.ones_like(x[:, :, 0], dtype="int32"), axis=1) - 1
    return x + layers.Embedding(tokens, layer.width, name=f"{name}_positions")(places)


def _geometry(layer: spec.Window) -> dict[str, Any]:
    return {
        "kernel_size": layer.kernel,
        "strides": layer.stride,
        "dilation_rate": layer.dilation,
        "padding": "same" if layer.same else "valid",
    }


def _shares(blocks: list[tuple[Step, Step | None]], index: int) -> bool:
    """Whether the separable layer at `index` borrows its depthwise kernel, or lends it."""
    later = [step.layer for step, _ in blocks[index:] if isinstance(step.layer, spec.Separable)]
    return any(layer.shared for layer in later[:2])
