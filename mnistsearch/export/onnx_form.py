"""Running an ONNX file in ONNX Runtime, which the `onnx` extra brings."""

from collections.abc import Callable
from importlib.util import find_spec
from typing import TYPE_CHECKING

from mnistsearch.core.errors import InputError
from searchspace import Shape, Task

if TYPE_CHECKING:
    from mnistsearch.export.network import Array

#: Images are run in slices of about this many pixel values, to bound the memory.
SLICE_VALUES = 200_000


def check_installed() -> None:
    if not (find_spec("onnx") and find_spec("onnxruntime")):
        raise InputError("ONNX needs the onnx extra. Install it: pip install 'mnistsearch[onnx]'")


def runner(data: bytes) -> tuple[Task, Callable[[Array], Array]]:
    """What the file classifies, and a function from images of bytes to its logits."""
    check_installed()
    import numpy as np
    import onnxruntime

    session = onnxruntime.InferenceSession(data, providers=["CPUExecutionProvider"])
    (image,), (output,) = session.get_inputs(), session.get_outputs()
    (classes,) = output.shape[1:]
    task = Task(Shape(*image.shape[1:]), classes)

    def logits(images: Array) -> Array:
        count = max(1, SLICE_VALUES // task.shape.size)
        slices = (images[at : at + count] / np.float32(255) for at in range(0, len(images), count))
        return np.concatenate([session.run(None, {image.name: each})[0] for each in slices])

    return task, logits
