"""Files in, one `Dataset` out: read, checked, converted and split."""

from mnistsearch.datasets.dataset import Dataset, Split
from mnistsearch.datasets.description import describe
from mnistsearch.datasets.loading import load
from mnistsearch.datasets.preparation import Preparation, prepare_image
from mnistsearch.datasets.sizes import parse_size

#: Its name at the top of the package.
load_dataset = load

__all__ = [
    "Dataset",
    "Preparation",
    "Split",
    "describe",
    "load",
    "load_dataset",
    "parse_size",
    "prepare_image",
]
