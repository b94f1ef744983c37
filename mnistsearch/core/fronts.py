"""The front: the trials that no smaller one matches in accuracy."""

from collections.abc import Iterable

from mnistsearch.core.trials import Trial


def pareto(among: Iterable[Trial], by: str = "params") -> list[Trial]:
    """The complete trials that are more accurate than all smaller ones, smallest first.

    Their size is their parameters or one of their costs. Those that lack it are left out.
    """
    sizes = ((t.size(by), -t.result.score, t.number, t) for t in among if t.result)
    points = [point for point in sizes if point[0] is not None]
    front, best = [], 1.0
    for _, error, _, trial in sorted(points):
        if error < best:
            front.append(trial)
            best = error
    return front


def best_within(among: Iterable[Trial], params: float) -> Trial | None:
    """The most accurate complete trial with at most that many parameters."""
    return next(reversed(pareto(trial for trial in among if trial.params <= params)), None)
