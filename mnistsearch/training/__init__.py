"""An architecture, a recipe and a data set in; a trained model of stock Keras layers out.

Keras is imported when a name is first used, so `runtime.configure` can come before it.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from mnistsearch.training.checkpoints import Checkpoint
    from mnistsearch.training.learners import Trained
    from mnistsearch.training.members import Member
    from mnistsearch.training.models import load, logits, save, score
    from mnistsearch.training.room import cohort_room
    from mnistsearch.training.trainer import train, train_cohort, train_teacher

__all__ = [
    "Checkpoint",
    "Member",
    "Trained",
    "cohort_room",
    "load",
    "logits",
    "save",
    "score",
    "train",
    "train_cohort",
    "train_teacher",
]

_WITHOUT_KERAS = {"Checkpoint": "checkpoints", "Member": "members"}
_MODULES = {
    **_WITHOUT_KERAS,
    **dict.fromkeys(["load", "logits", "save", "score"], "models"),
    **dict.fromkeys(["train", "train_cohort", "train_teacher"], "trainer"),
    "Trained": "learners",
    "cohort_room": "room",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    if name not in _WITHOUT_KERAS:
        importlib.import_module(f"{__name__}.runtime").start()
    return getattr(importlib.import_module(f"{__name__}.{_MODULES[name]}"), name)
