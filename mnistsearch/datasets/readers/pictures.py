"""Labelled image files to pixels, on one scale and background, passing over a few broken ones."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import batched, groupby
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mnistsearch.core.errors import InputError
from mnistsearch.datasets.decoding import Decoded, Unreadable, decode, header_of
from mnistsearch.datasets.files import File
from mnistsearch.datasets.found import Found, Part, are_few, counted, some
from mnistsearch.datasets.images import (
    Picture,
    Size,
    is_grey,
    name_of,
    read_pixels,
    settle_background,
)
from mnistsearch.datasets.limits import check_count, check_pixels
from mnistsearch.datasets.readers.split_names import training_split
from mnistsearch.datasets.scales import BLOCK, Encoding, settle_scale, wrong_channels
from mnistsearch.datasets.sizes import Conversion

#: How many unreadable files a message names.
MOST_NAMED = 200
#: How many of an image's pixels the scale is settled from.
MOST_SURVEYED = 2**20


class Entry(NamedTuple):
    picture: Picture
    label: str
    split: str
    group: str | None = None


class _Reading:
    """Applies a step to images, and remembers those on which it fails."""

    def __init__(self, entries: Sequence[Entry]) -> None:
        self.entries = entries
        self.failures: dict[int, str] = {}

    def each[T](
        self, step: Callable[[Picture], T], indices: Iterable[int] | None = None
    ) -> Iterator[tuple[int, T]]:
        for index in range(len(self.entries)) if indices is None else indices:
            try:
                if index not in self.failures:
                    yield index, step(self.entries[index].picture)
            except Unreadable as error:
                self.failures[index] = error.cause

    def decoded(self, indices: Iterable[int]) -> Iterator[Decoded]:
        return (image for _, image in self.each(decode, indices))

    def report(self, source: object, notes: list[str]) -> None:
        """Name every unreadable file, and stop if they are many, or most of a class."""
        if not self.failures:
            return
        failed = [(self.entries[index], cause) for index, cause in sorted(self.failures.items())]
        names = some((f"{_short(entry.picture)} ({cause})" for entry, cause in failed), MOST_NAMED)
        files = counted(len(failed), "unreadable file")
        sizes = Counter(entry.label for entry in self.entries)
        losses = Counter(entry.label for entry, _ in failed)
        spoilt = any(2 * lost > sizes[label] for label, lost in losses.items())
        if spoilt or not are_few(len(failed), len(self.entries)):
            raise InputError(
                f"{source} has {files} among {len(self.entries):,}, too many to leave out: "
                f"{names}. Replace or remove them."
            )
        notes.append(f"Skipped {files}: {names}.")


def read_pictures(
    entries: list[Entry], conversion: Conversion, source: object, notes: list[str]
) -> Found:
    check_count(len(entries), source)
    entries = sorted(entries, key=lambda entry: entry.split)
    train = conversion.training and training_split({entry.split for entry in entries}, source)
    reading = _Reading(entries)
    sizes: Counter[Size] = Counter()
    deep, transparent = [], []
    for index, header in reading.each(header_of):
        sizes[header.size] += 1
        if entries[index].split == train:
            deep += [index] * header.deep
            transparent += [index] * header.transparent
    if not sizes:
        reading.report(source, notes)
    size = conversion.size_for(sizes, notes)
    check_pixels(sizes.total(), (*size, conversion.channels or 1), source)
    found = Found(notes=notes, encoding=dict(conversion.encoding or {}))
    if deep:
        found.encoding |= settle_scale(
            lambda step: _blocks(reading.decoded(deep[::step])), len(deep), notes
        )
    if transparent:
        found.encoding |= settle_background(reading.decoded(transparent), found.encoding, notes)
    images = _pixels(reading, size, found.encoding, conversion, source)
    reading.report(source, notes)
    kept = [entry for index, entry in enumerate(entries) if index not in reading.failures]
    for split in dict.fromkeys(entry.split for entry in kept):
        own = [entry for entry in kept if entry.split == split]
        in_memory = isinstance(own[0].picture, np.ndarray) or name_of(own[0].picture) == "the image"
        found.parts[split] = Part(
            images[: len(own)],
            [entry.label for entry in own],
            [entry.group for entry in own] if conversion.group else None,
            None if in_memory else [entry.picture for entry in own],
        )
        images = images[len(own) :]
    return found


def _blocks(images: Iterable[Decoded]) -> Iterator[NDArray[Any]]:
    """Small images many at a time, and large ones with only some of their rows and columns."""
    for (shape, _), alike in groupby((i.values for i in images), lambda v: (v.shape, v.dtype)):
        step = math.ceil(math.sqrt(shape[0] * shape[1] / MOST_SURVEYED))
        for batch in batched(alike, max(1, BLOCK // math.prod(shape))):
            yield np.stack([values[::step, ::step] for values in batch])


def _pixels(
    reading: _Reading, size: Size, encoding: Encoding, conversion: Conversion, source: object
) -> NDArray[np.uint8]:
    """The readable images, in order, and then unused room."""
    count = len(reading.entries) - len(reading.failures)
    images = np.empty((count, *size, conversion.channels or 1), np.uint8)
    read = conversion.prepare or (lambda one: read_pixels(one, size, conversion.channels, encoding))
    for place, (index, pixels) in enumerate(reading.each(read)):
        own, held = pixels.shape[2], images.shape[3]
        if own != held and not ({own, held} == {1, 3} or place == 0):
            raise wrong_channels(name_of(reading.entries[index].picture), own, held)
        # A file's mode does not tell: scans and drawings are often grey, and saved as RGB.
        if own > held and not (own == 3 and is_grey(pixels)):
            check_pixels(count, (*size, own), source)
            grey, images = images, np.empty((count, *size, own), np.uint8)
            images[:place] = grey[:place]
            del grey
        images[place] = pixels[..., : images.shape[3]]
    return images


def _short(picture: Picture) -> str:
    return picture.relative if isinstance(picture, File) else name_of(picture)
