"""Which images must stay on one side of a split, and what to tell the user of them."""

import hashlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits

from mnistsearch.datasets.duplicates import Places, joined, near_duplicates
from mnistsearch.datasets.found import counted, some

#: A class needs this many groups, one for each split, and none with more than this share of it.
FEWEST, LARGEST = 3, 0.7


@dataclass(frozen=True)
class Groups:
    """Each array has a number for each image, which the images of one group share."""

    #: Identical images, and near-duplicates beyond doubt.
    alike: Places
    #: What the user has named. All different if there is nothing.
    named: Places
    #: What a split keeps together.
    whole: Places
    #: The classes whose near-duplicates are too many to be kept together.
    parted: list[int]


def hashes_of(images: NDArray[np.uint8]) -> NDArray[np.uint64]:
    digests = (hashlib.sha256(image.data).digest()[:8] for image in np.ascontiguousarray(images))
    return np.fromiter(digests, "S8", len(images)).view(">u8").astype(np.uint64)


def find_groups(
    images: NDArray[np.uint8],
    labels: NDArray[np.int32],
    hashes: NDArray[np.uint64],
    names: Sequence[str | None],
    among: Places,
) -> Groups:
    """Only the images at the places `among` are compared. `names` may be empty."""
    count, places = len(images), np.arange(len(images))
    _, firsts, which = np.unique(hashes[among], return_index=True, return_inverse=True)
    firsts = among[firsts]
    # Threads that wait for each other on a busy machine make small products ten times slower.
    with threadpool_limits(1):
        found = near_duplicates(images, firsts, labels[firsts])
    same, close, loose, named = (places.copy() for _ in range(4))
    same[among], close[among], loose[among] = (
        each[which] for each in (firsts, *firsts[list(found)])
    )
    seen: dict[str, int] = {}
    for at in among.tolist() if names else ():
        if (name := names[at]) is not None:
            named[at] = seen.setdefault(name, at)

    def with_named(groups: Places) -> Places:
        return joined(count, np.stack([places, groups]), np.stack([places, named]))

    # Guesses give way to what the user knows, and then all of them where they leave no split.
    chosen = close if seen else loose
    for fewer in close, same:
        lumped = np.isin(labels, _lumped(with_named(chosen)[among], labels[among]))
        chosen = np.where(lumped, fewer, chosen)
    parted = np.unique(labels[lumped & (chosen != close)])
    return Groups(close, named, with_named(chosen), parted.tolist())


def group_notes(
    groups: Groups, splits: Mapping[str, Places], names: Sequence[str]
) -> Iterator[str]:
    """`splits` are the places of the images of each split that the source has."""
    own = np.concatenate(list(splits.values()))
    if len(sizes := _sizes(groups.named[own])):
        yield f"--group puts {sizes.sum():,} images in {counted(len(sizes), 'group')}."
    if len(sizes := _sizes(groups.alike[splits["train"]])):
        kept = _sizes(groups.whole[splits["train"]])
        yield f"Found {sizes.sum():,} near-duplicates, such as copies or frames of one video." + (
            f" They and their likely fellows form {counted(len(kept), 'group')} of up to "
            f"{kept.max(initial=0):,} images, each kept in one split."
            * (len(splits) < 3 and len(kept) > 0)
        )
    if groups.parted and len(splits) < 3:
        yield (
            f"Class {some(repr(names[label]) for label in groups.parted)} shows so few scenes that "
            "near-duplicates fall on both sides, so its figures will be too good. Add more scenes."
        )


def leak_notes(groups: Groups, splits: Mapping[str, Places], split: str) -> Iterator[str]:
    """On one of the source's own splits, if it has that one."""
    places = splits.get(split, splits["train"][:0])
    alike, named, whole = (
        np.isin(numbers[places], numbers[splits["train"]])
        for numbers in (groups.alike, groups.named, groups.whole)
    )
    if (sure := alike | named).any():
        what = "one of their group" if named.any() else "a near-duplicate"
        perhaps = f", and perhaps {whole.mean():.1%}" * bool(whole.sum() > sure.sum())
        yield (
            f"The given {split} split leaks: {sure.sum():,} of its {len(places):,} images "
            f"({sure.mean():.1%}{perhaps}) have {what} in the train split. "
            "To have them split by group, give the images as one set."
        )


def held_out(
    groups: np.ndarray, labels: NDArray[np.int32], hashes: NDArray[np.uint64], wanted: int
) -> NDArray[np.bool_]:
    """Whole groups of about `wanted` images in all, each class in proportion.

    Groups are taken in the order of their hashes, if that brings the classes nearer their quotas.
    Every class keeps an image to train on, and gives one if it can.
    """
    _, firsts, which = np.unique(hashes, return_index=True, return_inverse=True)
    labels, (numbers, groups) = labels[firsts][which], np.unique(groups, return_inverse=True)
    keys = np.zeros(len(numbers), np.uint64)
    np.add.at(keys, groups[firsts], hashes[firsts])
    totals = np.bincount(labels)
    exact = totals * wanted / len(labels)
    quotas = np.floor(exact).astype(int)
    quotas[np.argsort(quotas - exact, kind="stable")[: wanted - quotas.sum()]] += 1
    cells, counts = np.unique(groups * len(totals) + labels, return_counts=True)
    contents: list[list[tuple[int, int]]] = [[] for _ in numbers]
    for cell, count in zip(cells.tolist(), counts.tolist(), strict=True):
        contents[cell // len(totals)].append((cell % len(totals), count))
    held, whole, left, due = (
        np.zeros(len(numbers), bool),
        totals.tolist(),
        totals.tolist(),
        quotas.tolist(),
    )

    def take(group: int) -> None:
        if all(count < left[label] for label, count in contents[group]):
            held[group] = True
            for label, count in contents[group]:
                left[label], due[label] = left[label] - count, due[label] - count

    order = np.argsort(keys, kind="stable")
    for group in order.tolist():
        if sum((abs(due[c] - n) - abs(due[c])) / whole[c] for c, n in contents[group]) < 0:
            take(group)
    if any(map(int.__eq__, left, whole)):
        for group in order[np.argsort(np.bincount(groups)[order], kind="stable")].tolist():
            if not held[group] and any(left[c] == whole[c] for c, _ in contents[group]):
                take(group)
    return held[groups]


def _sizes(groups: Places) -> Places:
    """Of the groups of several images."""
    sizes = np.bincount(groups)
    return sizes[sizes > 1]


def _lumped(groups: Places, labels: NDArray[np.int32]) -> list[int]:
    """The classes whose groups are too few or too large to split."""
    span = np.int64(groups.max() + 1)
    cells, sizes = np.unique(labels * span + groups, return_counts=True)
    owners, totals = cells // span, np.bincount(labels)
    few = np.bincount(owners)[owners] < FEWEST
    return np.unique(owners[few | (sizes > LARGEST * totals[owners])]).tolist()
