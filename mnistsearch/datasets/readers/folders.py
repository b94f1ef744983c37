"""A folder of class folders, with or without train/, val/ and test/ above them."""

import os
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from mnistsearch.core.errors import InputError
from mnistsearch.datasets.found import (
    Found,
    Part,
    as_text,
    by_split,
    counted,
    is_hidden,
    skipped,
    some,
    split_of,
)
from mnistsearch.datasets.images import SUFFIXES, image_size, is_grey, read_image
from mnistsearch.datasets.limits import check_count, check_pixels
from mnistsearch.datasets.sizes import Conversion


def subfolders(folder: Path) -> list[Path]:
    with os.scandir(folder) as entries:
        return sorted(Path(entry) for entry in entries if _is_folder(entry))


def has_images(folder: Path, *, nested: bool) -> bool:
    if nested:
        return any(_walk(folder, [], set()))
    with os.scandir(folder) as entries:
        return any(map(_is_image, entries))


def read_folders(root: Path, conversion: Conversion) -> Found:
    found = Found()
    strays: list[str] = []
    paths: list[str] = []
    labels: dict[str, list[str]] = {}
    known: set[str] = set()
    for split, folder in _split_folders(root, strays, found.notes).items():
        for class_folder in _classes(folder, strays, found.notes):
            name = as_text(class_folder.name)
            if split != "train" and name not in known:
                name = _respelled(name, known)
            before = len(paths)
            for path in _walk(class_folder, strays, set()):
                paths.append(path)
                check_count(len(paths), root)
            if len(paths) > before:
                labels.setdefault(split, []).extend([name] * (len(paths) - before))
                known.add(name)
            elif name not in known:
                raise InputError(
                    f"the class folder {class_folder} holds no images. "
                    "Add PNG, JPEG or BMP files, or remove it."
                )
    found.notes += skipped(strays)
    images = _read(paths, root, conversion, found.notes)
    for split, names in labels.items():
        found.parts[split], images = Part(images[: len(names)], names), images[len(names) :]
    return found


def _split_folders(root: Path, strays: list[str], notes: list[str]) -> dict[str, Path]:
    """The folders that hold class folders, the training split's first."""
    folders = subfolders(root)
    # A class may be called "train" too. It holds images, where a split holds class folders.
    splits = by_split(
        folder
        for folder in folders
        if (inner := subfolders(folder))
        and (len(inner) > 1 or not has_images(folder, nested=False))
    )
    if "train" not in splits:
        if splits or len(by_split(folders)) == len(folders) > 1:
            raise InputError(
                f"{root} has folders named as splits, but no train/ with class folders in it. "
                "Lay images out as train/CLASS/IMAGE, or as CLASS/IMAGE."
            )
        return {"train": root}
    for folder in _classes(root, strays, notes):
        if folder in splits.values():
            continue
        if len(splits) == 1 and not split_of(folder.name) and has_images(folder, nested=True):
            raise InputError(
                f"cannot tell whether {splits['train']} is a class like {folder.name}, or the "
                "training split. Give that folder itself, or move its images up out of its folders."
            )
        notes.append(f"Skipped the folder {folder.name}: it is not a split of class folders.")
    return {"train": splits.pop("train"), **splits}


def _classes(folder: Path, strays: list[str], notes: list[str]) -> list[Path]:
    with os.scandir(folder) as entries:
        others = [entry for entry in entries if not _is_folder(entry)]
    strays += [entry.name for entry in others if not _is_image(entry)]
    if loose := sorted(entry.name for entry in others if _is_image(entry)):
        notes.append(f"Skipped {counted(len(loose), 'image')} in no class folder: {some(loose)}.")
    return subfolders(folder)


def _respelled(name: str, known: set[str]) -> str:
    """The known class that differs only in letter case, if there is one."""
    alike = {other for other in known if other.casefold() == name.casefold()}
    return alike.pop() if len(alike) == 1 and len(name) > 1 else name


def _walk(folder: Path, strays: list[str], seen: set[Path]) -> Iterator[str]:
    """Every image at any depth. A linked folder is followed once."""
    if (real := folder.resolve()) in seen:
        return
    seen.add(real)
    with os.scandir(folder) as entries:
        for entry in entries:
            if _is_folder(entry):
                yield from _walk(Path(entry), strays, seen)
            elif _is_image(entry):
                yield entry.path
            else:
                strays.append(entry.name)


def _is_folder(entry: os.DirEntry[str]) -> bool:
    return entry.is_dir() and not is_hidden(entry.name)


def _is_image(entry: os.DirEntry[str]) -> bool:
    """A broken link counts, so that it is reported and not passed over."""
    named = entry.name.lower().endswith(SUFFIXES) and not is_hidden(entry.name)
    return named and (entry.is_file() or entry.is_symlink())


def _read(
    paths: list[str], root: Path, conversion: Conversion, notes: list[str]
) -> NDArray[np.uint8]:
    size = conversion.size_for(Counter(map(image_size, paths)), notes)
    check_pixels(len(paths), (*size, 1), root)
    images = np.empty((len(paths), *size, 1), np.uint8)
    for index, path in enumerate(paths):
        pixels = read_image(path, size, conversion.grey)
        # A file's mode does not tell: scans and drawings are often grey, and saved as RGB.
        if images.shape[3] == 1 and not is_grey(pixels):
            check_pixels(len(paths), (*size, 3), root)
            grey, images = images, np.empty((len(paths), *size, 3), np.uint8)
            images[:index] = grey[:index]
            del grey
        images[index] = pixels[..., : images.shape[3]]
    return images
