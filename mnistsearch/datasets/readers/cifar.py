"""CIFAR-10's binary batches: on each row a label, then three planes of 32x32 bytes."""

import re

import numpy as np

from mnistsearch.core.errors import InputError
from mnistsearch.datasets.files import File, Folder
from mnistsearch.datasets.found import Found, Part
from mnistsearch.datasets.readers.arrays import convert
from mnistsearch.datasets.sizes import Conversion

NAME = re.compile(r"(data_batch_[1-5]|test_batch)(\.bin)?")
CLASSES = (
    *("airplane", "automobile", "bird", "cat", "deer"),
    *("dog", "frog", "horse", "ship", "truck"),
)
ROW, MOST_ROWS = 1 + 3 * 32 * 32, 10_000


def is_batch(file: File) -> bool:
    return bool(NAME.fullmatch(file.name))


def read_cifar(folder: Folder, conversion: Conversion) -> Found:
    found = Found(names={str(label): name for label, name in enumerate(CLASSES)})
    batches = list(filter(is_batch, folder.others))
    for split, start in [("train", "data"), ("test", "test")]:
        if own := [_rows(file) for file in batches if file.name.startswith(start)]:
            rows = np.concatenate(own)
            images = rows[:, 1:].reshape(-1, 3, 32, 32).transpose(0, 2, 3, 1)
            found.parts[split] = Part(images, list(map(str, rows[:, 0].tolist())))
    return convert(found, conversion, folder)


def _rows(file: File) -> np.ndarray:
    if not file.ends(".bin"):
        raise InputError(
            f"{file} is pickled, and loading a pickle can run code. "
            "Give cifar-10 by name, or its binary version."
        )
    with file.open() as stream:
        data = np.frombuffer(stream.read(ROW * MOST_ROWS + 1), np.uint8)
    if not len(data) or len(data) % ROW or data[::ROW].max() >= len(CLASSES):
        raise InputError(f"{file} is corrupt, or not a batch of CIFAR-10. Get a new copy.")
    return data.reshape(-1, ROW)
