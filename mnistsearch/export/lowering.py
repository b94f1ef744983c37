"""From a stock Keras model to a float `Network`, and the arithmetic of its operations."""

from dataclasses import replace
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from keras import layers

from mnistsearch.core.errors import MnistsearchError
from mnistsearch.export.network import Array, Network, Op, Weights
from searchspace import Shape

Tensor = Any


def lower(model: keras.Model) -> Network:
    image = Shape(*model.input_shape[1:])
    ops: list[Op] = []

    def visit(layer: keras.Layer, x: Tensor, **keywords: Any) -> Tensor:
        y = layer(x, **keywords)
        if isinstance(layer, layers.Activation) and layer.activation is keras.activations.relu:
            # ReLU commutes with a max-pool, so it belongs to the filter before one.
            last = max(place for place, op in enumerate(ops) if op.weights)
            ops[last] = replace(ops[last], relu=True)
        elif not isinstance(layer, layers.Reshape):  # those around `grey` cancel out
            before = ops[-1].output if ops else image
            ops.extend(_lowered(layer, before, Shape(*(1, 1, *y.shape[1:])[-3:])))
        return y

    # Cloning is Keras's public way to visit every call in order, those of shared layers too.
    keras.models.clone_model(model, clone_function=lambda layer: layer, call_function=visit)
    return Network(image, tuple(ops))


def apply(op: Op, x: Tensor, kernel: Tensor = None) -> Tensor:
    """One operation on a batch, without its bias and ReLU."""
    match op.kind:
        case "conv" if op.window == op.stride == (1, 1):
            flat = tf.reshape(x, (-1, x.shape[-1])) @ kernel[0, 0]
            return tf.reshape(flat, (-1, *op.output))
        case "conv" | "depthwise":
            padding = "SAME" if op.same else "VALID"
            if op.kind == "conv":
                return tf.nn.convolution(x, kernel, op.stride, padding, dilations=op.dilation)
            kernel = tf.transpose(kernel, (0, 1, 3, 2))
            if op.stride[0] != op.stride[1]:  # which TensorFlow's depthwise kernel refuses
                y = tf.nn.depthwise_conv2d(x, kernel, (1, 1, 1, 1), padding)
                return y[:, :: op.stride[0], :: op.stride[1]]
            strides, dilations = (1, *op.stride, 1), (op.dilation, op.dilation)
            return tf.nn.depthwise_conv2d(x, kernel, strides, padding, dilations=dilations)
        case "maxpool":
            return tf.nn.max_pool2d(x, op.window, op.stride, "VALID")
        case "hswish":
            return x * tf.nn.relu6(x + 3) / 6
        case "tanh":
            return tf.tanh(x)
    return tf.reshape(x, (-1, *op.output))


def run(op: Op, x: Array) -> Array:
    """A float operation on a batch."""
    if not op.weights:
        return np.asarray(apply(op, x))
    y = np.asarray(apply(op, x, op.weights.kernel.astype(np.float32)))
    y = y + op.weights.bias.astype(np.float32)
    return np.maximum(y, 0) if op.relu else y


def _lowered(layer: keras.Layer, before: Shape, after: Shape) -> list[Op]:
    values = [np.asarray(value, np.float64) for value in layer.get_weights()]
    bias = values[-1] if getattr(layer, "use_bias", False) else np.zeros(after.channels)
    match layer:
        case layers.Conv2D():
            return [Op("conv", after, Weights(values[0], bias), **_geometry(layer))]
        case layers.DepthwiseConv2D():
            return [_depthwise(layer, after, values[0], bias)]
        case layers.SeparableConv2D():
            between = after._replace(channels=before.channels)
            depthwise = _depthwise(layer, between, values[0], np.zeros(before.channels))
            return [depthwise, Op("conv", after, Weights(values[1], bias))]
        case layers.Dense():
            return [Op("conv", after, Weights(values[0][None, None], bias))]
        case layers.BatchNormalization():
            gamma, beta, mean, variance = values
            gain = gamma / np.sqrt(variance + layer.epsilon)
            return [_uniform(after, gain, beta - gain * mean)]
        case layers.Rescaling():
            return [_uniform(after, layer.scale, layer.offset)]
        case layers.MaxPooling2D():
            return [Op("maxpool", after, window=layer.pool_size, stride=layer.strides)]
        case layers.GlobalMaxPooling2D():
            return [Op("maxpool", after, window=before[:2])]
        case layers.AveragePooling2D():
            return [_uniform(after, 1, 0, layer.pool_size, layer.strides)]
        case layers.AveragePooling3D():
            mean = np.full((1, 1, before.channels, 1), 1 / before.channels)
            return [Op("conv", before._replace(channels=1), Weights(mean, np.zeros(1)))]
        case layers.GlobalAveragePooling2D():
            return [_uniform(after, 1, 0, before[:2])]
        case layers.Flatten():
            return [Op("reshape", after)]
        case layers.Dropout():
            return []
        case layers.Activation() if layer.activation is keras.activations.hard_silu:
            return [Op("hswish", after)]
        case layers.Activation() if layer.activation is keras.activations.tanh:
            return [Op("tanh", after)]
    raise MnistsearchError(f"the layer {layer.name} has no int8 form. Export it --as keras.")


def _geometry(layer: keras.Layer) -> dict[str, Any]:
    return {
        "window": layer.kernel_size,
        "stride": layer.strides,
        "dilation": layer.dilation_rate[0],
        "same": layer.padding == "same",
    }


def _depthwise(layer: keras.Layer, output: Shape, kernel: Array, bias: Array) -> Op:
    return Op("depthwise", output, Weights(kernel.transpose(0, 1, 3, 2), bias), **_geometry(layer))


def _uniform(
    output: Shape,
    gain: Array | float,
    offset: Array | float,
    window: tuple[int, int] = (1, 1),
    stride: tuple[int, int] = (1, 1),
) -> Op:
    """Each channel's mean over a window, times a gain, plus an offset."""
    kernel = np.ones((*window, 1, output.channels)) * gain / np.prod(window)
    weights = Weights(kernel, np.zeros(output.channels) + offset)
    return Op("depthwise", output, weights, window, stride)
