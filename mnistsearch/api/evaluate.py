"""Scoring an exported model on labelled images."""

from collections.abc import Callable, Sequence
from os import PathLike
from typing import Any

import numpy as np

from mnistsearch import datasets
from mnistsearch.api.exported import Exported, open_model
from mnistsearch.core.errors import InputError
from mnistsearch.core.metrics import accuracy_interval, class_figures
from mnistsearch.datasets.found import some
from mnistsearch.datasets.loading import Source, read_labelled
from mnistsearch.datasets.preparation import prepare_arrays
from mnistsearch.datasets.readers.named import NAMES
from mnistsearch.export.network import Array

Say = Callable[[str], None]


def evaluate(
    model: str | PathLike[str],
    dataset: Source,
    *,
    split: str | None = None,
    others: bool = False,
    mistakes: int = 10,
    trained_on: datasets.Dataset | None = None,
    say: Say = lambda _: None,
) -> dict[str, Any]:
    """Score an exported model of any form on every labelled image of `dataset`, or of one `split`.

    `dataset` is whatever `load_dataset` takes, and its classes are matched with the model's by
    name. With `others`, those that the model lacks only show how much it turns away. `trained_on`
    is what trained a model that `export` did not write.
    """
    if mistakes < 0:
        raise InputError(f"cannot list {mistakes} mistakes. Give 0 or more.")
    exported = open_model(model, trained_on, "--trained-on", say)
    images, labels, names = _read(dataset, split, exported, say)
    truths = _indices(labels, exported, others, say)
    logits, probabilities, unknown = exported.answers(images)
    classes, answers, own = exported.class_names, logits.argmax(axis=1), truths >= 0
    wrong = np.flatnonzero(own & (answers != truths))
    sure = probabilities.max(axis=1)
    figures: dict[str, Any] = {"images": 0}
    if own.any():
        figures = class_figures(truths[own].tolist(), answers[own].tolist(), len(classes))
        figures["interval"] = list(accuracy_interval(figures["accuracy"], figures["images"]))
    return {
        "model": str(exported.path),
        "class_names": classes,
        **figures,
        "unknown": _share(unknown[own]),
        "known_accuracy": _share((answers == truths)[own & ~unknown]),
        "other_images": int((~own).sum()),
        "others_unknown": _share(unknown[~own]),
        "mistakes": [
            {
                "image": names[row],
                "label": classes[truths[row]],
                "answer": classes[answers[row]],
                "probability": float(sure[row]),
                "unknown": bool(unknown[row]),
            }
            for row in wrong[np.argsort(-sure[wrong], kind="stable")[:mistakes]]
        ],
    }


def _read(
    source: Source, split: str | None, exported: Exported, say: Say
) -> tuple[Array, list[str], list[str]]:
    """The prepared images, their labels and their names."""
    preparation = exported.preparation
    if split and isinstance(source, str) and source in NAMES:
        source = datasets.load(source)  # whose validation split is the one that searches use
    found = read_labelled(
        source,
        exported.running.task.shape,
        preparation.get("encoding"),
        classes=exported.class_names,
        prepare=lambda picture: datasets.prepare_image(picture, preparation)[0],
    )
    splits = list(dict.fromkeys(found.splits))
    if split not in (None, *splits):
        advice = f"Give one of {', '.join(splits)}." if len(splits) > 1 else "Leave --split out."
        raise InputError(f"the images have no {split} split of their own. {advice}")
    rows = [row for row, own in enumerate(found.splits) if split in (None, own)]
    images, notes = prepare_arrays(found.images[rows] if split else found.images, preparation)
    if not split and len(splits) > 1:
        notes.append(
            f"Scoring every split: {', '.join(splits)}. If they trained the model, that flatters "
            f"it: give --split {splits[-1]}."
        )
    for note in *found.notes, *notes:
        say(note)
    return images, [found.labels[row] for row in rows], [found.names[row] for row in rows]


def _indices(labels: Sequence[str], exported: Exported, others: bool, say: Say) -> Array:
    """Each label's place among the model's classes, or -1."""
    classes, given = exported.class_names, dict.fromkeys(labels)
    places = {name: place for place, name in enumerate(classes)}
    numbers = {str(place): place for place in range(len(classes))}
    if not others and given.keys() <= numbers.keys() and not any(map(str.isdigit, classes)):
        say(f"The labels are numbers, so they are taken in the model's order: {some(classes)}.")
        places = numbers
    if (foreign := [label for label in given if label not in places]) and not others:
        raise InputError(
            f"the model has no class called {some(foreign)}: it has {some(classes, 10)}. "
            + (
                "Use those names, or give --others to see how many such images it turns away."
                if exported.described
                else "Give --trained-on to name the images that trained it."
            )
        )
    return np.array([places.get(label, -1) for label in labels])


def _share(flags: Array) -> float | None:
    return float(flags.mean()) if len(flags) else None
