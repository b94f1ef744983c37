"""Which size a turn aims at, as a position from 0 to 1 on the log scale up to the budget."""

import math
import random
from collections.abc import Sequence

import numpy as np

from mnistsearch.core.trials import Trial

#: Trials of each family that start from a good shape, or else from the prior.
OPENING = 8
#: Where the opening's sizes lie between a given floor and the budget: the widest gap first.
OPENING_POSITIONS = (1.0, 0.0, 0.45, 0.22, 0.7, 0.33, 1.0, 0.11)
GOLDEN = (math.sqrt(5) - 1) / 2


def position_for(seed: int, turn: int, trials: Sequence[Trial], *, floored: bool) -> float:
    """Every sixth is at the budget. A search that is given a floor wants all sizes above it."""
    if turn % 6 == 0:
        return 1.0
    spread = (random.Random(seed).random() + GOLDEN * (turn - turn // 6)) % 1
    if not floored:
        # The smallest networks are of little use, so two thirds of the turns go to the top third.
        return 1 - (spread / 2 if spread < 2 / 3 else 2 * spread - 1)
    if turn < OPENING:
        return OPENING_POSITIONS[turn]
    if turn % 12 == 10:
        return 0.0
    if not trials:
        return spread
    low, high = _widest_gap(trials)
    # Workers that see the same history still aim at different sizes.
    return low + (high - low) * (0.3 + 0.4 * spread)


def _widest_gap(trials: Sequence[Trial]) -> tuple[float, float]:
    """The two neighbouring positions between which a new point would add most area to the front.

    The error falls as a power of the size, so that area goes as the error times the width squared.
    """
    tried = [
        (trial.choices["size"], trial.result.val_accuracy if trial.result else 0.0)
        for trial in trials
        if "size" in trial.choices
    ]
    positions, accuracies = np.transpose(sorted([(0.0, 0.0), *tried, (1.0, 0.0)]))
    errors = 1.001 - np.maximum.accumulate(accuracies)
    index = np.argmax(errors[:-1] * np.diff(positions) ** 2)
    return float(positions[index]), float(positions[index + 1])
