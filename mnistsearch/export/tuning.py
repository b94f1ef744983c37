"""Quantisation-aware fine-tuning: gradient descent on the int8 network's own integers.

Scales stay fixed, and so do depthwise kernels, which keeps averages even.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import tensorflow as tf

from mnistsearch.datasets import Split
from mnistsearch.export import rescaling
from mnistsearch.export.lowering import Tensor, apply
from mnistsearch.export.network import CURVES, HIGHEST, LOWEST, Array, Coding, Network

ROUNDS, STEPS, BATCH = 12, 400, 64
#: A round is shorter where it would pass over the images more often than this.
EPOCHS = 5
#: Adam's rate at the start of each round, in integer steps.
RATE = 0.06


def fine_tune(
    network: Network, train: Split, teacher: Array, *, sparse: bool = False
) -> Iterator[Network]:
    """The network after each round of learning from the labels and the float model's logits.

    With `sparse`, weights that are zero stay so.
    """
    steps = network.steps()
    # Each filter learns a change to its kernel, and one to its bias in steps of its output.
    changes = {
        place: (tf.Variable(tf.zeros(op.weights.kernel.shape)), tf.Variable(tf.zeros(op.output[2])))
        for place, (_, _, op) in enumerate(steps)
        if op.weights
    }
    variables = [variable for pair in changes.values() for variable in pair]
    moments = [[tf.Variable(tf.zeros_like(each)) for _ in range(2)] for each in variables]

    def kernel(place: int) -> Tensor:
        op = network.ops[place]
        assert op.weights
        start = op.weights.kernel.astype(np.float32)
        if op.kind == "depthwise":
            return tf.constant(start)
        moved = start + changes[place][0] * (start != 0 if sparse else 1)
        return tf.quantization.fake_quant_with_min_max_args(
            moved, -HIGHEST, HIGHEST, narrow_range=True
        )

    def logits(x: Tensor) -> Tensor:
        """Between operations, x is the int8 tensor less its zero."""
        for place, (_, before, op) in enumerate(steps):
            if op.weights:
                gain = op.multipliers(before).astype(np.float32)
                bias = changes[place][1] + (op.weights.bias * gain).astype(np.float32)
                x = _rounded(tf.nn.bias_add(apply(op, x, kernel(place) * gain), bias), op.coding)
            elif op.kind in CURVES:
                x = _rounded(apply(op, x * before.scale) / op.coding.scale, op.coding)
            else:
                x = apply(op, x)
        return x[:, 0, 0] * network.ops[-1].coding.scale

    @tf.function(autograph=False)
    def learn(images: Tensor, targets: Tensor, rate: Tensor) -> None:
        with tf.GradientTape() as tape:
            answers = logits(tf.cast(images, tf.float32))
            loss = tf.nn.softmax_cross_entropy_with_logits(targets, answers)
        gradients = tape.gradient(loss, variables)
        for variable, gradient, (mean, square) in zip(variables, gradients, moments, strict=True):
            if gradient is not None:
                tf.raw_ops.ResourceApplyAdam(
                    **{"var": variable.handle, "m": mean.handle, "v": square.handle},
                    **{"beta1": 0.9, "beta2": 0.99, "beta1_power": 0.0, "beta2_power": 0.0},
                    **{"lr": rate, "epsilon": 1e-9, "grad": gradient},
                )

    targets = tf.nn.softmax(teacher).numpy() / 2
    targets[np.arange(len(train)), train.labels] += 0.5
    random = np.random.default_rng(0)
    count = min(STEPS, -(-EPOCHS * len(train) // BATCH))
    for _ in range(ROUNDS):
        for rate in np.linspace(RATE, 0, count, endpoint=False, dtype=np.float32):
            batch = random.integers(len(train), size=BATCH)
            learn(train.images[batch], targets[batch], tf.constant(rate))
        ops = list(network.ops)
        for place, (_, change) in changes.items():
            _, before, op = steps[place]
            assert op.weights
            bias = op.weights.bias + np.rint(change.numpy() / op.multipliers(before))
            integers = np.rint(kernel(place).numpy()).astype(np.int8)
            weights = replace(op.weights, kernel=integers, bias=bias.astype(np.int32))
            ops[place] = replace(op, weights=weights)
        tuned = Network(network.input, tuple(ops))
        if not rescaling.suits(tuned):  # the weights have outgrown the room that was left for them
            return
        yield tuned


def _rounded(x: Tensor, coding: Coding) -> Tensor:
    """Round and saturate, passing the gradient straight through. A ReLU's range starts at zero."""
    low, high = LOWEST - coding.zero, HIGHEST - coding.zero
    return tf.quantization.fake_quant_with_min_max_args(x, low, high)
