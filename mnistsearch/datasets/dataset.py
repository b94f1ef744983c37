"""The one value that every source of images becomes."""

import hashlib
import json
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mnistsearch.core.errors import MnistsearchError
from mnistsearch.datasets.preparation import Preparation, preparation_for
from searchspace import Shape, Task

#: Stored form: this line, a line of JSON, then each split's labels and each split's pixels.
MAGIC = b"mnistsearch dataset\n"
VERSION = 1


@dataclass(frozen=True, eq=False)
class Split:
    #: (count, height, width, channels)
    images: NDArray[np.uint8]
    #: Indices into the data set's class names.
    labels: NDArray[np.int32]

    def __len__(self) -> int:
        return len(self.labels)


@dataclass(frozen=True, eq=False)
class Dataset:
    name: str
    class_names: tuple[str, ...]
    train: Split
    validation: Split
    test: Split
    #: What loading skipped, converted or assumed, a sentence each.
    notes: tuple[str, ...] = ()
    #: How the files' values became bytes, as `Found` has it.
    encoding: dict[str, Any] = field(default_factory=dict)

    @property
    def task(self) -> Task:
        return Task(Shape(*self.train.images.shape[1:]), len(self.class_names))

    @property
    def splits(self) -> dict[str, Split]:
        return {"train": self.train, "validation": self.validation, "test": self.test}

    @cached_property
    def digest(self) -> str:
        """SHA-256 of the pixels, labels, splits and class names, whatever files held them."""
        digest = hashlib.sha256(json.dumps(self._layout()).encode())
        for array in self._arrays():
            digest.update(array.data)
        return digest.hexdigest()

    @cached_property
    def preparation(self) -> Preparation:
        """What `prepare_image` needs to make a file look like the training images."""
        return preparation_for(self.train.images) | (
            {"encoding": self.encoding} if self.encoding else {}
        )

    def summary(self) -> dict[str, Any]:
        """What was found, as JSON can hold it."""
        counts = {
            name: np.bincount(split.labels, minlength=len(self.class_names)).tolist()
            for name, split in self.splits.items()
        }
        commonest = int(np.argmax(counts["train"]))
        return {
            "name": self.name,
            "digest": self.digest,
            "shape": list(self.task.shape),
            "class_names": list(self.class_names),
            "counts": {name: len(split) for name, split in self.splits.items()},
            "class_counts": counts,
            "commonest_class": self.class_names[commonest],
            "commonest_accuracy": counts["validation"][commonest] / len(self.validation),
            "notes": list(self.notes),
        }

    def to_bytes(self) -> bytes:
        """The stored form. It is not compressed, so that `from_bytes` need copy nothing."""
        header = {"version": VERSION, "name": self.name, "notes": self.notes, **self._layout()}
        head = MAGIC + json.dumps(header).encode()
        padding = b" " * (-(len(head) + 1) % 64)  # aligns the labels
        return b"".join([head, padding, b"\n", *(array.data for array in self._arrays())])

    @classmethod
    def from_bytes(cls, data: bytes, digest: str | None = None) -> "Dataset":
        """The inverse of `to_bytes`, checked against a digest. The arrays are views of `data`."""
        try:
            if not data.startswith(MAGIC):
                raise ValueError("it does not start as a data set does")
            offset = data.index(b"\n", len(MAGIC)) + 1
            header = json.loads(data[len(MAGIC) : offset])
            if header["version"] > VERSION:
                raise MnistsearchError(
                    f"the stored data set has format {header['version']}, and this release "
                    f"reads up to {VERSION}. Upgrade mnistsearch."
                )
            ends = np.cumsum(header["counts"])
            labels = np.frombuffer(data, "<i4", ends[-1], offset)
            pixels = np.frombuffer(data, np.uint8, offset=offset + labels.nbytes)
            images = pixels.reshape(len(labels), *header["shape"])
            train, validation, test = map(
                Split, np.split(images, ends[:-1]), np.split(labels, ends[:-1])
            )
            names, notes = tuple(header["class_names"]), tuple(header["notes"])
            dataset = cls(
                header["name"], names, train, validation, test, notes, header.get("encoding", {})
            )
            if digest and dataset.digest != digest:
                raise ValueError("it does not match its hash")
            return dataset
        except (ValueError, LookupError, TypeError) as error:
            raise MnistsearchError(
                f"the stored data set is damaged ({error}). "
                "Create a study on the same images, which stores them again."
            ) from error

    def _layout(self) -> dict[str, Any]:
        return {
            "class_names": self.class_names,
            "shape": self.train.images.shape[1:],
            "counts": [len(split) for split in self.splits.values()],
            **({"encoding": self.encoding} if self.encoding else {}),
        }

    def _arrays(self) -> list[NDArray[Any]]:
        splits = self.splits.values()
        return [np.ascontiguousarray(split.labels, "<i4") for split in splits] + [
            np.ascontiguousarray(split.images, np.uint8).ravel() for split in splits
        ]
