"""CSV files with a label and an image's pixels on each row."""

import math
import re
from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mnistsearch.datasets.arrays import channels_last, convert, row_shape
from mnistsearch.datasets.found import Found, Part, counted, some
from mnistsearch.datasets.idx import upright_emnist
from mnistsearch.datasets.images import Size
from mnistsearch.datasets.limits import check_count, check_stored
from mnistsearch.datasets.rows import Table, number, open_table
from mnistsearch.datasets.sizes import Conversion
from mnistsearch.errors import InputError

#: Headings of the label's column, the surest first, and of columns that are not pixels either.
LABELS = ["label", "labels", "class", "target", "category", "digit", "character", "letter", "y"]
IGNORED = re.compile(r"|(image|row)?[ _]?(id|index)|unnamed: \d+|file ?_?(name)?|path|notes?")
BYTES = {str(value): value for value in range(256)}
EMNIST = re.compile(r"(emnist-[a-z]+)-(?:train|test)\.csv")


def read_tables(paths: Mapping[str, Path], conversion: Conversion, source: Path) -> Found:
    found, images, labels = Found(), {}, {}
    for split, path in paths.items():
        with open_table(path, found.notes) as table:
            if _has_label(table, conversion.size):
                size = _size(table) or conversion.size
                rows, labels[split] = _read(table, found.notes)
                images[split] = channels_last(rows, size, path)
            elif split == "test":
                found.notes.append(f"Skipped {path.name}: it has no labels.")
            else:
                raise InputError(
                    f"{path} has {table.width:,} columns of pixels and no label. "
                    "Add a column named label."
                )
    if match := EMNIST.match(paths["train"].name.lower()):
        images = upright_emnist(images, match[1], found)
    spelling = _spellings(Counter(label for own in labels.values() for label in own), found.notes)
    for split, array in convert(images, conversion, source, found.notes).items():
        found.parts[split] = Part(array, [spelling[label] for label in labels[split]])
    return found


def _columns(table: Table) -> tuple[list[int], list[int]]:
    """The columns that may hold the label, and those that are to be ignored."""
    header = [heading.casefold() for heading in table.header or []]
    ignored = [column for column, heading in enumerate(header) if IGNORED.fullmatch(heading)]
    kept = [column for column in range(table.width) if column not in ignored]
    if len(kept) < 4:
        raise InputError(f"{table.path} has no headings over its pixels. Name every column.")
    for word in LABELS:
        if header.count(word) > 1:
            raise InputError(f"{table.path} has more than one column named {word}. Keep one.")
        if word in header:
            return [header.index(word)], ignored
    stems = [re.sub(r"\d+", "", heading) for heading in header]
    odd = [column for column in kept if header and stems[column] != stems[len(stems) // 2]]
    return odd if len(odd) == 1 else [kept[0], kept[-1]], ignored


def _has_label(table: Table, size: Size | None) -> bool:
    candidates, ignored = _columns(table)
    width, size = table.width - len(ignored), _size(table) or size
    return len(candidates) == 1 or bool(row_shape(width - 1, size)) or not row_shape(width, size)


def _size(table: Table) -> Size | None:
    """From headings such as 1x1 to 24x32."""
    places = [
        re.fullmatch(r"([0-9]{1,5})x([0-9]{1,5})", cell.lower()) for cell in table.header or []
    ]
    rows, columns = ({place[axis] for place in places if place} for axis in (1, 2))
    return Size(len(rows), len(columns)) if rows else None


def _read(table: Table, notes: list[str]) -> tuple[NDArray[Any], list[str]]:
    candidates, ignored = _columns(table)
    if table.header and ignored:
        headings = (repr(table.header[column]) for column in ignored)
        notes.append(f"Skipped the column {some(headings)} of {table.path.name}.")
    removed = sorted([*candidates, *ignored], reverse=True)
    pixels, lines, stored = [], [], 0
    texts: list[list[str]] = [[] for _ in candidates]
    for line, cells in table.rows:
        while len(cells) in ignored:  # such as notes that few rows have
            cells.append("")
        if len(cells) != table.width:
            raise InputError(
                f"{table.path}, line {line}: the row has {counted(len(cells), 'cell')}, where "
                f"{table.width:,} are expected. Correct it, or remove the row."
            )
        for text, column in zip(texts, candidates, strict=True):
            text.append(cells[column].strip())
        for column in removed:
            del cells[column]
        pixels.append(_pixels(cells, table.path, line))
        lines.append(line)
        stored += pixels[-1].nbytes
        check_count(len(lines), table.path)
        check_stored(stored, table.path)
    if any(row.dtype != np.uint8 for row in pixels):
        check_stored(4 * len(pixels) * table.width, table.path)
    rows = np.stack(pixels)
    del pixels
    if len(texts) == 2:
        first = _label_is_first(texts[0], texts[1], rows, table.path)
        notes.append(f"Took the {'first' if first else 'last'} column as the label.")
        cells = texts.pop(1 if first else 0)
        end = np.stack(
            [_pixels([cell], table.path, n) for cell, n in zip(cells, lines, strict=True)]
        )
        rows = np.hstack([rows, end] if first else [end, rows])
    if "" in texts[0]:
        raise InputError(
            f"{table.path}, line {lines[texts[0].index('')]}: the label is missing. "
            "Add it, or remove the row."
        )
    names = {text: _label(text) for text in set(texts[0])}
    return rows, [names[text] for text in texts[0]]


def _pixels(cells: list[str], path: Path, line: int) -> NDArray[Any]:
    try:
        return np.frombuffer(bytes(map(BYTES.__getitem__, cells)), np.uint8)
    except KeyError:
        values = np.array(list(map(number, cells)), np.float64)
    if not (sound := abs(values) < 1e30).all():
        cell = cells[int(sound.argmin())].strip()
        problem = f"the pixel {cell[:40]!r} is not a number" if cell else "a pixel is missing"
        raise InputError(f"{path}, line {line}: {problem}. Correct it, or remove the row.")
    return values.astype(np.float32)


def _label_is_first(first: list[str], last: list[str], middle: NDArray[Any], path: Path) -> bool:
    """With no heading to tell, the label is the end that is least like the pixel beside it."""
    ends = [np.array(list(map(number, end))) for end in (first, last)]
    words, fractions = (
        [np.isnan(end).mean() > 0.5 for end in ends],
        [(end % 1 > 0).any() for end in ends],
    )
    if words[0] != words[1]:
        return bool(words[0])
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


def _label(text: str) -> str:
    """One spelling for 3, 03, 3.0 and 3e0."""
    if re.fullmatch(r"[-+]?[0-9]{1,30}", text):
        return str(int(text))
    value = number(text)
    return str(int(value)) if value.is_integer() and "_" not in text else " ".join(text.split())


def _spellings(counts: Counter[str], notes: list[str]) -> dict[str, str]:
    """Each word's commonest letter case. Single letters keep theirs: A and a may be two classes."""
    commonest: dict[str, str] = {}
    spellings = {
        label: commonest.setdefault(label.casefold() if len(label) > 1 else label, label)
        for label in sorted(counts, key=lambda label: (-counts[label], label))
    }
    if merged := [f"{old!r} as {new!r}" for old, new in spellings.items() if old != new]:
        notes.append(f"Read the label {some(merged)}.")
    return spellings
