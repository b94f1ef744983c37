"""How sure a measured accuracy is."""

import math
import statistics
from collections.abc import Sequence

#: With fewer validation images than this, accuracies are shown with their intervals.
FEW_IMAGES = 2000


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
