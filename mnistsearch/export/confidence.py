"""Fitting a model's temperature and its test for unknown input, and the files that apply them."""

import math
from collections.abc import Callable
from pathlib import Path
from typing import Any, Literal

import numpy as np

from mnistsearch.datasets import Dataset
from mnistsearch.export import unknown
from mnistsearch.export.c_text import render
from mnistsearch.export.network import Array, Coding

#: Plain JSON, which `unknown` reads.
type Confidence = dict[str, Any]

#: The share of validation images that pass, and that the rules for blanks and noise each spare.
PASSING, SPARED = 0.95, 0.995
#: Unless the training images are like that too: a blank has less contrast than this in grey levels,
#: and noise has neighbours that differ by more than about 0.8 of what far pixels do.
BLANK, NOISE = 2, -10
#: The least deviation of a feature, about 7%. Without it, a trait that all the training images
#: share would turn away an image for the least departure.
SLACK = 3
#: How much a short lead counts, against one dimension of the pixels.
LEAD = 3
#: About this many training images give the features' means and covariance.
SAMPLE = 10_000
#: Steps to a calibrated logit, for a model whose output is in floats.
FLOAT_STEPS = 16
#: The limit and `flattest` take four bytes in C; `roughest`, `lead_weight` and the temperature two;
#: and `usual_lead` one.
CONSTANT_BYTES = 15


def fit(
    dataset: Dataset, logits: Callable[[Array], Array], coding: Coding | None = None
) -> Confidence:
    """`logits` runs the form that is written, and `coding` is that of its output if it is int8."""
    train, validation = dataset.train, dataset.validation
    answers = logits(validation.images)
    temperature = _temperature(answers, validation.labels)
    steps = float(np.float32(1 / coding.scale if coding else FLOAT_STEPS / temperature))
    leads = unknown.leads(answers, steps)
    short, usual = np.quantile(leads, [0.05, 0.5])
    deviation = max(1, usual / 8, (usual - short) / 1.645)

    shape, classes = dataset.task.shape, dataset.task.classes
    sample = _even_sample(train.labels, classes)
    trained, checked = unknown.sums_of(train.images[sample]), unknown.sums_of(validation.images)
    means, whitening = _gaussian(
        unknown.features(trained, shape.size), train.labels[sample], classes
    )
    flattest = min(
        np.quantile(unknown.contrast(sums), 1 - SPARED, method="lower")
        for sums in (trained, checked)
    )
    roughest = max(
        np.quantile(unknown.roughness(sums), SPARED, method="higher") for sums in (trained, checked)
    )
    confidence = {
        "temperature": temperature,
        "stored_bytes": means.size + math.comb(len(whitening) + 1, 2) + CONSTANT_BYTES,
        "shape": list(shape),
        "int8": coding is not None,
        "steps": steps,
        "flattest": int(min(BLANK * shape.size, flattest)),
        "roughest": int(max(NOISE, roughest)),
        "usual_lead": int(usual),
        "lead_weight": round(256 * math.sqrt(LEAD) / deviation),
        "means": means.tolist(),
        "whitening": whitening.tolist(),
    }
    distances = unknown.distances(confidence, checked, answers)
    # A small validation split may happen to lack the odder images. The training images' pixels,
    # as if each were answered rightly and surely, give a limit that is not to be undercut.
    some = slice(None, None, 1 + len(sample) // 1000)
    sure = np.float32(256 / steps) * (train.labels[sample][some, None] == np.arange(classes))
    floor = np.quantile(unknown.distances(confidence, trained[some], sure), PASSING, method="lower")
    limit = max(_limit(distances), int(floor))
    return {"val_passed": float(np.mean(distances <= limit)), "limit": limit, **confidence}


def files(
    confidence: Confidence, prefix: str, language: Literal["c", "python"]
) -> dict[str, bytes]:
    if language == "python":
        return {f"{prefix}_unknown.py": Path(unknown.__file__).read_bytes()}
    height, width, channels = confidence["shape"]
    source = render(
        "model_unknown.h",
        prefix,
        **confidence,
        lengths=unknown.lengths(height, width),
        floor=unknown.FLOOR * height * width * channels,
        odds=min(
            round(2**16 / math.exp(min(1 / confidence["steps"] / confidence["temperature"], 20))),
            2**16 - 1,
        ),
    )
    return {f"{prefix}_unknown.h": source.encode()}


def summary(confidence: Confidence) -> str:
    return (
        f"passes {confidence['val_passed']:.1%} of validation, "
        f"and stores {confidence['stored_bytes']:,} bytes beside the parameters"
    )


def _temperature(logits: Array, labels: Array) -> float:
    """What logits are divided by, for the least cross-entropy (Guo and others, 2017).

    The labels are softened by one image's worth, as Platt (1999) did, so that a small split with no
    mistakes does not make the model certain.
    """
    stride = 1 + logits.size // 2**21
    logits, labels = logits[::stride].astype(np.float64), labels[::stride]
    right = logits[np.arange(len(labels)), labels]
    wrong = (logits.sum(axis=1) - right) / (logits.shape[1] - 1)
    target = np.mean(right + (wrong - right) / (len(labels) + 2))
    low, high = 1 / 100, 100.0
    while high > 1.001 * low:  # the expected logit falls as the temperature rises
        middle = math.sqrt(low * high)
        expected = (unknown.probabilities({"temperature": middle}, logits) * logits).sum(axis=1)
        low, high = (middle, high) if expected.mean() > target else (low, middle)
    return float(f"{high:.4g}")


def _even_sample(labels: Array, classes: int) -> Array:
    """Indices spread through each class, as many for a rare class as for a common one."""
    each = max(8, SAMPLE // classes)
    members = np.split(np.argsort(labels, kind="stable"), np.cumsum(np.bincount(labels))[:-1])
    return np.concatenate([rows[:: 1 + len(rows) // each] for rows in members])


def _gaussian(features: Array, labels: Array, classes: int) -> tuple[Array, Array]:
    """Each class's mean, and 256 times the triangle that whitens their shared covariance."""
    totals = np.zeros((classes, features.shape[1]))
    np.add.at(totals, labels, features)
    counts = np.bincount(labels, minlength=classes)[:, None]
    means = np.where(counts, totals / np.maximum(counts, 1), features.mean(axis=0))
    offsets = features - means[labels]
    covariance = offsets.T @ offsets / max(1, len(labels) - classes)
    root = np.linalg.cholesky(covariance + SLACK**2 * np.eye(len(covariance)))
    return np.rint(means).astype(int), np.rint(256 * np.linalg.inv(root)).astype(int)


def _limit(distances: Array) -> int:
    """The rank that passes 95% of new images too, and not only of these (split conformal)."""
    rank = math.ceil(PASSING * (len(distances) + 1))
    if rank <= len(distances):
        return int(np.sort(distances)[rank - 1])
    return 2 * int(distances.max())  # too few images to have such a rank
