"""The size that images are trained at."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from mnistsearch.core.errors import InputError
from mnistsearch.datasets.found import counted
from mnistsearch.datasets.images import Picture, Size
from mnistsearch.datasets.limits import MAX_SIDE
from mnistsearch.datasets.scales import Encoding

#: Images with a longer side than the first are shrunk to the second, unless a size is asked for.
LARGEST_KEPT, PHOTO_SIDE = 128, 64


@dataclass(frozen=True)
class Conversion:
    """What the user asked for."""

    size: Size | None = None
    #: 1 for grey; None keeps the images' own.
    channels: int | None = None
    #: A column, or a pattern in paths, that tells which images belong together.
    group: str | None = None
    #: Where images are read to score a model: its encoding and its classes, and what to read image
    #: files with. For training, the encoding is None, and is settled from the images.
    encoding: Encoding | None = None
    classes: Sequence[str] = ()
    prepare: Callable[[Picture], NDArray[np.uint8]] | None = None

    @property
    def training(self) -> bool:
        return self.encoding is None

    def size_for(self, sizes: Counter[Size], notes: list[str]) -> Size:
        """The size to train images of these sizes at."""
        size, advice = self.size, ""
        if size is None:
            size, advice = _middle(sizes), " Choose another size with --image-size."
            if max(size) > LARGEST_KEPT:
                size = Size(*(max(1, round(side * PHOTO_SIDE / max(size))) for side in size))
        others = [other for other in sizes if other != size]
        if others:
            count = counted(sizes.total() - sizes[size], "image")
            before = others[0] if len(others) == 1 else f"{len(others):,} sizes"
            notes.append(f"Resized {count} from {before} to {size}.{advice}")
        return size


def parse_size(size: int | str | Sequence[int]) -> Size:
    """A side, a height and a width, or either as text: 32, (24, 32), "32" or "24x32"."""
    text = "x".join(map(str, size)) if isinstance(size, tuple | list) else str(size)
    match = re.fullmatch(r"\s*([0-9]{1,9})\s*(?:[xX,\u00d7]\s*([0-9]{1,9})\s*)?", text)
    sides = [int(side or match[1]) for side in match.groups()] if match else [0]
    if not 1 <= min(sides) <= max(sides) <= MAX_SIDE:
        raise InputError(
            f"cannot make images of size {text!r}. Give a side from 1 to {MAX_SIDE}, "
            "such as 32, or a height and a width, such as 24x32."
        )
    return Size(*sides)


def _middle(sizes: Counter[Size]) -> Size:
    """The size of the median image by area: the commonest, where most images share one."""
    ordered = sorted(sizes, key=lambda size: (size.height * size.width, size))
    reached = np.cumsum([sizes[size] for size in ordered])
    return ordered[int(np.searchsorted(reached, sizes.total() / 2))]
