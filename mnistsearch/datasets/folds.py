"""Folds for cross-validation, made of whole groups. The test split has no part in them."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from mnistsearch.core.errors import InputError
from mnistsearch.datasets.dataset import Dataset, Split
from mnistsearch.datasets.groups import find_groups, hashes_of, held_out


@dataclass(frozen=True, eq=False)
class Folds:
    dataset: Dataset
    #: The training and validation images together.
    pooled: Split
    #: For each of those, its group counted from zero, and its fold.
    groups: NDArray[np.intp]
    places: NDArray[np.intp]

    @classmethod
    def of(cls, dataset: Dataset, count: int) -> "Folds":
        both = dataset.train, dataset.validation
        images = np.concatenate([split.images for split in both])
        labels = np.concatenate([split.labels for split in both])
        hashes, stored = hashes_of(images), [s.groups for s in both if s.groups is not None]
        everyone = np.arange(len(labels))
        groups = (
            np.concatenate(stored)
            if stored
            else find_groups(images, labels, hashes, (), everyone).whole
        )
        places = np.zeros(len(labels), np.intp)
        for fold in range(count - 1, 0, -1):
            left = np.flatnonzero(places == 0)
            held = held_out(groups[left], labels[left], hashes[left], len(left) // (fold + 1))
            if not held.any():
                raise InputError(
                    f"the images form too few groups for {count} folds. Lower --folds."
                )
            places[left[held]] = fold
        return cls(
            dataset, Split(images, labels), np.unique(groups, return_inverse=True)[1], places
        )

    def validating_on(self, fold: int) -> Dataset:
        train, validation = (
            Split(self.pooled.images[chosen], self.pooled.labels[chosen])
            for chosen in (self.places != fold, self.places == fold)
        )
        return replace(self.dataset, train=train, validation=validation, test=validation)
