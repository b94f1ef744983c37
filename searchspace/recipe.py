"""How a network is trained, as plain data."""

import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass, fields, replace
from typing import Any

from searchspace.architecture import Architecture
from searchspace.notation import way_out
from searchspace.shapes import SpaceError

CHOICES = {
    "optimizer": ("soap", "adamw", "adam"),
    "schedule": ("linear", "constant", "plateau"),
    "init": ("lecun", "he", "glorot"),
}
RANGES = {
    "epochs": (1, 100_000),
    "batch": (2, 8192),
    "rate": (1e-7, 1e3),
    "decay": (0, 1),
    "patience": (1, 100_000),
    "stop_after": (1, 100_000),
    "shift": (0, 32),
    "turn": (0, 180),
    "zoom": (0, 0.9),
    "shear": (0, 1),
    "bend": (0, 32),
    "plain": (0, 1),
    "focus": (0, 0.95),
    "temperature": (0.1, 100),
    "distill": (0, 1),
}
WARPS = ("shift", "turn", "zoom", "shear", "bend")
WHOLE = ("epochs", "batch", "patience", "stop_after")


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

    def __post_init__(self) -> None:
        for field in fields(self):
            value = getattr(self, field.name)
            if value is not None or field.default is not None:
                object.__setattr__(self, field.name, _checked(field.name, value))

    @classmethod
    def from_dict(cls, values: Mapping[str, Any]) -> "Recipe":
        known = [field.name for field in fields(cls)]
        for key in values:
            if key not in known:
                raise SpaceError(f"a recipe has no key {key!r}. {way_out(key, known)}")
        return cls(**values)

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)

    @property
    def augments(self) -> bool:
        return any(getattr(self, name) for name in WARPS)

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
    if name == "teacher":
        return str(Architecture.parse(str(value)))
    if name in CHOICES:
        word = str(value).lower()
        if word not in CHOICES[name]:
            raise SpaceError(f"there is no {name} {value!r}. {way_out(word, CHOICES[name])}")
        return word
    low, high = RANGES[name]
    number = isinstance(value, int | float) and not isinstance(value, bool)
    if not (number and low <= value <= high) or (name in WHOLE and value != math.floor(value)):
        kind = "a whole number" if name in WHOLE else "a number"
        kind += ", without quotes," * isinstance(value, str)
        raise SpaceError(f"{name} cannot be {value!r}. Give {kind} from {low:g} to {high:g}.")
    return int(value) if name in WHOLE else float(value)
