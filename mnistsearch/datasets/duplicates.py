"""Finding near-duplicates from the pixels: altered copies of an image, and frames of one video.

No distance alone marks a pair: two handwritten ones are closer than two frames of a road sign.
A pair counts when it is far closer than either image is to its other neighbours.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mnistsearch.datasets.fingerprints import SAMPLE, Fingerprints, Floats, spectra, thumbnails
from mnistsearch.datasets.neighbours import distances, nearest

type Places = NDArray[np.intp]

#: Images with a shorter side have too little detail to tell.
LEAST_SIDE = 6
#: An image's other neighbours are as far as the one of this rank, or in a small class a lower one.
RANK = 32
#: For frames and for copies: the ratio of squared distances below which a pair is beyond doubt, and
#: that below which it is likely in a class of many such pairs.
FRAMES, COPIES = (0.13, 0.8), (0.25, 0.45)
#: In a long video all of a frame's neighbours are near-duplicates. Among so many of its class, it
#: then has at least so many before a gap at which the distance grows by a factor: sure, or likely.
PIVOTS, LEAST_FRAMES, GAPS = 2048, 6, (2.0, 1.3)
#: A class is one scene if its images are within this share of the distances in the whole set.
ONE_SCENE = 0.04
#: Where this share of a class are near-duplicates, and at least so many, the likely pairs join too,
#: into groups of up to this many times the usual size.
MANY, LEAST_MANY, GROWTH = 0.15, 16, 4


class Duplicates(NamedTuple):
    """For each image, the place of one image of its group."""

    #: Groups that are beyond doubt.
    close: Places
    #: Those, and what probably belongs to them: what a split keeps together.
    loose: Places


def near_duplicates(
    images: NDArray[np.uint8], rows: Places, labels: NDArray[np.int32]
) -> Duplicates:
    """Among `images[rows]`, which are all different and in a random order, within each class."""
    close, loose = np.arange(len(rows)), np.arange(len(rows))
    if min(images.shape[1:3]) < LEAST_SIDE:
        return Duplicates(close, loose)
    sample = images[rows[:SAMPLE]]
    layout, edges = Fingerprints(thumbnails, sample), Fingerprints(spectra, sample)
    spread = _spread(layout.of(sample[:256]))
    order = np.argsort(labels, kind="stable")
    for own in np.split(order, np.flatnonzero(np.diff(labels[order])) + 1):
        if len(own) < 4:
            continue
        chosen = images[rows[own]]
        layouts = layout.of(chosen)
        found = (
            _pairs(layouts, 2 * len(own) // 3, *FRAMES),
            _pairs(edges.of(chosen), max(len(own) // 8, 3), *COPIES),
            _scenes(layouts, spread),
        )
        pairs, doubts = (
            np.hstack([ends for ends, _ in found]),
            np.hstack([doubt for _, doubt in found]),
        )
        groups = joined(len(own), pairs[:, doubts < 1])
        close[own], loose[own] = own[groups], own[_grown(groups, pairs[:, doubts.argsort()])]
    return Duplicates(close, loose)


def joined(count: int, *pairs: Places) -> Places:
    """For each of `count` things, the first of those that the pairs, as two rows, connect it to."""
    from scipy.sparse import coo_array, csgraph  # too slow an import for commands that only read

    ends = np.concatenate(pairs, axis=1)
    graph = coo_array((np.ones(ends.shape[1], bool), tuple(ends)), (count, count))
    parts = csgraph.connected_components(graph, directed=False)[1]
    return np.unique(parts, return_index=True)[1][parts]


def _pairs(vectors: Floats, rank: int, sure: float, likely: float) -> tuple[Places, Floats]:
    """The likely pairs, as two rows, and their doubts: below one for those that are sure."""
    near, apart = nearest(vectors, min(RANK, rank))
    reach = apart[:, -1] + 1e-12
    ratios = apart / np.minimum(reach[:, None], reach[near])
    chosen = ratios < likely
    return np.stack([np.nonzero(chosen)[0], near[chosen]]), ratios[chosen] / sure


def _spread(vectors: Floats) -> float:
    return float(np.quantile(distances(vectors[:256], vectors[:256]), 0.75))


def _scenes(vectors: Floats, spread: float) -> tuple[Places, Floats]:
    """Like `_pairs`: each frame of a long video, and the first frame before its last gap."""
    places, pivots = np.arange(len(vectors)), vectors[:PIVOTS]
    firsts = np.stack([places, places])
    if _spread(vectors) < ONE_SCENE * spread:
        firsts[:] = 0
    elif len(places) > 2 * LEAST_FRAMES:
        for block in np.array_split(places, 1 + len(places) // 256):
            apart = distances(vectors[block], pivots)
            ranked = np.sort(apart, axis=1)[:, LEAST_FRAMES : 2 * len(pivots) // 3 + 1]
            for own, gap in zip(firsts, GAPS, strict=True):
                limits = (ranked[:, :-1] * (ranked[:, 1:] > gap * ranked[:, :-1])).max(axis=1)
                found = limits > 0
                own[block[found]] = (apart[found] <= limits[found, None]).argmax(axis=1)
    doubts = np.repeat(np.array([0, 1], "float32"), len(places))
    return np.stack([np.tile(places, 2), firsts.ravel()]), doubts


def _grown(groups: Places, pairs: Places) -> Places:
    """The groups of a class of many near-duplicates, joined by these pairs in turn."""
    sizes = np.bincount(groups, minlength=len(groups))
    if np.sum(grouped := sizes[groups] > 1) < max(MANY * len(groups), LEAST_MANY):
        return groups
    most = min(GROWTH * sizes[groups][grouped].mean(), len(groups) / 2)
    leaders, counts = groups.tolist(), sizes.tolist()

    def leader(place: int) -> int:
        while leaders[place] != place:
            place = leaders[place]
        return place

    for pair in pairs.T[groups[pairs[0]] != groups[pairs[1]]].tolist():
        other, one = sorted(map(leader, pair), key=counts.__getitem__)
        if one != other and counts[one] + counts[other] <= most:
            leaders[other], counts[one] = one, counts[one] + counts[other]
    return np.array([leader(place) for place in range(len(groups))])
