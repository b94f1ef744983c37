"""For each family of networks, how choices become a sketch, and which give way to make it fit."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from searchspace import layers as spec
from searchspace.choices import BLOCK_CHOICES, MAX_BLOCKS, Choices
from searchspace.fitting import Sketch
from searchspace.notation import read_layer
from searchspace.shapes import Shape, Task

#: Larger images are averaged down towards this side before the first layer with weights.
WORKING_SIDE = 48
#: A coarser input is worth trying as long as it leaves this many pixels a side.
LEAST_SIDE = 12
#: The width of a two-layer stem's first convolution, against its second.
LEAD_WIDTH = 0.5


@dataclass(frozen=True)
class Family:
    sketch: Callable[[Choices, Task], Sketch]
    #: The choices to give up first, in order, when a network does not fit.
    sacrifices: Callable[[Mapping[str, Any], Task], Sequence[str]]
    #: The narrowest layer that is worth having.
    narrowest: int
    choices: tuple[str, ...]


@dataclass(frozen=True)
class _Block:
    window: spec.Window
    pool: spec.Layer | None
    #: Its width against the others', before growth; None if it keeps its input's.
    share: float | None

    def output(self, shape: Shape) -> Shape:
        shape = self.window.output(shape)
        return self.pool.output(shape) if self.pool else shape


def conv(choices: Choices, task: Task) -> Sketch:
    shrink = _conv_pool(choices, _side(task.shape))
    shape = spec.AvgPool(shrink).output(task.shape)
    blocks = _stem(choices, shape)
    stem_layers, depth = len(blocks), choices["depth"]
    for block in blocks:
        shape = block.output(shape)
    for index in range(1, depth + 1):
        blocks.append(_block(choices, index, shape))
        shape = blocks[-1].output(shape)

    sharing = _sharing([block.window for block in blocks], choices["shared"])
    choices.force("shared", len(sharing))
    sketch = _pooled(shrink, choices["activation"], choices["norm"])
    if choices["input_colour"] == "grey" and task.shape.channels > 1:
        sketch.add(spec.Grey())
    for index, block in enumerate(blocks):
        window, share = block.window, block.share
        if isinstance(window, spec.Separable) and index in sharing:
            window = replace(window, shared=True)
        if share and index >= stem_layers:
            share *= choices["growth"] ** ((index + 1 - stem_layers) / depth)
        sketch.add(window, share, tied=index + 1 in sharing)
        if block.pool:
            sketch.add(block.pool)
    # On one pixel all heads are the same, and a grid cannot be laid.
    if _side(shape) < 2 and choices.prefer("head", "gap") == "grid2":
        choices.force("head", "gap")
    sketch.add(read_layer(choices["head"]))
    if choices["hidden"]:
        sketch.add(spec.Dense(1), choices["hidden"] * choices["growth"])
    _add_dropout(sketch, choices)
    return sketch


def _conv_pool(choices: Choices, side: int) -> int:
    """The side of the input's average pool: the usual one for these images, or half or twice it."""
    usual = max(side // WORKING_SIDE, 1)
    pool = int(usual * choices["input_pool"])
    if pool != usual and pool and side // pool < LEAST_SIDE:
        pool = int(usual * choices.prefer("input_pool", 1.0))
    if not 1 <= pool <= side:
        pool = int(usual * choices.force("input_pool", 1.0))
    return pool


def _stem(choices: Choices, shape: Shape) -> list[_Block]:
    """One convolution, or a narrow one and then a separable one."""
    first = spec.Conv(1, kernel=choices["stem_kernel"])
    two = choices["stem_layers"] > 1
    # A large image needs a stride, even before its pool, and a small one needs neither.
    large = _side(shape) > 40
    if large and not two and choices["stem_step"] == "none":
        large = choices.prefer("stem_step", "stride") == "stride"
    spans = first.span + 2 * two + 2 * large
    if _side(shape) <= spans:
        choices.prefer("stem_padding", "same")
    if _side(shape) < spans:
        choices.force("stem_padding", "same")
    first = replace(first, stride=1 + large, same=choices["stem_padding"] == "same")
    lead = [_Block(first, None, LEAD_WIDTH)] if two else []
    if two:
        shape = first.output(shape)
    if _side(shape) < 12:
        choices.prefer("stem_step", "none")
    window = spec.Separable(1) if two else first
    return [*lead, _placed(window, 1.0, choices, "stem_", shape)]


def _block(choices: Choices, index: int, shape: Shape) -> _Block:
    kinds = {"separable": spec.Separable(1), "depthwise": spec.Depthwise()}
    kind = choices[f"{index}.type"]
    kernel = 1 if kind == "1x1" else choices[f"{index}.kernel"]
    share = None if kind == "depthwise" else choices[f"{index}.width"]
    window = replace(kinds.get(kind, spec.Conv(1)), kernel=kernel)
    return _placed(window, share, choices, f"{index}.", shape)


def _placed(
    window: spec.Window, share: float | None, choices: Choices, prefix: str, shape: Shape
) -> _Block:
    """A convolution with its padding and its step, as far as this input allows them."""
    side, padding, step = _side(shape), prefix + "padding", prefix + "step"
    if choices[step] == "stride" and side >= 4:
        window = replace(window, stride=2)
    elif choices[step] == "dilate" and window.kernel > 1 and side > 2 * window.kernel:
        window = replace(window, dilation=2)
    elif not choices[step].endswith("pool"):
        choices.force(step, "none")
    if window.kernel > 1:
        if side <= window.span:
            choices.prefer(padding, "same")
        if side < window.span:
            choices.force(padding, "same")
        window = replace(window, same=choices[padding] == "same")
    if choices[step].endswith("pool") and (left := _side(window.output(shape))) < 4:
        (choices.force if left < 2 else choices.prefer)(step, "none")
    pool = read_layer(choices[step]) if choices[step].endswith("pool") else None
    return _Block(window, pool, share)


def _sharing(windows: list[spec.Window], most: int) -> range:
    """The last layers, as many as can borrow the depthwise kernel of the one before."""
    first = len(windows)
    while (
        len(windows) - first < most
        and isinstance(windows[-1], spec.Separable)
        and windows[first - 2] == windows[-1]
        and first > 2
    ):
        first -= 1
    return range(first, len(windows))


def _conv_sacrifices(values: Mapping[str, Any], task: Task) -> list[str]:
    kernels = (f"{index}.kernel" for index in range(1, MAX_BLOCKS + 1))
    return ["hidden", "norm", "head", "stem_layers", "stem_kernel", *kernels, "depth"]


def mlp(choices: Choices, task: Task) -> Sketch:
    pool, depth = _input_pool(choices, "mlp_pool", 1, task), choices["mlp_depth"]
    sketch = _pooled(pool, choices["activation"], choices["norm"] if depth else "none")
    sketch.add(spec.Flatten())
    for index in range(depth):
        sketch.add(spec.Dense(1), choices["mlp_taper"] ** index if index else 1.0)
        _add_dropout(sketch, choices)
    return sketch


def _mlp_sacrifices(values: Mapping[str, Any], task: Task) -> list[str]:
    """Coarser pixels first, down to a few a side; only then fewer layers."""
    fine = _side(task.shape) // values["mlp_pool"] > 5
    return [*["mlp_pool"] * fine, "norm", "mlp_depth", "mlp_pool"]


def rnn(choices: Choices, task: Task) -> Sketch:
    cell = {"gru": spec.Gru, "lstm": spec.Lstm}[choices["rnn_cell"]]
    pixels = choices["rnn_over"] == "pixels"
    least = max(_side(task.shape) // WORKING_SIDE, 1) * (1 + pixels)
    sketch = _pooled(_input_pool(choices, "rnn_pool", least, task), "relu", "before")
    sketch.add(cell(1, pixels), 1.0)
    _add_dropout(sketch, choices)
    return sketch


def vit(choices: Choices, task: Task) -> Sketch:
    pool = _input_pool(choices, "vit_pool", _side(task.shape) // WORKING_SIDE, task)
    sketch, side = _pooled(pool, choices["activation"], "before"), max(task.shape[:2]) // pool
    patch = -(-side // choices["vit_grid"])
    choices.prefer("vit_grid", -(-side // patch))
    sketch.add(spec.Patches(1, patch), 1.0)
    for layer in range(choices["vit_depth"]):
        encoder = spec.Encoder(1, choices["vit_heads"], choices["dropout"])
        sketch.add(encoder, choices["vit_expand"], tied=layer > 0)
    sketch.add(spec.ClassToken())
    return sketch


def _input_pool(choices: Choices, name: str, least: int, task: Task) -> int:
    """The chosen pool, but no finer than `least` and no larger than the image."""
    possible = [size for size in choices.allowed(name) if size <= _side(task.shape)] or [1]
    wanted = max(choices[name], least)
    return choices.force(name, next((size for size in possible if size >= wanted), possible[-1]))


def _add_dropout(sketch: Sketch, choices: Choices) -> None:
    if choices["dropout"]:
        sketch.add(spec.Dropout(choices["dropout"]))


def _pooled(size: int, activation: str, norm: str) -> Sketch:
    return Sketch(activation, norm, [spec.AvgPool(size)] if size > 1 else [])


def _side(shape: Shape) -> int:
    return min(shape.height, shape.width)


_STEM = ("input_pool", "input_colour", "stem_layers", "stem_kernel", "stem_padding", "stem_step")
_ENDING = ("growth", "shared", "head", "hidden", "dropout", "activation", "norm")
_MLP = ("mlp_pool", "mlp_depth", "mlp_taper", "dropout", "activation", "norm")
_RNN = ("rnn_cell", "rnn_over", "rnn_pool", "dropout")
_VIT = ("vit_pool", "vit_grid", "vit_depth", "vit_heads", "vit_expand", "dropout", "activation")

FAMILY = {
    "conv": Family(conv, _conv_sacrifices, 3, (*_STEM, "depth", *BLOCK_CHOICES, *_ENDING)),
    "mlp": Family(mlp, _mlp_sacrifices, 8, _MLP),
    "rnn": Family(rnn, lambda *_: ("rnn_pool", "rnn_cell"), 3, _RNN),
    "vit": Family(vit, lambda *_: ("vit_depth", "vit_heads", "vit_pool"), 4, _VIT),
}
