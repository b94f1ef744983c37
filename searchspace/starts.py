"""Shapes that are known to be good, as choices that scale to any size. No weights, no results."""

from typing import Any

_SEPARABLE = {"depth": 4, "growth": 1.5, "activation": "hswish"}
_STARTS: dict[str, list[dict[str, Any]]] = {
    "mlp": [{"mlp_depth": 2, "mlp_pool": 2}, {"mlp_depth": 1, "mlp_pool": 3}],
    "rnn": [{"rnn_cell": "gru", "rnn_pool": 2}, {"rnn_cell": "lstm"}],
    "vit": [{"vit_depth": 2, "vit_heads": 2}, {"vit_depth": 1}],
}


def starting_choices(family: str, size: int, turn: int) -> dict[str, Any]:
    """Choices for about `size` parameters; those left out take their likeliest value."""
    if family != "conv":
        return _STARTS[family][turn % len(_STARTS[family])]
    if size > 30_000:
        standard = {f"{index}.type": "standard" for index in (1, 2, 3)}
        return {**standard, "depth": 3, "2.step": "maxpool", "growth": 4.0, "augment": 1.0}
    shared = 2 if size < 650 else 0
    augment = 0.0 if size < 400 else 0.3 if size < 800 else 0.6 if size < 2000 else 1.0
    return {**_SEPARABLE, "shared": shared, "augment": augment}
