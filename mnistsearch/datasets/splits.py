"""From what a reader found to three splits that share no image, and no group that we can help.

Images are ordered by the hash of their pixels. That shuffles them the same way on every machine,
whatever order or format they came in, and puts identical images next to each other.
"""

import re
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from mnistsearch.core.errors import InputError
from mnistsearch.datasets.dataset import Dataset, Split
from mnistsearch.datasets.duplicates import Places
from mnistsearch.datasets.found import Found, counted, some
from mnistsearch.datasets.groups import find_groups, group_notes, hashes_of, held_out, leak_notes
from mnistsearch.datasets.limits import MAX_CLASSES

#: A missing split takes this share of the training images, in this order: 4 to 1 to 1 in all.
SHARES = {"test": 1 / 6, "validation": 1 / 5}
MOST_HELD_OUT = 10_000
#: The sums of the training images' hashes in MNIST and Fashion-MNIST. Copies are split as they are.
STANDARD = {12242258674742384436, 1029522969699296668}


def assemble(found: Found, name: str, source: object) -> Dataset:
    """It takes the parts out of `found`, so that their pixels are not held twice."""
    classes = _classes(found, source)
    names = tuple(found.names.get(label, label) for label in classes)
    if len(set(names)) < len(names):
        raise InputError(f"{source} gives two classes the same name. Name each differently.")
    index, parts = {label: number for number, label in enumerate(classes)}, found.parts.values()
    labels = np.array([index[label] for part in parts for label in part.labels], np.int32)
    given = [each for part in parts for each in part.groups or [None] * len(part.labels)]
    words, counts = list(found.parts), [len(part.labels) for part in parts]
    images = np.concatenate([found.parts.pop(word).images for word in words])
    hashes, owners = hashes_of(images), np.repeat(np.arange(len(words)), counts)
    order = np.lexsort((labels, hashes))
    rows = {word: order[owners[order] == place] for place, word in enumerate(words)}
    standard = not any(given) and (found.standard or int(hashes[rows["train"]].sum()) in STANDARD)
    notes = [*found.notes, *_drop_leaks(rows, hashes, source)]
    notes += _conflicts(hashes[rows["train"]], labels[rows["train"]])
    together = np.unique(hashes, return_inverse=True)[1]
    if not standard:
        # A given test split is measured against the others, and has no say in their groups.
        among = np.concatenate([row for split, row in rows.items() if split != "test"])
        groups = find_groups(images, labels, hashes, given, among)
        together = groups.whole
        notes += group_notes(groups, rows, names)
        notes += leak_notes(groups, rows, "validation")
        if "test" in rows:
            groups = find_groups(images, labels, hashes, given, np.r_[among, rows["test"]])
            together[rows["test"]] = len(images) + groups.whole[rows["test"]]
            notes += leak_notes(groups, rows, "test")
    for split, share in SHARES.items():
        if split in rows:
            continue
        train = rows["train"]
        wanted = min(MOST_HELD_OUT, round(len(train) * share))
        if not (held := held_out(together[train], labels[train], hashes[train], wanted)).any():
            what = "groups" if any(given) else "different images"
            raise InputError(
                f"{source} has too few {what} to set a {split} split aside. "
                "Give each class at least three, and better thirty."
            )
        rows[split], rows["train"] = train[held], train[~held]
        notes.append(f"Set {counted(len(rows[split]), 'image')} aside as the {split} split.")
    if absent := _absent(labels[rows["train"]], names):
        raise InputError(
            f"{source} has no training image of class {some(absent)}. "
            "Add some, or remove the class from the other splits."
        )
    if absent := _absent(labels[rows["validation"]], names):
        notes.append(f"The validation split has no image of class {some(absent)}.")
    splits = {key: Split(images[row], labels[row]) for key, row in rows.items()}
    if (lightest := splits["train"].images.max()) < 64:
        notes.append(f"The images are very dark: the lightest pixel is {lightest} of 255.")
    if not standard and len(np.unique(together)) < len(together):
        # Numbered by their first hash, so that the order of the files leaves no trace.
        _, firsts, which = np.unique(together[order], return_index=True, return_inverse=True)
        together[order] = firsts[which]
        splits = {k: replace(v, groups=together[rows[k]].astype("i4")) for k, v in splits.items()}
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


def _drop_leaks(rows: dict[str, Places], hashes: NDArray[np.uint64], source: object) -> list[str]:
    """Where the source's own splits share an image, only the later split keeps it."""
    notes = []
    for split, later in [("validation", "test"), ("train", "test"), ("train", "validation")]:
        if split not in rows or later not in rows:
            continue
        leaked = np.isin(hashes[rows[split]], hashes[rows[later]])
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
        rows[split] = rows[split][~leaked]
        if leaked.all():
            del rows[split]
    return notes


def _conflicts(hashes: NDArray[np.uint64], labels: NDArray[np.int32]) -> list[str]:
    disputed = (hashes[1:] == hashes[:-1]) & (labels[1:] != labels[:-1])
    count = len(set(hashes[1:][disputed].tolist()))
    return [f"Found {counted(count, 'image')} under more than one label."] if count else []


def _absent(labels: NDArray[np.int32], names: tuple[str, ...]) -> list[str]:
    counts = np.bincount(labels, minlength=len(names))
    return [repr(names[label]) for label in np.flatnonzero(counts == 0)]
