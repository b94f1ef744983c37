"""Native tools that may abort or hang, each run in a process of its own."""

import os
import re
import subprocess
import sys
import tempfile
from importlib.util import find_spec
from pathlib import Path

import numpy as np

from mnistsearch.core.errors import MnistsearchError
from mnistsearch.export.network import Array
from mnistsearch.training.runtime import own_process

SECONDS = 600


def float_tflite(saved: bytes) -> bytes:
    """A `.keras` file as float TFLite, by TensorFlow's converter."""
    return _in_child("convert", "TensorFlow's converter", saved)[0]


def has_micro() -> bool:
    return find_spec("tflite_micro") is not None


def micro(tflite: bytes, images: Array, arena: int) -> tuple[Array, int]:
    """TFLite Micro's scores for images of bytes, and how much of a roomy arena it took."""
    scores, log = _in_child("micro", "TFLite Micro", tflite, images.tobytes(), b"%d" % arena)
    taken = re.findall(r"Arena allocation total (\d+) bytes", log)[0]
    return np.frombuffer(scores, np.int8).reshape(len(images), -1), int(taken)


def _in_child(job: str, tool: str, *inputs: bytes) -> tuple[bytes, str]:
    """The job's result, and what it logged."""
    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder, str(place)) for place in range(len(inputs) + 1)]
        for path, data in zip(paths[1:], inputs, strict=True):
            path.write_bytes(data)
        try:
            done = subprocess.run(
                [sys.executable, "-P", "-m", __name__, job, *paths],
                env={**os.environ, "KERAS_BACKEND": "tensorflow"},
                capture_output=True,
                text=True,
                errors="replace",
                timeout=SECONDS,
            )
        except subprocess.TimeoutExpired:
            cause = f"no answer in {SECONDS} seconds"
        else:
            if done.returncode == 0:
                return paths[0].read_bytes(), done.stderr
            last = done.stderr.strip().rpartition("\n")[2][:200]
            cause = f"signal {-done.returncode}" if done.returncode < 0 else last
    raise MnistsearchError(
        f"{tool} failed ({cause}), and nothing was written. Try another trial, or --as keras."
    )


def _convert(saved: bytes) -> bytes:
    from mnistsearch import training

    model = training.load(saved)

    import keras
    import tensorflow as tf

    # A free batch size would leave shape operations in the file.
    image = keras.Input(model.input_shape[1:], batch_size=1, name="image")
    return tf.lite.TFLiteConverter.from_keras_model(keras.Model(image, model(image))).convert()


def _micro(tflite: bytes, pixels: bytes, arena: bytes) -> bytes:
    from tflite_micro.python.tflite_micro import runtime

    interpreter = runtime.Interpreter.from_bytes(tflite, arena_size=int(arena))
    interpreter.print_allocations()
    shape = interpreter.get_input_details(0)["shape"]
    scores = bytearray()
    for image in (np.frombuffer(pixels, np.uint8) ^ 0x80).view(np.int8).reshape(-1, *shape):
        interpreter.set_input(image, 0)
        interpreter.invoke()
        scores += interpreter.get_output(0).tobytes()
    return bytes(scores)


if __name__ == "__main__":
    own_process()
    name, result, *sources = sys.argv[1:]
    contents = [Path(source).read_bytes() for source in sources]
    Path(result).write_bytes((_convert if name == "convert" else _micro)(*contents))
