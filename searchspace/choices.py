"""The decisions that make up a candidate, each with its values and a prior over them."""

import functools
import math
import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Protocol

from searchspace.checks import shown
from searchspace.notation import way_out
from searchspace.shapes import SpaceError, Task

#: By a choice's name, the values that it may take.
Ranges = Mapping[str, tuple[Any, ...]]

MAX_BLOCKS = 7
#: Each block of a convolutional network makes these for itself, under names like `2.kernel`.
BLOCK_CHOICES = ("type", "kernel", "padding", "step", "width")
AUGMENTATIONS = (
    *("augment", "crop", "flip", "quarter_turns"),
    *("brightness", "contrast", "colour", "cutout"),
)
#: These set the recipe; the others, the architecture.
RECIPE_CHOICES = ("rate", "decay", "focus", *AUGMENTATIONS)
#: These set the widths. A pruned network has found its own, and so has none of them.
WIDTH_CHOICES = ("width", "growth", "mlp_taper")
#: Pools of the input may be this coarse, as far as they leave so many pixels a side.
POOLS = (1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64, 96, 128, 192, 256)
POOLED_SIDE = {"mlp_pool": 1, "rnn_pool": 7, "vit_pool": 12}
#: The weight of a value that no prior lists.
UNLIKELY = 0.001

#: Each choice's values, with how often a draw that knows nothing yet should take them. The
#: weights favour what is cheap in parameters and in training time.
PRIORS: dict[str, dict[Any, float]] = {
    "activation": {"hswish": 3, "relu": 2},
    "norm": {"before": 18, "after": 1, "none": 1},
    "dropout": {0.0: 12, 0.1: 2, 0.3: 1},
    "input_pool": {0.5: 1, 1.0: 10, 2.0: 1},
    "input_colour": {"colour": 8, "grey": 1},
    "stem_layers": {1: 3, 2: 1},
    "stem_kernel": {3: 4, 5: 1},
    "stem_padding": {"valid": 4, "same": 1},
    "stem_step": {"maxpool": 10, "stride": 4, "avgpool": 1, "none": 1},
    "depth": dict(enumerate((0.5, 1, 2, 4, 4, 3, 1, 0.5))),
    "type": {"separable": 12, "standard": 2, "depthwise": 1, "1x1": 1},
    "kernel": {3: 6, 5: 1},
    "padding": {"valid": 3, "same": 1},
    "step": {"none": 16, "maxpool": 2, "stride": 1, "dilate": 1, "avgpool": 0.5},
    "width": {0.6: 1, 0.8: 2, 1.0: 4, 1.25: 2, 1.6: 1},
    "growth": {0.7: 1, 1.0: 2, 1.5: 4, 2.2: 2, 4.0: 1},
    "shared": {0: 8, 1: 1, 2: 1, 3: 1},
    "head": {"gap": 10, "gmp": 2, "grid2": 2, "flatten": 1},
    "hidden": {0: 12, 1: 1, 3: 1},
    "mlp_pool": {1: 3, 2: 3, 3: 2, 4: 1},
    "mlp_depth": {0: 0.5, 1: 3, 2: 3, 3: 1},
    "mlp_taper": {0.5: 1, 1.0: 1, 2.0: 0.5},
    "rnn_cell": {"gru": 1, "lstm": 1},
    "rnn_pool": {1: 3, 2: 2},
    "rnn_over": {"rows": 24, "pixels": 1},
    "vit_pool": {1: 1},
    "vit_grid": {2: 1, 3: 2, 4: 4, 7: 0.5},
    "vit_depth": {1: 3, 2: 3, 3: 1, 4: 0.5},
    "vit_heads": {1: 2, 2: 2, 4: 1},
    "vit_expand": {1: 2, 2: 2, 4: 1},
    "rate": {0.5: 1, 0.7: 2, 1.0: 4, 1.4: 2, 2.0: 1},
    "decay": {0.003: 1, 0.01: 4, 0.03: 1},
    "focus": {0.0: 1, 0.8: 20},
    "augment": {0.0: 3, 0.3: 2, 0.6: 2, 1.0: 2, 1.6: 0.5},
    "crop": {0.0: 6, 0.06: 2, 0.12: 1},
    "flip": {"none": 8, "horizontal": 3, "vertical": 0.5, "both": 0.5},
    "quarter_turns": {False: 12, True: 1},
    "brightness": {0.0: 4, 0.3: 1, 0.6: 1},
    "contrast": {0.0: 4, 0.3: 1, 0.6: 1},
    "colour": {0.0: 6, 0.3: 1},
    "cutout": {0.0: 6, 0.3: 1},
}
#: Below each size, these weights replace those above. Where every parameter counts, deep
#: separable networks do better, and the smallest gain by sharing kernels.
BELOW: dict[int, dict[str, dict[Any, float]]] = {
    5000: {
        "activation": {"hswish": 8},
        "norm": {"before": 40},
        "dropout": {0.0: 30},
        "depth": {0: 0.1, 1: 0.1, 2: 0.5, 3: 2, 4: 4, 5: 3},
        "type": {"separable": 20},
        "hidden": {0: 30},
        "rate": {0.5: 0.5, 0.7: 1, 1.4: 5, 2.0: 2},
    },
    1300: {"shared": {0: 2, 1: 4, 2: 3, 3: 0.5}, "stem_layers": {2: 2.5}},
    600: {"shared": {0: 0.3, 1: 1, 2: 4, 3: 4}, "rate": {2.0: 6}},
    400: {"shared": {0: 0.1, 1: 0.5, 2: 2, 3: 6}, "stem_layers": {2: 1}},
}


class Chooser(Protocol):
    """What sampling needs. An Optuna trial has it."""

    def suggest_categorical(self, name: str, choices: Sequence[Any]) -> Any: ...

    def suggest_float(self, name: str, low: float, high: float) -> float: ...


class Choices:
    """The choices of one network. It notes those that were used, as the network has them."""

    def __init__(self, ranges: Ranges, ask: Callable[[str], Any]) -> None:
        self._ranges, self._ask = ranges, ask
        self.used: dict[str, Any] = {}

    def __getitem__(self, name: str) -> Any:
        if name not in self.used:
            self.used[name] = self._ask(name)
        return self.used[name]

    def allowed(self, name: str) -> tuple[Any, ...]:
        return values_of(name, self._ranges)

    def prefer(self, name: str, value: Any) -> Any:
        """Take a value that suits the images better, if the space has it. Returns the choice."""
        chosen = self[name]
        return self.force(name, value if value in self.allowed(name) else chosen)

    def force(self, name: str, value: Any) -> Any:
        """Take the only value that can be built, even if the space lacks it."""
        self.used[name] = value
        return value

    def outside(self) -> list[str]:
        """The choices that were forced out of the space."""
        return [name for name, value in self.used.items() if value not in self.allowed(name)]


def kind_of(name: str) -> str:
    return name.rpartition(".")[2]


def values_of(name: str, ranges: Ranges) -> tuple[Any, ...]:
    return ranges.get(name) or ranges[kind_of(name)]


def prior(name: str, values: Sequence[Any], size: float = math.inf) -> list[float]:
    """The weight of each of these values, in a network of about that many parameters."""
    kind = kind_of(name)
    changes = (below.get(kind, {}) for limit, below in BELOW.items() if size < limit)
    weights = functools.reduce(operator.or_, changes, PRIORS.get(kind, {}))
    return [weights.get(value, UNLIKELY) for value in values]


def likeliest(name: str, values: Sequence[Any], size: float = math.inf) -> Any:
    weights = prior(name, values, size)
    return values[weights.index(max(weights))]


def default_ranges(task: Task) -> dict[str, tuple[Any, ...]]:
    ranges = {name: tuple(weights) for name, weights in PRIORS.items()}
    for name, side in POOLED_SIDE.items():
        coarsest = max(min(task.shape[:2]) // side, 1)
        pools = {*ranges[name], *(pool for pool in POOLS if pool < coarsest), coarsest}
        ranges[name] = tuple(sorted(pools))
    if task.shape.channels != 3:
        ranges |= {"input_colour": ("grey",), "colour": (0.0,)}
    return ranges


def check_name(name: str) -> None:
    block, dot, kind = name.rpartition(".")
    if kind not in PRIORS:
        advice = way_out(kind, ["family", *PRIORS])
        if kind in ("size", "params"):
            advice = "Bound the size with budget and min_params."
        raise SpaceError(f"the space has no choice {shown(name)}. {advice}")
    if dot and not (kind in BLOCK_CHOICES and block in map(str, range(1, MAX_BLOCKS + 1))):
        raise SpaceError(
            f"the space has no choice {shown(name)}. Blocks are numbered 1 to {MAX_BLOCKS}, "
            f"and choose their {', '.join(BLOCK_CHOICES)}."
        )


def narrowed(ranges: Ranges, wanted: Mapping[str, Sequence[Any]]) -> dict[str, tuple[Any, ...]]:
    """The ranges, with some choices cut down to the wanted values."""
    result = dict(ranges)
    for name, values in wanted.items():
        check_name(name)
        known = values_of(name, ranges)
        for value in values:
            if value not in known or isinstance(value, bool) != isinstance(known[0], bool):
                advice = f"Use any of: {', '.join(map(str, known)).lower()}."
                if isinstance(value, str):
                    words = isinstance(known[0], str)
                    advice = way_out(value, known) if words else f"{advice[:-1]}, without quotes."
                raise SpaceError(f"the choice {name} has no value {shown(value)}. {advice}")
        result[name] = tuple(value for value in known if value in values)
    return result
