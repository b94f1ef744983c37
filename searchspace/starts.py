"""Shapes that are known to be good, as choices that scale to any size. No weights, no results."""

from typing import Any

_SEPARABLE = {"depth": 4, "activation": "hswish"}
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
    return {
        **_SEPARABLE,
        "stem_layers": 2 if 600 <= size < 5000 and turn % 4 != 2 else 1,
        "growth": 1.0 if 300 <= size < 400 else 1.5,
        "shared": 3 if size < 400 else 2 if size < 600 else 1 if size < 1300 else 0,
        "augment": 0.0 if size < 250 else 0.3 if size < 500 else 0.6 if size < 800 else 1.0,
        "rate": 2.0 if size < 500 else 1.4 if size < 5000 else 1.0,
    }
