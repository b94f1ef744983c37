"""The values that pass between the store, the sampler, the training process and the views."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal, TypedDict

from searchspace import Architecture, Recipe


class Glance(TypedDict):
    """A point within an epoch: the last few training steps, and a sample of validation."""

    #: In epochs since the run began.
    at: float
    loss: float
    accuracy: float
    val_loss: float
    val_accuracy: float
    val_balanced_accuracy: float


class Epoch(TypedDict, total=False):
    """A point on a learning curve. Validation figures are present where they were measured."""

    epoch: int
    loss: float
    accuracy: float
    val_loss: float
    val_accuracy: float
    val_balanced_accuracy: float
    glances: list[Glance]


@dataclass(frozen=True)
class Plan:
    """One round of a search: short probes, and then long runs that are pruned step by step."""

    #: The study's limits on trials and on seconds. Resuming changes them, and so begins a plan.
    limits: tuple[int | None, float | None]
    #: What was left of each when the plan began.
    trials: int | None
    seconds: float | None


@dataclass(frozen=True)
class Stage:
    """A sampled candidate's part in a plan."""

    kind: Literal["probe", "long", "pruning", "continued"]
    plan: Plan
    #: A long run and the pruning steps that follow it make a lineage, and this counts the plan's.
    lineage: int | None = None
    #: The lineage ends at this many parameters, when this many of the study's seconds are left.
    floor: int = 0
    until: float = 0.0


@dataclass(frozen=True)
class Candidate:
    """What a trial trains."""

    #: Once the trial is complete, that of its model.
    architecture: Architecture
    recipe: Recipe
    seed: int
    origin: Literal["sampled", "experiment", "enqueued", "refine"] = "sampled"
    #: The experiment's name.
    label: str | None = None
    #: The trial that it refines, or goes on from.
    parent: int | None = None
    #: If it starts from the parent's weights, the epochs that those have had in all.
    inherited_epochs: float = 0.0
    #: The architecture that it started with, if pruning has since narrowed it.
    unpruned: Architecture | None = None
    #: A wider network whose compiled loop it runs on, as a mask.
    frame: Architecture | None = None
    stage: Stage | None = None

    @property
    def as_queued(self) -> "Candidate":
        return replace(self, architecture=self.unpruned, unpruned=None) if self.unpruned else self

    def trained_into(self, architecture: Architecture) -> "Candidate":
        if architecture == self.architecture:
            return self
        return replace(self, architecture=architecture, unpruned=self.architecture)


@dataclass(frozen=True)
class Ancestry:
    """The way to a candidate's first weights: from a checkpoint or afresh, through these runs."""

    checkpoint: bytes | None = None
    runs: tuple[Candidate, ...] = ()


@dataclass(frozen=True)
class Result:
    """What training gave. With `recipe` for its own, the candidate repeats the delivered model."""

    recipe: Recipe
    val_accuracy: float
    val_loss: float
    curve: tuple[Epoch, ...] = ()
    #: A trial of store format 1 or 2 could make several runs. This is each one's validation loss.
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
    #: The mean of the classes' recalls. Trials of store formats 1 to 3 have none.
    val_balanced_accuracy: float | None = None

    @property
    def score(self) -> float:
        """What it is ranked by: the accuracy, plain or balanced, that it was trained for."""
        balanced = self.val_balanced_accuracy if self.recipe.balanced else None
        return self.val_accuracy if balanced is None else balanced


@dataclass(frozen=True)
class Delivery:
    """What a training process sends back for one candidate."""

    #: With the architecture that training has left it.
    candidate: Candidate
    result: Result
    model: bytes
    checkpoint: bytes | None = None


@dataclass(frozen=True)
class Counts:
    """The images of two splits, and how many independent ones each is worth.

    That is fewer where they come in groups, or where a rare class counts as much as a common one.
    """

    train: int
    validation: int
    effective_train: float
    effective_validation: float

    @classmethod
    def independent(cls, train: int, validation: int) -> "Counts":
        return cls(train, validation, train, validation)


@dataclass(frozen=True)
class Observation:
    """What one run from fresh weights has shown of its choices."""

    choices: dict[str, Any]
    architecture: str
    params: int
    #: How long it trained, in images and in `standard_epochs`.
    images: float
    epochs: float
    #: The validation loss as a share of that of guessing, and the effective count of its errors.
    loss: float
    errors: float
    #: Parameters for each effective training image and unit of loss: how far it could overfit.
    capacity: float
    #: What screening holds against the architecture.
    penalty: float
    #: It comes from the study that this one started from.
    earlier: bool = False


@dataclass(frozen=True)
class Trial:
    """A stored trial."""

    number: int
    state: Literal["waiting", "running", "complete", "pruned", "failed"]
    candidate: Candidate
    params: int
    #: Its value for each of `COSTS`.
    costs: Mapping[str, float | None] = field(default_factory=dict)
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
        return int(self.costs["macs"] or 0)

    @property
    def ram(self) -> float | None:
        return self.costs["ram"]

    def size(self, by: str) -> float | None:
        """Its parameters, or one of its costs."""
        return self.params if by == "params" else self.costs[by]
