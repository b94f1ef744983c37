"""The one value that every source of images becomes."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from searchspace import Shape, Task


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

    @property
    def task(self) -> Task:
        return Task(Shape(*self.train.images.shape[1:]), len(self.class_names))
