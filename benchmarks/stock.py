"""What the speed benchmarks share: stock `model.fit` at its best, and images to time on.

Stock Keras gets the network with batch normalisation, AdamW and float arrays, and the best of batch
64 or 128, `jit_compile` on or off, and `steps_per_execution` 1 or 32. Compiling is left out. Call
`speed` in a process of its own, so that it has none of our compiler flags.
"""

import itertools
import os
import time
from dataclasses import replace

import numpy as np

from mnistsearch import datasets
from mnistsearch.datasets import Dataset, Split
from searchspace import Architecture

BATCHES = (64, 128)
#: Each setting is timed for about this long.
SECONDS = 1.0


def images(side: int | None, count: int) -> Dataset:
    """So many of MNIST's for training, or else random colour ones of this side."""
    if side is None:
        data = datasets.load("mnist")
        train, held = data.train, data.validation
        few = Split(held.images[:128], held.labels[:128])
        return replace(
            data, train=Split(train.images[:count], train.labels[:count]), validation=few
        )
    rng = np.random.default_rng(0)
    splits = (
        Split(rng.integers(0, 256, (n, side, side, 3), "uint8"), np.arange(n, dtype="int32") % 10)
        for n in (count, 128, 128)
    )
    return Dataset("noise", tuple("abcdefghij"), *splits)


def speed(text: str, side: int | None, device: str, *, quick: bool = False) -> tuple[float, str]:
    """Images a second, and the settings that gave them. `quick` tries only the first."""
    os.environ.update(TF_NUM_INTRAOP_THREADS="1", TF_NUM_INTEROP_THREADS="1", OMP_NUM_THREADS="1")
    os.environ.update(TF_CPP_MIN_LOG_LEVEL="3", XLA_PYTHON_CLIENT_PREALLOCATE="false")
    os.environ["CUDA_VISIBLE_DEVICES"] = device.partition(":")[2] or "-1"
    import keras

    from mnistsearch.training.keras_model import build

    class Clock(keras.callbacks.Callback):
        """Starts when the first execution, which compiles, has ended."""

        first = None

        def on_train_batch_end(self, batch: int, logs: object = None) -> None:
            self.first = self.first or (batch, time.perf_counter())
            self.steps, self.seconds = batch - self.first[0], time.perf_counter() - self.first[1]
            self.model.stop_training = self.seconds > SECONDS

    data = images(side, (2 if quick or (side or 0) > 32 else 12) * 32 * max(BATCHES))
    pixels, speeds = data.train.images.astype("float32") / 255, {}
    # JAX without compilation is far slower than with it.
    for jit in (False, True) if keras.backend.backend() == "tensorflow" else (True,):
        for steps, batch in itertools.product((32, 1), BATCHES[::-1]):
            model = build(Architecture.parse(text), data.task, unfolded=True)
            loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
            model.compile("adamw", loss, jit_compile=jit, steps_per_execution=steps)
            model.fit(pixels, data.train.labels, batch, verbose=0, callbacks=[clock := Clock()])
            how = f"batch {batch}, jit {jit}, steps {steps}"
            speeds[how] = batch * clock.steps / clock.seconds
            if quick:
                return speeds[how], how
            if speeds[how] < max(speeds.values()) / 2.5:
                break  # no batch or step count makes up for this
    best = max(speeds, key=speeds.__getitem__)
    return speeds[best], best
