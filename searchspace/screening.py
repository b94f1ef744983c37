"""Screen an architecture for weaknesses that can be seen without training it."""

import math
import statistics

from searchspace import layers as spec
from searchspace.architecture import Architecture
from searchspace.shapes import Task

#: How much of the image's side a unit should see before it is pooled with all the others.
ENOUGH_REACH = 0.7
#: More multiply-adds than this for each parameter buy little, and are slow to train.
ENOUGH_WORK = 200
#: Good networks are this wide for each root of their size, up to a width that is no bottleneck.
WIDTH_PER_ROOT, WIDE_ENOUGH = 0.32, 16


def penalty(architecture: Architecture, task: Task, size: int) -> float:
    """Zero for a sound network of about `size` parameters; roughly the log of the excess loss."""
    if architecture.family != "conv":
        return 0.0
    steps = architecture.walk(task)
    params, macs = sum(step.params for step in steps), sum(step.macs for step in steps)
    blind = max(0, math.log(ENOUGH_REACH / reach(architecture, task)))
    slow = max(0, math.log(macs / params / ENOUGH_WORK))
    widths = [step.output.channels for step in steps if isinstance(step.layer, spec.Window)]
    wanted = min(WIDTH_PER_ROOT * math.sqrt(size), WIDE_ENOUGH)
    narrow = max(0, math.log(wanted / statistics.harmonic_mean(widths[1:] or widths)))
    # Ten classes are hard to tell apart by three features.
    crowded = max(0, math.log(min(wanted, task.classes / 2) / steps[-1].input.channels))
    return 2 * blind + (slow + crowded) / 2 + narrow + max(0, math.log(0.85 * size / params))


def reach(architecture: Architecture, task: Task) -> float:
    """The share of the image's shorter side that the last weights can relate to each other."""
    side, field, jump = min(task.shape[:2]), 1, 1
    for layer in architecture.layers:
        match layer:
            case spec.Window():
                field, jump = field + (layer.span - 1) * jump, jump * layer.stride
            case spec.Pool():
                field, jump = field + (layer.size - 1) * jump, jump * layer.size
            case spec.Grid():
                field *= layer.cells
            case spec.Flatten():
                field = side
    return min(field / side, 1)
