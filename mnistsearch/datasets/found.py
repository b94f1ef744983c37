"""What a reader found, before it is checked and split."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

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


@dataclass
class Found:
    #: By split. There is always "train"; it holds everything where the source has no splits.
    parts: dict[str, Part] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    #: What to call labels that are only numbers in the files.
    names: Mapping[str, str] = field(default_factory=dict)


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
