"""Classifying pictures with an exported model."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from os import PathLike
from pathlib import Path

import numpy as np
from PIL import Image

from mnistsearch import datasets
from mnistsearch.api.exported import open_model
from mnistsearch.core.errors import InputError
from mnistsearch.datasets.decoding import Unreadable
from mnistsearch.datasets.files import image_files
from mnistsearch.datasets.images import Picture
from mnistsearch.export.network import Array
from searchspace import Shape


@dataclass(frozen=True)
class Prediction:
    #: Its file, or else its place among the images given.
    image: str
    #: The likeliest class's name, and its place among the logits.
    label: str
    index: int
    #: Calibrated on validation.
    probability: float
    #: The model's own output.
    logits: tuple[float, ...]
    #: What was done to the image, or may be wrong with it.
    notes: tuple[str, ...]
    #: Whether it is unlike the training images, so that the label means little.
    unknown: bool


def predict(
    model: str | PathLike[str],
    images: Picture | Iterable[Picture],
    *,
    dataset: datasets.Dataset | None = None,
    say: Callable[[str], None] = lambda _: None,
) -> list[Prediction]:
    """Classify pictures with an exported model of any form, preparing them as training did.

    `images` is a file, a folder, a Pillow image, an array of one image or of many, or a list of
    those. `dataset` is what trained a model that `export` did not write.
    """
    exported = open_model(model, dataset, "--dataset", say)
    names, prepared = [], []
    for place, (picture, in_folder) in enumerate(_pictures(images, exported.running.task.shape)):
        try:
            prepared.append(datasets.prepare_image(picture, exported.preparation))
        except Unreadable as error:
            if not in_folder:
                raise
            say(f"Skipped {picture}: {error.cause}.")
        else:
            in_memory = isinstance(picture, np.ndarray | Image.Image)
            names.append(f"images[{place}]" if in_memory else str(picture))
    if not prepared:
        return []
    answers = exported.answers(np.stack([pixels for pixels, _ in prepared]))
    return [
        Prediction(
            image=name,
            label=exported.class_names[best := int(logits.argmax())],
            index=best,
            probability=float(probabilities[best]),
            logits=tuple(logits.tolist()),
            notes=tuple(notes),
            unknown=bool(unknown),
        )
        for name, (_, notes), logits, probabilities, unknown in zip(
            names, prepared, *answers, strict=True
        )
    ]


def _pictures(images: object, shape: Shape) -> Iterator[tuple[Picture, bool]]:
    """Each picture, and whether it was found in a folder."""
    if isinstance(images, str | PathLike) and Path(images).is_dir():
        if not (files := image_files(images)):
            raise InputError(f"{images} holds no image files. Give a folder of pictures.")
        yield from ((file, True) for file in files)
    elif isinstance(images, str | PathLike | Image.Image):
        yield images, False
    elif hasattr(images, "__array__") and np.asarray(images).dtype.kind in "buif":
        yield from ((image, False) for image in _batch(np.asarray(images), shape))
    elif isinstance(images, Iterable) and not isinstance(images, bytes):
        for each in images:
            yield from _pictures(each, shape)
    else:
        raise InputError(
            f"cannot classify a value of type {type(images).__name__}. "
            "Give files, folders, NumPy arrays or Pillow images."
        )


def _batch(array: Array, shape: Shape) -> Array:
    """The array with its images along the first axis. The model's shape settles any doubt."""
    if array.ndim in (1, 2) and array.shape[-1] == shape.size and array.shape != shape[:2]:
        return array.reshape(-1, *shape)
    if array.ndim != 3:
        return array if array.ndim == 4 else array[None]
    greys = shape.channels == 1 and array.shape[1:] == shape[:2] and array.shape != shape
    channels = array.shape[2] in (1, 3, 4, shape.channels) or len(array) in (3, shape.channels)
    return array[None] if channels and not greys else array
