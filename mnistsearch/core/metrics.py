"""Accuracy in all and by class, and how sure a measured accuracy is."""

import math
import statistics
from collections.abc import Iterable, Sequence
from typing import Any

#: With fewer validation images than this, accuracies are shown with their intervals.
FEW_IMAGES = 2000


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


def accuracy_interval(accuracy: float, count: int) -> tuple[float, float]:
    """Wilson's 95% interval for an accuracy measured on `count` images."""
    z = statistics.NormalDist().inv_cdf(0.975)
    centre = count * accuracy + z**2 / 2
    spread = z * math.sqrt(count * accuracy * (1 - accuracy) + z**2 / 4)
    low, high = (centre - spread) / (count + z**2), (centre + spread) / (count + z**2)
    return max(0.0, min(low, accuracy)), min(1.0, max(high, accuracy))


def mean_interval(accuracies: Sequence[float], images: int) -> tuple[float, float]:
    """A 95% interval for the seeds' mean accuracy, with both sources of chance in it.

    Wilson's interval covers the choice of images, and Student's the choice of seeds. Their
    half-widths add as independent errors do.
    """
    from scipy.special import stdtrit  # too slow an import for commands that only read

    mean, freedom = statistics.fmean(accuracies), len(accuracies) - 1
    low, high = accuracy_interval(mean, images)
    seeds = 0.0
    if freedom:
        seeds = stdtrit(freedom, 0.975) * statistics.stdev(accuracies) / math.sqrt(len(accuracies))
    below, above = math.hypot(mean - low, seeds), math.hypot(high - mean, seeds)
    return max(0.0, mean - below), min(1.0, mean + above)
