"""Finding the one subject of a photographed page, among shadows, specks and the page's edges.

The paper is what a morphological closing leaves: it fills in whatever is darker and narrower than
its window, and keeps uneven light, wide shadows and the desk. Ink is the difference. It is cut into
connected marks, and the subject is the mark with the most sharp outline, with those close to it.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

Array = NDArray[Any]
type Box = tuple[slice, slice]

#: Windows to try for strokes, as shares of the picture's longer side, and the window for the
#: subject's own ink, in widths of its stroke.
WINDOWS, STROKES = (1 / 14, 1 / 3), 3.5
#: Shares of the strongest ink to cut marks at. The first leaves out ruled lines.
CUTS = 0.5, 0.2
#: How many marks of each cut are weighed.
WEIGHED = 12
#: In grey levels: the faintest ink, and the deepest shadow.
FAINTEST, SHADOW = 12, 110
#: Ink is at least this many times as deep as the paper's grain.
GRAIN = 5
#: A mark is a speck if it spans less than this share of the picture, or of the subject.
SPECK, PART = 0.025, 0.15
#: A mark is a rule or a page's edge if it spans half of the picture, and this many times its width.
SLENDER = 50
#: Ink has an outline all round: its weakest fifth is at least this share of its strongest. What a
#: closing leaves beside a slanting edge, or between two strokes, has not.
ALL_ROUND = 0.2
#: What an outline counts for if the mark is slender, a blob, or in this margin of the picture.
DOUBTFUL, MARGIN = 0.05, 0.04
#: Marks within this share of the subject's span belong to it.
GAP = 0.2
#: The most of a subject's surroundings that may hold other edges. Any scene has marks that are
#: straight, or of few pixels, so less is allowed around those.
CLUTTER, STRICT = 0.3, 0.08
#: What counts as such an edge, against the subject's own.
BUSY = 0.3
#: What light ink counts for, since a page on a dark desk is light too.
LIGHT = 0.6


class Subject(NamedTuple):
    #: Where it lies in the picture, with its surroundings.
    box: Box
    #: In that box, from 0 to 1, and 0 for all that is not the subject.
    ink: Array
    #: Darker than its paper.
    dark: bool


class _Mark(NamedTuple):
    outline: float
    box: Box
    #: Its pixels within the box, and the width of its strokes.
    own: Array
    width: float


def find_subject(grey: NDArray[np.uint8], solid: bool, least: float) -> Subject | None:
    """A subject that spans at least `least` pixels.

    There is none on a blank page, in noise, or in a scene with no plain background.
    """
    grey, least = _bordered(grey), max(least, SPECK * max(grey.shape))
    slopes = _slopes(grey, 1)
    slopes = np.maximum(slopes - np.float32(np.quantile(slopes[::3, ::3], 0.25)), 0)
    side, found = max(grey.shape), []
    for dark, page in (True, grey), (False, 255 - grey):
        for window in [1] if solid else WINDOWS:
            ink = _ink(page, window * side, dark)
            floor = max(FAINTEST, GRAIN * float(np.quantile(ink[::3, ::3], 0.25)))
            for cut in {max(floor, share * float(ink.max())) for share in CUTS}:
                found += [(mark, page, dark) for mark in _marks(ink, cut, slopes, least)]
    if not found:
        return None
    mark, page, dark = max(found, key=lambda each: each[0].outline * (1 if each[2] else LIGHT))
    around = _widened(mark.box, _span(mark.box))
    seed = np.zeros(grey.shape, bool)
    seed[mark.box] = mark.own
    ink = _ink(page[around], side if solid else STROKES * max(mark.width, 3), dark)
    own = _isolated(ink, seed[around], _span(mark.box), solid)
    straight = mark.own.sum() < 1.5 * mark.width * _span(mark.box)
    allowed = STRICT if straight or _span(mark.box) < 3 * least else CLUTTER
    if own is None or _clutter(own > 0, page[around], mark.width) > allowed:
        return None
    return Subject(around, own, dark)


def _bordered(grey: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """Where three corners agree, the border takes their level, which closes a tight crop."""
    _, low, high, _ = corners = np.sort(grey[np.ix_([0, -1], [0, -1])].ravel())
    if min(grey.shape) < 3 or min(high - corners[0], corners[3] - low) > FAINTEST:
        return grey
    return np.pad(grey[1:-1, 1:-1], 1, constant_values=low)


def _clutter(own: Array, page: Array, width: float) -> float:
    """The share of a subject's surroundings with edges like its own, at the scale of its pen."""
    (box,) = ndimage.find_objects(own.astype(np.uint8))
    near, reach = _widened(box, _span(box) // 2), 1 + round(width / 4)
    smooth = ndimage.uniform_filter(page[near], 2 * reach + 1, np.float32)
    slopes = _slopes(smooth, reach)
    others = slopes[~_grown(own[near], 2 * reach)]
    return np.sum(others > BUSY * np.quantile(slopes[own[near]], 0.8)) / max(1, len(others))


def _ink(page: NDArray[np.uint8], window: float, lit: bool) -> Array:
    """How much darker than its paper each pixel is; if `lit`, as it would be in the best light."""
    half = max(1, round(window / 2))
    # Whatever reaches the picture's edge is taken to go on beyond it.
    paper = _extreme(np.minimum, _extreme(np.maximum, np.pad(page, 2 * half, "edge"), half), half)
    ink = (paper - page).astype(np.float32)
    brightest = max(1.0, float(paper.max()))
    return ink * brightest / np.maximum(paper, np.float32(brightest / 2)) if lit else ink


def _marks(ink: Array, cut: float, slopes: Array, least: float) -> list[_Mark]:
    mask = ink > cut
    if not mask.any():
        return []
    labels, boxes = _connected(mask)
    rims = mask.copy()
    rims[1:-1, 1:-1] &= ~(mask[:-2, 1:-1] & mask[2:, 1:-1] & mask[1:-1, :-2] & mask[1:-1, 2:])
    totals = np.bincount(labels[rims], slopes[rims])
    marks = []
    for label in np.argsort(-totals[1:])[:WEIGHED] + 1:
        box = boxes[label - 1]
        if (span := _span(box)) < least:
            continue
        own = labels[box] == label
        rim = slopes[box][own & rims[box]]
        width = 2 * own.sum() / len(rim)
        slender = 2 * span > min(ink.shape) and span > SLENDER * width
        weak, strong = np.quantile(rim, [0.2, 0.8])
        cut_off = _near_edge(box, ink, 0) and (slender or ink[box][own].max() < SHADOW)
        if weak > ALL_ROUND * strong and not cut_off:
            central = all(a.start < end / 2 < a.stop for a, end in zip(box, ink.shape, strict=True))
            marginal = _near_edge(box, ink, MARGIN) and not central
            ruled = slender and (span > 0.8 * min(ink.shape) or _is_hollow(own))
            doubtful = ruled or marginal or span < 2 * width
            outline = len(rim) / width**0.5 * weak**1.5 * (DOUBTFUL if doubtful else 1)
            marks.append(_Mark(outline, box, own, width))
    return marks


def _isolated(ink: Array, seed: Array, span: int, solid: bool) -> Array | None:
    """The ink of a mark and of its loose parts, such as the bar of a 5."""
    depth = np.quantile(ink[seed], 0.8)
    grain = np.median(ink[~seed]) if not seed.all() else 0
    if depth - grain < FAINTEST / 2:
        return None
    ink = (ink - grain) / (depth - grain)
    labels, boxes = _connected(ink > (0.15 if solid else 0.45))
    own = labels == np.bincount(labels[seed])[1:].argmax() + 1
    if not solid:
        own &= _grown(seed, span // 4)
    parts = {
        label
        for label, box in enumerate(boxes, 1)
        if PART * span <= _span(box) <= 1.25 * span and ink[box].max() > 0.7
    }
    while joining := parts & {*np.unique(labels[_grown(own, round(GAP * span))])}:
        own |= np.isin(labels, list(joining))
        parts -= joining
    own = _grown(own, 1 + span // 40)
    faint = 0.03 if solid else 0.1
    return own * ((ink - faint) / (1 - faint)).clip(0, 1)


def _is_hollow(own: Array) -> bool:
    """Whether a mark keeps to the sides of its box, as a line or a rectangle does."""
    margin = max(own.shape) // 10
    return bool(own[margin:-margin, margin:-margin].sum() < own.sum() / 10)


def _connected(mask: Array) -> tuple[Array, list[Box]]:
    labels, _ = ndimage.label(mask, np.ones((3, 3)))
    return labels, ndimage.find_objects(labels)


def _grown(mask: Array, pixels: int) -> Array:
    return _extreme(np.maximum, np.pad(mask, pixels), pixels)


def _slopes(page: Array, reach: int) -> Array:
    """The range of the levels within `reach` of each pixel."""
    padded = np.pad(page, reach, "edge")
    return _extreme(np.maximum, padded, reach) - _extreme(np.minimum, padded, reach)


def _extreme(pick: np.ufunc, page: Array, reach: int) -> Array:
    """The maximum or minimum of each square that fits. Doubling is much faster than SciPy's way."""
    covered, side = 1, 2 * reach + 1
    while covered < side:
        step = min(covered, side - covered)
        page = pick(page[step:], page[:-step])
        page = pick(page[:, step:], page[:, :-step])
        covered += step
    return page


def _near_edge(box: Box, picture: Array, share: float) -> bool:
    gaps = (min(side.start, end - side.stop) for side, end in zip(box, picture.shape, strict=True))
    return min(gaps) <= max(1, share * max(picture.shape))


def _span(box: Box) -> int:
    return max(side.stop - side.start for side in box)


def _widened(box: Box, margin: int) -> Box:
    down, across = (slice(max(0, side.start - margin), side.stop + margin) for side in box)
    return down, across
