"""From a name, a path or arrays to a data set."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mnistsearch.core.errors import InputError
from mnistsearch.datasets.dataset import Dataset
from mnistsearch.datasets.found import Found, Part, as_text
from mnistsearch.datasets.images import Picture, Size
from mnistsearch.datasets.readers import values
from mnistsearch.datasets.readers.arrays import convert
from mnistsearch.datasets.readers.groups import check_groups, no_such_group
from mnistsearch.datasets.readers.labels import respellings
from mnistsearch.datasets.readers.named import NAMES, named_set, read_named
from mnistsearch.datasets.readers.split_names import SPLITS, training_split
from mnistsearch.datasets.scales import Encoding, clipped_notes
from mnistsearch.datasets.sizes import Conversion, parse_size
from mnistsearch.datasets.sources import read_path
from mnistsearch.datasets.splits import assemble
from searchspace import way_out

type Source = str | PathLike[str] | Dataset | Sequence[Any] | Mapping[str, Any]


class Labelled(NamedTuple):
    """Every labelled image of a source. Each list has an item for each image."""

    images: NDArray[np.uint8]
    labels: list[str]
    #: Its file, or its place in one.
    names: list[str]
    #: "train" where the source has no splits.
    splits: list[str]
    notes: list[str]


def load(
    source: Source = "mnist",
    *,
    image_size: int | str | Sequence[int] | None = None,
    grey: bool = False,
    group: str | None = None,
) -> Dataset:
    """Read, check and split a data set.

    `source` is a name, a path, `(images, labels)`, such a pair for each split, a mapping with keys
    like `x_train`, or a `Dataset`. `image_size` is a side, or a height and a width; `grey` keeps
    one channel; `group` is a column, an array or a pattern in paths that tells which images must
    stay in one split.
    """
    size = None if image_size is None else parse_size(image_size)
    if isinstance(source, Dataset):
        height, width, channels = source.task.shape
        if size not in (None, (height, width)) or (grey and channels > 1) or group:
            raise InputError(
                f"{source.name} is loaded and split already. Give image_size, grey and group "
                "to the load_dataset call that made it."
            )
        return source
    found, name, called = _read(source, Conversion(size, 1 if grey else None, group or None))
    found.parts["train"] = found.parts.pop(training_split(found.parts, called))
    # The list of files may take as much memory as small images do.
    found.parts = {split: part._replace(origins=None) for split, part in found.parts.items()}
    if group:
        groups = [own for part in found.parts.values() for own in part.groups or ()]
        if not groups:
            raise no_such_group(group, ())
        check_groups(group, groups, found.notes)
    found.notes += clipped_notes(
        {key: part.images for key, part in found.parts.items()}, found.encoding
    )
    return assemble(found, name, called)


def read_labelled(
    source: Source,
    shape: Sequence[int],
    encoding: Encoding | None,
    *,
    classes: Sequence[str] = (),
    prepare: Callable[[Picture], NDArray[np.uint8]] | None = None,
) -> Labelled:
    """A source's images as a model takes them, with none set aside or left out as a copy.

    Labels that are among the model's `classes` are spelt as those are. `prepare` reads each image
    file in place of `read_pixels`.
    """
    height, width, channels = shape
    conversion = Conversion(Size(height, width), channels, None, encoding or {}, classes, prepare)
    if isinstance(source, Dataset):
        found = _reread(source, conversion)
    else:
        found, *_ = _read(source, conversion)
    parts = {split: found.parts[split] for split in SPLITS if split in found.parts}
    labels = [found.names.get(label, label) for part in parts.values() for label in part.labels]
    spelt = respellings(labels, classes)
    names = [
        as_text(str(part.origins[row]))
        if part.origins
        else f"{split + ' ' if len(parts) > 1 else ''}image {row + 1}"
        for split, part in parts.items()
        for row in range(len(part.labels))
    ]
    return Labelled(
        np.concatenate([part.images for part in parts.values()]),
        [spelt.get(label, label) for label in labels],
        names,
        [split for split, part in parts.items() for _ in part.labels],
        found.notes,
    )


def _reread(dataset: Dataset, conversion: Conversion) -> Found:
    """A data set's bytes, taken back to the values that they were if the model's scale differs."""
    own, wanted = (
        [encoding.get(key) for key in ("black", "white")]
        for encoding in (dataset.encoding, conversion.encoding or {})
    )
    rescaled = own != wanted and None not in own + wanted
    found = Found()
    for key, split in dataset.splits.items():
        images: NDArray[Any] = split.images
        if rescaled:
            black, white = np.array(own)
            images = black + images * ((white - black) / 255)
        found.parts[key] = Part(images, [dataset.class_names[n] for n in split.labels.tolist()])
    return convert(
        found, conversion if rescaled else replace(conversion, encoding={}), dataset.name
    )


def _read(source: object, conversion: Conversion) -> tuple[Found, str, object]:
    """What a source holds, the data set's name, and what messages call it."""
    try:
        if isinstance(source, str | PathLike):
            found, name, called = _read_given(source, conversion)
        else:
            found, name, called = values.read_values(source, conversion), "arrays", values.SOURCE
    except OSError as error:
        raise InputError(
            f"cannot use {error.filename or source}: {error.strerror or error}. "
            "Check the path and its permissions."
        ) from error
    found.notes = [as_text(note) for note in dict.fromkeys(found.notes)]
    return found, name, called


def _read_given(source: str | PathLike[str], conversion: Conversion) -> tuple[Found, str, object]:
    path = Path(source).expanduser() if Path(source).parts[:1] == ("~",) else Path(source)
    name = named_set(str(source))
    if name and (source == name or not path.exists()):
        if conversion.group:
            raise InputError(f"{name} has its own splits, and no groups. Leave --group out.")
        found = read_named(name, conversion)
        found.standard = True
        if path.exists():
            found.notes.append(f"This is the standard {name}. For your own, give ./{name}.")
        return found, name, name
    if not str(source) or not path.exists():
        advice = way_out(path.name.lower(), NAMES) if path.name == source else "Check the path."
        raise InputError(f"there is no data set, file or folder {str(source)!r}. {advice}")
    return read_path(path, conversion), as_text(path.resolve().name), path
