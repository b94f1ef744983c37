"""How long and how fast to train, where a recipe leaves that open."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from mnistsearch.core.trials import Trial
from searchspace import Recipe
from searchspace.recipe import MAX_EPOCHS

#: A default run on 50,000 images. Smaller sets get more epochs, but fewer steps.
DEFAULT_EPOCHS = 20


def epochs_for(images: int, epochs_at_50_000: float) -> int:
    return max(1, round(epochs_at_50_000 * math.sqrt(50_000 / images)))


def standard_epochs(epochs: float, images: int) -> float:
    """The epochs of 50,000 images that are about as thorough: `epochs_for`, backwards."""
    return epochs * math.sqrt(images / 50_000)


def epochs_of(recipe: Recipe, images: int) -> float:
    """The passes that a resolved recipe makes over so many images."""
    steps = recipe.max_steps or recipe.steps
    return steps / max(images // recipe.batch, 1) if steps else recipe.epochs or 1


def total_epochs(trial: Trial, images: int) -> float:
    """The passes that a trial's weights have had, in its own run and in those before it."""
    own = epochs_of((trial.result or trial.candidate).recipe, images)
    return round(trial.candidate.inherited_epochs + own, 4)


def lasting(recipe: Recipe, epochs: float, images: int) -> Recipe:
    """The recipe with about this length: in whole epochs, unless those are too coarse."""
    if epochs >= 8 or epochs % 1 == 0:
        return replace(recipe, epochs=min(max(round(epochs), 1), MAX_EPOCHS), steps=None)
    return replace(recipe, epochs=None, steps=math.ceil(epochs * max(images // recipe.batch, 1)))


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
