"""A network as a chain of the few operations that every int8 runtime has.

Dense layers, averages and normalisation are all convolutions here. That gives each a scale for
every channel, which old releases of TFLite Micro allow to convolutions alone.
"""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from searchspace import Shape

Array = NDArray[Any]
Kind = Literal["conv", "depthwise", "maxpool", "hswish", "tanh", "reshape"]

#: Activations that are operations of their own. ReLU is a flag of the filter before it.
CURVES = ("hswish", "tanh")
LOWEST, HIGHEST = -128, 127
STEPS = HIGHEST - LOWEST


@dataclass(frozen=True)
class Coding:
    """How an int8 tensor stands for real numbers: `real = scale * (integer - zero)`."""

    scale: float
    zero: int


#: A byte of an image, less 128, stands for a number in 0..1.
PIXELS = Coding(float(np.float32(1 / 255)), LOWEST)


@dataclass(frozen=True, eq=False)
class Weights:
    """Floats, or once quantised an int8 kernel with a scale for each output and an int32 bias."""

    #: (height, width, inputs, outputs); a depthwise kernel has one input.
    kernel: Array
    bias: Array
    scales: Array | None = None


@dataclass(frozen=True, eq=False)
class Op:
    kind: Kind
    output: Shape
    weights: Weights | None = None
    window: tuple[int, int] = (1, 1)
    stride: tuple[int, int] = (1, 1)
    dilation: int = 1
    same: bool = False
    relu: bool = False
    #: Of the output, once quantised.
    coding: Coding = PIXELS

    @property
    def pads(self) -> bool:
        return self.same and self.window != (1, 1)

    def multipliers(self, before: Coding) -> Array:
        """What takes each channel's integer sum to steps of the output."""
        assert self.weights and self.weights.scales is not None
        return before.scale * self.weights.scales.astype(np.float64) / self.coding.scale


@dataclass(frozen=True)
class Network:
    input: Shape
    ops: tuple[Op, ...]

    def steps(self) -> list[tuple[Shape, Coding, Op]]:
        """Each operation with the shape and coding of its input."""
        inputs = [(self.input, PIXELS), *((op.output, op.coding) for op in self.ops)]
        return [(*before, op) for before, op in zip(inputs, self.ops, strict=False)]
