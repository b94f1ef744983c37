"""A stock Keras model as an ONNX file in floats, with the same input and output.

Each layer becomes the standard operator for it. Keras's own way, through tf2onnx, writes GELU with
an operator that ONNX does not have, and a GRU as a loop.
"""

import json
from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
from keras import layers
from onnx import TensorProto, helper, numpy_helper

from mnistsearch.core.errors import MnistsearchError
from mnistsearch.export.network import Array

#: The first with LayerNormalization. Tools for microcontrollers lag behind the newest.
OPSET = 17
#: Keras's gates in the order that ONNX wants them.
GATES = {"LSTM": [0, 3, 1, 2], "GRU": [0, 1, 2]}

#: A tensor's name, or a constant.
type Value = str | Array


def write(model: keras.Model, class_names: Sequence[str]) -> bytes:
    graph = _Graph()
    values: dict[int, Value] = {}
    seen = []  # keeps each tensor alive, and so its id unique

    def visit(operation: Any, *arguments: Any, **keywords: Any) -> Any:
        y = operation(*arguments, **keywords)
        given = keras.tree.flatten(arguments)
        tensors = [each for each in given if keras.backend.is_keras_tensor(each)]
        if not values:
            values[id(tensors[0])] = graph.channels_first("image")
        seen.extend([*tensors, y])
        graph.scope = operation.name
        if isinstance(operation, layers.Embedding):
            # A transformer's class token and positions are whole tables, looked up in order.
            values[id(y)] = operation.get_weights()[0][None]
        elif y.dtype != "int32":
            inputs = [values[id(each)] for each in tensors]
            values[id(y)] = _converted(graph, operation, inputs, tensors[0].shape, y.shape)
        return y

    keras.models.clone_model(model, clone_function=lambda layer: layer, call_function=visit)
    return graph.file(model.input_shape[1:], class_names)


class _Graph:
    """Nodes in order. Between them images lie channels first, as ONNX has them."""

    def __init__(self) -> None:
        self.nodes: list[Any] = []
        self.constants: dict[tuple[Any, ...], Any] = {}
        self.scope = "image"

    def add(self, kind: str, *inputs: Value | float, outputs: int = 1, **attributes: Any) -> str:
        """The name of the new node's last output. Those before it are left out."""
        name = f"{self.scope}/{kind}{len(self.nodes)}"
        names = [each if isinstance(each, str) else self._constant(each) for each in inputs]
        results = [*[""] * (outputs - 1), name]
        self.nodes.append(helper.make_node(kind, names, results, name, **attributes))
        return name

    def channels_first(self, x: Value) -> str:
        return self.add("Transpose", x, perm=(0, 3, 1, 2))

    def reshape(self, x: Value, *shape: int) -> str:
        return self.add("Reshape", x, np.array([-1, *shape]))

    def dense(self, x: Value, kernel: Array, bias: Array) -> str:
        return self.add("Add", self.add("MatMul", x, kernel), bias.ravel())

    def file(self, image: Sequence[int], class_names: Sequence[str]) -> bytes:
        self.nodes[-1].output[0] = "logits"
        needed, nodes = {"logits"}, list[Any]()
        for node in reversed(self.nodes):
            if node.output[-1] in needed:
                needed.update(node.input)
                nodes.insert(0, node)
        inputs, outputs = (
            [helper.make_tensor_value_info(name, TensorProto.FLOAT, ["batch", *shape])]
            for name, shape in (("image", image), ("logits", [len(class_names)]))
        )
        constants = [each for each in self.constants.values() if each.name in needed]
        model = helper.make_model_gen_version(
            helper.make_graph(nodes, "classifier", inputs, outputs, constants),
            producer_name="mnistsearch",
            opset_imports=[helper.make_opsetid("", OPSET)],
        )
        helper.set_model_props(model, {"class_names": json.dumps(list(class_names))})
        return model.SerializeToString()

    def _constant(self, value: Array | float) -> str:
        """Equal constants, such as a shared kernel, are stored once."""
        array = np.asarray(value)
        array = array.astype(np.int64 if array.dtype.kind == "i" else np.float32)
        tensor = numpy_helper.from_array(array, f"{self.scope}/constant{len(self.constants)}")
        return self.constants.setdefault((array.dtype, array.shape, array.tobytes()), tensor).name


def _converted(graph: _Graph, layer: Any, inputs: list[Value], before: Any, after: Any) -> Value:
    """`before` and `after` are the shapes of its first input and its output, as Keras has them."""
    x = inputs[0]
    weights = layer.get_weights() if isinstance(layer, keras.Layer) else []
    match layer:
        case layers.Conv2D():
            kernel, *bias = weights
            geometry = _geometry(layer, before, after)
            return graph.add("Conv", x, kernel.transpose(3, 2, 0, 1), *bias, **geometry)
        case layers.DepthwiseConv2D():
            return _depthwise(graph, x, *weights, **_geometry(layer, before, after))
        case layers.SeparableConv2D():
            depthwise, pointwise, bias = weights
            x = _depthwise(graph, x, depthwise, **_geometry(layer, before, after))
            return graph.add("Conv", x, pointwise.transpose(3, 2, 0, 1), bias, kernel_shape=(1, 1))
        case layers.Dense():
            return _activated(graph, graph.dense(x, *weights), layer.activation)
        case layers.Activation():
            return _activated(graph, x, layer.activation)
        case layers.BatchNormalization():
            return graph.add("BatchNormalization", x, *weights, epsilon=layer.epsilon)
        case layers.LayerNormalization():
            return graph.add("LayerNormalization", x, *weights, epsilon=layer.epsilon)
        case layers.Rescaling():
            return graph.add("Add", graph.add("Mul", x, float(layer.scale)), float(layer.offset))
        case layers.MaxPooling2D() | layers.AveragePooling2D():
            kind = "MaxPool" if isinstance(layer, layers.MaxPooling2D) else "AveragePool"
            return graph.add(kind, x, kernel_shape=layer.pool_size, strides=layer.strides)
        case layers.GlobalMaxPooling2D():
            return graph.add("Flatten", graph.add("GlobalMaxPool", x))
        case layers.GlobalAveragePooling2D():
            return graph.add("Flatten", graph.add("GlobalAveragePool", x))
        case layers.AveragePooling3D():
            return graph.add("ReduceMean", x, axes=[1])
        case layers.Reshape() if 5 in (len(before), len(after)):  # around `grey`'s pool
            return x
        case layers.Reshape() | layers.Flatten():
            x = graph.add("Transpose", x, perm=(0, 2, 3, 1)) if len(before) == 4 else x
            return graph.reshape(x, *after[1:])
        case layers.Dropout():
            return x
        case layers.LSTM() | layers.GRU():
            return _recurrent(graph, x, layer)
        case layers.MultiHeadAttention():
            return _attention(graph, x, weights, before[1])
    match type(layer).__name__:  # Keras does not export the classes of its plain operations
        case "Add":
            return graph.add("Add", *inputs)
        case "GetItem":
            return graph.add("Gather", x, np.array(0), axis=1)
        case "Concatenate":
            batch = graph.add("Shape", inputs[1], end=1)
            token = graph.add("Expand", x, graph.add("Concat", batch, np.array([1, 1]), axis=0))
            return graph.add("Concat", token, inputs[1], axis=1)
    raise MnistsearchError(f"the layer {layer.name} has no ONNX form. Export it --as keras.")


def _geometry(layer: keras.Layer, before: Any, after: Any) -> dict[str, Any]:
    """Padding is spelt out, since ONNX Runtime will not work it out for a dilated kernel."""
    axes = layer.kernel_size, layer.strides, layer.dilation_rate, before[1:3], after[1:3]
    zeros = [
        max((outputs - 1) * stride + (size - 1) * dilation + 1 - inputs, 0)
        for size, stride, dilation, inputs, outputs in zip(*axes, strict=True)
    ]
    return {
        "kernel_shape": layer.kernel_size,
        "strides": layer.strides,
        "dilations": layer.dilation_rate,
        "pads": [*(count // 2 for count in zeros), *(count - count // 2 for count in zeros)],
    }


def _depthwise(graph: _Graph, x: Value, kernel: Array, *bias: Array, **geometry: Any) -> str:
    kernel = kernel.transpose(2, 3, 0, 1)
    return graph.add("Conv", x, kernel, *bias, group=len(kernel), **geometry)


def _activated(graph: _Graph, x: Value, activation: Any) -> Value:
    if activation.__name__ == "linear":
        return x
    if activation.__name__ == "gelu":
        twice = graph.add("Add", graph.add("Erf", graph.add("Div", x, 2**0.5)), 1.0)
        return graph.add("Mul", graph.add("Mul", x, twice), 0.5)
    kinds = {"relu": "Relu", "hard_silu": "HardSwish", "tanh": "Tanh"}
    return graph.add(kinds[activation.__name__], x)


def _recurrent(graph: _Graph, x: Value, layer: keras.Layer) -> str:
    kind = type(layer).__name__

    def by_gate(values: Array) -> Array:
        return values.reshape(-1, len(GATES[kind]), layer.units)[:, GATES[kind]]

    *kernels, bias = map(by_gate, layer.get_weights())
    kernels = [kernel.reshape(len(kernel), -1).T[None] for kernel in kernels]
    # ONNX has one bias on the input's side and one on the state's. Keras's LSTM has the first.
    bias = np.pad(bias, [(0, 2 - len(bias)), (0, 0), (0, 0)]).reshape(1, -1)
    options = {"linear_before_reset": 1} if kind == "GRU" else {}
    steps = graph.add("Transpose", x, perm=(1, 0, 2))
    last = graph.add(kind, steps, *kernels, bias, outputs=2, hidden_size=layer.units, **options)
    return graph.reshape(last, layer.units)


def _attention(graph: _Graph, x: Value, weights: list[Array], tokens: int) -> str:
    width, heads, size = weights[0].shape

    def projected(kernel: Array, bias: Array, *axes: int) -> str:
        y = graph.dense(x, kernel.reshape(width, -1), bias)
        return graph.add("Transpose", graph.reshape(y, tokens, heads, size), perm=(0, *axes))

    query = projected(weights[0] / size**0.5, weights[1] / size**0.5, 2, 1, 3)
    key = projected(weights[2], weights[3], 2, 3, 1)
    value = projected(weights[4], weights[5], 2, 1, 3)
    shares = graph.add("Softmax", graph.add("MatMul", query, key), axis=-1)
    mixed = graph.add("Transpose", graph.add("MatMul", shares, value), perm=(0, 2, 1, 3))
    joined = graph.reshape(mixed, tokens, heads * size)
    return graph.dense(joined, weights[6].reshape(-1, width), weights[7])
