"""Making one image file look like the images that a model was trained on."""

from collections.abc import Mapping
from os import PathLike
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mnistsearch.core.errors import InputError
from mnistsearch.datasets.images import Size, image_size, read_image

#: Plain JSON, kept beside exported models: `version`, `height`, `width`, `channels`, and the usual
#: grey levels of `background` and `ink`, both None unless the training images share a background.
type Preparation = dict[str, Any]
VERSION = 1

#: For a background to be shared: the share of training images that are all light on dark or all
#: dark on light, and the share whose border is plain. In tiny images the subject often touches it.
AGREEING, PLAIN = 0.97, 2 / 3
#: Grey levels this close count as the same, and this far apart as another background.
NEAR, FAR = 16, 64


def preparation_for(images: NDArray[np.uint8]) -> Preparation:
    count, height, width, channels = images.shape
    sample = images[:: max(1, count // 1000)].mean(axis=3, dtype=np.float32)
    backgrounds, inks, plain = _levels(sample)
    dark = np.mean(backgrounds < inks)
    background, ink = round(float(np.median(backgrounds))), round(float(np.median(inks)))
    shared = max(dark, 1 - dark) >= AGREEING and plain.mean() >= PLAIN
    shared &= abs(background - ink) > NEAR
    return {
        "version": VERSION,
        "height": height,
        "width": width,
        "channels": channels,
        "background": background if shared else None,
        "ink": ink if shared else None,
    }


def prepare_image(
    path: str | PathLike[str], preparation: Mapping[str, Any]
) -> tuple[NDArray[np.uint8], list[str]]:
    """A file's pixels (height, width, channels) as training had them, and what was done to them."""
    if preparation.get("version", VERSION) > VERSION:
        raise InputError(
            f"the model's image preparation has format {preparation['version']}, and this "
            f"release reads up to {VERSION}. Upgrade mnistsearch."
        )
    size, channels = Size(preparation["height"], preparation["width"]), preparation["channels"]
    original = image_size(path)
    notes = [] if original == size else [f"Resized from {original} to {size}."]
    pixels = np.broadcast_to(read_image(path, size, grey=channels == 1), (*size, channels)).copy()
    if preparation.get("background") is None:
        return pixels, notes
    pixels, more = _match_background(pixels, preparation["background"], preparation["ink"])
    return pixels, notes + more


def _match_background(
    pixels: NDArray[np.uint8], usual_background: int, usual_ink: int
) -> tuple[NDArray[np.uint8], list[str]]:
    background, ink, _ = (float(level[0]) for level in _levels(pixels.mean(axis=2)[None]))
    if abs(background - usual_background) <= FAR:
        return pixels, []
    usual_contrast = usual_ink - usual_background
    usual, opposite = ("light on dark", "dark on light")[:: 1 if usual_contrast > 0 else -1]
    if (ink - background) * usual_contrast >= 0:
        return pixels, [
            f"Left as it is, but its background is at grey level {background:.0f} and that of "
            f"the training images at {usual_background}: the answer may be wrong."
        ]
    # Lightness alone is inverted, so that red ink stays red.
    levels = pixels.astype(np.float64)
    levels += 255 - levels.max(axis=2, keepdims=True) - levels.min(axis=2, keepdims=True)
    background, contrast = 255 - background, background - ink
    notes = [f"Inverted: it is {opposite}, and the training images are {usual}."]
    dull = abs(background - usual_background) > NEAR or contrast / usual_contrast < 0.5
    if dull and abs(contrast) > NEAR:
        levels = usual_background + (levels - background) * usual_contrast / contrast
        notes.append("Stretched its contrast to that of the training images.")
    return np.rint(levels.clip(0, 255)).astype(np.uint8), notes


def _levels(images: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any], NDArray[np.bool_]]:
    """For each grey image: its border's level, the level furthest from it, and if it is plain."""
    edge = np.ones(images.shape[1:], bool)
    edge[1:-1, 1:-1] = False
    borders = images[:, edge]
    backgrounds = np.median(borders, axis=1)
    darkest, lightest = images.min(axis=(1, 2)), images.max(axis=(1, 2))
    inks = np.where(lightest - backgrounds > backgrounds - darkest, lightest, darkest)
    return backgrounds, inks, np.median(abs(borders - backgrounds[:, None]), axis=1) <= NEAR
