"""What the two outside peers share: the data, a good family of small networks, and training.

It is stock Keras at its best settings. Sizes are counted with normalisation folded away, as ours
are. The only thing taken from mnistsearch is its split of MNIST.
"""

import itertools
import json

import keras
from keras import layers

from mnistsearch import datasets

BUDGET, BATCH = 1000, 128
WIDTHS, DEPTHS, RATES = (2, 16), (2, 4), (3e-3, 1e-1)
ACTIVATIONS = ["relu", "hard_silu"]

_data = datasets.load("mnist")
TRAIN = _data.train.images.astype("float32") / 255, _data.train.labels
VALIDATION = _data.validation.images.astype("float32") / 255, _data.validation.labels


def size(widths: list[int]) -> int:
    pairs = itertools.pairwise(widths)
    return 10 * widths[0] + sum(9 * a + a * b + b for a, b in pairs) + 10 * widths[-1] + 10


def build(widths: list[int], activation: str) -> keras.Model:
    """A convolution and a pool, separable convolutions, and a global average."""
    x = inputs = keras.Input((28, 28, 1))
    for index, width in enumerate(widths):
        if index:
            x = layers.SeparableConv2D(width, 3, use_bias=False)(x)
        else:
            x = layers.MaxPooling2D()(layers.Conv2D(width, 3, use_bias=False)(x))
        x = layers.Activation(activation)(layers.BatchNormalization(momentum=0.9)(x))
    return keras.Model(inputs, layers.Dense(10)(layers.GlobalAveragePooling2D()(x)))


def prepare(model: keras.Model, rate: float, epochs: int) -> None:
    """AdamW, on a rate that warms up and then decays over these epochs."""
    steps = epochs * len(TRAIN[1]) // BATCH
    schedule = keras.optimizers.schedules.CosineDecay(
        0.0, 0.95 * steps, warmup_target=rate, warmup_steps=steps // 20
    )
    loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    optimizer = keras.optimizers.AdamW(schedule, weight_decay=0.01)
    model.compile(optimizer, loss, metrics=["accuracy"], steps_per_execution=32)


def train(model: keras.Model, widths: list[int], rate: float, epochs: int) -> float:
    """The validation accuracy, which is also printed for the benchmark to read."""
    prepare(model, rate, epochs)
    model.fit(*TRAIN, batch_size=BATCH, epochs=epochs, verbose=0)
    accuracy = model.evaluate(*VALIDATION, batch_size=500, verbose=0)[1]
    print(json.dumps([size(widths), accuracy]), flush=True)
    return accuracy
