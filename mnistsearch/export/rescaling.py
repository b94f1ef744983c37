"""Weight scales for which TFLite's rescaling needs no 64-bit product.

TFLite multiplies a sum by a 31-bit fraction and rounds, then divides by a power of two and rounds
again, with halves away from zero. Where the whole multiplier is a hair above `m / 2**BITS`, and `h`
is the highest bit of `m`, that is exactly

    (sum * m + 2**(BITS - 1) + (h if sum >= 0 else -h - 1)) >> BITS

for every result that does not saturate. The hair only decides ties, so it must be worth less than
one in `sum * m`. A float32 scale can always be found that close.
"""

import math

import numpy as np

from mnistsearch.export.network import HIGHEST, STEPS, Array, Coding, Network, Op

BITS = 15


def finest(kernel: Array, bias: Array, before: Coding) -> Array:
    """For each channel of a float filter, the least step that its output may have.

    At that step `m` stays below a half, and `sum * m` takes half of 32 bits' range, which leaves
    room for rounding and fine-tuning.
    """
    sizes = np.abs(kernel) * before.scale
    reach = STEPS * sizes.sum(axis=(0, 1, 2)) + np.abs(bias)
    return np.maximum(2.1 * sizes.max(axis=(0, 1, 2)) / HIGHEST, reach / 2 ** (30 - BITS))


def scales(least: Array, before: Coding, after: Coding) -> Array:
    """The nearest such scales at or above these."""
    unit = after.scale / before.scale / 2**BITS

    def scale(m: int) -> np.float32:
        found = np.float32(m * unit)
        for each in found, np.nextafter(found, np.float32(np.inf)):
            if _short(before.scale * float(each) / after.scale):
                return each
        return scale(m + 1)

    return np.array([scale(max(math.ceil(each / unit), 1)) for each in least])


def multipliers(op: Op, before: Coding) -> list[int] | None:
    """Each channel's `m`, or None if one has none or its product could overflow."""
    assert op.weights
    found = [_short(real) for real in op.multipliers(before)]
    sizes = np.abs(op.weights.kernel.astype(np.int64)).sum(axis=(0, 1, 2))
    reach = (STEPS * sizes + np.abs(op.weights.bias.astype(np.int64))) * found
    return found if all(found) and reach.max() + (STEPS + 1 << BITS) < 2**31 else None


def suits(network: Network) -> bool:
    return all(multipliers(op, before) for _, before, op in network.steps() if op.weights)


def fixed_point(real: float) -> tuple[int, int]:
    """TFLite's form of a multiplier: a 31-bit fraction and a power of two."""
    fraction, exponent = math.frexp(real)
    multiplier = math.floor(fraction * 2**31 + 0.5)
    return (2**30, exponent + 1) if multiplier == 2**31 else (multiplier, exponent)


def _short(real: float) -> int:
    """The `m` that TFLite's form of this multiplier is a hair above, or 0."""
    fraction, exponent = fixed_point(real)
    m, hair = divmod(fraction, 2 ** (31 - BITS - exponent))
    return m if exponent < 0 < hair and hair * (STEPS << BITS) <= fraction - hair else 0
