"""Arrays that have names: in npz archives, in npy files, or in a mapping.

They are x and y, or x_train, y_train and the rest of Keras's layout, or one for each class.
"""

import math
import re
import zipfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from tokenize import TokenError
from typing import IO, Any, NamedTuple

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

from mnistsearch.core.errors import InputError
from mnistsearch.datasets.decoding import npy_header
from mnistsearch.datasets.files import File
from mnistsearch.datasets.found import Found, Part, as_text, some
from mnistsearch.datasets.limits import check_count, check_stored
from mnistsearch.datasets.readers.arrays import channels_last, check_header, convert
from mnistsearch.datasets.readers.groups import from_cells, no_such_group
from mnistsearch.datasets.readers.labels import as_words, heading_key, label_names
from mnistsearch.datasets.readers.split_names import SPLIT_WORDS, split_in, split_of, without_split
from mnistsearch.datasets.sizes import Conversion

#: What arrays are called, the surest first.
KINDS = {
    "images": ["x", "images", "image", "imgs", "frames", "pixels", "data", "features", "arr0"],
    "labels": ["y", "labels", "label", "targets", "target", "arr1"],
    "names": ["classnames", "classes", "labelnames", "targetnames"],
}
#: What Quick, Draw! puts before each class's name.
PREFIX = "full_numpy_bitmap_"

#: An array's split, and its kind: one of KINDS, or "groups".
type Role = tuple[str, str]


class Array(NamedTuple):
    """An array that is known from its header, and read when it is needed."""

    name: str
    #: What messages call it.
    source: str
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    read: Callable[[], NDArray[Any]]
    #: The split of the file or folder that holds it.
    split: str = "train"


def read_saved(files: Sequence[File], conversion: Conversion, source: object) -> Found:
    """npz archives and npy files."""
    arrays = []
    with ExitStack() as stack:
        for file in files:
            split = split_in(file.folder.parts) or "train"
            if file.ends(".npy"):
                arrays.append(_saved(file.stem, str(file), file.open, split))
                continue
            with _checked(file):
                archive = stack.enter_context(zipfile.ZipFile(stack.enter_context(file.open())))
            members = [member for member in archive.namelist() if member.endswith(".npy")]
            for member in members:
                name, opener = member.removesuffix(".npy"), partial(archive.open, member)
                array = _saved(name, f"{name} in {file}", opener, split)
                if len(files) > 1 and len(members) == 1:  # its file's name says what it is
                    array = array._replace(name=file.stem)
                elif len(files) > 1:
                    array = array._replace(split=split_of(file.name) or split)
                arrays.append(array)
        return read_arrays(arrays, conversion, source)


def _saved(name: str, source: str, opener: Callable[[], IO[bytes]], split: str) -> Array:
    def read() -> NDArray[Any]:
        with _checked(source), opener() as file:
            return npy.read_array(file, allow_pickle=False)

    with _checked(source), opener() as file:
        return Array(name, source, *npy_header(file, source), read, split)


@contextmanager
def _checked(source: object) -> Iterator[None]:
    try:
        yield
    except (
        *(ValueError, RuntimeError, EOFError, SyntaxError, TokenError),
        *(zipfile.BadZipFile, zlib.error),
    ) as error:
        cause = " ".join(str(error).split())
        raise InputError(
            f"{source} is corrupt, or was not saved by NumPy ({cause}). Save it with numpy.savez."
        ) from error


def read_arrays(arrays: Sequence[Array], conversion: Conversion, source: object) -> Found:
    found = Found()
    roles = roles_of(arrays, conversion.group, source, found.notes)
    if 2 * len(roles) < len(arrays) and _are_classes(arrays):  # though two may be called x and y
        return _read_classes(arrays, conversion, source)
    _check(list(roles.values()), [a for (_, k), a in roles.items() if k == "images"], conversion)
    for split in labelled_splits(roles, arrays, conversion, source, found.notes):
        array = roles[split, "images"]
        images = channels_last(array.read(), conversion.size, array.source, found.notes)
        found.parts[split] = Part(images, *labels_and_groups(roles, split, len(images)))
    found.names = class_names(roles, found)
    return convert(found, conversion, source)


def _check(arrays: Sequence[Array], images: Sequence[Array], conversion: Conversion) -> None:
    stored = 0
    for array in arrays:
        stored += math.prod(array.shape) * array.dtype.itemsize
        check_stored(stored, array.source)
    for array in images:
        check_header(array.shape, array.dtype, conversion, array.source)


def roles_of(
    arrays: Sequence[Array], group: str | None, source: object, notes: list[str]
) -> dict[Role, Array]:
    kinds = {word: kind for kind, words in KINDS.items() for word in words}
    kinds |= {heading_key(group): "groups"} if group else {}
    splits = "|".join(sorted(SPLIT_WORDS, key=len, reverse=True))
    name = re.compile(rf"(?:({splits})(?:set)?)?({'|'.join(map(re.escape, kinds))})({splits})?")
    roles: dict[Role, Array] = {}
    for array in arrays:
        words = re.split(r"[-_. ]", array.name)  # the data set's own name may come first
        keys = (heading_key("".join(words[start:])) for start in range(len(words)))
        match = next(filter(None, map(name.fullmatch, keys)), None)
        split = match and SPLIT_WORDS.get(match[1] or match[3])
        if not match or not (split or match[0] == heading_key(array.name)):
            notes.append(f"Skipped the array {array.name}.")
            continue
        role = split or array.split, kinds[match[2]]
        other = roles.setdefault(role, array)
        if other is not array and role[1] == "images" and len(other.shape) != len(array.shape):
            roles[role] = max(other, array, key=lambda one: len(one.shape))  # as in scikit-learn
        elif other is not array:
            raise InputError(
                f"{source} has {other.source} and {array.source}, which mean the same. Keep one."
            )
    return roles


def labelled_splits(
    roles: dict[Role, Array],
    arrays: Sequence[Array],
    conversion: Conversion,
    source: object,
    notes: list[str],
) -> list[str]:
    splits = sorted({split for split, kind in roles if kind in ("images", "labels")})
    if len(splits) > 1 and "test" in splits and ("test", "labels") not in roles:
        notes.append(f"Skipped {roles['test', 'images'].source}: no labels.")
        splits.remove("test")
    for split in splits or ["train"]:
        if not {(split, "images"), (split, "labels")} <= roles.keys():
            held = some((array.name for array in arrays), 8) or "no arrays"
            raise InputError(
                f"{source} lacks the {split} images or their labels: it holds {held}. "
                "Name the arrays x and y, or x_train, y_train, x_test and y_test."
            )
    if conversion.group and not any((split, "groups") in roles for split in splits):
        used = {array.name for array in roles.values()}
        raise no_such_group(conversion.group, (a.name for a in arrays if a.name not in used))
    return splits


def labels_and_groups(
    roles: dict[Role, Array], split: str, count: int
) -> tuple[list[str], list[str | None] | None]:
    labels, groups = roles[split, "labels"], roles.get((split, "groups"))
    return (
        label_names(labels.read(), count, labels.source),
        from_cells(as_words(groups.read(), count, groups.source)) if groups else None,
    )


def class_names(roles: dict[Role, Array], found: Found) -> dict[str, str]:
    """Class names by position, where the labels are positions among them."""
    array = next((array for (_, kind), array in roles.items() if kind == "names"), None)
    if array is None:
        return {}
    words = label_names(array.read().ravel(), math.prod(array.shape), array.source)
    names = {str(position): word for position, word in enumerate(words)}
    labels = set().union(*(part.labels for part in found.parts.values()))
    if labels <= set(words):
        return {}
    if not labels <= names.keys():
        raise InputError(
            f"{array.source} has no name for label {some(sorted(labels - names.keys()))}. "
            "Number the labels from 0, or remove the names."
        )
    return names


def _are_classes(arrays: Sequence[Array]) -> bool:
    """Whether each array holds one class's images: all are alike, and named for something."""
    shapes = {array.shape[1:] for array in arrays}
    named = not any(re.fullmatch(r"(arr|part|batch|chunk|shard)_?\d+", a.name) for a in arrays)
    splits = {split_of(array.name) for array in arrays}
    subjects = {_class_of(array, None not in splits) for array in arrays}
    return len(shapes) == 1 and shapes != {()} and named and "" not in subjects


def _class_of(array: Array, has_split: bool) -> str:
    name = as_text(array.name).removeprefix(PREFIX)
    return without_split(name) if has_split else name


def _read_classes(arrays: Sequence[Array], conversion: Conversion, source: object) -> Found:
    """An array for each class, or for each class and split."""
    _check(arrays, arrays, conversion)
    check_count(sum(array.shape[0] for array in arrays), source)
    found, named = Found(), all(split_of(array.name) for array in arrays)
    by_split: dict[str, list[Array]] = {}
    for array in arrays:
        by_split.setdefault((named and split_of(array.name)) or array.split, []).append(array)
    for split, own in by_split.items():
        rows = np.concatenate([array.read() for array in own])
        labels = [label for a in own for label in [_class_of(a, named)] * a.shape[0]]
        origins = [f"{a.source}, image {row + 1}" for a in own for row in range(a.shape[0])]
        images = channels_last(rows, conversion.size, source, found.notes)
        found.parts[split] = Part(images, labels, None, origins)
    found.notes.append("Took each array as a class.")
    return convert(found, conversion, source)
