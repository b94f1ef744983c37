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
RUNGS = len(STEPS) + 1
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
    sizes, losses = _table(kin)
    return tuple(
        math.exp(_front(sizes, losses[rung], np.log([size]))[0] + margin)
        for rung, (margin, opens) in enumerate(STEPS)
        if len(kin) >= round(opens * wait)
    )


def gaps(kin: Sequence[Trial], most: int) -> list[tuple[Trial, float]]:
    """The latest and the best finished trials, `most` of each, in order and with their gaps.

    Zero is on the front, and longer runs count for more.
    """
    done = [t for t in kin if t.choices and (_rungs(t) or t.state == "pruned")]
    sizes, losses = _table(done)
    each = np.stack([rung - _front(sizes, rung, sizes) for rung in losses])
    runs = np.isfinite(each).sum(axis=0)
    last_two = np.take_along_axis(each, np.maximum([runs - 1, runs - 2], 0), axis=0)
    gap = np.where(runs, last_two.mean(axis=0) - 0.03 * runs, HOPELESS)
    kept = np.union1d(np.argsort(gap, kind="stable")[:most], np.arange(len(done))[-most:])
    return [(done[index], float(gap[index])) for index in kept]


def _table(trials: Sequence[Trial]) -> tuple[np.ndarray, np.ndarray]:
    """Log sizes, and log losses as (rung, trial), with NaN for a run that was not made."""
    padding = (math.nan,) * RUNGS
    losses = np.reshape([(_rungs(t) + padding)[:RUNGS] for t in trials], (-1, RUNGS))
    return np.log([t.params for t in trials]), np.log(np.maximum(losses.T, 1e-6))


def _front(sizes: np.ndarray, losses: np.ndarray, at: np.ndarray) -> np.ndarray:
    """The log loss to be expected of the best network of each log size, after one rung's run.

    It is the front, joined by straight lines on log scales; and no higher than a larger
    network's loss would become if that were scaled down.
    """
    order = np.lexsort((losses, sizes))
    order = order[~np.isnan(losses[order])]
    if not len(order):
        return np.full(len(at), math.inf)
    x, y = sizes[order], losses[order]
    y = np.minimum.accumulate((y + SLOPE * x)[::-1])[::-1] - SLOPE * x
    best = y <= np.minimum.accumulate(y)
    return np.interp(at, x[best], y[best]) + SLOPE * np.maximum(x[0] - at, 0)


def _rungs(trial: Trial) -> tuple[float, ...]:
    return trial.result.rungs if trial.result and trial.candidate.origin == "sampled" else ()
