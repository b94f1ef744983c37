"""The values that pass between the store, the sampler, the training process and the views."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, TypedDict

from searchspace import Architecture, Recipe


class Epoch(TypedDict, total=False):
    """A point on a learning curve. Validation figures are present where they were measured."""

    epoch: int
    loss: float
    accuracy: float
    val_loss: float
    val_accuracy: float


@dataclass(frozen=True)
class Candidate:
    """What a trial trains."""

    architecture: Architecture
    recipe: Recipe
    seed: int
    #: A sampled candidate trains for as long as it stays promising; the others, by their recipe.
    origin: Literal["sampled", "experiment", "enqueued", "refine"] = "sampled"
    #: The experiment's name.
    label: str | None = None
    #: The trial that a refinement repeats.
    parent: int | None = None


@dataclass(frozen=True)
class Result:
    """What training gave. `recipe` and the candidate's seed repeat the delivered model."""

    recipe: Recipe
    val_accuracy: float
    val_loss: float
    curve: tuple[Epoch, ...] = ()
    #: The validation loss after each of the ever longer runs that a sampled candidate earned.
    rungs: tuple[float, ...] = ()
    #: Training the delivered model, compiling aside.
    train_seconds: float = 0.0
    #: Training in all the trial's runs, and compiling for them.
    total_train_seconds: float = 0.0
    compile_seconds: float = 0.0
    images_per_second: float = 0.0
    #: The training process's peak resident bytes.
    peak_memory: int = 0
    #: Delivering and scoring, in all the trial's runs.
    validate_seconds: float = 0.0
    #: Where a deadline cut the run short, about how long the whole of it would have taken.
    uncut_seconds: float | None = None


@dataclass(frozen=True)
class Trial:
    """A stored trial."""

    number: int
    state: Literal["waiting", "running", "complete", "pruned", "failed"]
    candidate: Candidate
    params: int
    #: Its value for each of `COSTS`.
    costs: Mapping[str, int | None] = field(default_factory=dict)
    #: The choices that describe the candidate, by name; empty unless it was sampled.
    choices: dict[str, Any] = field(default_factory=dict)
    result: Result | None = None
    #: Why it was pruned or failed.
    reason: str | None = None
    host: str | None = None
    device: str | None = None
    #: The seconds that it needs, if it was put back for lack of time.
    needs: float | None = None

    @property
    def macs(self) -> int:
        return self.costs["macs"] or 0

    @property
    def ram(self) -> int | None:
        return self.costs["ram"]
