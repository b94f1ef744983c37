"""Calibrated probabilities, and the test for unknown input, of a model exported by mnistsearch.

This file needs NumPy alone, and is copied beside Keras and ONNX models:

    confidence = json.load(open("model.json"))["confidence"]
    probabilities(confidence, logits)
    is_unknown(confidence, images, logits)

`images` are bytes, shaped (count, height, width, channels), and `logits` are the model's output for
them. The test is in integers, and the C header works out the same ones.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

#: Places among the sums. Images with one channel lack the last.
LEVEL, BORDER, NEAR, FAR, ROWS, COLOUR = range(6)
#: Grey levels added to each mean before its logarithm, so that differences this small count little.
FLOOR = 4
#: The distance of a blank or of noise.
FURTHEST = 2**31 - 1


def probabilities(confidence: Mapping[str, Any], logits: Array) -> Array:
    logits = np.asarray(logits, np.float64)
    odds = np.exp((logits - logits.max(axis=1, keepdims=True)) / confidence["temperature"])
    return odds / odds.sum(axis=1, keepdims=True)


def is_unknown(confidence: Mapping[str, Any], images: Array, logits: Array) -> Array:
    return distances(confidence, sums_of(images), logits) > confidence["limit"]


def distances(confidence: Mapping[str, Any], sums: Array, logits: Array) -> Array:
    """Squared Mahalanobis distances from the answered classes, in sixteenths of a deviation.

    A lead over the second class that is shorter than usual counts as one more dimension.
    """
    means = np.array(confidence["means"])[np.argmax(logits, axis=1)]
    offsets = features(sums, int(np.prod(confidence["shape"]))) - means
    shortfall = np.maximum(confidence["usual_lead"] - leads(logits, confidence["steps"]), 0)
    whitened = offsets @ np.array(confidence["whitening"]).T
    parts = abs(np.column_stack([whitened, shortfall * confidence["lead_weight"]])) // 16
    blank, noise = contrast(sums) < confidence["flattest"], roughness(sums) > confidence["roughest"]
    return np.where(blank | noise, FURTHEST, (parts**2).sum(axis=1))


def sums_of(images: Array) -> Array:
    """For each image, the sums of its bytes and of those in its border, and of four differences.

    They are between neighbours in a row, bytes a quarter of a row apart, the totals of successive
    rows, and the channels of a pixel. Rows and channels wrap round.
    """
    _, height, width, channels = images.shape
    top, left, apart = lengths(height, width)
    pairs = [(1, 2), (apart, 2)] + [(1, 3)] * (channels > 1)
    parts = []
    for batch in np.array_split(images, min(len(images), 1 + images.size // 2**20)):
        pixels = batch.astype(np.int16)
        rows = pixels.sum(axis=(2, 3), dtype=np.int64)
        inner = pixels[:, top:-top, left:-left].sum(axis=(1, 2, 3), dtype=np.int64)
        near, far, *colour = (
            abs(pixels - np.roll(pixels, shift, axis)).sum(axis=(1, 2, 3), dtype=np.int64)
            for shift, axis in pairs
        )
        level, changes = rows.sum(axis=1), abs(np.diff(rows)).sum(axis=1)
        parts.append(np.column_stack([level, level - inner, near, far, changes, *colour]))
    return np.concatenate(parts)


def lengths(height: int, width: int) -> tuple[int, int, int]:
    """In pixels: the border's height and width, and the distance between far bytes."""
    return max(1, height // 8), max(1, width // 8), min(max(2, width // 4), width)


def features(sums: Array, image_bytes: int) -> Array:
    """Each fits a byte."""
    floor = np.int64(FLOOR * image_bytes)
    return logarithm(sums + floor) - logarithm(floor)


def contrast(sums: Array) -> Array:
    return sums[:, FAR] + sums[:, ROWS]


def roughness(sums: Array) -> Array:
    """About 0 for noise, whose neighbours differ as much as far pixels do; less for pictures."""
    return logarithm(sums[:, NEAR]) - logarithm(sums[:, FAR])


def leads(logits: Array, steps: float) -> Array:
    """How far the best class is ahead of the second, at `steps` to a logit, up to 255."""
    second, best = np.partition(np.asarray(logits, np.float32), -2, axis=1)[:, -2:].T
    return np.minimum((best - second) * np.float32(steps) + np.float32(0.5), 255).astype(np.int64)


def logarithm(values: Any) -> Array:
    """Rises by 32 with each doubling, and in a straight line between powers of two."""
    halvings = np.maximum(np.frexp(values)[1] - 6, 0)
    return 32 * halvings + (values >> halvings)
