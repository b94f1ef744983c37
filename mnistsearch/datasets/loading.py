"""From a name or a path to a data set."""

from collections.abc import Sequence
from os import PathLike
from pathlib import Path

from mnistsearch.datasets.arrays import Conversion, parse_size
from mnistsearch.datasets.dataset import Dataset
from mnistsearch.datasets.idx import read_idx
from mnistsearch.datasets.splits import assemble


def load(
    source: str | PathLike[str] = "mnist",
    *,
    image_size: int | str | Sequence[int] | None = None,
    grey: bool = False,
) -> Dataset:
    conversion = Conversion(None if image_size is None else parse_size(image_size), grey)
    if source == "mnist":
        return assemble(read_idx(Path(__file__).parent / "mnist", conversion, ""), "mnist", source)
    return assemble(read_idx(Path(source), conversion), Path(source).name, source)
