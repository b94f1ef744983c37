"""Ways to spoil images, each at three strengths that follow the images' size."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageFilter

Images = NDArray[np.uint8]


@dataclass(frozen=True)
class Distortion:
    name: str
    description: str
    spoil: Callable[[Images, float, np.random.Generator], Images]
    strengths: tuple[float, ...]
    #: Formats a strength.
    label: str

    def apply(self, images: Images, strength: float) -> Images:
        """The same images are spoiled in the same way, so that models can be compared."""
        return self.spoil(images, strength, np.random.default_rng(0))


def distortions(height: int, width: int) -> tuple[Distortion, ...]:
    side = min(height, width)
    unit = max(1, round(side / 28))
    blurs = tuple(round(side / 28 * radius, 2) for radius in (0.5, 1, 1.5))
    shifts = (unit, 2 * unit, 4 * unit if side >= 16 else 3)
    return (
        Distortion("Blur", "Gaussian, by its deviation", _blur, blurs, "{:g} px"),
        Distortion("Tilt", "to the left or the right", _tilt, (10, 20, 30), "{:g}°"),
        Distortion("Shift", "up, down, left or right", _shift, shifts, "{:g} px"),
        Distortion("Noise", "Gaussian, as a share of white", _noise, (0.05, 0.1, 0.2), "{:.0%}"),
        Distortion("Occlusion", "a blank patch, by its area", _occlude, (0.05, 0.1, 0.2), "{:.0%}"),
    )


def _blur(images: Images, radius: float, rng: np.random.Generator) -> Images:
    blurred = np.empty_like(images)
    for i, channel in np.ndindex(len(images), images.shape[-1]):
        plane = Image.fromarray(images[i, ..., channel])
        blurred[i, ..., channel] = np.asarray(plane.filter(ImageFilter.GaussianBlur(radius)))
    return blurred


def _tilt(images: Images, degrees: float, rng: np.random.Generator) -> Images:
    angles = rng.choice([-degrees, degrees], len(images))
    return _move(images, angles, np.zeros((len(images), 2), int))


def _shift(images: Images, pixels: float, rng: np.random.Generator) -> Images:
    directions = rng.choice([(0, 1), (0, -1), (1, 0), (-1, 0)], len(images))
    return _move(images, np.zeros(len(images)), directions * int(pixels))


def _move(images: Images, angles: NDArray, offsets: NDArray) -> Images:
    moved, backgrounds = np.empty_like(images), _backgrounds(images)
    for i, channel in np.ndindex(backgrounds.shape):
        plane = Image.fromarray(images[i, ..., channel]).rotate(
            float(angles[i]),
            Image.Resampling.BILINEAR,
            translate=offsets[i].tolist(),
            fillcolor=int(backgrounds[i, channel]),
        )
        moved[i, ..., channel] = np.asarray(plane)
    return moved


def _noise(images: Images, deviation: float, rng: np.random.Generator) -> Images:
    noise = 255 * deviation * rng.standard_normal(images.shape, np.float32)
    return (images + noise).round().clip(0, 255).astype(np.uint8)


def _occlude(images: Images, area: float, rng: np.random.Generator) -> Images:
    covered = images.copy()
    room = np.array(images.shape[1:3])
    height, width = patch = np.maximum(1, np.round(room * area**0.5)).astype(int)
    for image, background in zip(covered, _backgrounds(images), strict=True):
        top, left = rng.integers(room - patch, endpoint=True)
        image[top : top + height, left : left + width] = background
    return covered


def _backgrounds(images: Images) -> Images:
    """The median colour of each image's border, which fills what a distortion uncovers."""
    edges = images[:, 0], images[:, -1], images[:, :, 0], images[:, :, -1]
    return np.median(np.concatenate(edges, axis=1), axis=1).astype(np.uint8)
