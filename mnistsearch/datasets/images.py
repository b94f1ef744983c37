"""One image to bytes. Loading a folder and predicting both go through `read_pixels`."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from mnistsearch.datasets.decoding import Decoded, Picture, Size, decode, header_of, name_of
from mnistsearch.datasets.scales import Encoding, to_bytes, wrong_channels

__all__ = ["Picture", "Size", "fitted", "image_size", "name_of", "read_pixels"]

#: The grey levels that transparent images may be laid on, the likeliest first.
BACKGROUNDS = {255: "white", 0: "black", 128: "grey", 64: "dark grey", 192: "light grey"}
#: Ink that is all closer than this to the background vanishes on it.
FAINT = 63


def image_size(picture: Picture) -> Size:
    """The size as it is shown, from a file's header alone."""
    return header_of(picture).size


def read_pixels(
    picture: Picture,
    size: Size | None = None,
    channels: int | None = None,
    encoding: Encoding | None = None,
    *,
    least: int | None = None,
) -> NDArray[np.uint8]:
    """(height, width, channels), at its own size and with its own channels unless others are given.

    A large JPEG decodes at a fraction of its size, with no side under `least`.
    """
    name = name_of(picture)
    pixels = laid_on(decode(picture, channels, 4 * max(size) if size else least), encoding, name)
    return fitted(pixels, size or Size(*pixels.shape[:2]), channels, name)


def laid_on(image: Decoded, encoding: Encoding | None, source: object) -> NDArray[np.uint8]:
    """Opaque bytes, on the encoding's scale and background, or else on ones that suit the image."""
    encoding = encoding or {}
    pixels = to_bytes(image.values, encoding, source)
    if image.alpha is None:
        return pixels
    if "background" not in encoding:
        encoding = settle_background([image], encoding, [])
    paper = Image.new("RGBA", image.alpha.shape[::-1], (*[encoding["background"]] * 3, 255))
    drawing = Image.fromarray(np.dstack([pixels, image.alpha])).convert("RGBA")
    return np.asarray(Image.alpha_composite(paper, drawing).convert("RGB"))


def fitted(
    pixels: NDArray[np.uint8], size: Size, channels: int | None = None, name: object = "the image"
) -> NDArray[np.uint8]:
    """Bytes of (height, width, channels) at another size, in grey or in colour if that is asked."""
    own = pixels.shape[2]
    channels = channels or own
    if channels not in (own, 1) and (own, channels) != (1, 3):
        raise wrong_channels(name, own, channels)
    if pixels.shape[:2] != size:
        planes = [pixels] if own == 3 else pixels.transpose(2, 0, 1)
        images = (
            Image.fromarray(one).resize(size[::-1], Image.Resampling.BILINEAR) for one in planes
        )
        pixels = np.dstack(list(map(np.asarray, images)))
    if channels == own:
        return pixels
    return _grey(pixels)[..., None] if channels == 1 else pixels.repeat(3, axis=2)


def is_grey(pixels: NDArray[np.uint8]) -> bool:
    return pixels.shape[2] == 1 or bool((pixels[..., 1:] == pixels[..., :1]).all())


def settle_background(
    images: Iterable[Decoded], scale: Encoding, notes: list[str]
) -> dict[str, int]:
    """The background on which the fewest of these images vanish, if any is transparent."""
    inks = []
    for values, alpha in images:
        if alpha is not None:
            ink = _grey(to_bytes(values, scale, "a transparent image"))[alpha > alpha.max() // 2]
            inks.append((ink.min(), ink.max()) if len(ink) else (0, 255))
    if not inks:
        return {}
    levels = np.array(inks, int)
    level = min(BACKGROUNDS, key=lambda paper: (abs(levels - paper).max(axis=1) < FAINT).sum())
    notes.append(f"Laid transparent images on {BACKGROUNDS[level]}.")
    return {"background": level}


def _grey(pixels: NDArray[np.uint8]) -> NDArray[np.uint8]:
    if pixels.shape[2] == 3:
        return np.asarray(Image.fromarray(pixels).convert("L"))
    return np.rint(pixels.mean(axis=2)).astype(np.uint8)
