"""Labels as they are typed in tables and stored in arrays, to class names."""

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mnistsearch.core.errors import InputError
from mnistsearch.datasets.found import some
from mnistsearch.datasets.readers.rows import number

#: Headings of a table's label column, the surest first, as `heading_key` spells them.
HEADINGS = [
    *("label", "labels", "labelname", "class", "classname", "classlabel", "classid", "labelid"),
    *("classidx", "classindex", "truelabel", "finelabel", "findinglabels", "classification"),
    *("classes", "target", "groundtruth", "category", "categoryid", "digit", "character", "letter"),
    *("emotion", "gesture", "diagnosis", "dx", "disease", "species", "breed", "choice", "y"),
]
NO_VALUE = re.compile(r"|nan|#?n/?a|null|[-+]?inf(inity)?|#[a-z/0]+[!?]", re.IGNORECASE)


def heading_key(heading: str) -> str:
    return re.sub(r"[\W_]", "", heading.casefold())


def label_column(header: list[str], source: object) -> int | None:
    """The column whose heading says that it holds the labels."""
    keys = list(map(heading_key, header))
    for word in HEADINGS:
        if keys.count(word) > 1:
            raise InputError(f"{source} has more than one column named {word}. Keep one.")
        if word in keys and not (word == "y" and "x" in keys and len(keys) < 16):  # a position
            return keys.index(word)
    return None


def is_label_heading(heading: str) -> bool:
    return heading_key(heading) in HEADINGS


def missing_labels(labels: set[str]) -> set[str]:
    """The empty label; and among numbers, what programs write where they have none."""
    markers = set(filter(NO_VALUE.fullmatch, labels))
    numbered = not any(math.isnan(number(label)) for label in labels - markers)
    return markers if numbered else labels & {""}


def spellings(cells: Iterable[str], notes: list[str]) -> dict[str, str]:
    """The class that each cell names, in its commonest letter case."""
    counts = Counter(cells)
    tidy = {cell: _tidied(cell) for cell in counts}
    totals: Counter[str] = Counter()
    for cell, count in counts.items():
        totals[tidy[cell]] += count
    commonest: dict[str, str] = {}
    chosen = {
        label: commonest.setdefault(_caseless(label), label)
        for label in sorted(totals, key=lambda label: (-totals[label], label))
    }
    if merged := [f"{old!r} as {new!r}" for old, new in chosen.items() if old != new]:
        notes.append(f"Read the label {some(merged)}.")
    return {cell: chosen[label] for cell, label in tidy.items()}


def respellings(labels: Iterable[str], known: Collection[str]) -> dict[str, str]:
    """For each label that is one of the known classes, however it is spelt: that class."""
    alike: dict[str, str | None] = {}
    for name in known:
        key = _caseless(_tidied(name))
        alike[key] = None if key in alike else name
    exact = set(known)
    found = {
        label: label if label in exact else alike.get(_caseless(_tidied(label)))
        for label in set(labels)
    }
    return {label: name for label, name in found.items() if name is not None}


def _tidied(text: str) -> str:
    """One spelling for 3, 03, 3.0 and 3E+00, and for the ways to type a word."""
    text = " ".join(unicodedata.normalize("NFKC", text).split())
    if re.fullmatch(r"[-+]?[0-9]{1,30}", text):
        return str(int(text))
    value = number(text)
    return str(int(value)) if value.is_integer() and re.search(r"[.,]|[eE][-+]", text) else text


def _caseless(label: str) -> str:
    """Single letters keep their case: A and a may be two classes."""
    return label.casefold() if len(label) > 1 else label


def as_words(values: NDArray[Any], count: int, source: object) -> list[str]:
    """One word or number for each of `count` images, as text."""
    if values.shape not in ((count,), (count, 1), (1, count)):
        raise InputError(
            f"{source} has the shape {values.shape}, for {count:,} images. "
            "Give each image one value."
        )
    distinct, positions = np.unique(values.ravel(), return_inverse=True)
    if values.dtype.kind == "S":
        distinct = np.char.decode(distinct, "utf-8", "replace")
    words = [
        str(int(value) if isinstance(value, bool | float) and value % 1 == 0 else value).strip()
        for value in distinct.tolist()
    ]
    return [words[position] for position in positions.tolist()]


def label_names(labels: NDArray[Any], count: int, source: object) -> list[str]:
    """Integers, words or one-hot rows, as one name for each of `count` images."""
    numeric = labels.dtype.kind in "buif"
    if numeric and labels.ndim == 2 and labels.shape[1] > 1 and labels.shape != (1, count):
        if not ((labels == 1).sum(axis=1) == 1).all() or np.count_nonzero(labels) != len(labels):
            raise InputError(f"{source} has rows that are not one-hot. Give each image one label.")
        labels = labels.argmax(axis=1)
    names = as_words(labels, count, source)
    whole = numeric and np.isfinite(labels).all() and not (labels % 1).any()
    if not (whole or labels.dtype.kind in "SUT") or not all(names):
        raise InputError(
            f"{source} has labels that are neither words nor whole numbers. "
            "Give each image a class."
        )
    if missing := missing_labels(set(names)):
        raise InputError(
            f"in {source}, {min(missing)!r} stands for a missing label. Give each image a class."
        )
    return names
