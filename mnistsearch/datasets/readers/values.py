"""Arrays and Pillow images that a Python program holds."""

from collections.abc import Mapping
from os import PathLike
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from mnistsearch.core.errors import InputError
from mnistsearch.datasets.found import Found
from mnistsearch.datasets.readers import npz
from mnistsearch.datasets.readers.pictures import Entry, read_pictures
from mnistsearch.datasets.readers.split_names import SPLITS, split_of
from mnistsearch.datasets.sizes import Conversion

SOURCE = "the data given"
FORMS = (
    "Give a name, a path, (images, labels), a mapping of splits to such pairs, "
    "or a mapping with keys such as x_train and y_train."
)


def read_values(values: object, conversion: Conversion) -> Found:
    arrays = [_array(str(name), value) for name, value in _named(values).items()]
    if not any(array.dtype.hasobject for array in arrays):
        return npz.read_arrays(arrays, conversion, SOURCE)
    notes: list[str] = []
    roles = npz.roles_of(arrays, conversion.group, SOURCE, notes)
    entries: list[Entry] = []
    for split in npz.labelled_splits(roles, arrays, conversion, SOURCE, notes):
        pictures = roles[split, "images"].read()
        labels, groups = npz.labels_and_groups(roles, split, len(pictures))
        entries += map(
            Entry, pictures, labels, [split] * len(labels), groups or [None] * len(labels)
        )
    found = read_pictures(entries, conversion, SOURCE, notes)
    found.names = npz.class_names(roles, found)
    return found


def _named(values: object) -> Mapping[Any, Any]:
    if isinstance(values, tuple | list) and len(values) in (2, 3):
        if all(map(_is_pair, values)):
            values = dict(zip(SPLITS if len(values) == 3 else SPLITS[::2], values, strict=True))
        elif len(values) == 2:
            return dict(zip(("images", "labels"), values, strict=True))
    if not isinstance(values, Mapping):
        raise InputError(f"cannot read a data set from this {type(values).__name__}. {FORMS}")
    named: dict[Any, Any] = {}
    for key, value in values.items():
        if (split := split_of(str(key))) and (_is_pair(value) or isinstance(value, Mapping)):
            named |= {f"{split}_{name}": inner for name, inner in _named(value).items()}
        else:
            named[key] = value
    return named


def _is_pair(value: object) -> bool:
    """Images and their labels, rather than two images or two labels."""
    if not isinstance(value, tuple | list) or len(value) != 2:
        return False
    if any(isinstance(one, str | bytes) or not hasattr(one, "__len__") for one in value):
        return False
    return len(value[1]) > 0 and np.ndim(value[1]) < max(2, np.ndim(next(iter(value[0]), 0)) + 1)


def _array(name: str, value: Any) -> npz.Array:
    array = _as_array(value)
    return npz.Array(name, name, array.shape, array.dtype, lambda: array)


def _as_array(value: Any) -> NDArray[Any]:
    """Numbers or words; or objects, for images that must be read one by one."""
    if not isinstance(value, tuple | list):
        value = np.asarray(value)
        if not value.dtype.hasobject or not value.ndim:
            return value.astype(str) if value.dtype.hasobject else value
        value = value.tolist()
    files = all(isinstance(one, Image.Image | PathLike) for one in value)
    if value and (files or len({np.shape(one) for one in value}) > 1):
        return np.fromiter(value, object, len(value))
    array = np.asarray(value)
    if array.dtype.hasobject:  # pandas's columns of words, in which None is a missing one
        return np.where(np.equal(array, np.array(None)), "", array).astype(str)
    return array
