"""Convolution, pooling and normalisation on (channel, height, width, batch) tensors.

With the batch last, every vector lane holds another image, so a network of eight channels keeps
the processor as busy as a wide one. The gradients are written out because the automatic ones
turn each shifted slice into a padded copy.
"""

import functools
import operator
from collections.abc import Iterable
from dataclasses import replace

import numpy as np
from keras import ops

from mnistsearch.training import backend
from mnistsearch.training.backend import Tensor, pad, rows, section, with_gradient
from searchspace.layers import Window


def barrier(x: Tensor) -> Tensor:
    """A CPU's vectoriser needs simple loops. A GPU gains from all that can be fused."""
    return x if backend.on_gpu() else backend.barrier(x)


def total(terms: Iterable[Tensor]) -> Tensor:
    return functools.reduce(operator.add, terms)


def flat(x: Tensor) -> Tensor:
    return ops.reshape(x, (x.shape[0], -1))


def mix(x: Tensor, kernel: Tensor) -> Tensor:
    """A dense layer along the first axis; `kernel` is (inputs, outputs)."""
    return ops.reshape(ops.transpose(kernel) @ flat(x), (-1, *x.shape[1:]))


def convolve(x: Tensor, kernel: Tensor, window: Window, *, first: bool) -> Tensor:
    """`kernel` is (taps x inputs, outputs). The `first` layer passes no gradient back."""
    if window.kernel == 1:
        every = _view(x, (0, 0), map(window.length, x.shape[1:3]), window.stride)
        return mix(every if window.stride > 1 else x, kernel)
    size = [window.length(length) for length in x.shape[1:3]]
    if first:
        return mix(_patches(_padded(x, window), window, size), kernel)
    shape = x.shape

    def forward(x: Tensor, kernel: Tensor) -> tuple[Tensor, tuple[Tensor, Tensor]]:
        patches = _patches(_padded(x, window), window, size)
        return mix(patches, kernel), (patches, kernel)

    def backward(saved: tuple[Tensor, Tensor], upstream: Tensor) -> tuple[Tensor, Tensor]:
        patches, kernel = saved
        shares = ops.split(mix(upstream, ops.transpose(kernel)), window.kernel**2)
        by_x = total(
            _placed(share, window, shape, window.dilation * np.array(tap))
            for share, tap in zip(shares, np.ndindex(window.kernel, window.kernel), strict=True)
        )
        return barrier(by_x), flat(patches) @ ops.transpose(flat(upstream))

    return with_gradient(forward, backward, x, kernel)


def depthwise(x: Tensor, kernel: Tensor, window: Window) -> Tensor:
    """`kernel` is (taps, channels)."""
    shape, side, gap, stride = x.shape, window.kernel, window.dilation, window.stride
    size = [window.length(length) for length in shape[1:3]]

    def shifted_sum(x: Tensor, taps: list[Tensor], size: Iterable[int], stride: int) -> Tensor:
        offsets = gap * np.array(list(np.ndindex(side, side)))
        return total(
            _view(x, at, size, stride) * tap for at, tap in zip(offsets, taps, strict=True)
        )

    def forward(x: Tensor, kernel: Tensor) -> tuple[Tensor, tuple[Tensor, list[Tensor]]]:
        x, taps = _padded(x, window), _taps(kernel)
        return barrier(shifted_sum(x, taps, size, stride)), (x, taps)

    def backward(saved: tuple[Tensor, list[Tensor]], upstream: Tensor) -> tuple[Tensor, Tensor]:
        x, taps = saved
        # Summing along the image's width first leaves a third of the numbers to reduce.
        columns = ops.split(upstream, size[1], axis=2) if size[1] > 1 else [upstream]
        lines = [
            total(
                _view(x, (row * gap, at * stride), (size[0], side), (stride, gap)) * column
                for at, column in enumerate(columns)
            )
            for row in range(side)
        ]
        sums = ops.sum(ops.sum(ops.stack(lines), axis=2), axis=-1)
        # With this margin around the gradient, the flipped kernel turns it into the input's.
        spread = _placed(upstream, window, shape, [window.span - 1] * 2, window.span - 1)
        return (
            shifted_sum(barrier(spread), taps[::-1], shape[1:3], 1),
            ops.reshape(ops.transpose(sums, (0, 2, 1)), (side * side, -1)),
        )

    return with_gradient(forward, backward, x, kernel)


def pooled_stem(x: Tensor, kernel: Tensor, window: Window) -> Tensor:
    """A first convolution of stride and dilation one, with the 2x2 max-pool after it.

    The full-size output is never stored: each pooled value comes from one patch, a pixel larger
    than the kernel, as the largest of four placements.
    """
    side, channels, width = window.kernel, x.shape[0], kernel.shape[1]
    size = [window.length(length) // 2 for length in x.shape[1:3]]
    x = _padded(x, window)
    larger = replace(window, kernel=side + 1, stride=2)
    # placed[corner] scatters the kernel's rows to the rows of the larger patch.
    units = np.eye((side + 1) ** 2 * channels, dtype="f").reshape(side + 1, side + 1, channels, -1)
    placed = np.stack([units[i : i + side, j : j + side] for i, j in np.ndindex(2, 2)])
    placed = placed.reshape(4, kernel.shape[0], -1)

    def forward(x: Tensor, kernel: Tensor) -> tuple[Tensor, tuple[Tensor, Tensor, Tensor]]:
        patches = _patches(x, larger, size)
        if kernel.shape[0] <= 9:
            views = ops.split(patches, patches.shape[0]) if channels > 1 else None
            views = views or [_view(x, at, size, 2) for at in np.ndindex(side + 1, side + 1)]
            taps = _taps(kernel)
            corners = [
                total(views[row] * tap for row, tap in zip(corner.argmax(1), taps, strict=True))
                for corner in placed
            ]
        else:
            wide = ops.einsum("ktp,to->pko", placed, kernel)
            corners = ops.split(mix(patches, ops.reshape(wide, (-1, 4 * width))), 4)
        top = barrier(_tagged_maximum(corners))
        return top, (x, patches, top)

    def backward(saved: tuple[Tensor, Tensor, Tensor], upstream: Tensor) -> tuple[Tensor, Tensor]:
        x, patches, top = saved
        corners = np.arange(4, dtype="int32").reshape(4, 1, 1)
        shares = ops.where(ops.equal(_tag(flat(top), 4)[None], corners), flat(upstream)[None], 0.0)
        sums = ops.reshape(shares, (4 * width, -1)) @ ops.transpose(flat(patches))
        return ops.zeros_like(x), ops.einsum(
            "ktp,kop->to", placed, ops.reshape(sums, (4, width, -1))
        )

    return with_gradient(forward, backward, x, kernel)


def max_pool(x: Tensor, side: int) -> Tensor:
    channels, height, width, batch = x.shape
    size = height // side, width // side

    def forward(x: Tensor) -> tuple[Tensor, Tensor]:
        top = barrier(_tagged_maximum([_view(x, at, size, side) for at in np.ndindex(side, side)]))
        return top, top

    def backward(top: Tensor, upstream: Tensor) -> tuple[Tensor]:
        apart = channels, size[0], 1, size[1], 1, batch
        places = np.arange(side * side, dtype="int32").reshape(1, 1, side, 1, side, 1)
        won = ops.equal(ops.reshape(_tag(top, side * side), apart), places)
        return (_unpooled(ops.where(won, ops.reshape(upstream, apart), 0.0), height, width),)

    return with_gradient(forward, backward, x)


def average_pool(x: Tensor, side: int) -> Tensor:
    channels, height, width, batch = x.shape
    rows, columns = height // side, width // side

    def forward(x: Tensor) -> tuple[Tensor, None]:
        x = total(_view(x, (at, 0), (rows, width), (side, 1)) for at in range(side))
        x = total(_view(x, (0, at), (rows, columns), (1, side)) for at in range(side))
        return barrier(x / side**2), None

    def backward(_: None, upstream: Tensor) -> tuple[Tensor]:
        shares = ops.reshape(upstream / side**2, (channels, rows, 1, columns, 1, batch))
        return (
            _unpooled(
                ops.broadcast_to(shares, (channels, rows, side, columns, side, batch)),
                height,
                width,
            ),
        )

    return with_gradient(forward, backward, x)


def global_average(x: Tensor) -> Tensor:
    shape = x.shape[0], x.shape[1] * x.shape[2], x.shape[3]

    def backward(_: None, upstream: Tensor) -> tuple[Tensor]:
        return (barrier(ops.broadcast_to(upstream[:, None] / shape[1], shape)),)

    return with_gradient(lambda x: (ops.mean(x, axis=1), None), backward, ops.reshape(x, shape))


def moments(x: Tensor) -> Tensor:
    """The mean and the mean square of each channel, as two columns."""
    rows = flat(x)
    sums = [ops.sum(terms, axis=1, keepdims=True) for terms in (rows, rows * rows)]
    return ops.stop_gradient(ops.stack(sums) / rows.shape[1])


def normalise(x: Tensor, gain: Tensor, shift: Tensor, statistics: Tensor, epsilon: float) -> Tensor:
    """Batch normalisation by a mean and a variance. The gradient takes them for the batch's own."""
    rows = flat(x)
    count = rows.shape[1]

    def forward(rows: Tensor, gain: Tensor, shift: Tensor, given: Tensor) -> tuple[Tensor, ...]:
        mean, variance = ops.unstack(given)
        inverse = ops.rsqrt(variance + epsilon)
        scale = gain * inverse
        return rows * scale + (shift - mean * scale), (rows, mean, inverse, scale)

    def backward(saved: tuple[Tensor, ...], upstream: Tensor) -> tuple[Tensor, ...]:
        rows, mean, inverse, scale = saved
        by_shift = ops.sum(upstream, axis=1, keepdims=True)
        by_gain = (ops.sum(upstream * rows, axis=1, keepdims=True) - mean * by_shift) * inverse
        slope = by_gain * inverse / count
        by_rows = (upstream - rows * slope + (mean * slope - by_shift / count)) * scale
        return by_rows, by_gain, by_shift, ops.zeros((2, *mean.shape))

    return ops.reshape(with_gradient(forward, backward, rows, gain, shift, statistics), x.shape)


def _view(
    x: Tensor, start: Iterable[int], size: Iterable[int], stride: int | tuple[int, int]
) -> Tensor:
    """A strided window of the two image axes."""
    (top, left), (height, width) = map(int, start), size
    down, across = (stride, stride) if isinstance(stride, int) else stride
    stops = x.shape[0], top + (height - 1) * down + 1, left + (width - 1) * across + 1, x.shape[3]
    return section(x, (0, top, left, 0), stops, (1, down, across, 1))


def _taps(kernel: Tensor) -> list[Tensor]:
    return list(ops.unstack(ops.reshape(kernel, (*kernel.shape, 1, 1, 1))))


def _pad(x: Tensor, rows: tuple[int, int], columns: tuple[int, int]) -> Tensor:
    return ops.pad(x, [(0, 0), rows, columns, (0, 0)]) if any((*rows, *columns)) else x


def _padded(x: Tensor, window: Window) -> Tensor:
    return _pad(x, window.padding(x.shape[1]), window.padding(x.shape[2]))


def _placed(
    x: Tensor, window: Window, shape: tuple[int, ...], offset: Iterable[int], margin: int = 0
) -> Tensor:
    """Output positions put back, a stride apart, in a frame of the input's size plus a margin."""
    amounts = []
    for count, length, shift in zip(x.shape[1:3], shape[1:3], offset, strict=True):
        before = int(shift) - window.padding(length)[0]
        after = length + margin - before - ((count - 1) * window.stride + 1)
        amounts.append((before, after, window.stride - 1))
    return pad(x, [(0, 0, 0), *amounts, (0, 0, 0)])


def _unpooled(shares: Tensor, height: int, width: int) -> Tensor:
    """From (channel, row, place, column, place, batch) to a pool's input."""
    channels, rows, side, columns, _, batch = shares.shape
    shares = ops.reshape(barrier(shares), (channels, rows * side, columns * side, batch))
    return barrier(_pad(shares, (0, height % side), (0, width % side)))


def _patches(x: Tensor, window: Window, size: Iterable[int]) -> Tensor:
    """Each position's inputs along the first axis, in the order of a Keras kernel's rows."""
    channels, height, width, batch = x.shape
    side, size = window.kernel, tuple(size)
    i, j, channel, y, z = np.ix_(*map(np.arange, (side, side, channels, *size)))
    down = y * window.stride + i * window.dilation
    across = z * window.stride + j * window.dilation
    index = ((channel * height + down) * width + across).reshape(-1, *size).astype("int32")
    return barrier(rows(ops.reshape(barrier(x), (-1, batch)), index))


def _tagged_maximum(values: list[Tensor]) -> Tensor:
    """The largest value, with its place in the list in the lowest bits of the float.

    One pass then yields both the pooled value and where its gradient goes, and ties, which a
    blank background is full of, have exactly one winner.
    """
    mask = np.int32(~_mask(len(values)))
    tagged = (
        ops.view((ops.view(value, "int32") & mask) | np.int32(place), "float32")
        for place, value in enumerate(values)
    )
    return functools.reduce(ops.maximum, tagged)


def _tag(top: Tensor, places: int) -> Tensor:
    return ops.view(top, "int32") & np.int32(_mask(places))


def _mask(places: int) -> int:
    return (1 << (places - 1).bit_length()) - 1
