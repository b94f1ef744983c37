"""Sampled networks with random weights, as C. Speed and size hardly depend on the weights."""

import random
from typing import NamedTuple

import numpy as np

from mnistsearch.training import runtime

runtime.start()

from mnistsearch.export import c_source, flatbuffer  # noqa: E402
from mnistsearch.export.litert import Runner  # noqa: E402
from mnistsearch.export.lowering import lower  # noqa: E402
from mnistsearch.export.quantising import quantise  # noqa: E402
from mnistsearch.search.evolution import PriorChooser  # noqa: E402
from mnistsearch.training import keras_model  # noqa: E402
from searchspace import Architecture, Space, Task  # noqa: E402


class Exported(NamedTuple):
    architecture: Architecture
    task: Task
    tflite: bytes
    #: A dim image and one that saturates, with the scores of LiteRT's reference kernels.
    images: np.ndarray
    scores: np.ndarray

    def sources(self) -> dict[str, str]:
        names = tuple(f"class {number}" for number in range(self.task.classes))
        return c_source.model_files(self.tflite, self.architecture, names, "model")


def sampled(rng: random.Random, task: Task, params: int, family: str = "conv") -> Architecture:
    """A network of nearly this size, drawn as a search draws its first ones."""
    chooser = PriorChooser(rng, params, {"size": 1.0})
    return Space(params, (family,)).sample(chooser, task).architecture


def random_model(architecture: Architecture, task: Task, rng: np.random.Generator):
    model = keras_model.filled(architecture, task, None)
    for weight in model.weights:
        if "variance" in weight.name:
            weight.assign(rng.uniform(0.5, 2, weight.shape))
        else:
            inputs = np.prod(weight.shape[:-1]) if len(weight.shape) > 1 else 4
            weight.assign(rng.normal(0, 1.5 / np.sqrt(inputs), weight.shape))
    return model


def exported(architecture: Architecture, task: Task) -> Exported:
    rng = np.random.default_rng(0)
    images = (rng.integers(0, 256, (8, *task.shape)) * rng.random((8, 1, 1, 1))).astype(np.uint8)
    tflite = flatbuffer.write(quantise(lower(random_model(architecture, task, rng)), images))
    images = np.stack([images[0], 255 * rng.integers(0, 2, task.shape, np.uint8)])
    scores = Runner(tflite, reference=True).scores(images)
    return Exported(architecture, task, tflite, images, scores)
