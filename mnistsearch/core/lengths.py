"""How long and how fast to train, where a recipe leaves that open."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from mnistsearch.core.trials import Result
from searchspace import Recipe

#: A default run on 50,000 images. Smaller sets get more epochs, but fewer steps.
DEFAULT_EPOCHS = 20
#: Each of a candidate's runs is this many times as long as the one before.
GROWTH = 4
#: A shorter run than this has no time to overfit, and gets only part of the augmentation.
AUGMENTED_EPOCHS = 48


def epochs_for(images: int, epochs_at_50_000: float) -> int:
    return max(1, round(epochs_at_50_000 * math.sqrt(50_000 / images)))


def eased(recipe: Recipe, epochs: int, images: int) -> Recipe:
    """The recipe with as much of its augmentation as a run of this length can use."""
    return recipe.augmented(min(1, math.sqrt(epochs / epochs_for(images, AUGMENTED_EPOCHS))))


def longer(last: Result, max_epochs: int | None, seconds_left: float | None) -> int:
    """The epochs of the run after this one, or none if the limits leave it too little to add."""
    before = last.recipe.epochs or 1
    epochs = min(GROWTH * before, max_epochs or 10**9)
    if seconds_left is not None:
        # A fifth of the time is kept for validation.
        epochs = min(epochs, int(0.8 * seconds_left / max(last.train_seconds, 1e-3) * before))
    return epochs if epochs >= 1.5 * before else 0


def usual_rate(optimizer: str, params: int) -> float:
    """Tiny networks want rates far above the 0.001 that suits millions of weights."""
    if optimizer == "adam":
        return 0.001
    tiny = 0.04 if optimizer == "soap" else 0.03
    return float(f"{max(0.001, tiny * min(1, (3000 / params) ** 0.5)):.2g}")


def resolved(recipe: Recipe, params: int, images: int) -> Recipe:
    """The recipe with its length and rate filled in, for a network and a training set."""
    return replace(
        recipe,
        epochs=recipe.epochs or epochs_for(images, DEFAULT_EPOCHS),
        rate=recipe.rate or usual_rate(recipe.optimizer, params),
    )


def changed(recipe: Recipe, changes: Mapping[str, Any]) -> Recipe:
    """The recipe with some keys replaced. A new length replaces every key of the old one."""
    cleared = {"steps": None, "max_steps": None} if changes.keys() & {"epochs", "steps"} else {}
    return Recipe.from_dict({**recipe.to_dict(), **cleared, **changes})
