"""An exported file of any form, as a function from images of bytes to logits."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from mnistsearch import training
from mnistsearch.core.errors import DamagedModel, InputError, MnistsearchError
from mnistsearch.export import onnx_form
from mnistsearch.export.network import Array, Coding
from searchspace import Shape, Task


class Running(NamedTuple):
    task: Task
    logits: Callable[[Array], Array]
    #: Of the output, if it is int8.
    coding: Coding | None = None


def model_file(path: Path) -> Path:
    """The file to run, given that file, the C form's header, or a folder that `export` wrote."""
    if path.is_dir():
        files = sorted([*path.iterdir(), *path.glob("src/*")])
        models = [file for file in files if _is_model(file)]
        if len(models) > 1:
            names = ", ".join(str(file.relative_to(path)) for file in models)
            raise InputError(f"{path} holds several models: {names}. Give one of them.")
        if not models:
            raise InputError(f"{path} holds no model. `mnistsearch export` makes one.")
        return models[0]
    file = path.with_suffix(".c") if path.suffix == ".h" else path
    if not _is_model(file):
        raise InputError(
            f"{path} is not a .keras, .tflite or .onnx file, nor a model's .c file with its "
            "header beside it. `mnistsearch export` makes one."
        )
    return file


def start(path: Path, data: bytes) -> Running:
    """`data` is what the file at `path` holds."""
    try:
        return FORMS[path.suffix.lower()](path, data)
    except Exception as error:  # the loaders raise errors of many kinds
        if isinstance(error, MnistsearchError) and not isinstance(error, DamagedModel):
            raise
        raise InputError(
            f"{path} is damaged, or is not an image classifier. Export the model again."
        ) from error


def _is_model(path: Path) -> bool:
    if path.suffix.lower() == ".c":
        return path.is_file() and "SCORE_SCALE" in _macros(_header(path))
    return path.is_file() and path.suffix.lower() in FORMS


def _keras(_: Path, data: bytes) -> Running:
    model = training.load(data)
    (classes,) = model.output_shape[1:]
    task = Task(Shape(*model.input_shape[1:]), classes)
    return Running(task, lambda images: training.logits(model, images))


def _tflite(_: Path, data: bytes) -> Running:
    from mnistsearch.export.litert import Runner

    runner = Runner(data)
    (classes,) = runner.output["shape"][1:].tolist()
    task = Task(Shape(*runner.input["shape"][1:].tolist()), classes)
    scale, zero = runner.output["quantization"]
    return Running(task, runner.logits, Coding(scale, zero) if scale else None)


def _onnx(_: Path, data: bytes) -> Running:
    return Running(*onnx_form.runner(data))


def _c(path: Path, data: bytes) -> Running:
    from mnistsearch.export import host

    header = _header(path)
    (prefix,) = set(re.findall(r"int8_t \*(\w+)_scores\(", header))
    macros = _macros(header)
    shape = Shape(*(int(macros[name.upper()]) for name in Shape._fields))
    coding = Coding(float(np.float32(macros["SCORE_SCALE"])), int(macros["SCORE_ZERO"]))
    if not (compiler := host.compiler()):
        raise MnistsearchError(f"running {path} needs a C compiler. Install one, or set CC.")
    sources = {f"{prefix}.c": data.decode(), f"{prefix}.h": header}

    def logits(images: Array) -> Array:
        scores = host.scores(sources, prefix, images, [*compiler, "-O2"])
        return (scores.astype(np.float32) - coding.zero) * coding.scale

    return Running(Task(shape, int(macros["CLASSES"])), logits, coding)


def _header(source: Path) -> str:
    header = source.with_suffix(".h")
    return header.read_text("utf-8", "replace") if header.is_file() else ""


def _macros(header: str) -> dict[str, str]:
    """The numbers that describe the model, by their names less the prefix."""
    names = "HEIGHT|WIDTH|CHANNELS|CLASSES|SCORE_SCALE|SCORE_ZERO"
    return dict(re.findall(rf"(?m)^#define \w+_({names}) \(?([-+.e\d]+)", header))


FORMS = {".keras": _keras, ".tflite": _tflite, ".onnx": _onnx, ".c": _c}
