"""What each choice is believed to do to a probe's score, before any evidence.

A score is the log of the odds of a validation loss against that of guessing, so lower is better,
and a tenth is about a tenth of the loss.
"""

import functools
import math
from collections.abc import Hashable
from typing import Any

from searchspace.choices import AUGMENTATIONS, BELOW, PRIORS, kind_of, likeliest, prior

#: A weighted sum of unknown numbers, each of which is believed to be standard normal.
Terms = dict[Hashable, float]

#: Networks with fewer parameters than this are bound more by their size than by their training.
TINY = 1500
#: The score that a value is expected to add, for each factor of e by which its prior is lower.
PER_LOG_PRIOR = 0.04
#: How far the truth may lie from that: for each word, or for each step between numbers.
DOUBT = {
    **dict.fromkeys(["input_pool", "input_colour", "head"], 0.18),
    **dict.fromkeys(["stem_layers", "stem_kernel", "stem_step", "norm", "hidden"], 0.1),
    **dict.fromkeys(["mlp_pool", "rnn_pool", "rnn_over", "vit_pool", "vit_grid"], 0.15),
    **dict.fromkeys(["width", "decay"], 0.015),
    **dict.fromkeys(["growth", "dropout", "focus"], 0.03),
}
USUAL_DOUBT = 0.05
#: By kind and value: what augmentation adds to the score of a run too short to overfit, and what
#: it takes from that of a run that overfits plainly.
AUGMENTATION: dict[str, dict[Any, tuple[float, float]]] = {
    "augment": {0.3: (0.02, 0.18), 0.6: (0.07, 0.3), 1.0: (0.15, 0.42), 1.6: (0.32, 0.53)},
    "crop": {0.06: (0.04, 0.06), 0.12: (0.14, 0.1)},
    "brightness": {0.3: (0.03, 0.05), 0.6: (0.08, 0.08)},
    "contrast": {0.3: (0.03, 0.04), 0.6: (0.08, 0.06)},
    "colour": {0.3: (0.04, 0.04)},
    "cutout": {0.3: (0.12, 0.08)},
    "flip": {"horizontal": (0.15, 0.16), "vertical": (0.3, 0.12), "both": (0.45, 0.28)},
    "quarter_turns": {True: (0.5, 0.16)},
}
#: These can change what an image shows. What they cost a probe, they cost a long run too.
SYMMETRIES = ("flip", "quarter_turns")
#: Images that must not be mirrored must seldom be turned over, or turned at all.
SYMMETRY_DOUBT: dict[Any, Terms] = {
    "horizontal": {"mirrored": 0.35},
    "vertical": {"mirrored": 0.2, "upside down": 0.3},
    "both": {"mirrored": 0.5, "upside down": 0.3},
    True: {"mirrored": 0.25, "upside down": 0.35, "on its side": 0.15},
}
#: A symmetry's gain is counted up to this much overfitting, so that it never outweighs real harm.
SYMMETRY_OVERFITTING = 0.4
#: Below this much overfitting the strongest warps gain nothing on the usual ones: a network spends
#: itself on images that are harder than any real one.
STRONGEST_FROM = 0.8
#: The share of another recipe choice's effect on a probe that a long run still feels.
LASTING = 0.35
#: That of augmentation in a tiny network, which has no room to get used to it.
TINY_LASTING = 0.7
#: A head that keeps positions learns soonest, and in a long run loses about this much of its lead.
HEAD_START = 0.2
#: A run of this many standard epochs overfits half as much as an endless one.
HALFWAY_EPOCHS = 15


def score_of(loss: float) -> float:
    """From a loss as a share of that of guessing. At that loss and beyond it rises only slowly."""
    return math.log(loss / max(1 - loss, 0.15))


def overfitting(capacity: float, epochs: float) -> float:
    """From 0 to about 1.4. The capacity is the gap that Akaike's criterion gives, over the loss."""
    return math.sqrt(capacity / (1 + capacity / 2)) * epochs / (epochs + HALFWAY_EPOCHS)


def gain(name: str, value: Any, overfit: float) -> float:
    """What augmentation is expected to take from the score of a run that overfits so much."""
    if name not in AUGMENTATION or value not in AUGMENTATION[name]:
        return 0.0
    if name in SYMMETRIES:
        overfit = min(overfit, SYMMETRY_OVERFITTING)
    elif name != "augment":  # the warps come first, and leave little for other kinds to do
        overfit *= min(overfit, 1)
    elif overfit < STRONGEST_FROM:
        value = min(value, 1.0)
    return AUGMENTATION[name][value][1] * overfit


def lasting(name: str, params: int) -> float:
    """The share of a recipe choice's effect on a probe that a long run of this size still feels."""
    if name in SYMMETRIES:
        return 1
    return TINY_LASTING if name in AUGMENTATION and params < TINY else LASTING


def size_class(params: float) -> float:
    """A size that has the same priors as this one."""
    return min((limit - 1 for limit in BELOW if params < limit), default=math.inf)


@functools.lru_cache(maxsize=4096, typed=True)
def expected(name: str, value: Any, size: float) -> float:
    """The score that a value adds to that of its choice's likeliest, its gain aside."""
    if name in AUGMENTATIONS:
        return AUGMENTATION[name].get(value, (0.0, 0.0))[0]
    if value not in (known := PRIORS.get(kind_of(name), {})):
        return 0.0
    own, *others = prior(name, [value, *known], size)
    return PER_LOG_PRIOR * math.log(max(others) / own)


def flattery(name: str, value: Any, params: float) -> float:
    """What a value adds to a long run's score, beyond what it adds to a probe's.

    Short runs favour what learns soon, whereas the priors were set on long ones.
    """
    keeps_positions = name == "head" and value in ("grid2", "flatten")
    return expected(name, value, size_class(params)) / 2 + HEAD_START * keeps_positions


@functools.lru_cache(maxsize=4096, typed=True)
def terms(name: str, value: Any) -> Terms:
    """The unknown part of a value's effect. A block's has a part that all blocks share."""
    if not (known := PRIORS.get(kind := kind_of(name))):
        return {}
    usual, doubt = likeliest(kind, list(known)), DOUBT.get(kind, USUAL_DOUBT)
    if value == usual:
        return {}
    if name in SYMMETRIES:
        return SYMMETRY_DOUBT[value]
    parts = [value]
    if not isinstance(value, str):
        # Each step away from the usual number adds to those before it.
        low, high = sorted([usual, value])
        parts = [each for each in {*known, value} if low <= each <= high and each != usual]
    if name in AUGMENTATIONS:
        # How much a kind of change confuses these images is one number, whatever its strength.
        return {name: 0.03 + 0.7 * expected(name, value, math.inf), (name, value): 0.02}
    return {(owner, part): doubt for owner in dict.fromkeys([name, kind]) for part in parts}
