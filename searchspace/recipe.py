"""How a network is trained, as plain data."""

from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from typing import Any, Literal

from searchspace.architecture import Architecture
from searchspace.checks import between, checked, shown
from searchspace.notation import way_out
from searchspace.shapes import SpaceError

MAX_EPOCHS = 100_000
#: What each key but `teacher` may hold.
TYPES: dict[str, Any] = {
    "optimizer": Literal["soap", "adamw", "adam"],
    "schedule": Literal["linear", "constant", "plateau"],
    "init": Literal["lecun", "he", "glorot"],
    **dict.fromkeys(["epochs", "patience", "stop_after"], between(int, 1, MAX_EPOCHS)),
    **dict.fromkeys(["steps", "max_steps", "prune_to"], between(int, 1, 10**12)),
    **dict.fromkeys(["decay", "shear", "plain", "distill"], between(float, 0, 1)),
    **dict.fromkeys(["shift", "bend"], between(float, 0, 32)),
    **dict.fromkeys(["brightness", "contrast", "colour", "cutout"], between(float, 0, 1)),
    "flip": Literal["none", "horizontal", "vertical", "both"],
    **dict.fromkeys(["quarter_turns", "balanced"], bool),
    "batch": between(int, 2, 8192),
    "rate": between(float, 1e-7, 1000),
    "turn": between(float, 0, 180),
    "zoom": between(float, 0, 0.9),
    "focus": between(float, 0, 0.95),
    "temperature": between(float, 0.1, 100),
}
WARPS = ("shift", "turn", "zoom", "shear", "bend")
#: The keys that change pixels' values, where warps move them.
JITTERS = ("brightness", "contrast", "colour", "cutout")
#: The keys that shape the compiled step or the run's length, which a cohort's members share.
COHORT_KEYS = (
    *("epochs", "steps", "max_steps", "batch", "optimizer", "schedule"),
    *("teacher", "temperature", "distill"),
)


@dataclass(frozen=True)
class Recipe:
    #: None lets the length follow the size of the training set.
    epochs: int | None = None
    batch: int = 64
    optimizer: str = "soap"
    #: The peak learning rate. None picks one from the optimizer and the network's size.
    rate: float | None = None
    #: Decoupled weight decay; plain Adam has none.
    decay: float = 0.01
    #: `linear` warms up for 5% of the steps and then falls to zero; `plateau` halves the rate
    #: after `patience` epochs without a lower validation loss.
    schedule: str = "linear"
    patience: int = 3
    #: Stop after this many epochs without a lower validation loss, and restore the best weights.
    stop_after: int | None = None
    init: str = "lecun"
    #: The largest random shift in pixels, turn in degrees, and zoom and shear as fractions.
    shift: float = 0.0
    turn: float = 0.0
    zoom: float = 0.0
    shear: float = 0.0
    #: The architecture of a teacher, whose softened answers make up `distill` of the loss.
    teacher: str | None = None
    temperature: float = 4.0
    distill: float = 0.5
    #: The share of each epoch that is drawn by how wrong the network was on each image.
    focus: float = 0.0
    #: The height in pixels of random waves that bend the image, and stretch its width.
    bend: float = 0.0
    #: The share of images that are not warped.
    plain: float = 0.0
    #: The schedule's length in steps, in place of whole epochs.
    steps: int | None = None
    #: Stop after this many steps, wherever the schedule is.
    max_steps: int | None = None
    #: Half of the images are mirrored along each of these axes.
    flip: str = "none"
    #: Images are turned by a random multiple of 90 degrees, or of 180 if they are not square.
    quarter_turns: bool = False
    #: The largest random changes of brightness, contrast and colour, as fractions.
    brightness: float = 0.0
    contrast: float = 0.0
    colour: float = 0.0
    #: The side of a random patch that is painted grey, as a fraction of the image's.
    cutout: float = 0.0
    #: During the run, remove the least useful channels until this many parameters are left.
    prune_to: int | None = None
    #: Every class counts the same in the loss, however many images it has.
    balanced: bool = False

    def __post_init__(self) -> None:
        for field in fields(self):
            value = getattr(self, field.name)
            if value is not field.default:
                object.__setattr__(self, field.name, _checked(field.name, value))

    @classmethod
    def from_dict(cls, values: Mapping[str, Any]) -> "Recipe":
        known = [field.name for field in fields(cls)]
        for key in values:
            if key not in known:
                raise SpaceError(f"a recipe has no key {shown(key)}. {way_out(str(key), known)}")
        return cls(**values)

    def to_dict(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    @property
    def warps(self) -> bool:
        moves = any(getattr(self, name) for name in WARPS)
        return moves or self.flip != "none" or self.quarter_turns

    @property
    def jitters(self) -> bool:
        return any(getattr(self, name) for name in JITTERS)

    def augmented(self, strength: float) -> "Recipe":
        """This recipe with its warps scaled."""
        warps: dict[str, Any] = {name: round(getattr(self, name) * strength, 3) for name in WARPS}
        return self if strength == 1 else replace(self, **warps)

    def __str__(self) -> str:
        """What differs from the defaults."""
        changed = {f.name: v for f in fields(self) if (v := getattr(self, f.name)) != f.default}
        words = (f"{k}={v:.3g}" if type(v) is float else f"{k}={v}" for k, v in changed.items())
        return " ".join(words) or "default"


def _checked(name: str, value: Any) -> Any:
    if name != "teacher":
        return checked(name, value, TYPES[name])
    if not isinstance(value, str | Architecture):
        raise SpaceError(f"teacher cannot be {shown(value)}. Give an architecture, in quotes.")
    return str(Architecture.parse(str(value)))
