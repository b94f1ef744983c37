"""How the training images frame their subject, and framing the ink of a new picture the same way.

Ink is an array from 0, for the background, to 1. Lengths in a frame are shares of the image's side.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from mnistsearch.datasets.images import Size

Array = NDArray[Any]
#: Plain JSON: the `extent` of the subject's box; the `centre` (y, x) of its mass or of its box, as
#: `by` says; the width of its `stroke`, which is None for solid subjects; and the `tolerance` of
#: the extent and of the centre.
type Frame = dict[str, Any]

#: The share of an image's strongest ink that counts towards its box.
VISIBLE = 0.3
#: Images are framed alike if this share have an extent and a centre this close to the usual.
ALIKE, CLOSE = 0.9, (0.06, 0.04)
#: The share of the training images that the tolerance takes in, and that `is_framed` must accept.
TOLERATED, ACCEPTED = 0.995, 0.95
#: The most pixels that a frame is taken from.
SAMPLE = 2**22
#: A subject is a drawing if its strokes are thinner than this share of its extent.
DRAWN = 0.22
#: Strokes thinner than this share of the usual are thickened.
THIN = 0.6
#: The most ink that the corners of a plain background have.
PLAIN = 0.1


class Measures(NamedTuple):
    """Of each image, in pixels. The box's corners and the centre of mass are (y, x)."""

    start: Array
    end: Array
    mass: Array
    stroke: Array

    def extent(self, size: Size) -> Array:
        return ((self.end - self.start) / size).max(axis=1)

    def centre(self, by: str) -> Array:
        return self.mass if by == "mass" else (self.start + self.end) / 2


def measure(inks: Array) -> Measures:
    inks = inks / np.maximum(inks.max(axis=(1, 2), keepdims=True), 1e-6)
    inks = np.where(inks >= VISIBLE, inks, 0)
    profiles = inks.sum(axis=2), inks.sum(axis=1)
    area = np.maximum(profiles[0].sum(axis=1), 1e-6)
    down, across = np.gradient(np.pad(inks, ((0, 0), (2, 2), (2, 2))), axis=(1, 2))
    outline = np.maximum(np.hypot(down, across).sum(axis=(1, 2)), 1e-6)
    return Measures(
        np.column_stack([(each > 0).argmax(axis=1) for each in profiles]),
        np.column_stack([each.shape[1] - (each > 0)[:, ::-1].argmax(axis=1) for each in profiles]),
        np.column_stack([each @ (np.arange(each.shape[1]) + 0.5) / area for each in profiles]),
        2 * area / outline,
    )


def frame_for(inks: Array) -> Frame | None:
    """None unless the images are framed alike."""
    inks = inks[:: 1 + inks.size // SAMPLE]
    size, found = Size(*inks.shape[1:]), measure(inks)
    by = min(("mass", "box"), key=lambda by: found.centre(by).std(axis=0).sum())
    extent, stroke = np.median(found.extent(size)), np.median(found.stroke) / max(size)
    drawn = np.median(measure(inks >= VISIBLE / 2).stroke) < DRAWN * extent * max(size)
    frame: Frame = {
        "extent": round(float(extent), 3),
        "by": by,
        "centre": [round(float(at), 3) for at in np.median(found.centre(by), axis=0) / size],
        "stroke": round(float(stroke), 3) if drawn else None,
    }
    offsets = _offsets(found, size, frame)
    if np.mean((offsets <= CLOSE).all(axis=1)) < ALIKE:
        return None
    tolerance = np.maximum(np.quantile(offsets, TOLERATED, axis=0, method="higher"), CLOSE)
    frame["tolerance"] = [round(float(each) + 0.005, 2) for each in tolerance]
    accepted = [is_framed(ink, frame, shrunk=True) for ink in inks[:: 1 + len(inks) // 300]]
    return frame if np.mean(accepted) >= ACCEPTED else None


def is_framed(ink: Array, frame: Mapping[str, Any], shrunk: bool) -> bool:
    """Whether an image of the training size has its subject where the training images do.

    If it was `shrunk` to that size, its strokes must also have stayed thick enough.
    """
    size, found = Size(*ink.shape), measure(ink[None])
    faded = shrunk and found.stroke[0] * ink.max() < THIN * (frame["stroke"] or 0) * max(size)
    plain = np.median(abs(ink[:: max(1, size.height - 1), :: max(1, size.width - 1)])) < PLAIN
    return bool(plain and not faded and (_offsets(found, size, frame) <= frame["tolerance"]).all())


def framed(layers: Array, size: Size, frame: Mapping[str, Any]) -> Array:
    """A subject's ink, and any further layers of (height, width, layers), scaled and centred."""
    found = measure(layers[None, ..., 0])
    span = max(size) * found.extent(size)[0]
    usual = (frame["stroke"] or 0) / frame["extent"]
    if found.stroke[0] < THIN * usual * span:
        layers = _thickened(layers, (usual * span - found.stroke[0]) / (1 - usual) / 2)
        found = measure(layers[None, ..., 0])
    sides = np.array(size) * found.extent(size)[0] / frame["extent"]
    margin = int(sides.max()) + 1
    top, left = found.centre(frame["by"])[0] - sides * frame["centre"] + margin
    window = left, top, left + sides[1], top + sides[0]
    planes = (
        Image.fromarray(np.pad(plane, margin).astype(np.float32))
        for plane in layers.transpose(2, 0, 1)
    )
    resized = (each.resize(size[::-1], Image.Resampling.HAMMING, window) for each in planes)
    return np.dstack(list(map(np.asarray, resized)))


def _offsets(found: Measures, size: Size, frame: Mapping[str, Any]) -> Array:
    """How far each image's extent and centre are from the frame's."""
    centres = abs(found.centre(frame["by"]) / size - frame["centre"]).max(axis=1)
    return np.column_stack([abs(found.extent(size) - frame["extent"]), centres])


def _thickened(layers: Array, radius: float) -> Array:
    from scipy import ndimage

    margin = int(radius) + 2
    layers = np.pad(layers, ((margin, margin), (margin, margin), (0, 0)))
    distances, nearest = ndimage.distance_transform_edt(layers[..., 0] < 0.5, return_indices=True)
    solid = layers[*nearest]
    return solid / solid[..., :1] * (radius + 1 - distances).clip(0, 1)[..., None]
