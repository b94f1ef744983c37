"""What people call each split, in the names of folders, files and arrays, and in tables."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Sequence
from functools import lru_cache

from mnistsearch.core.errors import InputError
from mnistsearch.datasets.found import some

SPLITS = ("train", "validation", "test")
SPLIT_WORDS = {
    **dict.fromkeys(["train", "training", "trn"], "train"),
    **dict.fromkeys(["val", "valid", "validation", "validate", "validating"], "validation"),
    **dict.fromkeys(["dev", "eval", "evaluation"], "validation"),
    **dict.fromkeys(["test", "tests", "testing", "tst", "t10k", "holdout", "heldout"], "test"),
}
#: Headings of a table's column of splits.
HEADINGS = ("split", "usage", "set", "subset", "partition", "phase")
#: Words that add nothing to a split's name.
FILLER = "(?:sets?|data|dataset|images?|imgs?|pics|samples?|split|dir|folder|files|labels?|part"
FILLER += "|final|public|private|new|my)"
WORD = re.compile(rf"{FILLER}*({'|'.join(SPLIT_WORDS)}){FILLER}*")


def _words(name: str) -> list[str]:
    name = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", unicodedata.normalize("NFKC", name)).lower()
    return re.findall(r"t10k|[^\W\d_]+", re.sub(r"(hold|held)[-_ ]out", r"\1out", name))


@lru_cache(maxsize=4096)
def split_of(name: str) -> str | None:
    """The split that a name such as "Training_set", "testset" or "mnist_test.csv" speaks of."""
    splits = {SPLIT_WORDS[match[1]] for match in map(WORD.fullmatch, _words(name)) if match}
    return splits.pop() if len(splits) == 1 else None


def subject_of(name: str) -> str:
    """What else the name says: "cats" for "cats_train", and nothing for "train_images_2"."""
    words = _words(name)
    return "_".join(w for w in words if not (WORD.fullmatch(w) or re.fullmatch(FILLER, w)))


def without_split(name: str) -> str:
    """As it is spelt: "Red_ants" for "Red_ants_train", and "A" for "trainA"."""
    words = re.split(r"([-_. ]+|(?<=[a-z])(?=[A-Z]))", name)
    pairs = zip(words[::2], [*words[1::2], ""], strict=True)
    return "".join(word + gap for word, gap in pairs if not plain_split_of(word)).strip("-_. ")


def plain_split_of(name: str) -> str | None:
    """The split, if the name says nothing else, as "test tube" does."""
    return None if subject_of(name) else split_of(name)


def split_in(parts: Iterable[str]) -> str | None:
    """The split that a path's folders speak of, the innermost first."""
    return next(filter(None, map(split_of, reversed(list(parts)))), None)


def splits_of(names: Iterable[str]) -> dict[str, str]:
    """The split of each name that has one, where the names beside it help to tell."""
    splits = {name: split for name in names if (split := split_of(name))}
    for word, own, other in [("public", "test", "validation"), ("eval", "validation", "test")]:
        same = [name for name in splits if splits[name] == own]
        moved = [name for name in same if word in name.lower()]
        if len(moved) < len(same) and other not in splits.values():
            splits |= dict.fromkeys(moved, other)
    return splits


def is_split_column(heading: str, cells: Sequence[str]) -> bool:
    """Whether a table's cells name splits: nearly all, or under a heading that says so, some."""
    counts = Counter(cell.strip() for cell in cells)
    named = sum(n for cell, n in counts.items() if cell[-1:].isalpha() and plain_split_of(cell))
    return named > (0 if heading.casefold() in HEADINGS else 0.9 * (len(cells) - counts[""]))


def splits_in_column(cells: Sequence[str], where: Callable[[int], str]) -> list[str | None]:
    """Each row's split. Edge Impulse writes "split" for an image that may go to any."""
    splits = {"": None, "split": None, **splits_of(dict.fromkeys(cells))}
    for row, cell in enumerate(cells):
        if cell not in splits:
            raise InputError(
                f"{where(row)}: {cell[:40]!r} is not a split. Write train, validation or test."
            )
    return [splits[cell] for cell in cells]


def check_rivals(splits: dict[str, str], source: object) -> None:
    """Refuse two names of one split, unless they are its numbered parts."""
    first: dict[str, str] = {}
    for name, split in splits.items():
        if _words(other := first.setdefault(split, name)) != _words(name):
            raise InputError(
                f"in {source}, both {other} and {name} are named as the {split} split. "
                "Move one away."
            )


def training_split(splits: Collection[str], source: object) -> str:
    """The split to train on. A source's only split is that, whatever it is called."""
    if "train" not in splits and len(splits) > 1:
        raise InputError(
            f"{source} has the splits {some(sorted(splits))}, but no labelled training images. "
            "Add a split called train."
        )
    return "train" if "train" in splits else next(iter(splits))
