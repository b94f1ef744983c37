"""Arrays of any usual layout and type, to bytes at the size to train at."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mnistsearch.core.errors import InputError
from mnistsearch.datasets.decoding import channels_first, decode, is_alpha
from mnistsearch.datasets.found import Found
from mnistsearch.datasets.images import Size, fitted, is_grey, laid_on, settle_background
from mnistsearch.datasets.limits import MAX_CHANNELS, check_image, check_pixels
from mnistsearch.datasets.readers.split_names import training_split
from mnistsearch.datasets.scales import BLOCK, Encoding, settle_scale, to_bytes, usual_scale
from mnistsearch.datasets.sizes import Conversion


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
    if array.ndim == 4 and (first := channels_first(array.shape[1:])) is not None:
        return array.transpose(0, 2, 3, 1) if first else array
    raise InputError(
        f"{source} has the shape {array.shape}, which is not one of images. Save it as (count, "
        f"height, width), with up to {MAX_CHANNELS} channels after the count or at the end."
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
    sample = np.nan_to_num(images[:: max(1, images.size // BLOCK)].astype(float), False, 0, 0, 0)
    return sum(float(abs(np.diff(sample, axis=axis)).sum()) for axis in (1, 2))


def check_header(
    shape: tuple[int, ...], dtype: np.dtype[Any], conversion: Conversion, source: object
) -> None:
    """Refuse images from their array's header, before they are read."""
    blank = channels_last(np.broadcast_to(np.zeros((), dtype), shape), conversion.size, source, [])
    _target([blank[..., :3]], conversion, source, [])


def convert(found: Found, conversion: Conversion, source: object) -> Found:
    """Turn each part's (count, height, width, channels) to bytes, on one scale and at one size."""
    arrays = {split: part.images for split, part in found.parts.items()}
    clear = {split for split, array in arrays.items() if _has_alpha(array, conversion)}
    colours = {split: one[..., :3] if split in clear else one for split, one in arrays.items()}
    shape = _target(colours.values(), conversion, source, found.notes)
    if conversion.training:
        train = training_split(arrays, source)
        found.encoding = settle_scale(
            lambda step: _blocks(colours[train][::step]), len(arrays[train]), found.notes
        )
        scales = _scales(colours, found.encoding, source)
        _check_scales(scales, colours, train, source)
        if train in clear:
            drawings = (decode(image, 3) for image in arrays[train])
            found.encoding |= settle_background(drawings, scales[train], found.notes)
    else:
        found.encoding = dict(conversion.encoding or {})
        scales = _scales(colours, found.encoding, source)
    for split, array in arrays.items():
        arrays[split] = _bytes(array, scales[split] | found.encoding, split in clear, shape, source)
    colour = conversion.training and shape[2] == 3
    if colour and all(is_grey(image) for images in arrays.values() for image in images):
        found.notes.append("Kept one channel, since all three are the same.")
        arrays = {split: images[..., :1] for split, images in arrays.items()}
    found.parts = {key: part._replace(images=arrays[key]) for key, part in found.parts.items()}
    return found


def _has_alpha(array: NDArray[Any], conversion: Conversion) -> bool:
    if array.shape[3] != 4 or conversion.channels == 4:
        return False
    return conversion.channels == 3 or is_alpha(array[:: max(1, array.size // BLOCK), ..., 3])


def _blocks(array: NDArray[Any]) -> Iterator[NDArray[Any]]:
    step = max(1, BLOCK // array[0].size)
    return (array[start : start + step] for start in range(0, len(array), step))


def _target(
    arrays: Iterable[NDArray[Any]], conversion: Conversion, source: object, notes: list[str]
) -> tuple[int, int, int]:
    sizes: Counter[Size] = Counter()
    channels = 1
    for array in arrays:
        check_image(array.shape[1], array.shape[2], source)
        sizes[Size(*array.shape[1:3])] += len(array)
        channels = max(channels, array.shape[3])
    shape = (*conversion.size_for(sizes, notes), conversion.channels or channels)
    check_pixels(sizes.total(), shape, source)
    return shape


def _scales(
    arrays: dict[str, NDArray[Any]], encoding: Encoding, source: object
) -> dict[str, dict[str, Any]]:
    """Each split's scale: the settled one, or else the way that it stores eight bits."""
    return {
        split: dict(encoding) if "black" in encoding else usual_scale(array, source, split)
        for split, array in arrays.items()
    }


def _check_scales(
    scales: dict[str, dict[str, Any]], arrays: dict[str, NDArray[Any]], train: str, source: object
) -> None:
    for split, scale in scales.items():
        if scale != scales[train] and arrays[split].any():
            raise InputError(
                f"{source} has {split} pixels up to {scale['white'][0]:g} and {train} pixels up "
                f"to {scales[train]['white'][0]:g}. Save every split on the same scale."
            )


def _bytes(
    array: NDArray[Any], encoding: Encoding, clear: bool, shape: tuple[int, ...], source: object
) -> NDArray[np.uint8]:
    plain = (encoding["black"], encoding["white"]) == ([0], [255])
    if plain and array.dtype == np.uint8 and array.shape[1:] == shape:
        return array
    images = np.empty((len(array), *shape), np.uint8)
    start = 0
    for block in _blocks(array):
        if clear:
            pixels: Any = [laid_on(decode(image, 3), encoding, source) for image in block]
        else:
            pixels = to_bytes(block, encoding, source)
        if pixels[0].shape != shape:
            pixels = [fitted(one, Size(*shape[:2]), shape[2], source) for one in pixels]
        images[start : (start := start + len(block))] = pixels
    return images
