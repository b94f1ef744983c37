"""An exported model, with what is known of the images that trained it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from mnistsearch import datasets
from mnistsearch.core.errors import InputError
from mnistsearch.datasets import Dataset, Split
from mnistsearch.export import confidence, folder, running, unknown
from mnistsearch.export.network import Array
from searchspace import MNIST, Shape

#: A model that has no stored confidence gets one from at most about this many validation images.
FITTED_ON = 2000


class Answers(NamedTuple):
    """Each has a row or an item for each image."""

    logits: Array
    probabilities: Array
    unknown: Array


@dataclass(frozen=True)
class Exported:
    path: Path
    running: running.Running
    class_names: list[str]
    preparation: datasets.Preparation
    #: None for a model that was exported without one.
    confidence: confidence.Confidence | None
    #: Whether the class names are known, rather than assumed.
    described: bool

    def answers(self, images: Array) -> Answers:
        """For prepared images."""
        logits = self.running.logits(images)
        if fitted := self.confidence:
            flags = unknown.is_unknown(fitted, images, logits)
        else:
            fitted, flags = {"temperature": 1}, unknown.contrast(unknown.sums_of(images)) == 0
        return Answers(logits, unknown.probabilities(fitted, logits), flags)


def open_model(
    model: str | PathLike[str], dataset: Dataset | None, option: str, say: Callable[[str], None]
) -> Exported:
    """`dataset` is what trained the model, if the user has said; `option` is how they can.

    Otherwise the JSON file that was exported with the model tells. Without either, a model of
    MNIST's shape is taken to be for MNIST.
    """
    path = running.model_file(Path(model))
    data = path.read_bytes()
    known = None if dataset else folder.description_of(path, data)
    started = running.start(path, data)
    task, described = started.task, bool(dataset or known)
    alone = f"No exported JSON file describes {path}"
    advice = f"Give {option} to name the images that trained it."
    if known and "confidence" not in known:
        say(
            f"{path} has no stored test for unknown input, so only a blank is unknown, and "
            f"probabilities are not calibrated. {advice}"
        )
    elif not described and task == MNIST:
        say(f"{alone}, so it is taken to be for MNIST. {advice}")
        dataset = datasets.load()
    elif not described:
        say(
            f"{alone}, so classes are numbered, backgrounds are not checked, and only a blank is "
            f"unknown. {advice}"
        )
    if dataset:
        known = {"class_names": dataset.class_names, "preparation": dataset.preparation}
    known = known or {"class_names": range(task.classes), "preparation": task.shape._asdict()}
    names, preparation = list(map(str, known["class_names"])), known["preparation"]
    if (tuple(map(preparation.get, Shape._fields)), len(names)) != (task.shape, task.classes):
        raise InputError(
            f"{path} sorts {task.shape} images into {task.classes} classes, which "
            + (
                f"{dataset.name} does not match. Give the {option} options that trained it."
                if dataset
                else "its JSON file does not match. Export it again."
            )
        )
    fitted = _fitted(dataset, started) if dataset else known.get("confidence")
    return Exported(path, started, names, preparation, fitted, described)


def _fitted(dataset: Dataset, started: running.Running) -> dict[str, Any]:
    rows = slice(None, None, int(np.ceil(len(dataset.validation) / FITTED_ON)))
    validation = Split(dataset.validation.images[rows], dataset.validation.labels[rows])
    return confidence.fit(replace(dataset, validation=validation), started.logits, started.coding)
