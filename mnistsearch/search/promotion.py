"""Which candidates earn a longer run: those near the front of their rung.

A rung is a length of run: the first is short, and each is several times the one before. Trials are
compared within a rung and a family, by how far their validation loss lies above its front.
Loss, because accuracy's standard error is as large as most differences between candidates.
"""

import itertools
import math
from collections.abc import Sequence

import numpy as np

from mnistsearch.core.lengths import longer
from mnistsearch.core.trials import Candidate, Result, Trial
from searchspace import Task

#: For each longer run: how far above the front the log of the last run's loss may lie, and how
#: many trials of the family must have finished before anyone is given that long.
STEPS = ((0.15, 4), (0.06, 10), (0.03, 60))
RUNGS = len(STEPS) + 1
#: After its second run, a candidate several times smaller than the largest waits that many times
#: as long, up to this.
LONGEST_WAIT = 8
#: How the log loss of a good network rises as the log of its size falls, where nothing is known.
SLOPE = 1.6
#: A finished trial is taken up again if the log of its last loss is this near the front.
ON_THE_FRONT = 0.02
#: The gap of a trial that diverged.
HOPELESS = 3.0


def thresholds(candidate: Candidate, task: Task, history: Sequence[Trial]) -> tuple[float, ...]:
    """For each run, the validation loss that earns the candidate the next."""
    family = candidate.architecture.family
    trials = [t for t in history if _rungs(t) and t.candidate.architecture.family == family]
    size = candidate.architecture.params(task)
    sizes, losses = _table(trials)
    return tuple(
        math.exp(_front(sizes, losses[rung], np.log([size]))[0] + margin)
        for rung, (margin, _) in enumerate(STEPS)
        if _open(rung, size, sizes)
    )


def promotable(
    trials: Sequence[Trial], max_epochs: int | None, seconds_left: float | None
) -> Trial | None:
    """A finished trial on the front of its rung that may by now have a longer run.

    Short runs go first, as they gain most for their time; then large networks.
    """
    done = [t for t in trials if _rungs(t)]
    sizes, losses = _table(done)
    above = _above(sizes, losses)
    latest = {trial.candidate.seed: trial for trial in trials}
    earned = [
        trial
        for rung, index in np.argwhere(above[:-1] <= ON_THE_FRONT)
        if (result := (trial := done[index]).result)
        and result.rungs[rung:] == (result.val_loss,)
        and latest[trial.candidate.seed] is trial
        and not (trial.candidate.recipe.epochs or trial.candidate.recipe.steps)
        and _open(rung, trial.params, sizes)
        and longer(result, max_epochs, seconds_left and seconds_left - result.compile_seconds)
    ]
    return min(earned, key=lambda trial: (len(_rungs(trial)), -trial.params), default=None)


def previous_result(candidate: Candidate, history: Sequence[Trial]) -> Result | None:
    """The result that a promoted candidate goes on from."""
    # Seeds are compared first, since that is far quicker over thousands of trials.
    same = (t for t in reversed(history) if t.candidate.seed == candidate.seed and _rungs(t))
    return next((t.result for t in same if t.candidate == candidate), None)


def gaps(trials: Sequence[Trial], most: int) -> list[tuple[Trial, float]]:
    """The latest and the best finished trials, `most` of each, in order and with their gaps.

    Zero is on the front, and longer runs count for more.
    """
    done = [t for t in trials if t.choices and (_rungs(t) or t.state == "pruned")]
    each = _above(*_table(done))
    runs = np.isfinite(each).sum(axis=0)
    last_two = np.take_along_axis(each, np.maximum([runs - 1, runs - 2], 0), axis=0)
    gap = np.where(runs, last_two.mean(axis=0) - 0.03 * runs, HOPELESS)
    kept = np.union1d(np.argsort(gap, kind="stable")[:most], np.arange(len(done))[-most:])
    return [(done[index], float(gap[index])) for index in kept]


def _open(rung: int, size: int, sizes: np.ndarray) -> bool:
    """Whether enough trials, of these log sizes, have finished for a run to follow this rung."""
    wait = min(math.exp(sizes.max(initial=math.log(size))) / size, LONGEST_WAIT) if rung else 1
    return len(sizes) >= round(STEPS[rung][1] * wait)


def _table(trials: Sequence[Trial]) -> tuple[np.ndarray, np.ndarray]:
    """Log sizes, and log losses as (rung, trial), with NaN for a run that was not made."""
    padding = (math.nan,) * RUNGS
    flat = itertools.chain.from_iterable((_rungs(t) + padding)[:RUNGS] for t in trials)
    losses = np.fromiter(flat, float).reshape(-1, RUNGS)
    return np.log([t.params for t in trials]), np.log(np.maximum(losses.T, 1e-6))


def _above(sizes: np.ndarray, losses: np.ndarray) -> np.ndarray:
    """How far each entry of a table lies above the front of its rung."""
    return np.stack([rung - _front(sizes, rung, sizes) for rung in losses])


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
