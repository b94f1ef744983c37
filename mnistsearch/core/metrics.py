"""Accuracy in all and by class, and how sure a measured accuracy is."""

import math
import statistics
from collections.abc import Iterable, Sequence
from typing import Any

#: With fewer validation images than this, accuracies are shown with their intervals.
FEW_IMAGES = 2000
#: What a front can rank by, with its name in a sentence.
METRICS = {"accuracy": "accuracy", "balanced": "balanced accuracy"}
#: What is expected of the seeds' spread counts for as much as this many more seeds.
PRIOR_SEEDS = 4


def class_figures(labels: Iterable[int], answers: Iterable[int], classes: int) -> dict[str, Any]:
    """Plain JSON. `confusion` has a row for each true class, and a column for each answer.

    A class with no images has no recall, and does not count in the balanced accuracy. One that is
    never the answer has no precision.
    """
    table = [[0] * classes for _ in range(classes)]
    for label, answer in zip(labels, answers, strict=True):
        table[label][answer] += 1
    hits = [table[at][at] for at in range(classes)]
    recall, precision = (
        [hit / sum(line) if any(line) else None for hit, line in zip(hits, lines, strict=True)]
        for lines in (table, zip(*table, strict=True))
    )
    return {
        "images": (images := sum(map(sum, table))),
        "accuracy": sum(hits) / images,
        "balanced_accuracy": statistics.fmean(each for each in recall if each is not None),
        "recall": recall,
        "precision": precision,
        "confusion": table,
    }


def accuracy_interval(accuracy: float, count: float) -> tuple[float, float]:
    """Wilson's 95% interval for an accuracy measured on `count` images."""
    z = statistics.NormalDist().inv_cdf(0.975)
    centre = count * accuracy + z**2 / 2
    spread = z * math.sqrt(count * accuracy * (1 - accuracy) + z**2 / 4)
    low, high = (centre - spread) / (count + z**2), (centre + spread) / (count + z**2)
    return max(0.0, min(low, accuracy)), min(1.0, max(high, accuracy))


def grouped_interval(
    hits: Sequence[float], weights: Sequence[float], most: float
) -> tuple[float, float]:
    """A 95% interval from each group's weight, and the weight of the images that it got right.

    The groups' scatter says how many independent images they are worth, up to `most`, and Wilson's
    interval is taken for that many (after Korn and Graubard, 1998). With no error to go by, a group
    counts as one image.
    """
    total, count = sum(weights), len(weights)
    accuracy = min(sum(hits) / total, 1.0)
    scatter = sum((hit - accuracy * own) ** 2 for hit, own in zip(hits, weights, strict=True))
    worth = total**2 / sum(own**2 for own in weights)
    if scatter > 1e-12:
        worth = accuracy * (1 - accuracy) * total**2 / scatter * (count - 1) / count
    return accuracy_interval(accuracy, min(worth, most))


def mean_interval(accuracies: Sequence[float], images: float) -> tuple[float, float]:
    """A 95% interval for the seeds' mean accuracy, with both sources of chance in it.

    Wilson's interval covers the choice of images, and Student's the choice of seeds. Their
    half-widths add as independent errors do. Two or three seeds say little of their own spread,
    so it is pooled with that of equally good models that err on different images, as in the
    moderated t of Smyth (2004).
    """
    from scipy.special import stdtrit  # too slow an import for commands that only read

    mean, count = statistics.fmean(accuracies), len(accuracies)
    low, high = accuracy_interval(mean, images)
    seeds = 0.0
    if count > 1:
        freedom, expected = count - 1 + PRIOR_SEEDS, mean * (1 - mean) / images
        squares = (count - 1) * statistics.variance(accuracies) + PRIOR_SEEDS * expected
        seeds = stdtrit(freedom, 0.975) * math.sqrt(squares / freedom / count)
    below, above = math.hypot(mean - low, seeds), math.hypot(high - mean, seeds)
    return max(0.0, mean - below), min(1.0, mean + above)
