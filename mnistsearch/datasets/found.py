"""What a reader found, before it is checked and split."""

import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray


class Part(NamedTuple):
    #: (count, height, width, channels), already at the size to train at.
    images: NDArray[np.uint8]
    labels: list[str]
    #: Each image's video, patient or writer, if the user has said how to tell. Equal text is one
    #: group, across classes and splits; None is an image on its own.
    groups: Sequence[str | None] | None = None
    #: Each image's file, or its line in one, where that says more than its number.
    origins: Sequence[object] | None = None


@dataclass
class Found:
    #: By split. "train" holds everything where the source has no splits.
    parts: dict[str, Part] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    #: What to call labels that are only numbers in the files.
    names: Mapping[str, str] = field(default_factory=dict)
    #: How the files' values became bytes, as plain JSON: the scale's `black` and `white`, and the
    #: `background` of transparent images. Empty if they were bytes already.
    encoding: dict[str, Any] = field(default_factory=dict)
    #: A named set, whose splits are the same in every release.
    standard: bool = False


def as_text(name: str) -> str:
    """A file's name, fit to store and the same on every system."""
    text = name.encode(errors="surrogateescape").decode(errors="backslashreplace")
    return unicodedata.normalize("NFC", text)  # macOS stores accents apart from their letters


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def some(names: Iterable[object], shown: int = 3) -> str:
    """The first few of a list that may be long."""
    names = list(names)
    more = f" and {len(names) - shown:,} more" if len(names) > shown else ""
    return ", ".join(map(str, names[:shown])) + more


def are_few(count: int, total: int) -> bool:
    """Whether so many images can be left out, with a note, and leave the data set what it was."""
    return count <= max(total / 20, min(3, total / 10))


def skipped(names: list[str]) -> list[str]:
    """The note on stray files, if there were any."""
    return [f"Skipped {counted(len(names), 'stray file')}: {some(sorted(names))}."] if names else []
