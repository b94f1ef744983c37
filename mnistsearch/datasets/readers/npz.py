"""NumPy archives: x and y, or x_train, y_train and the rest of Keras's layout."""

import math
import re
import zipfile
import zlib
from pathlib import Path
from tokenize import TokenError
from typing import Any

from numpy.lib import format as npy
from numpy.typing import NDArray

from mnistsearch.core.errors import InputError
from mnistsearch.datasets.found import SPLIT_WORDS, Found, Part, some
from mnistsearch.datasets.limits import check_stored
from mnistsearch.datasets.readers.arrays import channels_last, check_header, convert, label_names
from mnistsearch.datasets.sizes import Conversion

KINDS = {
    **dict.fromkeys(["x", "images", "imgs", "data", "features", "arr0"], "images"),
    **dict.fromkeys(["y", "labels", "label", "targets", "target", "arr1"], "labels"),
}
#: Each name of an array, in lower case and without underscores, to its split and its kind.
ROLES = {
    key: (split, kind)
    for split_word, split in {"": "train", **SPLIT_WORDS}.items()
    for kind_word, kind in KINDS.items()
    for key in (split_word + kind_word, kind_word + split_word)
} | dict.fromkeys(["classnames", "classes", "labelnames", "targetnames"], ("all", "names"))


def read_npz(path: Path, conversion: Conversion) -> Found:
    found = Found()
    try:
        with zipfile.ZipFile(path) as archive:
            members = _members(archive, path, conversion, found.notes)
            arrays = {
                role: npy.read_array(archive.open(member), allow_pickle=False)
                for role, member in members.items()
            }
    except (
        ValueError,
        RuntimeError,
        EOFError,
        TokenError,
        zipfile.BadZipFile,
        zlib.error,
    ) as error:
        raise InputError(
            f"{path} is corrupt, or not an npz archive ({error}). Save it with numpy.savez."
        ) from error
    sources = {role: _called(member, path) for role, member in members.items()}
    images = {
        split: channels_last(array, conversion.size, sources[split, kind], found.notes)
        for (split, kind), array in arrays.items()
        if kind == "images"
    }
    for split, array in convert(images, conversion, path, found.notes).items():
        labels = label_names(arrays[split, "labels"], len(array), sources[split, "labels"])
        found.parts[split] = Part(array, labels)
    if ("all", "names") in arrays:
        found.names = _names(arrays["all", "names"], found, sources["all", "names"])
    return found


def _members(
    archive: zipfile.ZipFile, path: Path, conversion: Conversion, notes: list[str]
) -> dict[tuple[str, str], str]:
    """The arrays to read, by split and kind, each checked from its header."""
    members: dict[tuple[str, str], str] = {}
    keys = [member for member in archive.namelist() if member.endswith(".npy")]
    stored = 0
    for member in keys:
        with archive.open(member) as file:
            first = npy.read_magic(file) == (1, 0)
            read_header = npy.read_array_header_1_0 if first else npy.read_array_header_2_0
            shape, _, dtype = read_header(file)
        if dtype.hasobject:
            raise InputError(
                f"{_called(member, path)} is pickled, and loading a pickle can run code. "
                "Save it as numbers, or as strings with astype(str)."
            )
        role = ROLES.get(re.sub(r"[-_ ]", "", member.removesuffix(".npy").lower()))
        if role is None:
            notes.append(f"Skipped the array {member.removesuffix('.npy')}.")
            continue
        if members.setdefault(role, member) != member:
            raise InputError(
                f"{path} has {members[role]} and {member}, which mean the same. Keep one."
            )
        stored += math.prod(shape) * dtype.itemsize
        check_stored(stored, path)
        if role[1] == "images":
            check_header(shape, dtype, conversion, _called(member, path))
    for split in sorted({"train", *(split for split, kind in members if kind != "names")}):
        if split == "test" and (split, "labels") not in members:
            notes.append(f"Skipped {_called(members.pop((split, 'images')), path)}: no labels.")
        elif not {(split, "images"), (split, "labels")} <= members.keys():
            held = some((key.removesuffix(".npy") for key in keys), 8) or "no arrays"
            raise InputError(
                f"{path} lacks the {split} images or their labels: it holds {held}. "
                "Name the arrays x and y, or x_train, y_train, x_test and y_test."
            )
    return members


def _called(member: str, path: Path) -> str:
    return f"{member.removesuffix('.npy')} in {path}"


def _names(array: NDArray[Any], found: Found, source: str) -> dict[str, str]:
    """Class names by position, where the labels are positions among them."""
    words = label_names(array.ravel(), array.size, source)
    names = {str(position): word for position, word in enumerate(words)}
    labels = set().union(*(part.labels for part in found.parts.values()))
    if labels <= set(words):
        return {}
    if not labels <= names.keys():
        raise InputError(
            f"{source} has no name for label {some(sorted(labels - names.keys()))}. "
            "Number the labels from 0, or remove the names."
        )
    return names
