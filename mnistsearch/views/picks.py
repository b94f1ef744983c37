"""The few points of a front that a reader might ship. Validation alone decides."""

from collections.abc import Mapping, Sequence

from mnistsearch.core.fronts import pareto
from mnistsearch.core.metrics import accuracy_interval
from mnistsearch.core.trials import Trial
from mnistsearch.views.charts import error_scale

FAMILY_NAMES = {"conv": "convolutional", "mlp": "MLP", "rnn": "recurrent", "vit": "transformer"}
#: A model is of no use unless it gains this share of what the best gains over guessing.
USEFUL = 2 / 3


def score(trial: Trial) -> float:
    return trial.result.score if trial.result else 0.0


def least_useful(best: float, guessing: float) -> float:
    return min(best, guessing + USEFUL * (best - guessing))


def knee(front: Sequence[Trial], images: float) -> Trial | None:
    """The point highest above the straight line between the front's ends, if any is above it.

    Heights are on the chart's scale of accuracy, and sizes are not on a logarithmic one.
    """
    levels = {trial.number: error_scale(score(trial), images) for trial in front}
    first, last = front[0], front[-1]
    slope = (levels[last.number] - levels[first.number]) / max(last.params - first.params, 1)

    def height(trial: Trial) -> float:
        return levels[trial.number] - levels[first.number] - slope * (trial.params - first.params)

    return max((trial for trial in front[1:-1] if height(trial) > 0), key=height, default=None)


def picks(
    fronts: Mapping[str, Sequence[Trial]], images: float, guessing: float
) -> list[tuple[Trial, str]]:
    """Trials with a reason to pick each. The most accurate comes first."""
    if not (front := pareto(trial for each in fronts.values() for trial in each)):
        return []
    best = front[-1]
    low, floor = accuracy_interval(score(best), images)[0], least_useful(score(best), guessing)
    reasons = [
        (best, "most accurate"),
        (next(trial for trial in front if score(trial) >= low), "smallest as good"),
        (knee([trial for trial in front if score(trial) >= floor], images), "knee"),
        *((each[-1], f"best {FAMILY_NAMES[family]}") for family, each in fronts.items()),
    ]
    return [(trial, reason) for trial, reason in reasons if trial]
