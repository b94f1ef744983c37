"""The one value that every source of images becomes."""

import hashlib
import json
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mnistsearch.core.errors import MnistsearchError
from mnistsearch.core.metrics import METRICS
from mnistsearch.datasets.preparation import Preparation, preparation_for
from searchspace import Shape, Task

#: Stored form: this line, a line of JSON, then each split's labels, each split's groups if the
#: header says so, and each split's pixels. Format 1 has neither groups nor an encoding.
MAGIC = b"mnistsearch dataset\n"
VERSION = 2
#: Classes are uneven if one has more than this many times the training images of another.
UNEVEN = 1.5


@dataclass(frozen=True, eq=False)
class Split:
    #: (count, height, width, channels)
    images: NDArray[np.uint8]
    #: Indices into the data set's class names.
    labels: NDArray[np.int32]
    #: Images of one video or patient share a number. None where each image is on its own.
    groups: NDArray[np.int32] | None = None

    def __len__(self) -> int:
        return len(self.labels)

    @cached_property
    def class_weights(self) -> NDArray[np.float64]:
        """A weight for each image, with a mean of one, by which all classes count the same."""
        weights = 1 / np.bincount(self.labels)[self.labels]
        return weights / weights.mean()

    def weights(self, metric: str) -> NDArray[np.float64]:
        return self.class_weights if metric == "balanced" else np.ones(len(self))

    def effective_count(self, metric: str) -> float:
        """So many independent images would measure as surely, if a group's are all right or wrong.

        This is Kish's effective sample size, over the groups' weights.
        """
        weights = self.weights(metric)
        totals = weights if self.groups is None else np.bincount(self.groups, weights)
        return round(float(totals.sum() ** 2 / (totals**2).sum()), 1)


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

    @property
    def usual_metric(self) -> str:
        counts = np.bincount(self.train.labels)
        return "balanced" if counts.max() > UNEVEN * counts.min() else "accuracy"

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
            "usual_metric": self.usual_metric,
            "effective_counts": {
                metric: {name: split.effective_count(metric) for name, split in self.splits.items()}
                for metric in METRICS
            },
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
            numbers = np.frombuffer(data, "<i4", ends[-1] * (1 + ("groups" in header)), offset)
            pixels = np.frombuffer(data, np.uint8, offset=offset + numbers.nbytes)
            columns = pixels.reshape(ends[-1], *header["shape"]), *numbers.reshape(-1, ends[-1])
            train, validation, test = map(Split, *(np.split(each, ends[:-1]) for each in columns))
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
            **({} if self.train.groups is None else {"groups": True}),
        }

    def _arrays(self) -> list[NDArray[Any]]:
        splits = self.splits.values()
        numbers = [split.labels for split in splits] + [split.groups for split in splits]
        return [np.ascontiguousarray(each, "<i4") for each in numbers if each is not None] + [
            np.ascontiguousarray(split.images, np.uint8).ravel() for split in splits
        ]
