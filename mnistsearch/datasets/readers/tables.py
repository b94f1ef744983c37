"""CSV files with a label and an image's pixels on each row."""

import re
import unicodedata
from collections import Counter
from collections.abc import Mapping, Sequence
from operator import itemgetter
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mnistsearch.core.errors import InputError
from mnistsearch.datasets.found import Found, Part, counted, some
from mnistsearch.datasets.limits import check_count, check_stored
from mnistsearch.datasets.readers.arrays import channels_last, convert
from mnistsearch.datasets.readers.columns import Columns, columns_of, label_is_first
from mnistsearch.datasets.readers.idx import upright_emnist
from mnistsearch.datasets.readers.rows import Table, missing_labels, number, open_table
from mnistsearch.datasets.sizes import Conversion

#: A quick way to read the commonest cells.
BYTES = {str(value): value for value in range(256)}
EMNIST = re.compile(r"(emnist-[a-z]+)-(?:train|test)\.csv")


def read_tables(paths: Mapping[str, Path], conversion: Conversion, source: Path) -> Found:
    found, images, labels = Found(), {}, {}
    for split, path in paths.items():
        with open_table(path, found.notes) as table:
            columns = columns_of(table, conversion.size)
            if table.header and columns.ignored:
                headings = (repr(table.header[column]) for column in columns.ignored)
                found.notes.append(f"Skipped the column {some(headings)} of {path.name}.")
            if columns.label:
                rows, labels[split] = _read(table, columns, found.notes)
                images[split] = channels_last(rows, columns.size, path, found.notes)
            elif split == "test":
                found.notes.append(f"Skipped {path.name}: it has no labels.")
            else:
                raise InputError(
                    f"{path} has {len(columns.pixels):,} columns of pixels and no label. "
                    "Add a column named label."
                )
    if match := EMNIST.match(paths["train"].name.lower()):
        images = upright_emnist(images, match[1], found)
    spelling = _spellings(Counter(label for own in labels.values() for label in own), found.notes)
    for split, array in convert(images, conversion, source, found.notes).items():
        found.parts[split] = Part(array, [spelling[label] for label in labels[split]])
    return found


def _read(table: Table, columns: Columns, notes: list[str]) -> tuple[NDArray[Any], list[str]]:
    """Each row's pixels, and its label."""
    path, pick = table.path, itemgetter(*columns.pixels)
    pixels, lines, widest = [], [], 1
    texts: list[list[str]] = [[] for _ in columns.label]
    for line, cells in table.rows:
        while len(cells) in columns.ignored:  # such as remarks that few rows have
            cells.append("")
        if len(cells) != table.width:
            raise InputError(
                f"{path}, line {line}: the row has {counted(len(cells), 'cell')}, where "
                f"{table.width:,} are expected. Correct it, or remove the row."
            )
        for text, column in zip(texts, columns.label, strict=True):
            text.append(cells[column].strip())
        pixels.append(_pixels(pick(cells), path, line))
        lines.append(line)
        widest = max(widest, pixels[-1].nbytes)
        check_count(len(lines), path)
        check_stored(len(lines) * widest, path)
    rows = np.stack(pixels)
    del pixels
    if len(texts) == 2:
        first = label_is_first(texts[0], texts[1], rows, path)
        notes.append(f"Took the {'first' if first else 'last'} column as the label.")
        other = zip(texts.pop(1 if first else 0), lines, strict=True)
        end = np.stack([_pixels([cell], path, line) for cell, line in other])
        rows = np.hstack([rows, end] if first else [end, rows])
    names = {text: _label(text) for text in set(texts[0])}
    if missing := missing_labels(set(names)):
        line, cell = next(pair for pair in zip(lines, texts[0], strict=True) if pair[1] in missing)
        problem = f"{cell!r} stands for a missing label" if cell else "the label is missing"
        raise InputError(f"{path}, line {line}: {problem}. Add it, or remove the row.")
    return rows, [names[text] for text in texts[0]]


def _pixels(cells: Sequence[str], path: Path, line: int) -> NDArray[Any]:
    try:
        return np.frombuffer(bytes(map(BYTES.__getitem__, cells)), np.uint8)
    except KeyError:
        values = np.array(list(map(number, cells)), np.float32)
    if (wrong := np.isnan(values)).any():
        cell = cells[int(wrong.argmax())].strip()
        problem = f"the pixel {cell[:40]!r} is not a number" if cell else "a pixel is missing"
        raise InputError(f"{path}, line {line}: {problem}. Correct it, or remove the row.")
    return values


def _label(text: str) -> str:
    """One spelling for 3, 03, 3.0 and 3E+00, and for the ways to type a word."""
    text = " ".join(unicodedata.normalize("NFKC", text).split())
    if re.fullmatch(r"[-+]?[0-9]{1,30}", text):
        return str(int(text))
    value = number(text)
    return str(int(value)) if value.is_integer() and re.search(r"[.,]|[eE][-+]", text) else text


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
