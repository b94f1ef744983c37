"""The one scale that takes a data set's values to bytes.

An encoding's `black` and `white` are the values that become 0 and 255: each a list of one number,
or of one for each channel. Data that is eight-bit already, however it is stored, has neither.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mnistsearch.core.errors import InputError

type Encoding = Mapping[str, Any]
#: Images are surveyed and converted about this many values at a time.
BLOCK = 250_000
#: Given n, every nth training image, in arrays of (count, height, width, channels).
type Blocks = Callable[[int], Iterable[NDArray[Any]]]

#: Black, white, and how far past them a pixel may be, as after resampling. The first to fit wins.
USUAL = [(0, 1, 0.1), (0, 255, 0.5), (-1, 1, 0.1), (-128, 127, 0), (0, 65535, 0)]
#: The same for cameras of 10, 12 and 14 bits, which one image alone does not give away.
CAMERAS = [(0, 2**bits - 1, 0) for bits in (10, 12, 14)]
#: What sensors write where they have no reading.
MARKERS = (-32768, -9999, -999, 0, 32767, 65535)
#: As shares of the usual values' range: how far outside it a value still counts, and the room
#: that is left between it and the pixels with no reading.
REACH, ROOM = 0.5, 0.25
#: Whole numbers that span less than this, clear of 0, are readings such as degrees.
FEWEST_LEVELS = 24
#: A pixel is stuck if it is the same in this many images, taken evenly from the set.
WITNESSES = 32


def to_bytes(values: NDArray[Any], encoding: Encoding, source: object) -> NDArray[np.uint8]:
    """Values with their channels last, on the encoding's scale or else on a usual one."""
    if values.dtype == np.uint8 and not _is_raw(values, encoding):
        return values
    if values.dtype == bool:
        return values.astype(np.uint8) * 255
    scale = encoding if "black" in encoding else usual_scale(values, source)
    black, white = np.array(scale["black"]), np.array(scale["white"])
    if len(black) not in (1, values.shape[-1]):
        raise wrong_channels(source, values.shape[-1], len(black))
    with np.errstate(over="ignore", invalid="ignore"):
        levels = np.subtract(values, black, dtype=float)
        levels *= 255
        levels /= white - black
    np.fmin(np.fmax(levels, 0, out=levels), 255, out=levels)  # NaN is black
    return np.rint(levels, out=levels).astype(np.uint8)


def wrong_channels(source: object, own: int, needed: int) -> InputError:
    return InputError(
        f"{source} has {own} channel{'s' * (own > 1)}, where the training images have {needed}. "
        "Save it with the same channels as them."
    )


def _is_raw(values: NDArray[np.uint8], encoding: Encoding) -> bool:
    """Whether bytes are readings, such as whole degrees, rather than a finished picture."""
    black, white = min(encoding.get("black", [0])), max(encoding.get("white", [255]))
    reach = REACH * (white - black)
    narrow = black >= 0 and white + reach < 255
    return narrow and black - reach <= values.min() and values.max() <= white + reach


def usual_scale(values: NDArray[Any], source: object, split: str = "") -> dict[str, Any]:
    """Where the training images were eight-bit: the usual range that these values fit."""
    if values.dtype == np.uint8:
        return _scale([0], [255])
    low, high = float(values.min()), float(values.max())
    for black, white, slack in USUAL:
        signed = values.dtype == np.int8 and low < 0
        if black - slack <= low and high <= white + slack and (black == -128 or not signed):
            return _scale([black], [white])
    if not np.isfinite([low, high]).all():
        finite = np.isfinite(values).reshape(len(values), -1).all(axis=1)
        where = f", in {split} image {finite.argmin() + 1:,}" if split else ""
        raise InputError(f"{source} has a pixel that is NaN or infinite{where}. Replace it.")
    raise InputError(
        f"{source} has pixels from {low:g} to {high:g}, but the training images are eight-bit. "
        "Save it on the same scale as them, from 0 to 255."
    )


def settle_scale(blocks: Blocks, count: int, notes: list[str]) -> dict[str, Any]:
    """The scale for `count` training images. It is empty if they are eight-bit."""
    if _is_eight_bit(blocks, 1) or _is_eight_bit(blocks, 255):
        return {}
    witnesses = [image for block in blocks(max(1, count // WITNESSES)) for image in block]
    survey = _Survey(_stuck(witnesses), {*MARKERS, *_faults(witnesses)})
    for block in blocks(1):
        survey.add(block)
    lows, highs = np.array([survey.range_of(channel) for channel in survey.channels]).T
    # Colours keep their balance. Other channels, and any that it would flatten, go their own way.
    if len(lows) == 3 and (highs - lows).min() >= (highs.max() - lows.min()) / 8:
        lows, highs = lows.min(keepdims=True), highs.max(keepdims=True)
    ranges = [_rounded(low, high) for low, high in zip(lows, highs, strict=True)]
    ranges = ranges[:1] if len(set(ranges)) == 1 else ranges
    spans = " and ".join(f"{low:g} (black) to {high:g} (white)" for low, high in ranges)
    notes.append(f"Read pixels as running from {spans}{', by channel' * (len(ranges) > 1)}.")
    scale = _scale(*zip(*ranges, strict=True))
    if survey.least < min(scale["black"]) or survey.most > max(scale["white"]):
        notes.append(f"Clipped stray values: in all, they run from {survey}.")
    if survey.missing:
        notes.append("Read pixels with no value, such as NaN, as black.")
    return scale


def _scale(black: Iterable[float], white: Iterable[float]) -> dict[str, Any]:
    return {"black": list(map(float, black)), "white": list(map(float, white))}


def _is_eight_bit(blocks: Blocks, factor: int) -> bool:
    """Whether the values times `factor` are bytes, and a picture's rather than a few readings."""
    low, high, kinds = 255.0, 0.0, set()
    for block in blocks(1):
        if block.dtype.kind == "f":
            with np.errstate(over="ignore", invalid="ignore"):
                levels = np.nan_to_num(block.astype(np.float32), posinf=0, neginf=0) * factor
                if not abs(levels - np.rint(levels)).max() <= 0.13:  # float16's error
                    return False
        elif (block.dtype == bool) == (factor == 255):
            levels = block
        else:
            return False
        scale = 255 if block.dtype == bool else 1
        low, high = min(low, float(levels.min()) * scale), max(high, float(levels.max()) * scale)
        kinds.add(block.dtype.str[1:])
        if low < 0 or high > 255.5:
            return False
    if kinds == {"u1"} or high == 0:
        return high != 1
    if kinds & {"u2", "i2"}:  # sixteen bits are a sensor's, unless they fill the bytes
        return high - low >= 128
    return high - low >= FEWEST_LEVELS or (low == 0 and high >= (2 if factor == 1 else 8))


def _stuck(images: list[NDArray[Any]]) -> NDArray[np.bool_] | None:
    """The few pixels that are the same in every image."""
    if len(images) < 8 or len({image.shape for image in images}) > 1:
        return None
    same = np.logical_and.reduce([image == images[0] for image in images])
    return same if same.mean() <= 1 / 4 else None


def _faults(images: list[NDArray[Any]]) -> list[float]:
    """Exact values that recur far outside a picture, as a pixel that sticks now and then gives.

    Where the rest is mere noise, they are a saturated subject instead.
    """
    pairs = [
        np.stack([image[:, 1:], image[:, :-1]]).reshape(2, -1)[
            :, :: 1 + image.size * WITNESSES // BLOCK
        ]
        for image in images
    ]
    values = np.concatenate([np.empty((2, 0)), *pairs], axis=1)
    values = values[:, (abs(values) < 1e30).all(axis=0)]
    if not values.size:
        return []
    low, high = np.quantile(values, [0.03, 0.97], method="nearest")
    far = abs(values - values.clip(low, high)) > 4 * (high - low)
    rest = values[:, ~far.any(axis=0)]
    if not rest.size or np.var(rest[0] - rest[1]) >= 1.5 * np.var(rest):  # noise gives 2
        return []
    return [
        value for value, count in Counter(values[0, far[0]].tolist()).most_common(2) if count > 2
    ]


class _Survey:
    """The extremes of each channel of each image, and counts of the pixels with no reading."""

    def __init__(self, stuck: NDArray[np.bool_] | None, marks: set[float]) -> None:
        self.stuck, self.marks = stuck, marks
        #: (images, channels, 6): the two least and the two greatest values; then the least and the
        #: greatest that a neighbour bears out, which those of a lone hot or dead pixel are not.
        self.extremes: list[NDArray[Any]] = []
        self.markers: Counter[tuple[int, float]] = Counter()
        self.pixels = self.missing = 0
        self.least, self.most = np.inf, -np.inf
        self.channels = range(0)

    def __str__(self) -> str:
        return f"{self.least:g} to {self.most:g}"

    def add(self, block: NDArray[Any]) -> None:
        values = block.astype(np.float64)
        self.missing += int((~(values > -1e30)).sum())
        values[abs(values) > 1e30] = np.nan
        self.least = np.fmin(self.least, np.fmin.reduce(values, axis=None))
        self.most = np.fmax(self.most, np.fmax.reduce(values, axis=None))
        if self.stuck is not None and self.stuck.shape == values.shape[1:]:
            values[:, self.stuck] = np.nan
        self.pixels += values[..., 0].size
        self.channels = range(max(len(self.channels), values.shape[3]))
        for marker in self.marks:
            if self.least <= marker <= self.most:
                marked = values == marker
                for channel, count in enumerate(marked.sum(axis=(0, 1, 2)).tolist()):
                    self.markers[channel, marker] += count
                values[marked] = np.nan
        pairs = [(values[:, 1:], values[:, :-1]), (values[:, :, 1:], values[:, :, :-1])]

        def extreme(kind: Any, *arrays: NDArray[Any]) -> NDArray[Any]:
            return kind.reduce([kind.reduce(one, axis=(1, 2), initial=np.nan) for one in arrays])

        least, most = extreme(np.fmin, values), extreme(np.fmax, values)
        within = (values > least[:, None, None]) & (values < most[:, None, None])
        inner = np.where(within, values, np.nan)
        found = [
            *(least, most, extreme(np.fmin, inner), extreme(np.fmax, inner)),
            extreme(np.fmin, *(np.maximum(*pair) for pair in pairs)),
            extreme(np.fmax, *(np.minimum(*pair) for pair in pairs)),
        ]
        self.extremes.append(np.stack(found, axis=2))

    def range_of(self, channel: int) -> tuple[float, float]:
        rows = np.concatenate([each[:, channel % each.shape[1]] for each in self.extremes])
        markers = {mark: n for (own, mark), n in self.markers.items() if own == channel and n}
        troughs, peaks = (np.sort(each[~np.isnan(each)]) for each in rows[:, -2:].T)
        values = np.concatenate([rows.ravel(), list(markers)])
        values = values[~np.isnan(values)]
        spoilt = (len(peaks) + 90) // 100  # one image in a hundred may be all noise or glare
        if not len(peaks) or troughs[spoilt] >= peaks[-1 - spoilt]:
            return (values.min(), values.max()) if len(values) else (0, 0)
        low, high = troughs[spoilt], peaks[-1 - spoilt]
        reach = REACH * (high - low)
        backgrounds = [mark for mark, count in markers.items() if count > self.pixels / 2]
        kept = [*values[(values >= low - reach) & (values <= high + reach)], *backgrounds]
        low, high = min(kept), max(kept)
        holes = {**markers, -np.inf: self.missing / len(self.channels)}
        common = [mark for mark, count in holes.items() if count > self.pixels / 20]
        room = ROOM * (high - low)
        below, above = min([low, *common]) < low, max([high, *common]) > high
        return low - room * below, high + room * above


def _rounded(low: float, high: float) -> tuple[float, float]:
    """A well-known range, if these values fill half of one."""
    for black, white, slack in sorted(USUAL + CAMERAS, key=lambda known: known[1] - known[0]):
        if black - slack <= low and high <= white + slack and high - low >= (white - black) / 2:
            return black, white
    return low, high if high > low else low + max(1, abs(low))


def clipped_notes(splits: Mapping[str, NDArray[np.uint8]], encoding: Encoding) -> list[str]:
    """A note on each split that lies mostly outside the training images' scale."""
    if "black" not in encoding:
        return []
    shares = {
        split: np.isin(images[:: max(1, len(images) // 100)], (0, 255)).mean()
        for split, images in splits.items()
    }
    return [
        f"{share:.0%} of the {split} split's pixels lie outside the training images' scale. "
        "Check that every split is saved in the same units."
        for split, share in shares.items()
        if share > max(0.5, shares["train"] + 0.25)
    ]
