"""Shapes that are known to be good, as choices that scale to any size. No weights, no results."""

from typing import Any

_STARTS: dict[str, list[dict[str, Any]]] = {
    "mlp": [{"mlp_depth": 2, "mlp_pool": 2}, {"mlp_depth": 1, "mlp_pool": 3}],
    "rnn": [{"rnn_cell": "gru", "rnn_pool": 2}, {"rnn_cell": "lstm"}],
    "vit": [{"vit_depth": 2, "vit_heads": 2}, {"vit_depth": 1}],
}
#: Padded blocks that halve the image again, and widen as they go.
_PYRAMID = {"1.step": "maxpool", "growth": 2.2} | {f"{n}.padding": "same" for n in range(1, 6)}
_STANDARD = {f"{n}.type": "standard" for n in (1, 2, 3)} | {"depth": 3, "2.step": "maxpool"}


def starting_choices(family: str, size: int) -> list[dict[str, Any]]:
    """Shapes for about `size` parameters. Choices that are left out take their likeliest value."""
    if family != "conv":
        return _STARTS[family]
    separable = {
        "depth": 4,
        "growth": 1.0 if 300 <= size < 400 else 1.5,
        "shared": 3 if size < 400 else 2 if size < 600 else 1 if size < 1300 else 0,
    }
    pyramid, standard = separable | _PYRAMID, _STANDARD | {"growth": 4.0}
    if size > 30_000:
        return [standard, pyramid | {"depth": 5}, separable]
    return [
        separable,
        *[separable | {"stem_layers": 2}] * (size >= 400),
        *[pyramid] * (size > 1300),
    ]
