"""An architecture, a recipe and a data set in; a trained model of stock Keras layers out.

Keras is imported when a name is first used, so `runtime.configure` can come before it.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from mnistsearch.training.models import load, logits, save, score
    from mnistsearch.training.trainer import Trained, train, train_teacher

__all__ = ["Trained", "load", "logits", "save", "score", "train", "train_teacher"]


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    importlib.import_module(f"{__name__}.runtime").start()
    module = "trainer" if name.lower().startswith("train") else "models"
    return getattr(importlib.import_module(f"{__name__}.{module}"), name)
