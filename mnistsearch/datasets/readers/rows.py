"""The rows of a CSV file as people save it: any separator, titles, blank rows, a header or none."""

import csv
import gzip
import io
import math
import re
import unicodedata
import zipfile
import zlib
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain, islice, pairwise
from typing import IO

from mnistsearch.core.errors import InputError
from mnistsearch.datasets.files import IMAGE_SUFFIXES, File
from mnistsearch.datasets.found import counted
from mnistsearch.datasets.limits import MAX_LINE

SUFFIXES = (".csv", ".tsv", ".csv.gz", ".tsv.gz")
#: A comma comes late, since beside another separator it is a decimal mark.
SEPARATORS = "\t;|, "
#: The layout is read from this many rows.
SAMPLE = 30
#: What spreadsheets save text as, told from this many bytes.
ENCODINGS, SNIFFED = ("utf_8", "utf_16", "cp1252"), 2**22
#: A number as spreadsheets show it: its whole part, the mark between thousands, and its decimals.
TYPESET = re.compile(r"(-?\d+|-?[1-9]\d{0,2}([ ',.])\d{3}(?:\2\d{3})*)(?:(?!\2)[.,](\d+))?")
#: What parts the pixels where one cell holds them all.
WITHIN_CELL = re.compile(r"[\s,;|\[\]()]+")

#: A line's number, and its cells.
type Row = tuple[int, list[str]]


class NotATable(InputError):
    """A file cannot be read as rows."""


@dataclass(frozen=True)
class Table:
    path: File
    header: list[str] | None
    width: int
    #: At least one. They may be ragged.
    rows: Iterator[Row]
    #: The cells of the first few.
    sample: list[list[str]]
    #: What parts the thousands in its numbers, if anything does.
    thousands: str


def number(cell: str) -> float:
    """NaN for a cell that is not a number of a sane size."""
    try:
        value = float(cell.replace(",", "."))
    except ValueError:
        plain = unicodedata.normalize("NFKC", cell).replace("\u2212", "-").strip()
        if not (match := TYPESET.fullmatch(plain)):
            return math.nan
        value = float(re.sub("[ ',.]", "", match[1]) + "." + (match[3] or "0"))
    return value if abs(value) < 1e30 else math.nan


@contextmanager
def open_text(path: File, notes: list[str]) -> Iterator[IO[str]]:
    from charset_normalizer import from_bytes

    try:
        with path.unzipped() as file:
            start = file.read(SNIFFED)
            file.seek(0)
            whole = start if len(start) < SNIFFED else start[: start.rfind(b"\n") // 2 * 2]
            match = from_bytes(whole, cp_isolation=list(ENCODINGS), threshold=1).best()
            encoding = match.encoding if match else "utf_8"
            notes += [f"Read {path.name} as Western European text."] * (encoding == "cp1252")
            yield io.TextIOWrapper(file, encoding)
    except UnicodeError:
        raise NotATable(f"{path} is not UTF-8 text. Save it as CSV UTF-8.") from None
    except (EOFError, zlib.error, gzip.BadGzipFile, zipfile.BadZipFile) as error:
        raise NotATable(f"{path} is corrupt ({error}). Get a new copy.") from error


@contextmanager
def open_rows(path: File, notes: list[str]) -> Iterator[Iterator[Row]]:
    """The rows that are not blank, without their trailing empty cells."""
    csv.field_size_limit(MAX_LINE)  # one cell may hold an image
    with open_text(path, notes) as file:
        yield _rows(_lines(file, path), path)


@contextmanager
def open_table(path: File, notes: list[str]) -> Iterator[Table]:
    """A table of pixels."""
    with open_rows(path, notes) as rows:
        yield _table(path, _spread(rows), notes)


def _lines(file: IO[str], path: File) -> Iterator[str]:
    while line := file.readline(MAX_LINE):
        if len(line) == MAX_LINE:
            raise NotATable(
                f"{path} has a line of over {MAX_LINE:,} characters. Put one image on each line."
            )
        if "\0" in line:
            raise NotATable(f"{path} is not UTF-8 text. Save it as CSV UTF-8.")
        yield line.lstrip("\ufeff")  # files joined end to end keep their byte-order marks


def _rows(lines: Iterator[str], path: File) -> Iterator[Row]:
    start: list[str] = []
    filled: list[str] = []
    for line in lines:
        start.append(line if line.strip(SEPARATORS + "\n") else "")
        filled += filter(None, start[-1:])
        if len(filled) == SAMPLE:
            break
    votes = Counter(map(_separator, filled))
    separator = max(",\t;| ", key=votes.__getitem__)
    reader = csv.reader(chain(start, lines), delimiter=separator, skipinitialspace=True)
    try:
        for cells in reader:
            while cells and not cells[-1].strip():
                cells.pop()
            if cells:
                yield reader.line_num, cells
    except csv.Error as error:
        raise NotATable(
            f"{path}, line {reader.line_num}: {error}. Check the quotes and the separators."
        ) from error


def _separator(line: str) -> str:
    line = re.sub(r'"[^"]*"?|^[^"]*"(?=[,;])', "", line).strip()
    many = [mark for mark in SEPARATORS[:-1] if line.count(mark) >= 4]
    return next(iter(many or [mark for mark in SEPARATORS if mark in line]), "")


def _spread(rows: Iterator[Row]) -> Iterator[Row]:
    """Where one cell holds all of an image's pixels: the rows with a cell for each pixel."""
    sample = list(islice(rows, SAMPLE))
    packed = Counter(
        (len(cells), column, len(pixels))
        for _, cells in sample
        if len(cells) < 16
        for column, cell in enumerate(cells)
        if len(_numbers(pixels := _unpacked(cell))) == len(pixels) >= 9
    )
    if packed.total() <= len(sample) / 3:
        yield from chain(sample, rows)
        return
    (width, column, count), _ = packed.most_common(1)[0]
    for line, cells in chain(sample, rows):
        pixels = _unpacked(cells[column]) if column < len(cells) else []
        if len(cells) >= width and not _numbers(pixels[:1]):  # a heading
            pixels = [f"pixel{place}" for place in range(count)]
        yield line, [*cells[:column], *pixels, *cells[column + 1 :]] if pixels else cells


def _unpacked(cell: str) -> list[str]:
    return cell.split() if cell.replace(" ", "").isdigit() else WITHIN_CELL.sub(" ", cell).split()


def _table(path: File, rows: Iterator[Row], notes: list[str]) -> Table:
    sample = list(islice(rows, SAMPLE))
    data = [row for row in sample if _is_numeric(row[1])]
    if data and _is_numbering(data[0][1], data[1:]):
        del data[0]
    if not data:
        raise NotATable(
            f"{path} has no rows of pixels. Put a label and one image's pixels on each row."
        )
    width = Counter(len(cells) for _, cells in data).most_common(1)[0][0]
    above = sample[: sample.index(data[0])]
    headers = [cells for _, cells in above if sum(map(bool, cells)) > max(3, width // 2)]
    # A second row of headings, such as one of units, repeats itself.
    names = max(headers, key=lambda cells: len(set(cells)), default=[])
    header = [cell.strip() for cell in names] or None
    if header and len(header) < width:
        raise NotATable(
            f"{path} has {len(header):,} headings, and {width:,} cells in line {data[0][0]}. "
            "Give each column one heading, or remove the header."
        )
    if titles := len(above) - bool(header):
        notes.append(f"Skipped {counted(titles, 'title line')} of {path.name}.")
    body = (
        (line, cells)
        for line, cells in chain(sample[len(above) :], rows)
        if cells not in headers and not (len(cells) < width and cells[0].startswith(("#", "```")))
    )
    cells = [cells for _, cells in data]
    return Table(path, header, len(header) if header else width, body, cells, _thousands(cells))


def _thousands(rows: list[list[str]]) -> str:
    """The mark that makes 1,234 or 1.234 a whole number here, where 987 has no mark at all."""
    cells = {cell.strip() for own in rows for cell in own[:1000] if re.search(r"^\W*\d", cell)}
    for mark, other in (",.", ".,"):
        marked = [cell for cell in cells if mark in cell]
        hundreds = any(re.fullmatch(rf"-?\d{{3}}([{other}]\d+)?", cell) for cell in cells)
        grouped = rf"-?[1-9]\d{{0,2}}([{mark}]\d{{3}})+([{other}]\d+)?"
        if marked and hundreds and all(re.fullmatch(grouped, cell) for cell in marked):
            return mark
    return ""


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


def holds_pixels(path: File) -> bool:
    """Whether a text file starts as a table of pixels does, rather than as one of labels."""
    with open_rows(path, []) as rows:
        sample = [cells for _, cells in islice(_spread(rows), SAMPLE)]
    numeric = [cells for cells in sample if len(cells) > 4 and _is_numeric(cells)]
    named = any(cell.lower().endswith(IMAGE_SUFFIXES) for cells in numeric for cell in cells)
    # A table of labels may have a box or a column for each class, but no shades.
    shades = len({value for cells in numeric for value in _numbers(cells)}) > 2
    return bool(numeric) and (not named or (shades and len(numeric[-1]) > 16))
