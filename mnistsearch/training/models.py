"""Delivered models: to and from bytes, and scored on images."""

import math
import tempfile
from pathlib import Path

import keras
import numpy as np

from mnistsearch.core.errors import DamagedModel
from mnistsearch.datasets.dataset import Split

#: Images are scored in slices of about this many pixel values, to bound the memory.
SLICE_VALUES = 200_000


def save(model: keras.Model) -> bytes:
    """The contents of a `.keras` file."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.keras")
        model.save(path)
        return path.read_bytes()


def load(saved: bytes) -> keras.Model:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.keras")
        path.write_bytes(saved)
        try:
            return keras.saving.load_model(path, compile=False)
        except MemoryError:
            raise
        except Exception as error:  # Keras raises errors of many kinds
            raise DamagedModel(
                f"the model is damaged ({type(error).__name__}). Choose another trial, "
                "or make it again with `mnistsearch train --trial`."
            ) from error


def logits(model: keras.Model, images: np.ndarray) -> np.ndarray:
    """(count, classes) for bytes of (count, height, width, channels)."""
    count = _slice_length(images)
    # The last slice is filled up, so that Keras traces the model once.
    slices = np.resize(np.arange(len(images)), (math.ceil(len(images) / count), count))
    answers = [model.predict_on_batch(images[rows].astype("float32") / 255) for rows in slices]
    return np.concatenate(answers)[: len(images)]


def score(model: keras.Model, split: Split) -> tuple[float, float]:
    """Accuracy and cross-entropy."""
    answers = logits(model, split.images).astype("float64")
    answers -= answers.max(axis=1, keepdims=True)
    losses = np.log(np.exp(answers).sum(axis=1)) - answers[np.arange(len(split)), split.labels]
    return float(np.mean(answers.argmax(axis=1) == split.labels)), float(losses.mean())


def _slice_length(images: np.ndarray) -> int:
    return min(max(1, SLICE_VALUES // images[0].size), len(images))
