"""The decisions that make up a candidate, each with one fixed range and a prior."""

import functools
import math
import operator
from collections.abc import Sequence
from typing import Any, Protocol

MAX_BLOCKS = 7

#: Each choice's values, with how often a draw that knows nothing yet should take them. The
#: weights favour what is cheap in parameters and in training time.
PRIORS: dict[str, dict[Any, float]] = {
    "activation": {"hswish": 3, "relu": 2},
    "norm": {"before": 18, "after": 1, "none": 1},
    "dropout": {0.0: 12, 0.1: 2, 0.3: 1},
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
    "vit_grid": {2: 1, 3: 2, 4: 4, 7: 0.5},
    "vit_depth": {1: 3, 2: 3, 3: 1, 4: 0.5},
    "vit_heads": {1: 2, 2: 2, 4: 1},
    "vit_expand": {1: 2, 2: 2, 4: 1},
    "rate": {0.5: 1, 0.7: 2, 1.0: 4, 1.4: 2, 2.0: 1},
    "decay": {0.003: 1, 0.01: 4, 0.03: 1},
    "augment": {0.0: 2, 0.3: 2, 0.6: 2, 1.0: 3},
    "focus": {0.0: 1, 0.8: 20},
}
#: Below each size, these weights replace those above. Where every parameter counts, deep
#: separable networks win by far, and the smallest have none to spare for learning warped images.
BELOW: dict[int, dict[str, dict[Any, float]]] = {
    5000: {
        "activation": {"hswish": 16},
        "norm": {"before": 150},
        "dropout": {0.0: 100},
        "stem_kernel": {3: 15},
        "stem_padding": {"valid": 10},
        "stem_step": {"maxpool": 30},
        "depth": {0: 0.1, 1: 0.1, 2: 0.3, 3: 2, 4: 8, 5: 2, 6: 0.5, 7: 0.2},
        "type": {"separable": 150},
        "kernel": {3: 40},
        "padding": {"valid": 25},
        "step": {"none": 100},
        "width": {0.6: 0.3, 1.0: 14, 1.6: 0.3},
        "growth": {0.7: 0.2, 1.5: 8, 4.0: 0.2},
        "head": {"gap": 80},
        "hidden": {0: 100},
        "rate": {0.5: 0.2, 0.7: 0.5, 1.4: 8, 2.0: 3},
    },
    1300: {"shared": {0: 2, 1: 4, 2: 3, 3: 0.5}},
    600: {
        "shared": {0: 1, 1: 1, 2: 4, 3: 4},
        "augment": {0.0: 1, 0.3: 4, 0.6: 2, 1.0: 0.2},
        "stem_layers": {1: 8},
        "rate": {2.0: 10},
    },
    400: {"shared": {0: 0.5, 1: 0.5, 2: 2, 3: 6}, "growth": {1.0: 8, 1.5: 6}},
}


class Chooser(Protocol):
    """What sampling needs. An Optuna trial has it."""

    def suggest_categorical(self, name: str, choices: Sequence[Any]) -> Any: ...

    def suggest_float(self, name: str, low: float, high: float) -> float: ...


def prior(name: str, size: float = math.inf) -> dict[Any, float]:
    """A block's choices are named like `2.kernel`, and share the prior of `kernel`."""
    kind = name.rpartition(".")[2]
    changes = (below.get(kind, {}) for limit, below in BELOW.items() if size < limit)
    return functools.reduce(operator.or_, changes, PRIORS[kind])


def choose(chooser: Chooser, name: str) -> Any:
    return chooser.suggest_categorical(name, tuple(prior(name)))
