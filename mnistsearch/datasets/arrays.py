"""Arrays of any usual layout and type, to bytes at the size to train at."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from math import isqrt
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from mnistsearch.datasets.found import counted
from mnistsearch.datasets.images import Size, fitted
from mnistsearch.datasets.limits import MAX_SIDE, check_pixels
from mnistsearch.errors import InputError

#: Images with a longer side than the first are shrunk to the second, unless a size is asked for.
LARGEST_KEPT, PHOTO_SIDE = 128, 64
#: The ranges that pixels come in. Data takes the first that holds all its values.
RANGES = [(0, 1), (0, 255), (-1, 1), (0, 65535)]


@dataclass(frozen=True)
class Conversion:
    """What the user asked for."""

    size: Size | None = None
    grey: bool = False

    def size_for(self, sizes: Counter[Size], notes: list[str]) -> Size:
        """The size to train images of these sizes at."""
        size, advice = self.size, ""
        if size is None:
            size, advice = _middle(sizes), " Choose another size with --image-size."
            if max(size) > LARGEST_KEPT:
                size = Size(*(max(1, round(side * PHOTO_SIDE / max(size))) for side in size))
        others = [other for other in sizes if other != size]
        if others:
            count = counted(sizes.total() - sizes[size], "image")
            before = others[0] if len(others) == 1 else f"{len(others):,} sizes"
            notes.append(f"Resized {count} from {before} to {size}.{advice}")
        return size


def parse_size(size: int | str | Sequence[int]) -> Size:
    """A side, a height and a width, or either as text: 32, (24, 32), "32" or "24x32"."""
    text = "x".join(map(str, size)) if isinstance(size, tuple | list) else str(size)
    match = re.fullmatch(r"\s*([0-9]{1,9})\s*(?:[xX,\u00d7]\s*([0-9]{1,9})\s*)?", text)
    sides = [int(side or match[1]) for side in match.groups()] if match else [0]
    if not 1 <= min(sides) <= max(sides) <= MAX_SIDE:
        raise InputError(
            f"cannot make images of size {text!r}. Give a side from 1 to {MAX_SIDE}, "
            "such as 32, or a height and a width, such as 24x32."
        )
    return Size(*sides)


def _middle(sizes: Counter[Size]) -> Size:
    """The size of the median image by area: the commonest, where most images share one."""
    ordered = sorted(sizes, key=lambda size: (size.height * size.width, size))
    reached = np.cumsum([sizes[size] for size in ordered])
    return ordered[int(np.searchsorted(reached, sizes.total() / 2))]


def square(length: int) -> tuple[int, int, int] | None:
    """The shape of a square grey or colour image of so many numbers. No length fits both."""
    for channels in (1, 3):
        side = isqrt(length // channels)
        if side > 1 and side * side * channels == length:
            return side, side, channels
    return None


def channels_last(array: NDArray[Any], source: object) -> NDArray[Any]:
    """A view of images as (count, height, width, channels)."""
    if array.dtype.kind not in "buif":
        raise InputError(f"{source} holds {array.dtype} values. Save the pixels as numbers.")
    if not array.size:
        raise InputError(f"{source} holds no images. Add some, or remove it.")
    if array.ndim == 2 and (shape := square(array.shape[1])):
        return array.reshape(-1, *shape)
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


def convert(
    arrays: Mapping[str, NDArray[Any]], conversion: Conversion, source: object, notes: list[str]
) -> dict[str, NDArray[np.uint8]]:
    """Each split's (count, height, width, channels) as bytes, all on one scale and at one size."""
    sizes: Counter[Size] = Counter()
    for array in arrays.values():
        sizes[Size(*array.shape[1:3])] += len(array)
    size = conversion.size_for(sizes, notes)
    colour = not conversion.grey and any(array.shape[3] > 2 for array in arrays.values())
    shape = (*size, 3 if colour else 1)
    check_pixels(sizes.total(), shape, source)
    low, high = _range(list(arrays.values()), source, notes)
    converted = {}
    for split, array in arrays.items():
        if array.dtype == np.uint8 and array.shape[1:] == shape and high == 255:
            converted[split] = array
            continue
        converted[split] = images = np.empty((len(array), *shape), np.uint8)
        step = max(1, 1_000_000 // array[0].size)
        for start in range(0, len(array), step):
            block = array[start : start + step].astype(np.float32)
            block = np.rint((block - low) * (255 / (high - low))).clip(0, 255).astype(np.uint8)
            images[start : start + step] = _fit(block, shape)
    if colour and all(is_grey(image) for images in converted.values() for image in images):
        notes.append("Kept one channel, since all three are the same.")
        return {split: images[..., :1] for split, images in converted.items()}
    return converted


def is_grey(image: NDArray[np.uint8]) -> bool:
    return image.shape[2] == 1 or bool((image[..., 1:] == image[..., :1]).all())


def _fit(block: NDArray[np.uint8], shape: tuple[int, ...]) -> NDArray[np.uint8]:
    if block.shape[1:] == shape:
        return block
    images = map(Image.fromarray, block[..., 0] if block.shape[3] == 1 else block)
    return np.stack([fitted(image, Size(*shape[:2]), grey=shape[2] == 1) for image in images])


def _range(arrays: list[NDArray[Any]], source: object, notes: list[str]) -> tuple[float, float]:
    """The values that stand for black and white."""
    extremes = np.array([(array.min(), array.max()) for array in arrays], float)
    if not np.isfinite(extremes).all():
        raise InputError(f"{source} has pixels that are NaN or infinite. Replace them.")
    least, most = extremes.min(), extremes.max()
    for low, high in RANGES:
        slack = (high - low) / 510  # rounds to the same byte
        if low - slack <= least and most <= high + slack and (high < 65535 or least >= 0):
            if high != 255:
                notes.append(f"Read pixels as running from {low} (black) to {high} (white).")
            return low, high
    raise InputError(
        f"{source} has pixels from {least:g} to {most:g}, so black and white are unknown. "
        "Save them unnormalised: from 0 to 255, from 0 to 1, or from -1 to 1."
    )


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
            f"{source} has labels that are neither words nor whole numbers. Give each image a class."
        )
    return [names[position] for position in positions.tolist()]
