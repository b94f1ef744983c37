"""Native tools that may abort or hang, each run in a process of its own."""

import re
import threading
from importlib.util import find_spec
from typing import Any

import numpy as np

from mnistsearch.core.errors import MnistsearchError
from mnistsearch.export.network import Array
from mnistsearch.system.process import ChildProcess, ProcessLost
from mnistsearch.training.runtime import own_process

SECONDS = 600


def float_tflite(saved: bytes) -> bytes:
    """A `.keras` file as float TFLite, by TensorFlow's converter."""
    return _in_child("_convert", "TensorFlow's converter", saved)[0]


def has_micro() -> bool:
    return find_spec("tflite_micro") is not None


def micro(tflite: bytes, images: Array, arena: int) -> tuple[Array, int]:
    """TFLite Micro's scores for images of bytes, and how much of a roomy arena it took."""
    scores, log = _in_child("_micro", "TFLite Micro", tflite, images.tobytes(), arena)
    taken = re.findall(r"Arena allocation total (\d+) bytes", log)[0]
    return np.frombuffer(scores, np.int8).reshape(len(images), -1), int(taken)


def _in_child(function: str, tool: str, *arguments: Any) -> tuple[bytes, str]:
    """The result of one of this module's functions, and what it logged."""
    with ChildProcess("it", __name__, environment={"KERAS_BACKEND": "tensorflow"}) as child:
        timer = threading.Timer(SECONDS, child.kill, [f"gave no answer in {SECONDS} seconds"])
        timer.start()
        try:
            return child.call(function, *arguments), child.logged()
        except ProcessLost as error:
            raise MnistsearchError(
                f"{tool} failed ({str(error)[:200]}), and nothing was written. "
                "Try another trial, or --as keras."
            ) from None
        finally:
            timer.cancel()


def prepare() -> None:
    """The child process starts here."""
    own_process()


def _convert(saved: bytes) -> bytes:
    from mnistsearch import training

    model = training.load(saved)

    import keras
    import tensorflow as tf

    def convertible(layer: keras.Layer) -> keras.Layer:
        """`grey` pools along a third axis, for which TFLite has no operator."""
        if isinstance(layer, keras.layers.AveragePooling3D):
            return keras.layers.Lambda(lambda x: keras.ops.mean(x, axis=3, keepdims=True))
        return layer

    model = keras.models.clone_model(model, clone_function=convertible)
    # A free batch size would leave shape operations in the file.
    image = keras.Input(model.input_shape[1:], batch_size=1, name="image")
    return tf.lite.TFLiteConverter.from_keras_model(keras.Model(image, model(image))).convert()


def _micro(tflite: bytes, pixels: bytes, arena: int) -> bytes:
    from tflite_micro.python.tflite_micro import runtime

    interpreter = runtime.Interpreter.from_bytes(tflite, arena_size=arena)
    interpreter.print_allocations()
    shape = interpreter.get_input_details(0)["shape"]
    scores = bytearray()
    for image in (np.frombuffer(pixels, np.uint8) ^ 0x80).view(np.int8).reshape(-1, *shape):
        interpreter.set_input(image, 0)
        interpreter.invoke()
        scores += interpreter.get_output(0).tobytes()
    return bytes(scores)
