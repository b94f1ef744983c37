"""CSV files with a label and an image's pixels on each row."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from operator import itemgetter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mnistsearch.core.errors import InputError
from mnistsearch.datasets.files import File
from mnistsearch.datasets.found import Found, Part, as_text, counted, some
from mnistsearch.datasets.limits import check_count, check_stored
from mnistsearch.datasets.readers import groups
from mnistsearch.datasets.readers.arrays import channels_last, convert
from mnistsearch.datasets.readers.columns import Columns, columns_of, label_is_first
from mnistsearch.datasets.readers.idx import turn_emnist
from mnistsearch.datasets.readers.labels import missing_labels, spellings
from mnistsearch.datasets.readers.rows import Table, number, open_table
from mnistsearch.datasets.readers.split_names import splits_in_column
from mnistsearch.datasets.scales import FEWEST_LEVELS
from mnistsearch.datasets.sizes import Conversion

#: A quick way to read the commonest cells.
BYTES = {str(value): value for value in range(256)}
#: What NumPy, R and pandas write for a pixel with no reading, and for the decibels of silence.
NO_READING = {"nan": np.nan, "na": np.nan, "": np.nan, "-inf": -np.inf, "inf": np.inf}
EMNIST = re.compile(r"(emnist-[a-z]+)-(?:train|test)\.csv")


@dataclass(frozen=True)
class Rows:
    pixels: NDArray[Any]
    labels: list[str]
    lines: list[int]
    #: The cells of each of `Columns.about`.
    about: dict[str, list[str]]


def read_tables(
    paths: Mapping[File, str], conversion: Conversion, source: object, *, as_classes: bool = False
) -> Found:
    """Files, each with the split of the rows that do not name their own; or each as a class."""
    found = Found()
    parts: dict[str, list[Part]] = {}
    headings: list[str] = []
    for path, split in paths.items():
        with open_table(path, found.notes) as table:
            columns = columns_of(table, conversion.size, conversion.group)
            if not columns.label and not as_classes:
                if split != "test" or len(paths) == 1:
                    raise InputError(
                        f"{path} has {len(columns.pixels):,} columns of pixels and no label. "
                        "Add a column named label."
                    )
                found.notes.append(f"Skipped {path.name}: it has no labels.")
                continue
            rows = _read(table, columns, found.notes)
        others = {at: table.header[at] for at in columns.ignored if table.header}
        headings += others.values()
        grouped = _groups(rows, conversion.group, headings, found.notes)
        splits = _splits(rows, split, path)
        used = {columns.about.get("group"), columns.about.get("split") if splits else None}
        if unused := [repr(heading) for at, heading in others.items() if at not in used]:
            found.notes.append(f"Skipped the column {some(unused)} of {path.name}.")
        images = channels_last(rows.pixels, columns.size, path, found.notes)
        whole = Part(images, rows.labels, grouped, [f"{path}, line {n}" for n in rows.lines])
        for own, chosen in splits.items() or [(split, None)]:
            parts.setdefault(own, []).append(whole if chosen is None else _taken(whole, chosen))
    if conversion.group and not any(any(p.groups or ()) for own in parts.values() for p in own):
        raise groups.no_such_group(conversion.group, headings)
    names = spellings((n for own in parts.values() for p in own for n in p.labels), found.notes)
    for split, own_parts in parts.items():
        part = _joined(own_parts, source)
        found.parts[split] = part._replace(labels=[names[label] for label in part.labels])
    if match := EMNIST.match(next(iter(paths)).name.lower()):
        turn_emnist(found, match[1])
    return convert(found, conversion, source)


def is_unlabelled(path: File, conversion: Conversion) -> bool:
    with open_table(path, []) as table:
        return not columns_of(table, conversion.size, conversion.group).label


def _groups(
    rows: Rows, group: str | None, headings: list[str], notes: list[str]
) -> list[str | None] | None:
    if "group" in rows.about:
        return groups.from_cells(rows.about["group"])
    if group and "path" in rows.about:
        return groups.from_paths(group, rows.about["path"], headings, notes)
    return None


def _splits(rows: Rows, usual: str, path: File) -> dict[str, list[int]]:
    """The rows of each split, if a column names splits."""
    cells = rows.about.get("split", [])
    chosen: dict[str, list[int]] = {}
    for row, split in enumerate(splits_in_column(cells, lambda n: f"{path}, line {rows.lines[n]}")):
        chosen.setdefault(split or usual, []).append(row)
    return chosen


def _taken(part: Part, rows: list[int]) -> Part:
    lists: list[Any] = [each and [each[row] for row in rows] for each in part[1:]]
    return Part(part.images[rows], *lists)


def _joined(parts: list[Part], source: object) -> Part:
    if len(parts) == 1:
        return parts[0]
    if len({part.images.shape[1:] for part in parts}) > 1:
        raise InputError(f"the tables of {source} hold images of different sizes. Give one size.")
    return Part(
        np.concatenate([part.images for part in parts]),
        [label for part in parts for label in part.labels],
        [group for part in parts for group in part.groups or [None] * len(part.labels)]
        if any(part.groups for part in parts)
        else None,
        [origin for part in parts for origin in part.origins or ()],
    )


def _read(table: Table, columns: Columns, notes: list[str]) -> Rows:
    path, pick = table.path, itemgetter(*columns.pixels)
    pixels, lines, widest = [], [], 1
    texts: list[list[str]] = [[] for _ in columns.label]
    about: dict[str, list[str]] = {kind: [] for kind in columns.about}
    kept = [*zip(texts, columns.label, strict=True), *((about[k], columns.about[k]) for k in about)]
    for line, cells in table.rows:
        while len(cells) in columns.ignored:  # such as remarks that few rows have
            cells.append("")
        if len(cells) != table.width:
            raise InputError(
                f"{path}, line {line}: the row has {counted(len(cells), 'cell')}, where "
                f"{table.width:,} are expected. Correct it, or remove the row."
            )
        for text, column in kept:
            text.append(cells[column].strip())
        pixels.append(_pixels(pick(cells), table, line))
        lines.append(line)
        widest = max(widest, pixels[-1].nbytes)
        check_count(len(lines), path)
        check_stored(len(lines) * widest, path)
    if _ends_in_totals(pixels):
        notes.append(f"Skipped line {lines[-1]} of {path.name}: it sums the rows above.")
        del pixels[-1], lines[-1]
        for text, _ in kept:
            text.pop()
    rows = np.stack(pixels)
    del pixels
    if len(texts) == 2:
        first = label_is_first(texts[0], texts[1], rows, path)
        notes.append(f"Took the {'first' if first else 'last'} column as the label.")
        other = zip(texts.pop(1 if first else 0), lines, strict=True)
        end = np.stack([_pixels([cell], table, line) for cell, line in other])
        rows = np.hstack([rows, end] if first else [end, rows])
    texts = texts or [[as_text(re.sub(r"(?i)\.\w+(\.gz)?$", "", path.name))] * len(lines)]
    if missing := missing_labels(set(texts[0])):
        line, cell = next(pair for pair in zip(lines, texts[0], strict=True) if pair[1] in missing)
        problem = f"{cell!r} stands for a missing label" if cell else "the label is missing"
        raise InputError(f"{path}, line {line}: {problem}. Add it, or remove the row.")
    if rows.dtype == np.uint8 and np.ptp(rows) < FEWEST_LEVELS:  # text does not say it is bytes
        rows = rows.astype(np.float32)
    return Rows(rows, texts[0], lines, about)


def _ends_in_totals(pixels: list[NDArray[Any]]) -> bool:
    if len(pixels) < 4 or pixels[-1].dtype == np.uint8:
        return False
    sums = sum(pixels[:-1], np.zeros(len(pixels[-1])))
    return bool(np.allclose(pixels[-1], sums, rtol=1e-3, atol=0.01) and sums.any())


def _pixels(cells: Sequence[str], table: Table, line: int) -> NDArray[Any]:
    try:
        return np.frombuffer(bytes(map(BYTES.__getitem__, cells)), np.uint8)
    except KeyError:
        cells = [cell.replace(table.thousands, "") for cell in cells] if table.thousands else cells
    with suppress(ValueError, OverflowError):
        if (abs(values := np.fromiter(map(float, cells), float, len(cells))) < 1e30).all():
            return values.astype(np.float32)
    values = np.array(list(map(number, cells)), np.float32)
    wrong = np.flatnonzero(np.isnan(values))
    readings = np.delete(values, wrong)
    measured = ((readings % 1 > 0) | (readings < 0) | (readings > 255)).any()
    for place in wrong.tolist():
        cell = cells[place].strip()
        if not measured or cell.lower() not in NO_READING:
            problem = f"the pixel {cell[:40]!r} is not a number" if cell else "a pixel is missing"
            raise InputError(
                f"{table.path}, line {line}: {problem}. Correct it, or remove the row."
            )
        values[place] = NO_READING[cell.lower()]
    return values
