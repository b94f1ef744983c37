"""An int8 `Network` as a TFLite file, and back.

The file is written directly, with LiteRT's schema classes: TensorFlow's converter would choose
its own scales, and so undo the work of quantising and fine-tuning.
"""

from collections import Counter
from dataclasses import replace
from typing import Any, NamedTuple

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


class _Packed(NamedTuple):
    """Stands in the schema's objects for a table that is already in the file."""

    offset: int

    def Pack(self, _: flatbuffers.Builder) -> int:
        return self.offset


class _Builder(flatbuffers.Builder):
    """Stores equal vectors and tables once: shapes, zero points and options recur in each layer."""

    def __init__(self) -> None:
        super().__init__()
        self._offsets: dict[Any, int] = {}

    def CreateNumpyVector(self, x: Array) -> int:
        key = _key(x)
        if key not in self._offsets:
            if x.dtype == np.uint8:  # a buffer's data, whose boundary the schema sets
                self.Prep(ALIGNMENT, x.size)
            self._offsets[key] = super().CreateNumpyVector(x)
        return self._offsets[key]

    def shared(self, table: Any) -> Any:
        key = type(table), *map(_key, vars(table).values())
        if key not in self._offsets:
            self._offsets[key] = table.Pack(self)
        return _Packed(self._offsets[key])


def _vector(values: Any, dtype: str = "<i4") -> Any:
    """The schema's classes hand an array to `CreateNumpyVector`, and write a list themselves."""
    return np.array(values, dtype)


def _key(value: Any) -> Any:
    return (value.dtype, value.tobytes()) if isinstance(value, np.ndarray) else value


def write(network: Network, coding: Coding = PIXELS) -> bytes:
    """A file from one image, coded by `coding`, to a flat int8 output."""
    builder = _Builder()
    tensors: list[Any] = []
    buffers: dict[bytes, int] = {}
    operators = []

    def tensor(
        shape: Any, scales: Any, zero: int = 0, data: Array | None = None, axis: int = 0
    ) -> int:
        made = schema.TensorT(shape=_vector(shape), type=schema.TensorType.INT8)
        if len(scales):
            coded = schema.QuantizationParametersT(quantizedDimension=axis)
            coded.scale = _vector(scales, "<f4")
            coded.zeroPoint = _vector([zero] * len(scales), "<i8")
            made.quantization = builder.shared(coded)
        if data is not None:
            made.type = getattr(schema.TensorType, data.dtype.name.upper())
            made.buffer = buffers.setdefault(data.tobytes(), len(buffers) + 1)
        tensors.append(made)
        return len(tensors) - 1

    last = network.ops[-1]
    ops = [*network.ops, Op("reshape", last.output, coding=last.coding)]
    # The commonest kind comes first, since an index of zero is not stored.
    kinds = [kind for kind, _ in Counter(op.kind for op in ops).most_common()]
    current = tensor((1, *network.input), [coding.scale], coding.zero)
    for op in ops:
        shape = (1, op.output.size) if op is ops[-1] else (1, *op.output)
        inputs = [current]
        if op.weights:
            kernel, scales = op.weights.kernel.transpose(AXES[op.kind]), op.weights.scales
            assert scales is not None
            inputs.append(tensor(kernel.shape, scales, data=kernel, axis=AXES[op.kind].index(3)))
            bias = op.weights.bias.astype("<i4")
            inputs.append(tensor(bias.shape, scales * coding.scale, data=bias))
        elif op.kind == "reshape":
            inputs.append(tensor([len(shape)], [], data=_vector(shape)))
        coding = op.coding
        current = tensor(shape, [coding.scale], coding.zero)
        operator = schema.OperatorT(kinds.index(op.kind), _vector(inputs), _vector([current]))
        if name := OPERATORS[op.kind][2]:
            operator.builtinOptionsType = getattr(schema.BuiltinOptions, name)
            operator.builtinOptions = builder.shared(_options(op, getattr(schema, f"{name}T")()))
        operators.append(operator)
    tensors[0].name, tensors[current].name = "image", "logits"
    codes = [
        schema.OperatorCodeT(deprecatedBuiltinCode=code, builtinCode=code, version=version)
        for code, version, _ in map(OPERATORS.__getitem__, kinds)
    ]
    contents = [_vector(memoryview(data), "u1") for data in buffers]
    for data in contents:  # side by side, they need the least padding
        builder.CreateNumpyVector(data)
    stored = [schema.BufferT(), *map(schema.BufferT, contents)]
    graph = schema.SubGraphT(tensors, _vector([0]), _vector([current]), operators)
    builder.Finish(schema.ModelT(3, codes, [graph], "mnistsearch", stored).Pack(builder), b"TFL3")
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
    if op.kind == "maxpool":
        options.filterHeight, options.filterWidth = op.window
    options.dilationHFactor = options.dilationWFactor = op.dilation
    options.depthMultiplier = 1
    return options
