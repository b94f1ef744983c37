"""How long and how fast to train, where a recipe leaves that open."""

import math
from dataclasses import replace

from mnistsearch.datasets.dataset import Dataset
from searchspace import Architecture, Recipe

#: A default run on 50,000 images. Smaller sets get more epochs, but fewer steps.
DEFAULT_EPOCHS = 20


def epochs_for(dataset: Dataset, epochs_at_50_000: float) -> int:
    return max(1, round(epochs_at_50_000 * math.sqrt(50_000 / len(dataset.train))))


def usual_rate(optimizer: str, params: int) -> float:
    """Tiny networks want rates far above the 0.001 that suits millions of weights."""
    if optimizer == "adam":
        return 0.001
    tiny = 0.04 if optimizer == "soap" else 0.03
    return float(f"{max(0.001, tiny * min(1, (3000 / params) ** 0.5)):.2g}")


def resolved(recipe: Recipe, architecture: Architecture, dataset: Dataset) -> Recipe:
    return replace(
        recipe,
        epochs=recipe.epochs or epochs_for(dataset, DEFAULT_EPOCHS),
        rate=recipe.rate or usual_rate(recipe.optimizer, architecture.params(dataset.task)),
    )
