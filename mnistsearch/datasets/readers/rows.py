"""The rows of a CSV file as people save it: any separator, titles, blank rows, a header or none."""

import csv
import gzip
import math
import re
import zlib
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain, islice, pairwise
from pathlib import Path
from typing import IO

from mnistsearch.core.errors import InputError
from mnistsearch.datasets.found import counted
from mnistsearch.datasets.limits import MAX_LINE

SUFFIXES = (".csv", ".tsv", ".csv.gz", ".tsv.gz")
#: A comma comes late, since beside another separator it is a decimal mark.
SEPARATORS = "\t;|, "
#: The layout is read from this many rows.
SAMPLE = 30
NO_VALUE = re.compile(r"|nan|#?n/?a|null|[-+]?inf(inity)?|#[a-z/0]+[!?]", re.IGNORECASE)

#: A line's number, and its cells.
type Row = tuple[int, list[str]]


@dataclass(frozen=True)
class Table:
    path: Path
    header: list[str] | None
    width: int
    #: At least one. They may be ragged.
    rows: Iterator[Row]


def number(cell: str) -> float:
    """NaN for a cell that is not a number of a sane size."""
    try:
        value = float(cell.replace(",", "."))
    except ValueError:
        return math.nan
    return value if abs(value) < 1e30 else math.nan


def missing_labels(labels: set[str]) -> set[str]:
    """The empty label; and among numbers, what programs write where they have none."""
    markers = set(filter(NO_VALUE.fullmatch, labels))
    numbered = not any(math.isnan(number(label)) for label in labels - markers)
    return markers if numbered else labels & {""}


@contextmanager
def open_table(path: Path, notes: list[str]) -> Iterator[Table]:
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    try:
        with opener(path, "rt", encoding="utf-8-sig") as file:
            yield _table(path, _rows(_lines(file, path), path), notes)
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text. Save it as CSV UTF-8.") from None
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise InputError(f"{path} is corrupt ({error}). Get a new copy.") from error


def _lines(file: IO[str], path: Path) -> Iterator[str]:
    while line := file.readline(MAX_LINE):
        if len(line) == MAX_LINE:
            raise InputError(
                f"{path} has a line of over {MAX_LINE:,} characters. Put one image on each line."
            )
        if "\0" in line:
            raise InputError(f"{path} is not UTF-8 text. Save it as CSV UTF-8.")
        yield line.lstrip("\ufeff")  # files joined end to end keep their byte-order marks


def _rows(lines: Iterator[str], path: Path) -> Iterator[Row]:
    """The rows that are not blank, without their trailing empty cells."""
    start: list[str] = []
    filled: list[str] = []
    for line in lines:
        start.append(line if line.strip(SEPARATORS + "\n") else "")
        filled += filter(None, start[-1:])
        if len(filled) == SAMPLE:
            break
    votes = Counter(
        next((mark for mark in SEPARATORS if line.count(mark) >= 4), "") for line in filled
    )
    separator = max(",\t;| ", key=votes.__getitem__)
    reader = csv.reader(chain(start, lines), delimiter=separator, skipinitialspace=True)
    try:
        for cells in reader:
            while cells and not cells[-1].strip():
                cells.pop()
            if cells:
                yield reader.line_num, cells
    except csv.Error as error:
        raise InputError(
            f"{path}, line {reader.line_num}: {error}. Check the quotes and the separators."
        ) from error


def _table(path: Path, rows: Iterator[Row], notes: list[str]) -> Table:
    sample = list(islice(rows, SAMPLE))
    data = [row for row in sample if _is_numeric(row[1])]
    if data and _is_numbering(data[0][1], data[1:]):
        del data[0]
    if not data:
        raise InputError(
            f"{path} has no rows of pixels. Put a label and one image's pixels on each row."
        )
    width = Counter(len(cells) for _, cells in data).most_common(1)[0][0]
    above = sample[: sample.index(data[0])]
    headers = [cells for _, cells in above if sum(map(bool, cells)) > max(3, width // 2)]
    # A second row of headings, such as one of units, repeats itself.
    names = max(headers, key=lambda cells: len(set(cells)), default=[])
    header = [cell.strip() for cell in names] or None
    if header and len(header) < width:
        raise InputError(
            f"{path} has {len(header):,} headings, and {width:,} cells in line {data[0][0]}. "
            "Give each column one heading, or remove the header."
        )
    if titles := len(above) - bool(header):
        notes.append(f"Skipped {counted(titles, 'title line')} of {path.name}.")
    body = (
        (line, cells)
        for line, cells in chain(sample[len(above) :], rows)
        if cells not in headers and not (len(cells) < width and cells[0].startswith("#"))
    )
    return Table(path, header, len(header) if header else width, body)


def _numbers(cells: list[str]) -> list[float]:
    return [value for value in map(number, cells) if not math.isnan(value)]


def _is_numeric(cells: list[str]) -> bool:
    """Whether this is a row of pixels, whole or not, rather than a title or headings."""
    numbers, filled = len(_numbers(cells)), sum(map(bool, cells))
    return numbers == filled > 1 or numbers >= max(3, filled / 2)


def _is_numbering(cells: list[str], below: list[Row]) -> bool:
    """Whether these are the headings 0, 1, 2, ... that pandas writes, and not a labelled ramp."""
    numbers = _numbers(cells)
    words = {cell for cell in cells if math.isnan(number(cell))}
    counts_up = numbers[0] in (0, 1) and all(b == a + 1 for a, b in pairwise(numbers))
    return counts_up and len(numbers) > 3 and all(words.isdisjoint(others) for _, others in below)
