"""Layers as plain values. Each states its output shape and its cost, once."""

from dataclasses import dataclass, fields
from typing import ClassVar, Literal

from searchspace.shapes import Shape, SpaceError, vector

Form = Literal["image", "tokens", "vector"]

#: Every kind of layer that the notation knows, by its word. Defining a class adds it.
LAYERS: dict[str, type["Layer"]] = {}


@dataclass(frozen=True)
class Layer:
    """A layer that changes nothing and costs nothing; the others say how they differ."""

    word: ClassVar[str]
    #: The field whose value follows the word in the notation, as 8 does in `conv8`.
    suffix: ClassVar[str | None] = None
    #: None stands for any form, which is then passed on.
    takes: ClassVar[Form | None] = "image"
    gives: ClassVar[Form | None] = "image"

    def __init_subclass__(cls, *, implied: bool = False) -> None:
        if "word" in vars(cls) and not implied:
            LAYERS[cls.word] = cls

    def __post_init__(self) -> None:
        for field in fields(self):
            value = getattr(self, field.name)
            if field.type is int and value < 1:
                raise SpaceError(f"the {field.name} of {self.word} is {value}. Make it 1 or more.")
            if field.type is float and not 0 <= value < 1:
                raise SpaceError(
                    f"the {field.name} of {self.word} is {value:g}. Use a fraction below 1."
                )

    def output(self, shape: Shape) -> Shape:
        return shape

    def params(self, shape: Shape) -> int:
        return 0

    def macs(self, shape: Shape) -> int:
        return 0


@dataclass(frozen=True, kw_only=True)
class Hidden(Layer):
    """A layer that is followed by the architecture's normalisation and activation."""

    linear: bool = False


@dataclass(frozen=True, kw_only=True)
class Window(Hidden):
    """The geometry that all convolutions share."""

    kernel: int = 3
    same: bool = False
    stride: int = 1
    dilation: int = 1

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.stride > 1 and self.dilation > 1:
            raise SpaceError(f"{self.word} cannot have both a stride and a dilation. Drop one.")

    @property
    def span(self) -> int:
        return (self.kernel - 1) * self.dilation + 1

    def length(self, before: int) -> int:
        return (before - (1 if self.same else self.span)) // self.stride + 1

    def padding(self, before: int) -> tuple[int, int]:
        """Zeros at the start and the end of an axis, placed as Keras places them."""
        total = max((self.length(before) - 1) * self.stride + self.span - before, 0)
        return total // 2, total - total // 2

    def slide(self, shape: Shape, channels: int) -> Shape:
        return Shape(self.length(shape.height), self.length(shape.width), channels)

    def weights(self, channels: int) -> int:
        """How many weights meet each position."""
        raise NotImplementedError

    def params(self, shape: Shape) -> int:
        return self.weights(shape.channels) + self.output(shape).channels

    def macs(self, shape: Shape) -> int:
        return self.slide(shape, self.weights(shape.channels)).size


@dataclass(frozen=True)
class Conv(Window):
    """A standard convolution with a bias; `conv8:k1` is the 1x1 kind."""

    word, suffix = "conv", "width"
    width: int

    def output(self, shape: Shape) -> Shape:
        return self.slide(shape, self.width)

    def weights(self, channels: int) -> int:
        return channels * self.kernel**2 * self.width


@dataclass(frozen=True)
class Separable(Window):
    """A depthwise convolution, then a 1x1 convolution with a bias.

    A shared one stores no depthwise kernel: it uses that of the separable layer before it.
    """

    word, suffix = "sep", "width"
    width: int
    shared: bool = False

    def output(self, shape: Shape) -> Shape:
        return self.slide(shape, self.width)

    def weights(self, channels: int) -> int:
        return channels * (self.kernel**2 + self.width)

    def params(self, shape: Shape) -> int:
        return super().params(shape) - self.shared * shape.channels * self.kernel**2


@dataclass(frozen=True)
class Depthwise(Window):
    """One kernel and one bias for each channel."""

    word = "dw"

    def output(self, shape: Shape) -> Shape:
        return self.slide(shape, shape.channels)

    def weights(self, channels: int) -> int:
        return channels * self.kernel**2


@dataclass(frozen=True)
class Pool(Layer):
    suffix = "size"
    size: int = 2

    def output(self, shape: Shape) -> Shape:
        return Shape(shape.height // self.size, shape.width // self.size, shape.channels)


@dataclass(frozen=True)
class MaxPool(Pool):
    word = "maxpool"


@dataclass(frozen=True)
class AvgPool(Pool):
    word = "avgpool"


@dataclass(frozen=True)
class Centre(Layer):
    """Maps pixels from 0..1 to -1..1."""

    word = "centre"


@dataclass(frozen=True)
class Grey(Layer):
    """The mean of the channels."""

    word = "grey"

    def output(self, shape: Shape) -> Shape:
        return shape._replace(channels=1)


@dataclass(frozen=True)
class GlobalPool(Layer):
    gives = "vector"

    def output(self, shape: Shape) -> Shape:
        return vector(shape.channels)


@dataclass(frozen=True)
class GlobalAverage(GlobalPool):
    word = "gap"


@dataclass(frozen=True)
class GlobalMax(GlobalPool):
    word = "gmp"


@dataclass(frozen=True)
class Flatten(Layer):
    word, gives = "flatten", "vector"

    def output(self, shape: Shape) -> Shape:
        return vector(shape.size)


@dataclass(frozen=True)
class Grid(Layer):
    """Averages down to cells x cells, then flattens."""

    word, suffix, gives = "grid", "cells", "vector"
    cells: int

    def window(self, length: int) -> tuple[int, int]:
        """Size and stride along an axis. Windows overlap where the cells do not divide it."""
        stride = length // self.cells
        return length - (self.cells - 1) * stride, stride

    def output(self, shape: Shape) -> Shape:
        fits = min(shape.height, shape.width) >= self.cells
        return vector(self.cells**2 * shape.channels * fits)


@dataclass(frozen=True)
class Dense(Hidden):
    word, suffix, takes, gives = "dense", "width", "vector", "vector"
    width: int

    def output(self, shape: Shape) -> Shape:
        return vector(self.width)

    def params(self, shape: Shape) -> int:
        return self.macs(shape) + self.width

    def macs(self, shape: Shape) -> int:
        return shape.size * self.width


@dataclass(frozen=True)
class Classifier(Dense, implied=True):
    """The last layer of every network, one logit a class. The notation leaves it out."""

    word = "logits"


@dataclass(frozen=True)
class Dropout(Layer):
    word, suffix, takes, gives = "dropout", "rate", None, None
    rate: float


@dataclass(frozen=True)
class Recurrent(Layer):
    """Reads the image a row at a time, or a pixel at a time, and gives its last state."""

    suffix, gives = "width", "vector"
    gates: ClassVar[int]
    biases: ClassVar[int]
    width: int
    pixels: bool = False

    def sequence(self, shape: Shape) -> tuple[int, int]:
        """The number of steps, and of inputs to each."""
        steps = shape.height * (shape.width if self.pixels else 1)
        return steps, shape.size // steps

    def output(self, shape: Shape) -> Shape:
        return vector(self.width)

    def params(self, shape: Shape) -> int:
        return self.gates * self.width * (self.sequence(shape)[1] + self.width + self.biases)

    def macs(self, shape: Shape) -> int:
        steps, inputs = self.sequence(shape)
        return steps * self.gates * self.width * (inputs + self.width)


@dataclass(frozen=True)
class Lstm(Recurrent):
    word, gates, biases = "lstm", 4, 1


@dataclass(frozen=True)
class Gru(Recurrent):
    word, gates, biases = "gru", 3, 2


@dataclass(frozen=True)
class Patches(Layer):
    """Embeds square patches, puts a class token before them, and adds learned positions."""

    word, suffix, gives = "patches", "width", "tokens"
    width: int
    patch: int = 7

    @property
    def embedding(self) -> Conv:
        return Conv(self.width, kernel=self.patch, stride=self.patch, same=True, linear=True)

    def output(self, shape: Shape) -> Shape:
        return Shape(1, self.embedding.slide(shape, 1).size + 1, self.width)

    def params(self, shape: Shape) -> int:
        return self.embedding.params(shape) + self.width + self.output(shape).size

    def macs(self, shape: Shape) -> int:
        return self.embedding.macs(shape)


@dataclass(frozen=True)
class Encoder(Layer):
    """Self-attention, then a feed-forward layer of this width, each added and layer-normalised."""

    word, suffix, takes, gives = "encoder", "width", "tokens", "tokens"
    width: int
    heads: int = 1
    dropout: float = 0.0

    def head_width(self, shape: Shape) -> int:
        return -(-shape.channels // self.heads)

    def params(self, shape: Shape) -> int:
        model, inner = shape.channels, self.heads * self.head_width(shape)
        attention = 4 * model * inner + 3 * inner + model
        return attention + 2 * model * self.width + self.width + model + 4 * model

    def macs(self, shape: Shape) -> int:
        tokens, inner = shape.width, self.heads * self.head_width(shape)
        return tokens * (shape.channels * (4 * inner + 2 * self.width) + 2 * tokens * inner)


@dataclass(frozen=True)
class ClassToken(Layer):
    """The class token, layer-normalised."""

    word, takes, gives = "token", "tokens", "vector"

    def output(self, shape: Shape) -> Shape:
        return vector(shape.channels)

    def params(self, shape: Shape) -> int:
        return 2 * shape.channels
