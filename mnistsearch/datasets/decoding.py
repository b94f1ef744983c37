"""A file, an array or a Pillow image to the values that it holds, at their full depth."""

import math
import re
import sys
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from os import PathLike
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageFile, ImageOps, TiffImagePlugin

from mnistsearch.core.errors import InputError
from mnistsearch.datasets.files import File, file_at
from mnistsearch.datasets.limits import MAX_CHANNELS, check_image, check_stored, too_large
from mnistsearch.datasets.readers import rows

FORMATS = ("PNG", "JPEG", "BMP", "GIF", "TIFF", "WEBP", "PPM", "AVIF")
TIFF_STARTS = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
#: Pillow's names for colour of 16 bits, of which it keeps the high byte.
DEEP_COLOUR = re.compile(r"(RGB[AX]?;16)([BLN])")

type Picture = str | PathLike[str] | File | NDArray[Any] | Image.Image


class Size(NamedTuple):
    height: int
    width: int

    def __str__(self) -> str:
        return f"{self.height}x{self.width}"


class Decoded(NamedTuple):
    #: (height, width, channels), of any type of number.
    values: NDArray[Any]
    #: (height, width), if any pixel is transparent.
    alpha: NDArray[np.uint8] | None = None


class Header(NamedTuple):
    #: As it is shown.
    size: Size
    #: Whether it may hold more than bytes, and whether it may be transparent.
    deep: bool
    transparent: bool


class Unreadable(InputError):
    """One image file is damaged, or is not an image."""

    def __init__(self, message: str, cause: str = "") -> None:
        super().__init__(message)
        self.cause = cause


def name_of(picture: Picture) -> str:
    if isinstance(picture, np.ndarray):
        return "the array"
    if isinstance(picture, Image.Image):
        return str(getattr(picture, "filename", "") or "the image")
    return str(picture)


def header_of(picture: Picture) -> Header:
    with _opened(picture) as image:
        if isinstance(image, np.ndarray):
            height, width, channels = _channels_last(image, picture).shape
            return Header(Size(height, width), image.dtype != np.uint8, channels == 4)
        turned = "exif" in image.info and image.getexif().get(ExifTags.Base.Orientation, 1) > 4
        size = Size(*image.size) if turned else Size(image.height, image.width)
        deep = _is_deep(image) or bool(_low_bytes(image))
        return Header(size, deep, image.has_transparency_data)


def decode(picture: Picture, channels: int | None = None, least: int | None = None) -> Decoded:
    """Where the model's `channels` are known, they tell whether the last is transparency.

    A large JPEG decodes at a fraction of its size, with no side under `least`.
    """
    with _opened(picture) as image:
        if isinstance(image, np.ndarray):
            values = _channels_last(image, picture)
            clear = values.shape[2] == 4 and (channels in (1, 3) or is_alpha(values[..., 3]))
        else:
            values = _values(image, picture, least)
            clear = values.shape[2] in (2, 4)
    if not clear or channels == values.shape[2]:
        return Decoded(values)
    alpha = values[..., -1]
    if alpha.dtype != np.uint8:
        opaque = next((top for top in (1, 255) if alpha.max() <= top), 65535)
        alpha = np.rint(np.nan_to_num(alpha / opaque).clip(0, 1) * 255).astype(np.uint8)
    return Decoded(values[..., :-1], alpha if alpha.min() < 255 else None)


def is_alpha(channel: NDArray[Any]) -> bool:
    """Whether an array's fourth channel is transparency: mostly clear or opaque."""
    top = float(channel.max())
    return top in (1, 255, 65535) and bool(np.mean((channel == 0) | (channel == top)) > 0.5)


def channels_first(shape: tuple[int, ...]) -> bool | None:
    """Whether one image of three axes has its channels first; None if it has them nowhere."""
    first, middle, last = shape
    if last in (1, 3) or first in (1, 3):
        return last not in (1, 3)
    if min(first, last) > MAX_CHANNELS:
        return None
    return first < last if first != middle or last > MAX_CHANNELS else False


def npy_header(file: IO[bytes], source: object) -> tuple[tuple[int, ...], np.dtype[Any]]:
    """The shape and type of a saved array, which is refused if it is pickled."""
    first = npy.read_magic(file) == (1, 0)
    shape, _, dtype = (npy.read_array_header_1_0 if first else npy.read_array_header_2_0)(file)
    if dtype.hasobject:
        raise InputError(
            f"{source} is pickled, and loading a pickle can run code. "
            "Save it as numbers, or as strings with astype(str)."
        )
    return shape, dtype


def _channels_last(array: NDArray[Any], picture: Picture) -> NDArray[Any]:
    array = array[0] if array.ndim == 4 and len(array) == 1 else array
    array = array[..., None] if array.ndim == 2 else array
    first = channels_first(array.shape) if array.ndim == 3 and array.size else None
    if first is None or array.dtype.kind not in "buif":
        raise Unreadable(
            f"{name_of(picture)} holds {array.dtype} values of shape {array.shape}, which is not "
            "one image. Give numbers of shape (height, width), with or without channels.",
            "not one image",
        )
    return array.transpose(1, 2, 0) if first else array


def _is_deep(image: Image.Image) -> bool:
    return image.mode[0] in "IF"


def _values(image: Image.Image, picture: Picture, least: int | None) -> NDArray[Any]:
    if image is picture:  # the caller's own, which stays as it is
        image = ImageOps.exif_transpose(image)
    else:
        low_tiles = _low_bytes(image)
        if least:
            image.draft(None, (least, least))
        ImageOps.exif_transpose(image, in_place=True)
        if low_tiles:
            with _opened(picture) as low:
                assert isinstance(low, ImageFile.ImageFile)
                low.tile = low_tiles
                ImageOps.exif_transpose(low, in_place=True)
                return np.asarray(image).astype(np.uint16) << 8 | np.asarray(low)
    if not _is_deep(image):
        mode = "L" if image.mode in ("1", "L", "LA", "La") else "RGB"
        mode += "A" * image.has_transparency_data
        image = image if image.mode == mode else image.convert(mode)
    return np.atleast_3d(np.asarray(image))


def _low_bytes(image: Image.Image) -> list[Any]:
    """For colour of 16 bits: the tiles with their byte order reversed, which read the low byte."""
    tiles = []
    for tile in getattr(image, "tile", ()):
        mode, *others = tile.args if isinstance(tile.args, tuple) else [tile.args]
        if match := DEEP_COLOUR.fullmatch(str(mode)):
            big = match[2] == "B" or (match[2] == "N" and sys.byteorder == "big")
            mode = match[1] + ("L" if big else "B")
            tiles.append(tile._replace(args=(mode, *others) if others else mode))
    return tiles


def _read(file: IO[bytes], name: str, stack: ExitStack) -> Image.Image | NDArray[Any]:
    start = file.read(6)
    file.seek(0)
    if start == npy.MAGIC_PREFIX:
        shape, dtype = npy_header(file, name)
        check_stored(math.prod(shape) * dtype.itemsize, name)
        file.seek(0)
        return npy.read_array(file)
    try:
        image = stack.enter_context(Image.open(file, formats=FORMATS))
    except Image.UnidentifiedImageError:
        if not start.startswith(TIFF_STARTS):
            raise
        return _tiff(file, name)
    check_image(image.height, image.width, name)
    if isinstance(image, TiffImagePlugin.TiffImageFile) and not _is_deep(image):
        # Pillow takes signed bytes for unsigned ones, and drops channels that are not colour.
        tags = image.tag_v2
        signed = tags.get(TiffImagePlugin.SAMPLEFORMAT, (1,))[0] != 1
        deep_planes = tags.get(TiffImagePlugin.PLANAR_CONFIGURATION) == 2 and 16 in tags[258]
        if signed or deep_planes or 0 in tags.get(TiffImagePlugin.EXTRASAMPLES, ()):
            return _tiff(file, name)
    return image


def _frame(file: File) -> NDArray[Any]:
    """A CSV file with a line for each row of one image, as thermal cameras export them."""
    try:
        with rows.open_table(file, []) as table:
            values = np.array([list(map(rows.number, cells)) for _, cells in table.rows])
    except rows.NotATable as error:
        raise Unreadable(str(error), "not a table of pixels") from error
    if len(values) < 2 or np.isnan(values).all(axis=0).any():
        raise ValueError("it does not have a line of numbers for each row of one image")
    return values[:, 1:] if table.header and not table.header[0] else values  # pandas's index


def _tiff(file: IO[bytes], name: str) -> NDArray[Any]:
    """The kinds that instruments write and Pillow does not read: doubles, and many channels."""
    import tifffile

    file.seek(0)
    with tifffile.TiffFile(file, name="image.tif") as tiff:
        page = tiff.pages.first
        check_image(page.imagelength, page.imagewidth, name)
        check_stored(page.nbytes, name)
        return page.asarray()


@contextmanager
def _opened(picture: Picture) -> Iterator[Image.Image | NDArray[Any]]:
    name = name_of(picture)
    try:
        # Pillow warns of large images, which have their own limit here, and of odd metadata.
        with warnings.catch_warnings(action="ignore"), ExitStack() as stack:
            if isinstance(picture, np.ndarray | Image.Image):
                yield picture
            else:
                file = picture if isinstance(picture, File) else file_at(Path(picture))
                text = file.ends(*rows.SUFFIXES)
                yield _frame(file) if text else _read(stack.enter_context(file.open()), name, stack)
    except Image.DecompressionBombError:
        raise too_large(name) from None
    except Image.UnidentifiedImageError:
        raise Unreadable(
            f"{name} is corrupt, or not a PNG, JPEG, BMP, GIF, TIFF, WebP, AVIF or PPM image. "
            "Replace or remove it.",
            "not an image",
        ) from None
    except (InputError, MemoryError):
        raise
    except Exception as error:  # the parsers raise nearly every kind on a damaged file
        if isinstance(error, OSError) and error.errno:
            cause = str(error.strerror)
            raise Unreadable(f"cannot read {name}: {cause}. Check the path.", cause) from error
        cause = " ".join(str(error).split())
        raise Unreadable(f"{name} is corrupt ({cause}). Replace or remove it.", cause) from error
