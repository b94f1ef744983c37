"""How far a trial's validation loss lies from the front of the runs of the same length.

Loss, because accuracy's standard error is as large as most differences between candidates.
"""

import math
from collections.abc import Sequence

import numpy as np

from mnistsearch.trials import Candidate, Trial
from searchspace import Task

#: For each longer run: how far above the front the log of the last run's loss may lie, and how
#: many trials of the family must have finished before anyone is given that long.
STEPS = ((0.15, 0), (0.08, 4), (0.03, 60))
#: A candidate several times smaller than the largest waits that many times as long, up to this.
LONGEST_WAIT = 8
#: How the log loss of a good network rises as the log of its size falls, where nothing is known.
SLOPE = 1.2
#: The gap of a trial that diverged.
HOPELESS = 3.0


def bars(candidate: Candidate, task: Task, history: Sequence[Trial]) -> tuple[float, ...]:
    """For each run, the validation loss that earns the candidate the next."""
    family = candidate.architecture.family
    kin = [t for t in history if _rungs(t) and t.candidate.architecture.family == family]
    size = candidate.architecture.params(task)
    wait = min(max([size, *(t.params for t in kin)]) / size, LONGEST_WAIT)
    return tuple(
        math.exp(_front(kin, rung, [size])[0] + margin)
        for rung, (margin, opens) in enumerate(STEPS)
        if len(kin) >= round(opens * wait)
    )


def gaps(kin: Sequence[Trial]) -> list[tuple[Trial, float]]:
    """Each finished trial with its gap; zero is on the front, and longer runs count for more."""
    done = [t for t in kin if t.choices and (_rungs(t) or t.state == "pruned")]
    sizes = [t.params for t in done]
    fronts = [_front(done, rung, sizes) for rung in range(len(STEPS) + 1)]

    def gap(index: int, trial: Trial) -> float:
        losses = _rungs(trial)
        each = [_log(loss) - front[index] for loss, front in zip(losses, fronts, strict=False)]
        return float(np.mean(each[-2:])) - 0.03 * len(each) if each else HOPELESS

    return [(trial, gap(index, trial)) for index, trial in enumerate(done)]


def _front(trials: Sequence[Trial], rung: int, sizes: Sequence[int]) -> np.ndarray:
    """The log loss to be expected of the best network of each size, after the run of this rung.

    It is the front, joined by straight lines on log scales; and no higher than a larger
    network's loss would become if that were scaled down.
    """
    points = sorted((t.params, _log(_rungs(t)[rung])) for t in trials if len(_rungs(t)) > rung)
    at = np.log(sizes)
    if not points:
        return np.full(len(at), math.inf)
    x, y = np.log([size for size, _ in points]), np.array([loss for _, loss in points])
    y = np.minimum.accumulate((y + SLOPE * x)[::-1])[::-1] - SLOPE * x
    best = y <= np.minimum.accumulate(y)
    return np.interp(at, x[best], y[best]) + SLOPE * np.maximum(x[0] - at, 0)


def _rungs(trial: Trial) -> tuple[float, ...]:
    return trial.result.rungs if trial.result and trial.candidate.origin == "sampled" else ()


def _log(loss: float) -> float:
    return math.log(max(loss, 1e-6))
