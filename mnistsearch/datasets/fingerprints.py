"""Short vectors that change little when an image is shifted, relit, blurred or recompressed.

Two descriptions of an image are each reduced by linear discriminant analysis, which is fitted to
the set's own images against altered copies of them. What tells two images apart thus counts for
much, and what a second exposure would change counts for little.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

type Floats = NDArray[np.float32]

LENGTH = 96
#: The analysis sees so many images, and so many kinds of alteration.
SAMPLE, ALTERATIONS = 1024, 16
#: Larger images are first shrunk to this side.
SIDE = 32
#: About so many pixel values are floats at a time.
CHUNK = 1 << 21


class View(NamedTuple):
    """How an image is looked at. Shifts and the zoom are shares of its side."""

    down: float = 0.0
    across: float = 0.0
    zoom: float = 0.0
    blur: float = 1.0
    gamma: float = 1.0


def thumbnails(images: Floats, view: View) -> Floats:
    """Where light and colour lie, which the frames of a video share."""
    height, width = images.shape[2:]
    rows = _sampling(height, 12, view.down, view.zoom + 0.04, view.blur)
    columns = _sampling(width, 12, view.across, view.zoom + 0.04, view.blur)
    levels = _between(rows, images, columns).reshape(len(images), -1)
    levels -= levels.min(axis=1, keepdims=True)
    levels = np.log(levels + 0.3 * levels.mean(axis=1, keepdims=True) + 1)
    return _unit(levels - levels.mean(axis=1, keepdims=True))


def spectra(images: Floats, view: View) -> Floats:
    """The strength of the edges at each frequency, which a shift of any size leaves alone."""
    height, width = images.shape[2:]
    rows = _sampling(height, 24, view.down, 0.0, view.blur)
    columns = _sampling(width, 24, view.across, 0.0, view.blur)
    places, grey = np.arange(23), images.mean(axis=1)
    window = np.sin(np.pi / 2 * np.minimum(np.minimum(places + 1, 23 - places) / 4.8, 1)) ** 2
    waves = (window * np.exp(-2j * np.pi * np.outer(range(-8, 9), places) / 23)).astype("complex64")
    power = sum(
        abs(_between(waves @ down, grey, waves[8:] @ across)) ** 2
        for down, across in [
            (np.diff(rows, axis=0), columns[1:]),
            (rows[1:], np.diff(columns, axis=0)),
        ]
    )
    return _unit(np.sqrt(np.sqrt(power)).reshape(len(images), -1))


#: With each description, how far the covariance of its alterations is shrunk to a sphere.
SHRINKAGE: dict[object, float] = {thumbnails: 0.05, spectra: 0.5}


class Fingerprints:
    """One description, fitted to a sample of images of (count, height, width, channels)."""

    def __init__(self, describe: Callable[[Floats, View], Floats], sample: NDArray[np.uint8]):
        self._describe = describe
        images = np.concatenate([_shrunk(chunk) for chunk in _chunks(sample)])
        plain, rng, changes = describe(images, View()), np.random.default_rng(0), []
        step = 1 + len(images) // 300
        for turn in range(ALTERATIONS):
            low, high = (-0.06, -0.06, -0.03, 1, 0.8), (0.06, 0.06, 0.03, 1.3, 1.25)
            view, some = View(*rng.uniform(low, high).tolist()), slice(turn % step, None, step)
            changes.append(
                describe(np.power(images[some] / 255, view.gamma) * 255, view) - plain[some]
            )
        within = np.concatenate(changes)
        variances, axes = np.linalg.eigh(within.T @ within)
        whitening = axes / np.sqrt(abs(variances) + SHRINKAGE[describe] * variances.mean() + 1e-6)
        self._centre = plain.mean(axis=0)
        between = (plain - self._centre) @ whitening
        self._projection = whitening @ np.linalg.eigh(between.T @ between)[1][:, -LENGTH:]

    def of(self, images: NDArray[np.uint8]) -> Floats:
        described = (self._describe(_shrunk(chunk), View()) for chunk in _chunks(images))
        return np.concatenate([(each - self._centre) @ self._projection for each in described])


def _chunks(images: NDArray[np.uint8]) -> list[NDArray[np.uint8]]:
    return np.array_split(images, min(1 + images.size // CHUNK, len(images)))


def _shrunk(images: NDArray[np.uint8]) -> Floats:
    """As (count, channels, height, width)."""
    planes = images.transpose(0, 3, 1, 2).astype("float32", order="C")
    if planes.shape[1] > 3:
        planes = planes.mean(axis=1, keepdims=True)
    if max(planes.shape[2:]) <= SIDE:
        return planes
    rows, columns = (_sampling(side, min(side, SIDE)) for side in planes.shape[2:])
    return _between(rows, planes, columns).mT


def _sampling(
    length: int, count: int, shift: float = 0.0, margin: float = 0.0, blur: float = 1.0
) -> Floats:
    """The matrix that takes `count` Gaussian samples along an axis."""
    centres = (shift + margin + (1 - 2 * margin) * (np.arange(count) + 0.5) / count) * length - 0.5
    distances = np.arange(length) - centres.clip(0, length - 1)[:, None]
    weights = np.exp(-0.5 * (distances / max(0.45 * blur * length / count, 0.4)) ** 2)
    weights[weights < 1e-6] = 0  # products of tiny floats are very slow
    return (weights / weights.sum(axis=1, keepdims=True)).astype("float32")


def _between(rows: np.ndarray, planes: Floats, columns: np.ndarray) -> np.ndarray:
    """`rows @ planes @ columns.T`, transposed, as two large products."""
    return np.tensordot(np.tensordot(planes, columns, (-1, 1)), rows, (-2, 1))


def _unit(vectors: Floats) -> Floats:
    return vectors / (np.linalg.norm(vectors, axis=1, keepdims=True) + 1e-3)
