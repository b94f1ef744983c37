"""From what a reader found to three splits that share no image.

Images are ordered by the hash of their pixels. That shuffles them the same way on every machine,
whatever order or format they came in, and puts identical images next to each other.
"""

import hashlib
import re
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from mnistsearch.core.errors import InputError
from mnistsearch.datasets.dataset import Dataset, Split
from mnistsearch.datasets.found import Found, Part, counted, some
from mnistsearch.datasets.limits import MAX_CLASSES

#: A missing split takes this share of the training images, in this order: 4 to 1 to 1 in all.
SHARES = {"test": 1 / 6, "validation": 1 / 5}
MOST_HELD_OUT = 10_000


@dataclass(frozen=True)
class Rows:
    """Some of a part's images, in the order of their hashes."""

    images: NDArray[np.uint8]
    indices: NDArray[np.intp]
    hashes: NDArray[np.uint64]
    labels: NDArray[np.int32]

    def __len__(self) -> int:
        return len(self.indices)

    def where(self, chosen: NDArray[np.bool_] | NDArray[np.intp]) -> "Rows":
        return Rows(self.images, self.indices[chosen], self.hashes[chosen], self.labels[chosen])


def assemble(found: Found, name: str, source: object) -> Dataset:
    classes = _classes(found, source)
    names = tuple(found.names.get(label, label) for label in classes)
    if len(set(names)) < len(names):
        raise InputError(f"{source} gives two classes the same name. Name each differently.")
    rows = {split: _rows(part, classes) for split, part in found.parts.items()}
    notes = [*found.notes, *_drop_leaks(rows, source), *_conflicts(rows["train"])]
    for split, share in SHARES.items():
        if split in rows:
            continue
        held = _hold_out(rows["train"], min(MOST_HELD_OUT, round(len(rows["train"]) * share)))
        if not held.any():
            raise InputError(
                f"{source} has too few different images to set a {split} split aside. "
                "Give each class at least three, and better thirty."
            )
        rows[split], rows["train"] = rows["train"].where(held), rows["train"].where(~held)
        notes.append(f"Set {counted(len(rows[split]), 'image')} aside as the {split} split.")
    if absent := _absent(rows["train"], names):
        raise InputError(
            f"{source} has no training image of class {some(absent)}. "
            "Add some, or remove the class from the other splits."
        )
    if absent := _absent(rows["validation"], names):
        notes.append(f"The validation split has no image of class {some(absent)}.")
    if (lightest := rows["train"].images.max()) < 64:
        notes.append(f"The images are very dark: the lightest pixel is {lightest} of 255.")
    splits = {key: Split(row.images[row.indices], row.labels) for key, row in rows.items()}
    return Dataset(name, names, **splits, notes=tuple(notes), encoding=found.encoding)


def _classes(found: Found, source: object) -> list[str]:
    """Whole numbers by value, then words by the alphabet."""
    labels = set().union(*(part.labels for part in found.parts.values()))
    if len(labels) < 2:
        held = f"a single class, {labels.pop()!r}" if labels else "no images"
        raise InputError(f"{source} holds {held}. Give images of at least two classes.")
    if len(labels) > MAX_CLASSES:
        raise InputError(
            f"{source} has {len(labels):,} different labels; the limit is {MAX_CLASSES:,}. "
            "Check that the labels are classes, and not the images' own numbers."
        )

    def order(label: str) -> tuple[bool, int, str, str]:
        number = re.fullmatch(r"-?[0-9]{1,30}", label)
        return not number, int(label) if number else 0, label.casefold(), label

    return sorted(labels, key=order)


def _rows(part: Part, classes: list[str]) -> Rows:
    index = {label: number for number, label in enumerate(classes)}
    labels = np.fromiter(map(index.__getitem__, part.labels), np.int32, len(part.labels))
    images = np.ascontiguousarray(part.images)
    digests = (hashlib.sha256(image.data).digest()[:8] for image in images)
    hashes = np.fromiter(digests, "S8", len(images)).view(">u8").astype(np.uint64)
    return Rows(images, np.arange(len(images)), hashes, labels).where(np.lexsort((labels, hashes)))


def _drop_leaks(rows: dict[str, Rows], source: object) -> list[str]:
    """Where the source's own splits share an image, only the later split keeps it."""
    notes = []
    for split, later in [("validation", "test"), ("train", "test"), ("train", "validation")]:
        if split not in rows or later not in rows:
            continue
        leaked = np.isin(rows[split].hashes, rows[later].hashes)
        if not leaked.any():
            continue
        if leaked.all() and split == "train":
            raise InputError(
                f"every training image of {source} is also in its {later} split. "
                f"Remove the {later} split, and one will be set aside."
            )
        notes.append(
            f"Left {counted(int(leaked.sum()), 'image')} out of the {split} split "
            f"for being in the {later} split too."
        )
        rows[split] = rows[split].where(~leaked)
        if leaked.all():
            del rows[split]
    return notes


def _conflicts(rows: Rows) -> list[str]:
    disputed = (rows.hashes[1:] == rows.hashes[:-1]) & (rows.labels[1:] != rows.labels[:-1])
    count = len(set(rows.hashes[1:][disputed].tolist()))
    return [f"Found {counted(count, 'image')} under more than one label."] if count else []


def _hold_out(rows: Rows, wanted: int) -> NDArray[np.bool_]:
    """About `wanted` rows, each class in proportion, never parting identical images."""
    _, starts, sizes = np.unique(rows.hashes, return_index=True, return_counts=True)
    labels = rows.labels[starts]
    exact = np.bincount(labels, sizes) * wanted / len(rows)
    quotas = np.floor(exact).astype(int)
    quotas[np.argsort(quotas - exact, kind="stable")[: wanted - quotas.sum()]] += 1
    held = np.zeros(len(starts), bool)
    for label, quota in enumerate(quotas.tolist()):
        # Every class keeps one image to train on, and gives one if it has another.
        groups = np.flatnonzero(labels == label)[:-1]
        for group, size in zip(groups.tolist(), sizes[groups].tolist(), strict=True):
            if size <= quota:
                held[group] = True
                quota -= size
        if len(groups) and not held[groups].any():
            held[groups[sizes[groups].argmin()]] = True
    return np.repeat(held, sizes)


def _absent(rows: Rows, names: tuple[str, ...]) -> list[str]:
    counts = np.bincount(rows.labels, minlength=len(names))
    return [repr(names[label]) for label in np.flatnonzero(counts == 0)]
