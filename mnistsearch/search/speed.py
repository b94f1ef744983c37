"""How long a run will take, from the work in its network and the speed of earlier trials."""

import functools
import statistics
from collections.abc import Sequence
from dataclasses import dataclass

from mnistsearch.core.trials import Result, Trial
from searchspace import Architecture, Recipe, Task
from searchspace.channels import channels_of
from searchspace.layers import Separable

#: The work that a core is taken to do in a second, until it is measured.
ASSUMED_WORK = 12e9
#: As multiply-adds: storing an activation, and reading, warping and jittering a pixel value.
ACTIVATION, READ, WARP, JITTER = 5, 8, 25, 10
#: The seconds that a trial spends outside training, compiling and scoring.
HANDLING = 0.35


def work(architecture: Architecture, recipe: Recipe, task: Task) -> float:
    """For one image, as multiply-adds of a forward pass."""
    pixel = READ + WARP * recipe.warps + JITTER * recipe.jitters
    return _network_work(architecture, task) + pixel * task.shape.size


@functools.lru_cache(maxsize=1024)
def _network_work(architecture: Architecture, task: Task) -> float:
    return sum(
        step.macs + ACTIVATION * step.output.size * (1 + isinstance(step.layer, Separable))
        for step in architecture.walk(task)
    )


@dataclass(frozen=True)
class Timing:
    """In seconds: to train on an image, to compile, and all else that a run takes."""

    image: float
    compiling: float
    overhead: float


def timing(
    architecture: Architecture, recipe: Recipe, task: Task, history: Sequence[Trial]
) -> Timing:
    """On a core, going by the latest trials with the same layers, or else by any."""
    timed = [
        (trial, trial.result)
        for trial in history[-200:]
        if trial.result and trial.result.images_per_second and trial.device in ("cpu", None)
    ]
    layers, own = channels_of(architecture).narrowest, work(architecture, recipe, task)
    alike = [
        each for each in timed if channels_of(each[0].candidate.architecture).narrowest == layers
    ]
    if not (nearest := alike[-3:] or timed[-12:]):
        return Timing(own / ASSUMED_WORK, 3.0, 1.0)

    def speed(trial: Trial, result: Result) -> float:
        candidate = trial.candidate.as_queued
        ran = candidate.frame or candidate.architecture
        return work(ran, result.recipe, task) * result.images_per_second

    scoring = min(result.validate_seconds for _, result in nearest)
    return Timing(
        own / statistics.median(speed(*each) for each in nearest),
        max(result.compile_seconds for _, result in timed[-30:]),
        scoring + HANDLING,
    )
