"""Each vector's nearest neighbours, in time that grows as n log n."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from mnistsearch.datasets.fingerprints import Floats

#: Up to so many vectors are all compared. More are split at random, in so many ways.
LEAF, TREES = 8192, 3
#: Distances are worked out for so many vectors at a time.
BLOCK = 256


def distances(some: Floats, others: Floats) -> Floats:
    """Squared, from each to each."""
    left = np.c_[-2 * some, np.ones(len(some), "float32"), (some**2).sum(axis=1)]
    return left @ np.c_[others, (others**2).sum(axis=1), np.ones(len(others), "float32")].T


def nearest(vectors: Floats, count: int) -> tuple[NDArray[np.intp], Floats]:
    """The places of each one's `count` neighbours and their squared distances, nearest first."""
    if len(vectors) <= LEAF:
        return _compared(vectors, count)
    places = np.zeros((len(vectors), 2 * count), "intp")
    found = np.full(places.shape, np.inf, "float32")
    rng = np.random.default_rng(0)
    for _ in range(TREES):
        for leaf in _leaves(vectors, np.arange(len(vectors)), rng):
            own, found[leaf, count:] = _compared(vectors[leaf], count)
            places[leaf, count:] = leaf[own]
            near, apart = _sorted_by(places[leaf], places[leaf], found[leaf])
            apart[:, 1:][near[:, 1:] == near[:, :-1]] = np.inf
            places[leaf], found[leaf] = _sorted_by(apart, near, apart)
    return places[:, :count], found[:, :count]


def _leaves(
    vectors: Floats, places: NDArray[np.intp], rng: np.random.Generator
) -> Iterator[NDArray[np.intp]]:
    """Halve along the line through two of them, until the parts are small."""
    if len(places) <= LEAF // TREES:
        yield places
        return
    one, other = vectors[rng.choice(places, 2, replace=False)]
    for half in np.array_split(places[np.argsort(vectors[places] @ (one - other))], 2):
        yield from _leaves(vectors, half, rng)


def _compared(vectors: Floats, count: int) -> tuple[NDArray[np.intp], Floats]:
    """A distance's lowest bits are replaced by its place, since bare numbers sort far faster."""
    vectors, places, best = vectors - vectors.mean(axis=0), np.arange(len(vectors), dtype="i4"), []
    for start in range(0, len(vectors), BLOCK):
        keys = distances(vectors[start : start + BLOCK], vectors).view("int32")
        keys &= 2**31 - LEAF  # rounding can leave a zero negative
        keys |= places
        np.fill_diagonal(keys[:, start:], 2**31 - 1)
        keys.partition(count - 1, axis=1)
        best.append(np.sort(keys[:, :count], axis=1))
    keys = np.concatenate(best)
    return (keys % LEAF).astype("intp"), (keys & -LEAF).view("float32")


def _sorted_by(keys: np.ndarray, *tables: np.ndarray) -> list[np.ndarray]:
    order = np.argsort(keys, axis=1, kind="stable")
    return [np.take_along_axis(table, order, axis=1) for table in tables]
