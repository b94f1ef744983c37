"""Files in, one `Dataset` out: read, checked, converted and split."""

from mnistsearch.datasets.dataset import Dataset, Split, accuracy_interval
from mnistsearch.datasets.description import describe
from mnistsearch.datasets.loading import load
from mnistsearch.datasets.preparation import Preparation, prepare_image
from mnistsearch.datasets.sizes import parse_size

__all__ = [
    "Dataset",
    "Preparation",
    "Split",
    "accuracy_interval",
    "describe",
    "load",
    "parse_size",
    "prepare_image",
]
