import gzip
import struct

import numpy as np
import pytest
from PIL import Image

from mnistsearch.datasets import duplicates, load
from mnistsearch.datasets.loading import read_labelled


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
def no_likenesses(monkeypatch):
    """Spares tests of reading the search for near-duplicates, which takes most of their time."""
    monkeypatch.setattr(duplicates, "LEAST_SIDE", 1000)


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


class Tree:
    """Lays out 36 images of three classes as paths, and tells whether they were read rightly."""

    CLASSES = ("ant", "bee", "moth")

    def __init__(self, root, images):
        self.root, self.images = root, images
        self.labels = [self.CLASSES[number % 3] for number in range(len(images))]

    def write(self, path, numbers=range(36), **options):
        """`path` is a template of the class `c` and the image's number `n`. Gives the paths."""
        paths = [path.format(c=self.labels[number], n=number) for number in numbers]
        for number, own in zip(numbers, paths, strict=True):
            (self.root / own).parent.mkdir(parents=True, exist_ok=True)
            Image.fromarray(self.images[number]).save(self.root / own, **options)
        return paths

    def extra(self, path, count=6):
        """Other images, which must be left out."""
        Tree(self.root, 255 - self.images).write(path, range(count))

    def table(self, name, header, row, numbers=range(36), encoding="utf-8"):
        lines = [row.format(c=self.labels[n], n=n, p=n // 6, i=n % 3) for n in numbers]
        (self.root / name).parent.mkdir(parents=True, exist_ok=True)
        (self.root / name).write_text("\n".join([header] * bool(header) + lines), encoding)

    def check(self, source=None, **splits):
        """That each image is read once, in its class, and those of `splits` in theirs."""
        found = read_labelled(source or self.root, (8, 8, 1), {})
        dataset = load(source or self.root)
        numbers = {image.tobytes(): number for number, image in enumerate(self.images)}
        read = {
            name: sorted(
                (numbers.get(image.tobytes(), -1), dataset.class_names[label])
                for image, label in zip(split.images, split.labels, strict=True)
            )
            for name, split in dataset.splits.items()
        }
        assert sorted(pair for own in read.values() for pair in own) == list(enumerate(self.labels))
        for name, expected in splits.items():
            assert [number for number, _ in read[name]] == list(expected)
        assert sorted(found.labels) == sorted(self.labels)
        return dataset


@pytest.fixture
def tree(tmp_path, noise):
    (tmp_path / "set").mkdir()
    return Tree(tmp_path / "set", noise[0])
