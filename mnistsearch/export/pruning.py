"""Magnitude pruning, a little at a time, with fine-tuning between the cuts and after them."""

from typing import Any

import keras
import numpy as np

from mnistsearch import training
from mnistsearch.core.errors import MnistsearchError
from mnistsearch.datasets import Split

STEPS, BATCH, EPOCHS = 3000, 64, 40
#: The cuts come at even intervals through the first half of the steps.
CUTS = 10
#: Adam's peak rate, as a share of a typical weight.
RATE = 0.01


class _Mask(keras.constraints.Constraint):
    def __init__(self, keep: keras.Variable) -> None:
        self.keep = keep

    def __call__(self, weights: Any) -> Any:
        return weights * self.keep


def kernels(model: keras.Model) -> list[keras.Variable]:
    """The weights that pruning may remove: not biases, normalisation or embeddings."""
    return [weight for weight in model.weights if weight.name.endswith("kernel")]


def prune(model: keras.Model, fraction: float, train: Split) -> keras.Model:
    """A copy in which this fraction of the kernels' weights is zero."""
    pruned, learner = (training.load(training.save(model)) for _ in range(2))
    weights = kernels(learner)
    masks = [learner.add_weight(each.shape, "ones", trainable=False) for each in weights]
    for weight, mask in zip(weights, masks, strict=True):
        weight.constraint = _Mask(mask)
    interval = -(-min(STEPS, EPOCHS * len(train) // BATCH) // (2 * CUTS)) or 1
    typical = float(np.median(np.abs(np.concatenate([each.numpy().ravel() for each in weights]))))
    rate = keras.optimizers.schedules.CosineDecay(RATE * typical, 2 * CUTS * interval)
    loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    learner.compile(keras.optimizers.Adam(rate), loss, jit_compile=False)
    random = np.random.default_rng(0)
    for stretch in range(1, 2 * CUTS + 1):
        if stretch <= CUTS:
            _cut(weights, masks, fraction * (1 - (1 - stretch / CUTS) ** 3))
        for batch in random.integers(len(train), size=(interval, BATCH)):
            learner.train_on_batch(train.images[batch] / np.float32(255), train.labels[batch])
    for layer, learnt in zip(pruned.layers, learner.layers, strict=True):
        layer.set_weights(learnt.get_weights())
    if not all(np.isfinite(value).all() for value in pruned.get_weights()):
        raise MnistsearchError("fine-tuning diverged after pruning. Give --prune a lower fraction.")
    return pruned


def _cut(weights: list[keras.Variable], masks: list[keras.Variable], fraction: float) -> None:
    """Remove the weights that are the smallest part of their own filter.

    Raw magnitudes would mislead: folded normalisation gives each filter a scale of its own.
    """
    shares = []
    for weight in weights:
        values = np.abs(weight.numpy())
        depthwise = "depthwise" in weight.path or "_dw/" in weight.path
        within = (0, 1) if depthwise else tuple(range(values.ndim - 1))
        shares.append(values / (np.sqrt(np.sum(values**2, within, keepdims=True)) + 1e-30))
    order = np.argsort(np.concatenate([share.ravel() for share in shares]), kind="stable")
    keep = np.ones(len(order), np.float32)
    keep[order[: round(fraction * len(order))]] = 0
    parts = np.split(keep, np.cumsum([share.size for share in shares])[:-1])
    for weight, mask, part in zip(weights, masks, parts, strict=True):
        mask.assign(part.reshape(weight.shape))
        weight.assign(weight * mask)
