"""An int8 `Network` as a TFLite file, and back.

The file is written directly, with LiteRT's schema classes: TensorFlow's converter would choose
its own scales, and so undo the work of quantising and fine-tuning.
"""

from dataclasses import replace
from typing import Any

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema

from mnistsearch.export.network import PIXELS, Array, Coding, Kind, Network, Op, Weights
from searchspace import Shape

Builtin = schema.BuiltinOperator
#: Each kind's operator, the first version of it that takes int8, and its options.
OPERATORS: dict[Kind, tuple[int, int, str | None]] = {
    "conv": (Builtin.CONV_2D, 3, "Conv2DOptions"),
    "depthwise": (Builtin.DEPTHWISE_CONV_2D, 3, "DepthwiseConv2DOptions"),
    "maxpool": (Builtin.MAX_POOL_2D, 2, "Pool2DOptions"),
    "hswish": (Builtin.HARD_SWISH, 1, None),
    "tanh": (Builtin.TANH, 2, None),
    "reshape": (Builtin.RESHAPE, 1, None),
}
#: The order in which TFLite stores a kernel's axes.
AXES = {"conv": (3, 0, 1, 2), "depthwise": (2, 0, 1, 3)}
ALIGNMENT = 16


class _Buffer(schema.BufferT):
    """Data that starts on the boundary that the schema asks for."""

    def Pack(self, builder: flatbuffers.Builder) -> int:
        builder.Prep(ALIGNMENT, np.asarray(self.data).nbytes)
        return super().Pack(builder)


def write(network: Network, coding: Coding = PIXELS) -> bytes:
    """A file from one image, coded by `coding`, to a flat int8 output."""
    tensors: list[Any] = []
    buffers = [schema.BufferT()]
    operators = []

    def tensor(shape: Any, scales: Any, zero: int = 0, data: Array | None = None) -> int:
        made = schema.TensorT(shape=list(shape), type=schema.TensorType.INT8)
        if len(scales):
            made.quantization = schema.QuantizationParametersT(
                scale=np.asarray(scales, np.float32), zeroPoint=np.full(len(scales), zero, np.int64)
            )
        if data is not None:
            made.type, made.buffer = (
                getattr(schema.TensorType, data.dtype.name.upper()),
                len(buffers),
            )
            buffers.append(_Buffer(data=np.frombuffer(data.tobytes(), np.uint8)))
        tensors.append(made)
        return len(tensors) - 1

    last = network.ops[-1]
    ops = [*network.ops, Op("reshape", last.output, coding=last.coding)]
    kinds = list(dict.fromkeys(op.kind for op in ops))
    current = tensor((1, *network.input), [coding.scale], coding.zero)
    for op in ops:
        shape = (1, op.output.size) if op is ops[-1] else (1, *op.output)
        inputs = [current]
        if op.weights:
            kernel, scales = op.weights.kernel.transpose(AXES[op.kind]), op.weights.scales
            assert scales is not None
            inputs.append(tensor(kernel.shape, scales, data=kernel))
            tensors[-1].quantization.quantizedDimension = AXES[op.kind].index(3)
            bias = op.weights.bias.astype("<i4")
            inputs.append(tensor(bias.shape, scales * coding.scale, data=bias))
        elif op.kind == "reshape":
            inputs.append(tensor([len(shape)], [], data=np.array(shape, "<i4")))
        coding = op.coding
        current = tensor(shape, [coding.scale], coding.zero)
        operator = schema.OperatorT(kinds.index(op.kind), inputs, [current])
        if name := OPERATORS[op.kind][2]:
            operator.builtinOptionsType = getattr(schema.BuiltinOptions, name)
            operator.builtinOptions = _options(op, getattr(schema, f"{name}T")())
        operators.append(operator)
    tensors[0].name, tensors[current].name = "image", "logits"
    codes = [
        schema.OperatorCodeT(deprecatedBuiltinCode=code, builtinCode=code, version=version)
        for code, version, _ in map(OPERATORS.__getitem__, kinds)
    ]
    graph = schema.SubGraphT(tensors, [0], [current], operators, "main")
    builder = flatbuffers.Builder()
    builder.Finish(schema.ModelT(3, codes, [graph], "mnistsearch", buffers).Pack(builder), b"TFL3")
    return bytes(builder.Output())


def read(data: bytes) -> Network:
    """The inverse of `write`."""
    model = schema.ModelT.InitFromPackedBuf(data)
    tensors = model.subgraphs[0].tensors
    kinds = {code: kind for kind, (code, _, _) in OPERATORS.items()}
    ops = []
    for operator in model.subgraphs[0].operators[:-1]:
        kind = kinds[model.operatorCodes[operator.opcodeIndex].builtinCode]
        output, options = tensors[operator.outputs[0]], operator.builtinOptions
        coding = Coding(float(output.quantization.scale[0]), int(output.quantization.zeroPoint[0]))
        op = Op(kind, Shape(*output.shape[1:].tolist()), coding=coding)
        if options:
            op = replace(
                op,
                stride=(options.strideH, options.strideW),
                same=options.padding == schema.Padding.SAME,
                relu=options.fusedActivationFunction == schema.ActivationFunctionType.RELU,
            )
        if kind == "maxpool":
            op = replace(op, window=(options.filterHeight, options.filterWidth))
        elif kind in AXES:
            stored, bias = (tensors[index] for index in operator.inputs[1:])
            kernel = model.buffers[stored.buffer].data.view(np.int8).reshape(stored.shape)
            kernel = kernel.transpose(np.argsort(AXES[kind]))
            bias = model.buffers[bias.buffer].data.view("<i4")
            weights = Weights(kernel, bias, stored.quantization.scale)
            op = replace(
                op, weights=weights, window=kernel.shape[:2], dilation=options.dilationHFactor
            )
        ops.append(op)
    return Network(Shape(*tensors[0].shape[1:].tolist()), tuple(ops))


def operators(data: bytes) -> list[str]:
    """The names of the operators that any TFLite file uses."""
    names = {code: name for name, code in vars(Builtin).items() if name.isupper()}
    codes = schema.ModelT.InitFromPackedBuf(data).operatorCodes
    return sorted({names[max(code.builtinCode, code.deprecatedBuiltinCode)] for code in codes})


def _options(op: Op, options: Any) -> Any:
    """Fill any kind of options; each kind packs only its own fields."""
    activations = schema.ActivationFunctionType
    options.padding = schema.Padding.SAME if op.same else schema.Padding.VALID
    options.fusedActivationFunction = activations.RELU if op.relu else activations.NONE
    options.strideH, options.strideW = op.stride
    options.filterHeight, options.filterWidth = op.window
    options.dilationHFactor = options.dilationWFactor = op.dilation
    options.depthMultiplier = 1
    return options
