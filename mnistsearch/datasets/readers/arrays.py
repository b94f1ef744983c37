"""Arrays of any usual layout and type, to bytes at the size to train at."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from mnistsearch.core.errors import InputError
from mnistsearch.datasets.images import Size, fitted, is_grey
from mnistsearch.datasets.limits import check_image, check_pixels
from mnistsearch.datasets.readers.rows import missing_labels
from mnistsearch.datasets.sizes import Conversion

#: Black, white, and how far past them a pixel may be, as after resampling. The first to fit wins.
RANGES = [(0, 1, 0.1), (0, 255, 0.5), (-1, 1, 0.1), (0, 65535, 0.5)]


def row_shape(length: int, size: Size | None) -> tuple[int, int, int] | None:
    """The image that a flat row holds: of `size` if that fits, else a square one, if any."""
    for channels in (1, 3):
        if size and size.height * size.width * channels == length:
            return *size, channels
    for channels in (1, 3):  # no length fits both
        side = math.isqrt(length // channels)
        if side > 1 and side * side * channels == length:
            return side, side, channels
    return None


def channels_last(
    array: NDArray[Any], size: Size | None, source: object, notes: list[str]
) -> NDArray[Any]:
    """A view of images as (count, height, width, channels). `size` may shape flat rows."""
    if array.dtype.kind not in "buif":
        raise InputError(f"{source} holds {array.dtype} values. Save the pixels as numbers.")
    if not array.size:
        raise InputError(f"{source} holds no images. Add some, or remove it.")
    if array.ndim == 2:
        images = _unflatten(array, size, source)
        if images.shape[1:3] != size:
            notes.append(
                f"Read each row as a square image of {'x'.join(map(str, images.shape[1:]))}. "
                "If it is not square, give its height and width with --image-size."
            )
        return images
    if array.ndim == 3:
        return array[..., None]
    if array.ndim == 4:
        first, last = array.shape[1], array.shape[3]
        if last in (1, 3) or (last in (2, 4) and first not in (1, 3)):
            return array
        if first <= 4:
            return array.transpose(0, 2, 3, 1)
    raise InputError(
        f"{source} has the shape {array.shape}, which is not one of images. Save it as "
        "(count, height, width), with 1, 3 or 4 channels after the count or at the end."
    )


def _unflatten(rows: NDArray[Any], size: Size | None, source: object) -> NDArray[Any]:
    shape = row_shape(rows.shape[1], size)
    if shape is None:
        raise InputError(
            f"{source} has {rows.shape[1]:,} pixels a row, which make no square image. Remove any "
            "other columns, or give the height and width with --image-size, such as 24x32."
        )
    by_pixel = rows.reshape(-1, *shape)
    if shape[2] == 1:
        return by_pixel
    # Colour comes pixel by pixel, or plane by plane as in CIFAR. The wrong reading is rougher.
    by_plane = rows.reshape(-1, 3, *shape[:2]).transpose(0, 2, 3, 1)
    return by_plane if _roughness(by_plane) < 0.8 * _roughness(by_pixel) else by_pixel


def _roughness(images: NDArray[Any]) -> float:
    sample = images[:: max(1, images.size // 1_000_000)].astype(np.float32)
    return sum(float(abs(np.diff(sample, axis=axis)).sum()) for axis in (1, 2))


def check_header(
    shape: tuple[int, ...], dtype: np.dtype[Any], conversion: Conversion, source: object
) -> None:
    """Refuse images from their array's header, before they are read."""
    blank = np.broadcast_to(np.zeros((), dtype), shape)
    _target([channels_last(blank, conversion.size, source, [])], conversion, source, [])


def convert(
    arrays: Mapping[str, NDArray[Any]], conversion: Conversion, source: object, notes: list[str]
) -> dict[str, NDArray[np.uint8]]:
    """Each split's (count, height, width, channels) as bytes, all on one scale and at one size."""
    shape = _target(list(arrays.values()), conversion, source, notes)
    scales = {split: _range(array, split, source) for split, array in arrays.items()}
    low, high = min(low for low, _ in scales.values()), max(high for _, high in scales.values())
    for split, (_, own) in scales.items():
        if own < high and arrays[split].any():
            raise InputError(
                f"{source} has {split} pixels up to {own} and others up to {high}. "
                "Save every split on the same scale."
            )
    if (low, high) != (0, 255):
        notes.append(f"Read pixels as running from {low} (black) to {high} (white).")
    converted = {split: _bytes(array, low, high, shape) for split, array in arrays.items()}
    if shape[2] == 3 and all(is_grey(image) for images in converted.values() for image in images):
        notes.append("Kept one channel, since all three are the same.")
        return {split: images[..., :1] for split, images in converted.items()}
    return converted


def _target(
    arrays: Iterable[NDArray[Any]], conversion: Conversion, source: object, notes: list[str]
) -> tuple[int, int, int]:
    sizes: Counter[Size] = Counter()
    channels = 1
    for array in arrays:
        check_image(array.shape[1], array.shape[2], source)
        sizes[Size(*array.shape[1:3])] += len(array)
        channels = 3 if array.shape[3] > 2 and not conversion.grey else channels
    shape = (*conversion.size_for(sizes, notes), channels)
    check_pixels(sizes.total(), shape, source)
    return shape


def _range(array: NDArray[Any], split: str, source: object) -> tuple[int, int]:
    """The values that stand for black and white."""
    if array.dtype == np.uint8:
        return 0, 255 if array.max() > 1 else 1
    troughs, peaks = (extreme(array, axis=(1, 2, 3)).astype(float) for extreme in (np.min, np.max))
    if len(odd := np.flatnonzero(~np.isfinite(troughs) | ~np.isfinite(peaks))):
        raise InputError(
            f"{source} has a pixel that is NaN or infinite, in {split} image {odd[0] + 1:,}. "
            "Replace it."
        )
    # One stray value must not choose a scale that leaves every other image black.
    usual = np.median(peaks[peaks > 0]) if peaks.max() > 0 else 0
    implausible = {255: usual < 8 and (peaks % 1).any(), 65535: usual <= 255}
    for low, high, slack in RANGES:
        fits = low - slack <= troughs.min() and peaks.max() <= high + slack
        if fits and not implausible.get(high):
            return low, high
    raise InputError(
        f"{source} has pixels from {troughs.min():g} (in {split} image {troughs.argmin() + 1:,}) "
        f"to {peaks.max():g} (in image {peaks.argmax() + 1:,}), so black and white are unknown. "
        "Save them from 0 to 255, from 0 to 1, or from -1 to 1."
    )


def _bytes(array: NDArray[Any], low: int, high: int, shape: tuple[int, ...]) -> NDArray[np.uint8]:
    if array.dtype == np.uint8 and array.shape[1:] == shape and (low, high) == (0, 255):
        return array
    images = np.empty((len(array), *shape), np.uint8)
    step = max(1, 1_000_000 // array[0].size)
    for start in range(0, len(array), step):
        block: NDArray[Any] = array[start : start + step].astype(np.float32)
        block = block // 256 if high == 65535 else np.rint((block - low) * (255 / (high - low)))
        block = block.clip(0, 255).astype(np.uint8)
        if block.shape[1:] != shape:
            pictures = map(Image.fromarray, block[..., 0] if block.shape[3] == 1 else block)
            block = np.stack([fitted(one, Size(*shape[:2]), shape[2] == 1) for one in pictures])
        images[start : start + step] = block
    return images


def label_names(labels: NDArray[Any], count: int, source: object) -> list[str]:
    """Integers, words or one-hot rows, as one name for each of `count` images."""
    if labels.ndim == 2 and labels.shape[1] > 1 and labels.dtype.kind in "buif":
        if not ((labels == 1).sum(axis=1) == 1).all() or np.count_nonzero(labels) != len(labels):
            raise InputError(f"{source} has rows that are not one-hot. Give each image one label.")
        labels = labels.argmax(axis=1)
    if labels.shape not in ((count,), (count, 1), (1, count)):
        raise InputError(
            f"{source} has the shape {labels.shape}, for {count:,} images. "
            "Give each image one label."
        )
    values, positions = np.unique(labels.ravel(), return_inverse=True)
    if values.dtype.kind in "SU":
        words = np.char.decode(values, "utf-8", "replace") if values.dtype.kind == "S" else values
        names = [word.strip() for word in words.tolist()]
    elif values.dtype.kind in "buif" and all(float(value).is_integer() for value in values):
        names = [str(int(value)) for value in values]
    else:
        names = [""]
    if not all(names):
        raise InputError(
            f"{source} has labels that are neither words nor whole numbers. "
            "Give each image a class."
        )
    if missing := missing_labels(set(names)):
        raise InputError(
            f"in {source}, {min(missing)!r} stands for a missing label. Give each image a class."
        )
    return [names[position] for position in positions.tolist()]
