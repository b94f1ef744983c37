"""Which column of a CSV file holds the label, and which hold pixels."""

import math
import re
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mnistsearch.core.errors import InputError
from mnistsearch.datasets.images import Size
from mnistsearch.datasets.readers.arrays import row_shape
from mnistsearch.datasets.readers.groups import group_column
from mnistsearch.datasets.readers.labels import label_column
from mnistsearch.datasets.readers.rows import Table, number
from mnistsearch.datasets.readers.split_names import is_split_column

#: Headings of columns that only say which row this is.
INDEX = re.compile(r"|(image|row)?[ _]?(id|index)|unnamed: \d+|file[ _]?(name)?|path")


@dataclass(frozen=True)
class Columns:
    #: The label's column, or none, or both ends when only their values can tell which it is.
    label: list[int]
    #: In the image's order.
    pixels: list[int]
    ignored: list[int]
    #: The images' size, where the headings or the user tell it.
    size: Size | None
    #: Those of the ignored columns that hold each image's split, its group and its file's name.
    about: dict[str, int]


def columns_of(table: Table, size: Size | None, group: str | None) -> Columns:
    header = [heading.casefold() for heading in table.header or ["1"] * table.width]
    label = [] if (named := label_column(header, table.path)) is None else [named]
    kinds = {
        "split": _split_column(table, header, label),
        "group": group_column(table.header or [], group),
        "path": next((at for at, text in enumerate(header) if re.match("file|path", text)), None),
    }
    about = {kind: column for kind, column in kinds.items() if column is not None}
    indices = (column for column, heading in enumerate(header) if INDEX.fullmatch(heading))
    ignored = sorted({*indices, *about.values()})
    pixels = [column for column in range(table.width) if column not in (*label, *ignored)]
    if len(pixels) < 3:
        raise InputError(f"{table.path} has no headings over its pixels. Name every column.")
    unnumbered = [column for column in pixels if not re.search(r"\d", header[column])]
    if len(unnumbered) < len(pixels) / 2 and (label or len(unnumbered) == 1):
        label, ignored = (label, ignored + unnumbered) if label else (unnumbered, ignored)
        pixels = [column for column in pixels if column not in unnumbered]
    places = [re.fullmatch(r"([0-9]{1,5})x([0-9]{1,5})", header[column]) for column in pixels]
    if all(places):  # 1x1 to 24x32
        size = Size(*(len({place[axis] for place in places if place}) for axis in (1, 2)))
    if label:
        stems = {re.sub(r"\d+", "", header[column], count=1) for column in pixels}
        if all(places) or len(stems) == 1:  # sorting by name leaves pixel10 before pixel2
            pixels.sort(key=lambda column: list(map(int, re.findall(r"\d{1,9}", header[column]))))
        return Columns(label, pixels, ignored, size, about)
    if row_shape(len(pixels), size) and not row_shape(len(pixels) - 1, size):
        return Columns([], pixels, ignored, size, about)
    return Columns([pixels[0], pixels[-1]], pixels[1:-1], ignored, size, about)


def _split_column(table: Table, header: list[str], label: list[int]) -> int | None:
    worded = {
        at for row in table.sample for at, cell in enumerate(row) if cell.strip()[-1:].isalpha()
    }
    for at in sorted(worded.intersection(range(table.width)) - set(label)):
        if is_split_column(header[at], [row[at] for row in table.sample if at < len(row)]):
            return at
    return None


def label_is_first(first: list[str], last: list[str], middle: NDArray[Any], path: object) -> bool:
    """With no heading to tell, the label is the end that is least like the pixel beside it."""
    ends = [np.array(list(map(number, end))) for end in (first, last)]
    words = [np.isnan(end).mean() > 0.5 for end in ends]
    if words[0] != words[1]:
        return bool(words[0])
    fractions = [(end % 1 > 0).any() for end in ends]
    if fractions[0] != fractions[1]:
        return bool(fractions[1])
    neighbours = middle[:, 0], middle[:, -1]
    gaps = list(map(_gap, ends, neighbours))
    odd = int(np.argmax(gaps))
    chance = 1.36 * math.sqrt(2 / len(middle))  # two columns of pixels are closer 95% of the time
    blank_corners = gaps[1 - odd] == 0 < gaps[odd] and np.ptp(neighbours[odd]) == 0
    if blank_corners or gaps[odd] > max(2 * gaps[1 - odd], chance, 0.25):
        return odd == 0
    if len(set(first)) == len(set(last)) == 1:
        raise InputError(f"{path} holds a single class. Give images of at least two classes.")
    raise InputError(
        f"cannot tell whether the first or the last column of {path} is the label. "
        "Add a header row that calls one of them label."
    )


def _gap(one: NDArray[Any], other: NDArray[Any]) -> float:
    """The Kolmogorov-Smirnov distance between two columns."""
    one, other = np.sort(one.astype(np.float32)), np.sort(other)
    values = np.concatenate([one, other])
    ranks = one.searchsorted(values, "right") - other.searchsorted(values, "right")
    return float(abs(ranks).max() / len(one))
