"""Post-training quantisation: a float `Network` and some images give an int8 one.

TFLite allows one scale for a whole tensor, which drowns its quiet channels. So wherever only a
linear map or a ReLU follows, each channel is first stretched to fill the range, and the next
filter undoes that. Biases then absorb the mean error of the rounded weights.
"""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from mnistsearch.export import rescaling
from mnistsearch.export.lowering import run
from mnistsearch.export.network import (
    HIGHEST,
    LOWEST,
    PIXELS,
    STEPS,
    Array,
    Coding,
    Network,
    Op,
    Weights,
)

#: Ranges are measured on at most this many images, and on fewer if a tensor would have more
#: than this many numbers.
IMAGES, NUMBERS = 4096, 2**24
#: Beyond these, an activation's output does not change in eight bits.
HSWISH_FLAT, TANH_FLAT = 3.0, 3.2
TANH = Coding(1 / 128, 0)
#: A ceiling comes down by this factor, at most this many times.
CLIP, CLIPS = 0.85, 10


def quantise(network: Network, images: Array) -> Network:
    largest = max(network.input.size, *(op.output.size for op in network.ops))
    count = min(IMAGES, max(NUMBERS // largest, 32))
    chosen = np.random.default_rng(0).permutation(len(images))[:count]
    x = images[chosen].astype(np.float32) / 255
    ops, coding = list(network.ops), PIXELS
    for place in range(len(ops)):
        op = ops[place]
        if op.weights:
            end = next((i for i in range(place + 1, len(ops)) if not _passes(ops[i])), len(ops))
            pools = [pool for pool in ops[place + 1 : end] if pool.kind == "maxpool"]
            linear = end < len(ops) and ops[end].weights
            if linear:
                op, ops[end] = _equalised(op, ops[end], _through([op, *pools], x), coding)
            y = run(op, x)
            low, high = _range(_through(pools, y), ops[end:])
            # A large average's one weight is coarse, but the next filter can make up for that.
            coarse = bool(linear and _averages(op) and not ops[end].pads)
            exact, op, x = op, _rounded(op, x, coding, low, high, down=coarse), y
            if coarse:
                gain = _weight(exact) / _weight(op)
                shift = x.mean(axis=(0, 1, 2)) * (1 - gain)
                ops[end], x = _undoing(ops[end], gain, shift), ((x - shift) / gain).astype(x.dtype)
        else:
            op, x = replace(op, coding=_coding_after(op, coding)), run(op, x)
        ops[place], coding = op, op.coding
    return Network(network.input, tuple(ops))


def _passes(op: Op) -> bool:
    """Whether the operation only picks or moves values."""
    return op.kind in ("maxpool", "reshape")


def _through(ops: Sequence[Op], x: Array) -> Array:
    for op in ops:
        x = run(op, x)
    return x


def _equalised(op: Op, reader: Op, y: Array, before: Coding) -> tuple[Op, Op]:
    """The same function, with each channel between the two filters filling one range."""
    assert op.weights
    low, high = y.min(axis=(0, 1, 2)), y.max(axis=(0, 1, 2))
    # A shift passes through neither a ReLU nor zero padding.
    shift = np.zeros_like(low) if op.relu or reader.pads else (low + high) / 2
    gain = np.maximum(high - shift, shift - low)
    # Stretching a channel further than one step of its sums would only magnify their rounding.
    finest = rescaling.finest(op.weights.kernel, op.weights.bias - shift, before)
    gain = np.maximum(gain, np.maximum(finest * STEPS, 1e-6 * (gain.max() or 1)))
    first = Weights(op.weights.kernel / gain, (op.weights.bias - shift) / gain)
    return replace(op, weights=first), _undoing(reader, gain, shift)


def _undoing(reader: Op, gain: Array, shift: Array) -> Op:
    """The filter for inputs that have lost this shift and were then divided by this gain."""
    assert reader.weights
    kernel = reader.weights.kernel
    gain, shift = _along_inputs(reader, gain), _along_inputs(reader, shift)
    second = Weights(kernel * gain, reader.weights.bias + (kernel * shift).sum(axis=(0, 1, 2)))
    return replace(reader, weights=second)


def _averages(op: Op) -> bool:
    assert op.weights
    kernel = op.weights.kernel
    even = (kernel == kernel[0, 0]).all() and (kernel > 0).all()
    return op.kind == "depthwise" and op.window != (1, 1) and not op.relu and bool(even)


def _weight(average: Op) -> Array:
    """The real weight that each channel of an average has."""
    assert average.weights
    scales = average.weights.scales
    return average.weights.kernel[0, 0, 0] * (1 if scales is None else scales)


def _along_inputs(op: Op, channels: Array) -> Array:
    """A value for each input channel, laid out as the kernel is. Flattening repeats channels."""
    assert op.weights
    if op.kind == "depthwise":
        return channels
    return np.resize(channels, op.weights.kernel.shape[2])[:, None]


def _range(y: Array, rest: Sequence[Op]) -> tuple[float, float]:
    """The values that matter to the rest of the network."""
    low, high = float(y.min()), float(y.max())
    if not rest:
        # Logits far from any contest can saturate, which leaves finer steps and fewer ties.
        logits = np.sort(y.reshape(len(y), -1))
        margin = 2 + math.log(logits.shape[1])
        return max(low, logits[:, -1].min() - margin), min(high, logits[:, -2].max() + margin)
    if rest[0].kind == "hswish":
        low = min(max(low, -HSWISH_FLAT), 0)
        return low, _ceiling(y, low, high, rest) if high > 0 else 0
    if rest[0].kind == "tanh":
        return max(low, -TANH_FLAT), min(high, TANH_FLAT)
    return low, high


def _ceiling(y: Array, low: float, high: float, rest: Sequence[Op]) -> float:
    """Where to clip before a hard-swish, whose channels cannot be stretched.

    Clipping a loud channel leaves finer steps for the quiet ones. Of ever lower ceilings, this is
    the one that keeps the network's answers closest to what they were.
    """
    exact = _log_softmax(_through(rest, y))

    def divergence(high: float) -> float:
        coding = _coding(low, high)
        x = _snapped(run(rest[0], _snapped(y, coding)), _coding_after(rest[0], coding))
        return float(np.sum(np.exp(exact) * (exact - _log_softmax(_through(rest[1:], x)))))

    # Rounding makes the divergence ragged, so only a steep rise ends the descent.
    tried: dict[float, float] = {}
    for ceiling in (high * CLIP**step for step in range(CLIPS)):
        tried[ceiling] = divergence(ceiling)
        if tried[ceiling] > 2 * min(tried.values()):
            break
    return min(tried, key=tried.__getitem__)


def _log_softmax(logits: Array) -> Array:
    return logits - np.logaddexp.reduce(logits, axis=-1, keepdims=True, dtype=np.float64)


def _coding(low: float, high: float, finest: float = 0.0) -> Coding:
    low, high = min(low, 0), max(high, 0)
    step = float(np.float32(max((high - low) / STEPS, finest, 1e-9)))
    return Coding(step, LOWEST + round(-low / step))


def _coding_after(op: Op, before: Coding) -> Coding:
    """That of an operation without weights."""
    if op.kind != "hswish":
        return TANH if op.kind == "tanh" else before
    levels = (np.arange(LOWEST, HIGHEST + 1, dtype=np.float32) - before.zero) * before.scale
    results = run(op, levels)
    return _coding(float(results.min()), float(results.max()), finest=before.scale / 16)


def _snapped(x: Array, coding: Coding) -> Array:
    steps = np.rint(x / coding.scale).clip(LOWEST - coding.zero, HIGHEST - coding.zero)
    return steps * coding.scale


def _rounded(op: Op, x: Array, before: Coding, low: float, high: float, *, down: bool) -> Op:
    """With `down`, positive weights are rounded down, so that the output stays in its range."""
    assert op.weights
    kernel, bias = op.weights.kernel, op.weights.bias
    coding = _coding(low, high, rescaling.finest(kernel, bias, before).max())
    scales = rescaling.scales(np.abs(kernel).max(axis=(0, 1, 2)) / HIGHEST, before, coding)
    integers = np.maximum(kernel // scales, 1) if down else np.rint(kernel / scales)
    integers = integers.clip(-HIGHEST, HIGHEST)
    mean = x.mean(axis=(0, 1, 2), dtype=np.float64)
    bias = bias + ((kernel - integers * scales) * _along_inputs(op, mean)).sum(axis=(0, 1, 2))
    weights = Weights(
        integers.astype(np.int8), np.rint(bias / before.scale / scales).astype(np.int32), scales
    )
    return replace(op, weights=weights, coding=coding)
