"""Classifying image files with an exported model."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from mnistsearch import datasets, training
from mnistsearch.core.errors import DamagedModel, InputError, MnistsearchError
from mnistsearch.export import folder
from mnistsearch.export.litert import Runner
from mnistsearch.export.network import Array
from searchspace import MNIST, Shape, Task


@dataclass(frozen=True)
class Prediction:
    image: str
    #: The likeliest class's name, and its place among the logits.
    label: str
    index: int
    probability: float
    logits: tuple[float, ...]
    #: What was done to the image, or may be wrong with it.
    notes: tuple[str, ...]


def predict(
    model: str | PathLike[str],
    images: Iterable[str | PathLike[str]],
    *,
    dataset: datasets.Dataset | None = None,
    say: Callable[[str], None] = lambda _: None,
) -> list[Prediction]:
    """Classify image files with a `.keras` or `.tflite` file, preparing them as training did.

    The class names and the preparation come from `dataset`, else from the JSON file that was
    exported with the model. Without either, a model of MNIST's shape is taken to be for MNIST.
    """
    path = Path(model)
    if path.suffix.lower() not in (".keras", ".tflite") or not path.is_file():
        raise InputError(f"{path} is not a .keras or .tflite file. `mnistsearch export` makes one.")
    data = path.read_bytes()
    description = None if dataset else folder.description_of(path, data)
    task, logits = _opened(path, data)
    if description:
        names, preparation = description["class_names"], description["preparation"]
    elif dataset:
        names, preparation = dataset.class_names, dataset.preparation
    else:
        names, preparation = _assumed(path, task, say)
    shape = tuple(preparation.get(key) for key in Shape._fields)
    if (shape, len(names)) != (task.shape, task.classes):
        raise InputError(
            f"{path} sorts {task.shape} images into {task.classes} classes, which "
            + (
                f"{dataset.name} does not match. Give the --dataset options that trained it."
                if dataset
                else "its JSON file does not match. Export it again."
            )
        )
    predictions = []
    for image in [images] if isinstance(images, str | PathLike) else images:
        pixels, notes = datasets.prepare_image(image, preparation)
        answers = logits(pixels[None])[0].astype(float)
        best = int(answers.argmax())
        probability = float(1 / np.exp(answers - answers[best]).sum())
        predictions.append(
            Prediction(
                str(image), str(names[best]), best, probability, (*answers.tolist(),), (*notes,)
            )
        )
    return predictions


def _opened(path: Path, data: bytes) -> tuple[Task, Callable[[Array], Array]]:
    try:
        if path.suffix.lower() == ".tflite":
            runner = Runner(data)
            (classes,) = runner.output["shape"][1:].tolist()
            return Task(Shape(*runner.input["shape"][1:].tolist()), classes), runner.logits
        model = training.load(data)
        (classes,) = model.output_shape[1:]
        task = Task(Shape(*model.input_shape[1:]), classes)
        return task, lambda images: training.logits(model, images)
    except Exception as error:  # the loaders raise errors of many kinds
        if isinstance(error, MnistsearchError) and not isinstance(error, DamagedModel):
            raise
        raise InputError(
            f"{path} is damaged, or is not an image classifier. Export the model again."
        ) from error


def _assumed(path: Path, task: Task, say: Callable[[str], None]) -> tuple[Any, dict[str, Any]]:
    alone = f"No exported JSON file describes {path}"
    advice = "Give --dataset to name the images that trained it."
    if task == MNIST:
        say(f"{alone}, so it is taken to be for MNIST. {advice}")
        mnist = datasets.load()
        return mnist.class_names, mnist.preparation
    say(f"{alone}, so classes are numbered and backgrounds are not checked. {advice}")
    return range(task.classes), task.shape._asdict()
