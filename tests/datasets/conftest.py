import gzip
import struct

import numpy as np
import pytest
from PIL import Image

from mnistsearch.datasets import load


class Files:
    """Writes images in each form that users bring, under one temporary folder."""

    def __init__(self, root):
        self.root = root

    def folder(self, images, labels, name="images", suffix=".png"):
        for number, (image, label) in enumerate(zip(images, labels, strict=True)):
            path = self.root / name / str(label) / f"{number}{suffix}"
            path.parent.mkdir(parents=True, exist_ok=True)
            Image.fromarray(image).save(path)
        return self.root / name

    def npz(self, **arrays):
        np.savez(self.root / "images.npz", **arrays)
        return self.root / "images.npz"

    def csv(self, rows, name="images.csv", separator=","):
        return self.text("".join(separator.join(map(str, row)) + "\n" for row in rows), name)

    def text(self, text, name="images.csv"):
        (self.root / name).write_bytes(text.encode())
        return self.root / name

    def idx(self, images, labels, stem="train", suffix=".gz", name="idx"):
        (self.root / name).mkdir(exist_ok=True)
        for kind, array in [("images-idx3", images), ("labels-idx1", np.uint8(labels))]:
            data = struct.pack(f">HBB{array.ndim}I", 0, 8, array.ndim, *array.shape)
            data += array.tobytes()
            path = self.root / name / f"{stem}-{kind}-ubyte{suffix}"
            path.write_bytes(gzip.compress(data) if suffix else data)
        return self.root / name


@pytest.fixture
def files(tmp_path):
    return Files(tmp_path)


@pytest.fixture
def noise():
    """36 different 8x8 images in three classes."""
    return np.random.default_rng(0).integers(0, 256, (36, 8, 8), np.uint8), np.arange(36) % 3


@pytest.fixture(scope="session")
def bundled():
    return load("mnist")


@pytest.fixture
def digits(bundled):
    return bundled.train.images[:120, ..., 0], bundled.train.labels[:120]


@pytest.fixture
def holds():
    """Whether a data set holds exactly these images under these labels, in whatever split."""

    def check(dataset, images, labels):
        found = sorted(
            (image.tobytes(), dataset.class_names[label])
            for split in dataset.splits.values()
            for image, label in zip(split.images, split.labels, strict=True)
        )
        given = sorted((i.tobytes(), str(label)) for i, label in zip(images, labels, strict=True))
        return found == given and dataset.task.shape == np.atleast_3d(images[0]).shape

    return check
