"""Tables that lie beside images and give their labels, splits or groups: CSV, lists and JSON."""

import json
import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from itertools import compress, islice
from typing import Any

from mnistsearch.core.errors import InputError
from mnistsearch.datasets.files import IMAGE_SUFFIXES, File
from mnistsearch.datasets.found import some
from mnistsearch.datasets.limits import MAX_FILES, MAX_JSON
from mnistsearch.datasets.readers import rows
from mnistsearch.datasets.readers.groups import group_column
from mnistsearch.datasets.readers.labels import (
    heading_key,
    is_label_heading,
    label_column,
    missing_labels,
)
from mnistsearch.datasets.readers.lookup import Lookup, key_of
from mnistsearch.datasets.readers.split_names import (
    is_split_column,
    split_in,
    split_of,
    splits_in_column,
)

JSON = (".json", ".jsonl", ".labels")
SUFFIXES = (*rows.SUFFIXES, ".txt", ".lst", *JSON)
#: Names of tables that hold labels, and of those that hold a model's answers.
OF_LABELS = re.compile(r"label|class|annotation|truth|(?<![a-z])gt(?![a-z])", re.IGNORECASE)
OF_ANSWERS = re.compile(r"submission|predictions|readme|licen[cs]e", re.IGNORECASE)
#: Headings that are a label's where no other column could be.
LIKELY = ("kind", "type", "tag", "defect", "grade", "level", "condition", "state", "status")
#: Headings that are never a label's.
MEASURES = re.compile(r"|unnamed\d*|.*(width|height|size|url|date|time)|(roi)?[xy](min|max|\d)")
#: Edge Impulse's and Roboflow's words for no label.
UNLABELLED = ("unlabeled", "unlabelled")
#: What a column for one class may hold, besides the numbers.
TICKS = {"": 0, "false": 0, "true": 1}
#: In a table with more columns than this, only those at its ends may name files.
WIDE = 24


@dataclass(frozen=True)
class LabelTable:
    file: File
    #: The image of each row. The other lists have an item for each too.
    images: list[File]
    #: By heading: the cells of the columns other than the images'.
    columns: dict[str, list[str]]
    #: "" for none, and None for several.
    labels: list[str | None]
    splits: list[str | None]
    #: Whether a heading or its file's name says that it holds labels.
    sure: bool
    #: What its rows name that is not there.
    absent: list[str]
    #: Why it gives no labels, if it seems meant to.
    doubt: InputError | None = None


def read_label_table(
    file: File, lookup: Lookup, group: str | None, notes: list[str]
) -> LabelTable | None:
    """None if no column names the images."""
    records = _json_rows(file, notes) if file.ends(*JSON) else _text_rows(file, lookup, notes)
    place = _image_column(records, lookup)
    if place is None:
        return None
    header, body = _header(records, place, lookup)
    width = len(header) or max(map(len, body))
    names = [heading.strip() for heading in header] or [f"column {n + 1}" for n in range(width)]
    cells = [[row[at].strip() if at < len(row) else "" for row in body] for at in range(width)]
    paths = cells.pop(place)
    del names[place]
    named = [row for row, path in enumerate(paths) if key_of(path) in lookup.files]
    cells = [[own[row] for row in named] for own in cells]
    splits = _take_splits(names, cells, lambda row: f"{file}, the row of {paths[named[row]]}")
    splits = splits or [None] * len(named)
    usual = split_of(file.name) or split_in(file.folder.parts)
    images = {
        row: lookup.find(paths[row], file.folder, split or usual)
        for row, split in zip(named, splits, strict=True)
    }
    found = list(images.values())
    if not any(found):
        return None
    cells = [list(compress(own, found)) for own in cells]
    labels, headed, doubt = _labels(file, names, cells, bool(header), place, group)
    return LabelTable(
        file,
        list(filter(None, found)),
        dict(zip(names, cells, strict=True)),
        labels or [""] * sum(map(bool, found)),
        list(compress(splits, found)),
        bool(labels) and (headed or bool(OF_LABELS.search(file.name))),
        [path for row, path in enumerate(paths) if path and not images.get(row)],
        doubt,
    )


def _text_rows(file: File, lookup: Lookup, notes: list[str]) -> list[list[str]]:
    with rows.open_rows(file, notes) as numbered:
        records = (cells for _, cells in numbered if not cells[0].startswith("# "))
        start = list(islice(records, rows.SAMPLE))
        if start and len(start[-1]) > WIDE and _image_column(start, lookup, len(start)) is None:
            return []  # pixels, of which there may be gigabytes
        return start + list(islice(records, MAX_FILES))


def _json_rows(file: File, notes: list[str]) -> list[list[str]]:
    """Records, a mapping from files to labels, or one from classes to files, as a table."""
    with rows.open_text(file, notes) as stream:
        text = stream.read(MAX_JSON).lstrip("\ufeff")
    if file.ends(".jsonl") and not text.startswith("["):
        text = "[" + re.sub(r"(?<=\S)(?=\s*\n\s*\S)", ",", text) + "]"
    try:
        data = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise rows.NotATable(f"{file} is not valid JSON ({error}). Correct it.") from None
    if isinstance(data, dict):
        lists = [value for value in data.values() if isinstance(value, list) and value]
        if len(lists) == 1:
            data = lists[0]
        elif lists and all(isinstance(item, str) for own in lists for item in own):
            by_class = not any(name.lower().endswith(IMAGE_SUFFIXES) for name in data)
            keys = ("label", "file") if by_class else ("file", "label")
            pairs = [
                (key, item) for key in data if isinstance(data[key], list) for item in data[key]
            ]
            data = [dict(zip(keys, pair, strict=True)) for pair in pairs]
        else:
            data = [
                {"file": name, **(value if isinstance(value, dict) else {"label": value})}
                for name, value in data.items()
            ]
    if not isinstance(data, list):
        return []
    if not all(isinstance(item, dict) for item in data):
        return [
            list(map(_cell, item)) if isinstance(item, list) else [_cell(item)] for item in data
        ]
    records = [
        item | item["metadata"] if isinstance(item.get("metadata"), dict) else item for item in data
    ]
    header = list(dict.fromkeys(key for record in records for key in record))[: 4 * WIDE]
    return [header, *([_cell(record.get(key)) for key in header] for record in records)]


def _cell(value: Any) -> str:
    if isinstance(value, dict):  # Edge Impulse's {"type": "label", "label": "cat"}
        return _cell(value.get("label"))
    if isinstance(value, list):
        return _cell(value[0]) if len(value) == 1 else ""
    return "" if value is None else str(value)


def _image_column(records: list[list[str]], lookup: Lookup, needed: int = 0) -> int | None:
    """The column that names the most images. Bare numbers count for less than names do."""
    width = max(map(len, records), default=0)
    scores = {}
    for at in range(width) if width <= WIDE else [*range(4), *range(width - 4, width)]:
        cells = {row[at].strip() for row in records if at < len(row)}
        hits = [cell for cell in cells if key_of(cell) in lookup.files]
        numbers = all(key_of(cell).isdecimal() and not cell[-1].isalpha() for cell in hits)
        rows_named = len(records) if numbers else len(cells)
        if hits and 2 * len(hits) >= (needed or min(rows_named, lookup.count)):
            headed = any(
                re.search("(?i)id|file|image", "".join(row[at : at + 1])) for row in records[:1]
            )
            scores[at] = (not numbers, headed, len(hits), -at)
    return max(scores, key=scores.__getitem__, default=None)


def _header(
    records: list[list[str]], place: int, lookup: Lookup
) -> tuple[list[str], list[list[str]]]:
    """The headings, if there are any, and the rows under them."""
    above = []
    for row in records[: rows.SAMPLE]:
        if place < len(row) and key_of(row[place].strip()) in lookup.files:
            break
        above.append(row)
    width = Counter(map(len, records[len(above) :] or records)).most_common(1)[0][0]
    headers = [
        row
        for row in above
        if len(row) >= max(width, place + 1) and not re.search(r"\d|\.\w{3,4}$", row[place].strip())
    ]
    if not headers:
        return [], [row for row in records if len(row) >= width or row not in above]
    header = max(
        headers[::-1], key=lambda row: (any(map(is_label_heading, row)), len(set(row) - {""}))
    )
    return header, [row for row in records[above.index(header) + 1 :] if row != header]


def _take_splits(
    names: list[str], cells: list[list[str]], where: Callable[[int], str]
) -> list[str | None]:
    """Remove the column that names splits, and give each row's."""
    for at, name in enumerate(names):
        unsaid = name == "category" and "split" in cells[at]  # Edge Impulse's
        if unsaid or (heading_key(name) != "label" and is_split_column(name, cells[at])):
            del names[at]
            return splits_in_column(cells.pop(at), where)
    return []


def _labels(
    file: File,
    names: list[str],
    cells: list[list[str]],
    has_header: bool,
    place: int,
    group: str | None,
) -> tuple[list[str | None], bool, InputError | None]:
    """Each row's label, whether the headings vouch for them, and else why there are none."""
    named = label_column(names, file) if has_header else None
    ticked = _one_hot(names, cells) if has_header else []
    if ticked and (named is None or names[named] in ticked):
        return ticked, True, None
    grouped = group_column(names, group)
    others = [
        at
        for at, name in enumerate(names)
        if at != grouped and any(cells[at]) and not MEASURES.fullmatch(heading_key(name))
    ]
    repeating = [at for at in others if 1 < len(set(cells[at])) <= len(cells[at]) / 2]
    if named is not None:
        others = [named]
    elif not has_header:
        others = [at for at in repeating or others if at >= place][:1] or (repeating or others)[-1:]
    elif len(others) > 1:
        others = repeating
    if len(others) != 1:
        problem = (
            f"cannot tell which column of {file} holds the labels: "
            f"{some((names[at] for at in others), 8)}. Call one of them label."
        )
        return [], False, InputError(problem) if others else None
    words = set(cells[others[0]])
    missing = missing_labels(words) | {word for word in words if word.lower() in UNLABELLED}
    likely = others[0] in repeating and heading_key(names[others[0]]) in LIKELY
    labels: list[str | None] = ["" if cell in missing else cell for cell in cells[others[0]]]
    return labels, named is not None or likely, None


def _one_hot(names: list[str], cells: list[list[str]]) -> list[str | None]:
    """The labels, if there is a column of ones and zeros for each class."""
    columns = {}
    for name, own in zip(names, cells, strict=True):
        ticks = {cell: TICKS.get(cell.lower(), rows.number(cell)) for cell in set(own)}
        if any(own) and set(ticks.values()) <= {0, 1}:
            columns[name] = list(map(ticks.get, own))
    if len(columns) < 2:
        return []
    labels: list[str | None] = []
    for row in zip(*columns.values(), strict=True):
        ticked = [name for name, tick in zip(columns, row, strict=True) if tick]
        ticked = [name for name in ticked if name.lower() not in UNLABELLED]
        labels.append(None if len(ticked) > 1 else "".join(ticked))
    single = sum(map(bool, labels)) >= 0.9 * len(labels)
    return labels if single or len(columns) == len(names) else []
