"""The page where one draws or drops a picture, and sees what a model sees and answers."""

import functools
import tempfile
import threading
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from mnistsearch import datasets, training
from mnistsearch.core.errors import InputError
from mnistsearch.export import confidence, unknown
from mnistsearch.export.network import Array
from mnistsearch.store import Study
from mnistsearch.views.overview import Overview
from mnistsearch.views.templating import render

#: The largest picture that the dashboard takes.
MAX_BYTES = 32 << 20
#: At most so many examples, answers, and channels of each layer are shown.
EXAMPLES, ANSWERS, CHANNELS = 12, 5, 16

#: Keras runs in one thread at a time, and the others wait for the model that it loads.
_running = threading.Lock()


class Loaded(NamedTuple):
    model: Any
    #: The same model, with an output for each convolution.
    probe: Any
    preparation: dict[str, Any]
    confidence: confidence.Confidence
    examples: dict[int, Array]


def page(view: Overview, number: int) -> str:
    view.study.model(number)
    dataset = view.study.dataset()
    return render(
        "try.html",
        view=view,
        trial=view.study.trial(number),
        preparation=dataset.preparation,
        examples=_examples(dataset),
        max_bytes=MAX_BYTES,
    )


def answer(study: Study, number: int, picture: bytes | int) -> str:
    """HTML for a class's example, or for an image file, which is prepared as in `predict`.

    An empty file only loads the model.
    """
    with _running:
        loaded = _loaded(study, number)
        if picture == b"":
            return ""
        if isinstance(picture, bytes):
            pixels, notes = _prepared(picture, loaded.preparation)
        elif picture in loaded.examples:
            pixels, notes = loaded.examples[picture], []
        else:
            raise InputError(f"there is no example {picture}. Load the page again.")
        logits = training.logits(loaded.model, pixels[None])
        outputs = loaded.probe(pixels[None].astype("float32") / 255)[1:] if loaded.probe else []
    [chances] = unknown.probabilities(loaded.confidence, logits)
    names = study.summary["class_names"]
    return render(
        "answer.html",
        pixels=pixels,
        notes=notes,
        answers=[(names[at], chances[at]) for at in np.argsort(-chances, kind="stable")[:ANSWERS]],
        unknown=unknown.is_unknown(loaded.confidence, pixels[None], logits)[0],
        passed=loaded.confidence["val_passed"],
        layers=[(each.shape[1:], _channels(np.asarray(each)[0])) for each in outputs],
    )


@functools.lru_cache(maxsize=4)
def _loaded(study: Study, number: int) -> Loaded:
    model, dataset = training.load(study.model(number)), study.dataset()
    fitted = confidence.fit(dataset, functools.partial(training.logits, model))
    return Loaded(model, _probe(model), dataset.preparation, fitted, _examples(dataset))


def _examples(dataset: datasets.Dataset) -> dict[int, Array]:
    """By label, the first validation image of each of the first classes."""
    labels, firsts = np.unique(dataset.validation.labels, return_index=True)
    return dict(zip(labels.tolist(), dataset.validation.images[firsts[:EXAMPLES]], strict=False))


def _probe(model: Any) -> Any:
    import keras

    kinds = keras.layers.Conv2D, keras.layers.SeparableConv2D, keras.layers.DepthwiseConv2D
    outputs = []

    def visit(layer: Any, *inputs: Any, **keywords: Any) -> Any:
        output = layer(*inputs, **keywords)
        if isinstance(layer, kinds):
            outputs.append(output)
        return output

    clone = keras.models.clone_model(model, clone_function=lambda each: each, call_function=visit)
    return keras.Model(clone.input, [clone.output, *outputs]) if outputs else None


def _prepared(picture: bytes, preparation: dict[str, Any]) -> tuple[Array, list[str]]:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "picture")
        path.write_bytes(picture)
        try:
            return datasets.prepare_image(path, preparation)
        except InputError as error:
            raise InputError(str(error).replace(str(path), "the picture")) from None


def _channels(output: Array) -> list[Array]:
    """Each as a grey image, with its own lowest value black and its highest white."""
    planes = np.moveaxis(output, -1, 0)[:CHANNELS, ..., None]
    return [255 * (plane - plane.min()) / (np.ptp(plane) or 1) for plane in planes]
