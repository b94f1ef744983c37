"""What a reader found, before it is checked and split."""

import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mnistsearch.core.errors import InputError

#: What people call each split, in the names of folders, files and arrays.
SPLIT_WORDS = {
    **dict.fromkeys(["train", "training"], "train"),
    **dict.fromkeys(["val", "valid", "validation", "dev"], "validation"),
    **dict.fromkeys(["test", "testing", "t10k"], "test"),
}


class Part(NamedTuple):
    #: (count, height, width, channels), already at the size to train at.
    images: NDArray[np.uint8]
    labels: list[str]
    #: Each image's video, patient or writer, if the user has said how to tell. Equal text is one
    #: group, across classes and splits; None is an image on its own.
    groups: Sequence[str | None] | None = None


@dataclass
class Found:
    #: By split. There is always "train"; it holds everything where the source has no splits.
    parts: dict[str, Part] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    #: What to call labels that are only numbers in the files.
    names: Mapping[str, str] = field(default_factory=dict)
    #: How the files' values became bytes, as plain JSON. Empty if they were bytes already.
    encoding: dict[str, Any] = field(default_factory=dict)
    #: A named set, whose splits are the same in every release.
    standard: bool = False


def split_of(name: str) -> str | None:
    """The split that a name such as "Training_set" or "mnist_test.csv" speaks of."""
    words = re.findall(r"t10k|[a-z]+", name.lower())
    splits = {SPLIT_WORDS[word] for word in words if word in SPLIT_WORDS}
    return splits.pop() if len(splits) == 1 else None


def by_split(paths: Iterable[Path]) -> dict[str, Path]:
    """Those of the paths that are named for a split."""
    splits: dict[str, Path] = {}
    for path in paths:
        if (split := split_of(path.name)) and splits.setdefault(split, path) != path:
            raise InputError(
                f"both {splits[split]} and {path} are named as the {split} split. Move one away."
            )
    return splits


def is_hidden(name: str) -> bool:
    """Made by an operating system or a tool, not by the user."""
    return name.startswith((".", "~$")) or name in ("__MACOSX", "__pycache__", "@eaDir")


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


def skipped(names: list[str]) -> list[str]:
    """The note on stray files, if there were any."""
    return [f"Skipped {counted(len(names), 'stray file')}: {some(sorted(names))}."] if names else []
