"""Making one picture look like the images that a model was trained on."""

from collections import Counter
from collections.abc import Mapping
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mnistsearch.core.errors import InputError
from mnistsearch.datasets import framing
from mnistsearch.datasets.images import Picture, Size, fitted, image_size, read_pixels

#: Plain JSON, kept beside exported models: `version`, `height`, `width`, `channels`, and the usual
#: grey levels of `background` and `ink`, both None unless the training images share a background.
#: Version 2 adds the `frame` of those that are also framed alike, and the files' `encoding`.
type Preparation = dict[str, Any]
VERSION = 2

#: For a background to be shared: the share of training images that are all light on dark or all
#: dark on light, and the share whose border is plain. In tiny images the subject often touches it.
AGREEING, PLAIN = 0.97, 2 / 3
#: Grey levels this close count as the same, and this far apart as another background.
NEAR, FAR = 16, 64
#: A subject is looked for in a copy whose longer side is between these.
LEAST_SIDE, MOST_SIDE = 96, 768


def preparation_for(images: NDArray[np.uint8]) -> Preparation:
    _, height, width, channels = images.shape
    sample = _sample(images)
    backgrounds, inks, plain = _levels(sample)
    dark = np.mean(backgrounds < inks)
    background, ink = round(float(np.median(backgrounds))), round(float(np.median(inks)))
    shared = max(dark, 1 - dark) >= AGREEING and plain.mean() >= PLAIN
    shared &= abs(background - ink) > NEAR and channels in (1, 3)
    frame = framing.frame_for((sample - background) / (ink - background)) if shared else None
    return {
        "version": VERSION,
        "height": height,
        "width": width,
        "channels": channels,
        "background": background if shared else None,
        "ink": ink if shared else None,
        **({"frame": frame} if frame else {}),
    }


def prepare_image(
    path: Picture, preparation: Mapping[str, Any]
) -> tuple[NDArray[np.uint8], list[str]]:
    """A picture's pixels (height, width, channels) as training had them, and what was done to them.

    In place of a file's path it takes an array or a Pillow image.
    """
    if preparation.get("version", VERSION) > VERSION:
        raise InputError(
            f"the model's image preparation has format {preparation['version']}, and this "
            f"release reads up to {VERSION}. Upgrade mnistsearch."
        )
    size, channels = Size(preparation["height"], preparation["width"]), preparation["channels"]
    original = image_size(path)
    notes = [] if original == size else [f"Resized from {original} to {size}."]
    pixels = read_pixels(path, size, channels, preparation.get("encoding"))
    if preparation.get("background") is None:
        return pixels, notes
    background, ink = preparation["background"], preparation["ink"]
    pixels, more = _match_background(pixels, background, ink)
    if frame := preparation.get("frame"):
        inks = (pixels.mean(axis=2) - background) / (ink - background)
        # A solid subject may be faint but for a highlight, so its silhouette is tried too.
        views = [inks] if frame["stroke"] else [inks, 1.0 * (inks > framing.PLAIN / 2)]
        if not any(framing.is_framed(view, frame, shrunk=original != size) for view in views):
            if reframed := _reframed(path, original, preparation):
                return reframed
            more.append("Not framed: no one subject stands out on a plain background.")
    return pixels, notes + more


def prepare_arrays(
    images: NDArray[np.uint8], preparation: Mapping[str, Any]
) -> tuple[NDArray[np.uint8], list[str]]:
    """Bytes of the training shape stay as they are, unless most have another background."""
    usual = preparation.get("background")
    if usual is None or abs(np.median(_levels(_sample(images))[0]) - usual) <= FAR:
        return images, []
    scaled = {**preparation, "encoding": None}
    prepared, notes = zip(*(prepare_image(image, scaled) for image in images), strict=True)
    return np.stack(prepared), [note for note, _ in Counter(chain(*notes)).most_common(1)]


def _reframed(
    picture: Picture, original: Size, preparation: Mapping[str, Any]
) -> tuple[NDArray[np.uint8], list[str]] | None:
    from mnistsearch.datasets.subjects import find_subject  # SciPy is slow to import

    size, channels = Size(preparation["height"], preparation["width"]), preparation["channels"]
    background, ink, frame = (preparation[key] for key in ("background", "ink", "frame"))
    zoom = min(max(max(original), LEAST_SIDE), MOST_SIDE) / max(original)
    working = Size(*(max(1, round(side * zoom)) for side in original))
    page = read_pixels(picture, None, channels, preparation.get("encoding"), least=min(working))
    page = fitted(page, working)
    grey = page.mean(axis=2, dtype=np.float32)
    least = zoom * max(size) * frame["extent"] / 2
    if not (subject := find_subject(np.rint(grey).astype(np.uint8), not frame["stroke"], least)):
        return None
    # Lightness alone is mapped, so that red ink stays red.
    tints = (page[subject.box] - grey[subject.box][..., None]) * (subject.ink[..., None] > 0.25)
    layers = framing.framed(np.dstack([subject.ink, tints]), size, frame)
    levels = background + (ink - background) * layers[..., :1] / layers[..., 0].max()
    notes = [f"Cropped to its subject and centred at {size}, as the training images are."]
    if subject.dark != (ink < background):
        notes.append(_inverted(ink - background))
    return np.rint((levels + layers[..., 1:]).clip(0, 255)).astype(np.uint8), notes


def _inverted(usual_contrast: int) -> str:
    usual, opposite = ("light on dark", "dark on light")[:: 1 if usual_contrast > 0 else -1]
    return f"Inverted: it is {opposite}, and the training images are {usual}."


def _match_background(
    pixels: NDArray[np.uint8], usual_background: int, usual_ink: int
) -> tuple[NDArray[np.uint8], list[str]]:
    # Levels are totals over the channels, which are exact, so that C can give the same bytes.
    channels = pixels.shape[2]
    totals = pixels.sum(axis=2, dtype=np.float64)
    background, ink, _ = (float(level[0]) for level in _levels(totals[None]))
    if abs(background - channels * usual_background) <= channels * FAR:
        return pixels, []
    usual_contrast = usual_ink - usual_background
    if (ink - background) * usual_contrast >= 0:
        return pixels, [
            f"Left as it is, but its background is at grey level {background / channels:.0f} and "
            f"that of the training images at {usual_background}: the answer may be wrong."
        ]
    # Lightness alone is inverted, so that red ink stays red.
    levels = pixels.astype(np.float64)
    levels += 255 - levels.max(axis=2, keepdims=True) - levels.min(axis=2, keepdims=True)
    background, contrast = 255 * channels - background, background - ink
    notes = [_inverted(usual_contrast)]
    tinted = abs(background - channels * usual_background) > channels * NEAR
    faint = contrast / (channels * usual_contrast) < 0.5
    if (tinted or faint) and abs(contrast) > channels * NEAR:
        levels = usual_background + (channels * levels - background) * usual_contrast / contrast
        notes.append("Stretched its contrast to that of the training images.")
    return np.rint(levels.clip(0, 255)).astype(np.uint8), notes


def _sample(images: NDArray[np.uint8]) -> NDArray[np.float32]:
    return images[:: max(1, len(images) // 1000)].mean(axis=3, dtype=np.float32)


def _levels(images: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any], NDArray[np.bool_]]:
    """For each grey image: its border's level, the level furthest from it, and if it is plain."""
    edge = np.ones(images.shape[1:], bool)
    edge[1:-1, 1:-1] = False
    borders = images[:, edge]
    backgrounds = np.median(borders, axis=1)
    darkest, lightest = images.min(axis=(1, 2)), images.max(axis=(1, 2))
    inks = np.where(lightest - backgrounds > backgrounds - darkest, lightest, darkest)
    return backgrounds, inks, np.median(abs(borders - backgrounds[:, None]), axis=1) <= NEAR
