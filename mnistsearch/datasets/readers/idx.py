"""Folders of IDX files, the format that MNIST and its relatives come in."""

import gzip
import math
import re
import struct
import zlib
from collections import defaultdict
from string import ascii_lowercase, ascii_uppercase, digits
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mnistsearch.core.errors import InputError
from mnistsearch.datasets.files import File, Folder
from mnistsearch.datasets.found import Found, Part, skipped, some
from mnistsearch.datasets.limits import check_count, check_stored
from mnistsearch.datasets.readers.arrays import channels_last, check_header, convert
from mnistsearch.datasets.readers.labels import label_names
from mnistsearch.datasets.readers.split_names import SPLIT_WORDS
from mnistsearch.datasets.sizes import Conversion

NAME = re.compile(
    rf"(?!\.)(?P<set>.*?)[-_.]?(?P<split>{'|'.join(SPLIT_WORDS)})?[-_.]?(?P<kind>images|labels)"
    r"[-_.]idx[1-4]?(?:[-_.](?:ubyte|byte|short|int|float|double))?(?:\.gz)?"
)
TYPES = {0x08: "u1", 0x09: "i1", 0x0B: ">i2", 0x0C: ">i4", 0x0D: ">f4", 0x0E: ">f8"}

_MERGED = digits + ascii_uppercase + "abdefghnqrt"
#: Each EMNIST set's classes, by label.
EMNIST = {
    "emnist-letters": dict(enumerate(ascii_lowercase, start=1)),
    "emnist-balanced": dict(enumerate(_MERGED)),
    "emnist-bymerge": dict(enumerate(_MERGED)),
    "emnist-byclass": dict(enumerate(digits + ascii_uppercase + ascii_lowercase)),
}


def set_of(file: File) -> str | None:
    """What an IDX file's name starts with, such as "emnist-letters"; None for other files."""
    match = NAME.fullmatch(file.name.lower())
    return match["set"] if match else None


def read_idx(folder: Folder, conversion: Conversion, only: str | None = None) -> Found:
    """The folder's one set, or the set whose files' names start with `only`."""
    sets: dict[str, dict[tuple[str, str], File]] = defaultdict(dict)
    strays = [*folder.hidden, *folder.folders]
    for file in sorted(folder.others + folder.images, key=str):
        if match := NAME.fullmatch(file.name.lower()):
            # A file unpacked beside its .gz sorts first, and is the one that is read.
            key = SPLIT_WORDS[match["split"] or "train"], match["kind"]
            sets[match["set"]].setdefault(key, file)
        elif not file.ends("-mapping.txt"):
            strays.append(file.name)
    if only is None and len(sets) > 1:
        raise InputError(
            f"{folder} holds several data sets: {some(map(repr, sets), 6)}. "
            "Give the training images' file of the one you want."
        )
    name = next(iter(sets)) if only is None else only
    files, found = sets[name], Found(notes=skipped(strays) if only is None else [])
    splits = sorted({split for split, _ in files})
    for split in splits:
        for kind in ("images", "labels"):
            if (split, kind) not in files:
                raise InputError(
                    f"{folder} has no IDX file of {split} {kind}. Add it, named like "
                    f"{some(file.name for file in files.values())}."
                )
    stored = 0
    for split in splits:
        file, labels = files[split, "images"], files[split, "labels"]
        images = channels_last(_read(file, stored, conversion), conversion.size, file, found.notes)
        stored += images.nbytes
        found.parts[split] = Part(images, label_names(_read(labels, stored), len(images), labels))
    if name.startswith("emnist"):
        turn_emnist(found, name)
    return convert(found, conversion, folder)


def turn_emnist(found: Found, name: str) -> None:
    """Turn EMNIST's images the right way round, and name its classes."""
    found.names = {str(label): word for label, word in EMNIST.get(name, {}).items()}
    found.notes.append("Turned the images upright, since EMNIST stores them transposed.")
    for split, part in found.parts.items():
        found.parts[split] = part._replace(images=part.images.swapaxes(1, 2))


def _read(path: File, stored: int, conversion: Conversion | None = None) -> NDArray[Any]:
    """Labels, or images to be converted, if they fit beside the bytes already `stored`."""
    try:
        with path.unzipped() as file:
            zero, code, rank = struct.unpack(">HBB", file.read(4))
            if zero or code not in TYPES or not 1 <= rank <= 4:
                raise ValueError("it does not start as an IDX file does")
            shape, dtype = struct.unpack(f">{rank}I", file.read(4 * rank)), np.dtype(TYPES[code])
            check_count(shape[0], path)
            check_stored(stored + math.prod(shape) * dtype.itemsize, path)
            if conversion:
                check_header(shape, dtype, conversion, path)
            data = np.empty(math.prod(shape) * dtype.itemsize, np.uint8)
            blocks = np.split(data, range(2**20, len(data), 2**20))
            if sum(file.readinto(block.data) for block in blocks) < len(data) or file.read(1):
                raise ValueError(f"its length does not match its header's shape, {shape}")
            return data.view(dtype).reshape(shape)
    except (ValueError, EOFError, struct.error, zlib.error, gzip.BadGzipFile) as error:
        raise InputError(f"{path} is corrupt ({error}). Get a new copy.") from error
