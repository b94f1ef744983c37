"""Runs of batches, made from the images' bytes and augmented on the device.

None of this depends on the architecture, so it compiles once for a whole search.
"""

import functools
import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from keras import ops

from mnistsearch.datasets.dataset import Split
from mnistsearch.training import backend
from mnistsearch.training.backend import Tensor
from searchspace import Recipe

#: A run of batches stays within this many steps, and about this many pixel values.
RUN_STEPS = 40
RUN_VALUES = 2**21
#: This many images of a batch share one random warp, so that a warp moves whole vectors.
LANES = 16
#: A bend is made of waves that turn by this many radians across the image.
WAVE = 8.4
#: A change of contrast leaves this grey level as it is.
PIVOT = 0.3


class Draw(NamedTuple):
    """The images of a run, and how they change. Each array starts with (steps, members)."""

    rows: np.ndarray
    warps: np.ndarray | None = None
    jitters: np.ndarray | None = None


class Batches:
    def __init__(self, split: Split, batch: int, gpu: bool = False):
        self.split, self.count, self._gpu = split, len(split), gpu
        self.batch = min(batch, self.count)
        self.shape = split.images.shape[1:]
        self.steps_per_epoch = self.count // self.batch
        longest = max(1, min(RUN_STEPS, RUN_VALUES // (self.batch * math.prod(self.shape))))
        self.run_steps = math.ceil(self.steps_per_epoch / math.ceil(self.steps_per_epoch / longest))
        self.groups = self.batch // math.gcd(self.batch, LANES)
        self._gather = backend.compiled(
            lambda x, at: _joined(self._floats)(backend.barrier(backend.rows(x, at)))
        )
        self._convert = backend.compiled(_joined(self._floats))
        self._warp = backend.compiled(_joined(self._warped))
        self._jitter = backend.compiled(_joined(self._jittered))
        self._compiled: set[tuple[object, ...]] = set()

    def epoch(self, orders: Sequence[np.ndarray]) -> list[tuple[np.ndarray, int]]:
        """For each run of an epoch, rows as (steps, members, batch) and how many steps count."""
        steps, run = self.steps_per_epoch, self.run_steps
        shape = math.ceil(steps / run), run, self.batch
        runs = np.stack([np.resize(order, shape) for order in orders], axis=2)
        return [(rows, min(run, steps - index * run)) for index, rows in enumerate(runs)]

    def augmented(
        self, rows: np.ndarray, recipes: Sequence[Recipe], rngs: Sequence[np.random.Generator]
    ) -> Draw:
        """Random changes by the first members' recipes. The other members get none."""
        steps, members, batch = rows.shape
        warps = jitters = None
        if any(recipe.warps for recipe in recipes):
            warps = np.tile(np.eye(2, 6, dtype="float32"), (steps, members, self.groups, 1, 1))
        if any(recipe.jitters for recipe in recipes):
            jitters = np.zeros((steps, members, 5 + self.shape[2], batch), "float32")
            jitters[:, :, 0] = jitters[:, :, 5:] = 1
        for at, (recipe, rng) in enumerate(zip(recipes, rngs, strict=True)):
            if warps is not None and recipe.warps:
                warps[:, at] = random_warps(recipe, (steps, self.groups), self.shape[:2], rng)
            if jitters is not None and recipe.jitters:
                jitters[:, at] = random_jitters(recipe, (steps, batch), self.shape[2], rng)
        return Draw(rows, warps, jitters)

    def pixels(self, draw: Draw) -> Tensor:
        """Floats as (steps, members, channels, height, width, batch)."""
        pixels = self.gathered(self.split, draw.rows)
        if draw.warps is not None:
            pixels = self._warp(pixels, draw.warps)
        return pixels if draw.jitters is None else self._jitter(pixels, draw.jitters)

    def gathered(self, split: Split, rows: np.ndarray) -> Tensor:
        """A GPU holds the split's bytes. A CPU is spared that second copy of them."""
        if self._gpu:
            return self._gather(_on_device(split), rows)
        return self._convert(split.images[rows].reshape(*rows.shape, -1))

    def compile_for(self, draw: Draw) -> None:
        """Compile what `pixels` needs for draws like this one, unless that is done."""
        if (kind := tuple(None if x is None else x.shape for x in draw)) not in self._compiled:
            self.pixels(draw)
            self._compiled.add(kind)

    def _floats(self, chosen: Tensor) -> Tensor:
        """From bytes of (steps, batch, values)."""
        height, width, channels = self.shape
        x = ops.transpose(
            ops.reshape(chosen, (-1, self.batch, height * width, channels)), (0, 3, 2, 1)
        )
        return ops.cast(ops.reshape(x, (-1, channels, height, width, self.batch)), "float32") * (
            1 / 255
        )

    def _warped(self, pixels: Tensor, warps: Tensor) -> Tensor:
        """Bilinear sampling; beyond the edge, the edge goes on."""
        steps, channels, height, width, batch = pixels.shape
        grids = np.meshgrid(_centred(height), _centred(width), range(self.groups), indexing="ij")
        y, x, group = (grid.reshape(height, -1) for grid in grids)
        waves = np.float32(WAVE / height) * y, np.float32(WAVE / width) * x
        corner, shares = 0, []
        for axis, length in enumerate((height, width)):
            terms = ops.unstack(
                backend.barrier(ops.tile(warps[:, :, axis], (1, width, 1))), axis=-1
            )
            fields = y, x, 1, *np.sin(waves), np.cos(waves[1 - axis])
            moves = (term[:, None] * field for term, field in zip(terms, fields, strict=True))
            at = sum(moves) + (length - 1) / 2
            at = ops.clip(at, 0.0, length - 1.0)
            before = ops.minimum(ops.floor(at), max(length - 2.0, 0.0))
            corner = corner * length + before
            shares.append(ops.reshape(backend.barrier(at - before), (steps, 1, -1, 1)))
        corner = backend.barrier(ops.cast(corner, "int32") * self.groups + group.astype("int32"))
        planes = ops.reshape(ops.arange(steps * channels, dtype="int32"), (steps, channels, 1))
        index = backend.barrier(
            planes * (height * width * self.groups) + ops.reshape(corner, (steps, 1, -1))
        )
        lanes = ops.reshape(pixels, (-1, batch // self.groups))
        down, across = self.groups * width * (height > 1), self.groups * (width > 1)

        def between(one: Tensor, other: Tensor, share: Tensor) -> Tensor:
            return (1 - share) * one + share * other

        rows = (
            between(
                backend.rows(lanes, index + at), backend.rows(lanes, index + at + across), shares[1]
            )
            for at in (0, down)
        )
        return ops.reshape(
            backend.barrier(between(next(rows), next(rows), shares[0])), pixels.shape
        )

    def _jittered(self, pixels: Tensor, jitters: Tensor) -> Tensor:
        """Change each image's colour and light, and paint a patch of it grey."""
        _, channels, height, width, _ = pixels.shape
        numbers = jitters[:, :, None, None]
        saturation, offset, down, across, reach = (numbers[:, at : at + 1] for at in range(5))
        if channels == 3:
            grey = ops.mean(pixels, axis=1, keepdims=True)
            pixels = saturation * pixels + (1 - saturation) * grey
        pixels = ops.clip(pixels * numbers[:, 5:] + offset, 0.0, 1.0)
        y, x = (_centred(height) / height)[:, None, None], (_centred(width) / width)[:, None]
        return ops.where(ops.maximum(ops.abs(down - y), ops.abs(across - x)) < reach, 0.5, pixels)


def random_jitters(
    recipe: Recipe, shape: tuple[int, ...], channels: int, rng: np.random.Generator
) -> np.ndarray:
    """(steps, numbers, batch): saturation, offset, a patch's centre and reach, and the gains."""
    draws = 2 * rng.random((5 + channels, *shape), "float32") - 1
    draws *= (changed := rng.random(shape) >= recipe.plain)
    (saturation, bright, contrast, down, across), tints = draws[:5], draws[5:] * (channels == 3)
    light, slope = np.exp(recipe.brightness * bright), np.exp(recipe.contrast * contrast)
    gains = light * slope * (1 + recipe.colour / 4 * tints)
    patch = down / 2, across / 2, recipe.cutout / 2 * changed
    numbers = 1 + recipe.colour * saturation, light * (1 - slope) * PIVOT, *patch, *gains
    return np.stack(numbers, axis=1, dtype="float32")


def random_warps(
    recipe: Recipe, shape: tuple[int, ...], size: tuple[int, ...], rng: np.random.Generator
) -> np.ndarray:
    """2x6 matrices from a pixel's (row, column, 1, and three waves) to its source.

    Rows and columns are counted from the centre.
    """
    turn, zoom, shear, down, across = rng.uniform(-1, 1, (5, *shape))
    bends = recipe.bend * rng.uniform(-1, 1, (7, *shape)) if recipe.bend else np.zeros((7, *shape))
    cos, sin = np.cos(np.radians(recipe.turn * turn)), np.sin(np.radians(recipe.turn * turn))
    scale, shear = 1 + recipe.zoom * zoom, recipe.shear * shear
    wide = scale * np.exp(3.5 * bends[6] / size[1])
    terms = (
        *(scale * cos, scale * sin, recipe.shift * down, *bends[:3]),
        *(wide * (shear * cos - sin), wide * (shear * sin + cos), recipe.shift * across),
        *bends[3:6],
    )
    warps = np.stack(terms, axis=-1).reshape(*shape, 2, 6).astype("float32")
    if recipe.plain:
        warps[rng.random(shape) < recipe.plain] = np.eye(2, 6)
    # These lose nothing of an image, so the plain ones get them too.
    for axis, name in enumerate(("vertical", "horizontal")):
        if recipe.flip in (name, "both"):
            warps[rng.random(shape) < 0.5, axis] *= -1
    if recipe.quarter_turns:
        warps[rng.random(shape) < 0.5] *= -1
        turned = (rng.random(shape) < 0.5) & (size[0] == size[1])
        warps[turned] = warps[turned][:, ::-1] * np.array([[1], [-1]], "float32")
    return warps


batches_of = functools.lru_cache(maxsize=4)(Batches)


@functools.lru_cache(maxsize=2)
def _on_device(split: Split) -> Tensor:
    return ops.convert_to_tensor(split.images.reshape(len(split), -1))


def _joined(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """Apply a function of steps to every member's steps."""

    def apply(*tensors: Tensor) -> Tensor:
        result = function(*(ops.reshape(x, (-1, *x.shape[2:])) for x in tensors))
        return ops.reshape(result, (*tensors[0].shape[:2], *result.shape[1:]))

    return apply


def _centred(length: int) -> np.ndarray:
    return np.arange(length, dtype="float32") - np.float32((length - 1) / 2)
