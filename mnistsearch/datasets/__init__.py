"""Files in, one `Dataset` out: read, checked, converted and split."""

from mnistsearch.datasets.arrays import parse_size
from mnistsearch.datasets.dataset import Dataset, Split, accuracy_interval
from mnistsearch.datasets.loading import load
from mnistsearch.datasets.preparation import Preparation, prepare_image

__all__ = [
    "Dataset",
    "Preparation",
    "Split",
    "accuracy_interval",
    "load",
    "parse_size",
    "prepare_image",
]
