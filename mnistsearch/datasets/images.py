"""One image file to pixels. Loading a folder and predicting both go through `read_image`."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from os import PathLike
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageOps

from mnistsearch.core.errors import InputError
from mnistsearch.datasets.limits import check_image, too_large

FORMATS = ("PNG", "JPEG", "BMP", "GIF", "TIFF", "WEBP", "PPM")
SUFFIXES = (
    *(".png", ".jpg", ".jpeg", ".jpe", ".jfif", ".bmp", ".gif"),
    *(".tif", ".tiff", ".webp", ".pbm", ".pgm", ".ppm"),
)
#: Ink that is all lighter than this would vanish on white.
PALE = 192


class Size(NamedTuple):
    height: int
    width: int

    def __str__(self) -> str:
        return f"{self.height}x{self.width}"


def image_size(path: str | PathLike[str]) -> Size:
    """The size as it is shown, from the header alone."""
    with _opened(path) as image:
        turned = "exif" in image.info and image.getexif().get(ExifTags.Base.Orientation, 1) > 4
        return Size(*image.size) if turned else Size(image.height, image.width)


def read_image(path: str | PathLike[str], size: Size, grey: bool) -> NDArray[np.uint8]:
    """(height, width, channels), with one channel if `grey` or if the file has no more."""
    with _opened(path) as image:
        image.draft(None, (4 * max(size), 4 * max(size)))  # a large JPEG decodes at a fraction
        ImageOps.exif_transpose(image, in_place=True)
        return fitted(image, size, grey)


def fitted(image: Image.Image, size: Size, grey: bool) -> NDArray[np.uint8]:
    image = _opaque(image).resize((size.width, size.height), Image.Resampling.BILINEAR)
    return np.atleast_3d(np.asarray(image.convert("L") if grey else image))


def is_grey(pixels: NDArray[np.uint8]) -> bool:
    return pixels.shape[2] == 1 or bool((pixels[..., 1:] == pixels[..., :1]).all())


def _opaque(image: Image.Image) -> Image.Image:
    """Any mode as L or RGB."""
    if image.mode.startswith("I"):  # Pillow's own conversion clips 16 bits where it should scale
        return Image.fromarray((np.asarray(image).clip(0, 65535) >> 8).astype(np.uint8))
    if image.mode == "F":
        levels = np.asarray(image)
        levels = levels * 255 if levels.max() <= 1 else levels
        return Image.fromarray(np.rint(levels.clip(0, 255)).astype(np.uint8))
    if image.has_transparency_data:
        image = image.convert("RGBA")
        ink = np.asarray(image.convert("L"))[np.asarray(image.getchannel("A")) > 0]
        paper = Image.new("RGBA", image.size, "black" if ink.min(initial=255) > PALE else "white")
        return Image.alpha_composite(paper, image).convert("RGB")
    if image.mode in ("L", "RGB"):
        return image
    return image.convert("L" if image.mode == "1" else "RGB")


@contextmanager
def _opened(path: str | PathLike[str]) -> Iterator[Image.Image]:
    try:
        # Pillow warns of large images, which have their own limit here, and of odd metadata.
        with warnings.catch_warnings(action="ignore"), Image.open(path, formats=FORMATS) as image:
            check_image(image.height, image.width, path)
            yield image
    except Image.DecompressionBombError:
        raise too_large(path) from None
    except Image.UnidentifiedImageError:
        raise InputError(
            f"{path} is corrupt, or not a PNG, JPEG, BMP, GIF, TIFF, WebP or PPM image. "
            "Replace or remove it."
        ) from None
    except (InputError, MemoryError):
        raise
    except Exception as error:  # Pillow's parsers raise nearly every kind on a damaged file
        if isinstance(error, OSError) and error.errno:
            raise InputError(f"cannot read {path}: {error.strerror}. Check the path.") from error
        raise InputError(f"{path} is corrupt ({error}). Replace or remove it.") from error
