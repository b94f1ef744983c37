"""Which reader a file or a folder goes to."""

import re
from collections.abc import Iterator
from pathlib import Path

from mnistsearch.core.errors import InputError
from mnistsearch.datasets.files import File, Folder, file_at, list_folder
from mnistsearch.datasets.found import Found, skipped, some
from mnistsearch.datasets.readers import archives, label_tables, parquet, rows
from mnistsearch.datasets.readers.archives import Archives
from mnistsearch.datasets.readers.cifar import is_batch, read_cifar
from mnistsearch.datasets.readers.folders import NoLabels, read_folders
from mnistsearch.datasets.readers.idx import read_idx, set_of
from mnistsearch.datasets.readers.npz import read_saved
from mnistsearch.datasets.readers.split_names import (
    check_rivals,
    split_in,
    split_of,
    splits_of,
    without_split,
)
from mnistsearch.datasets.readers.tables import is_unlabelled, read_tables
from mnistsearch.datasets.sizes import Conversion

FORMS = "Give a folder or an archive of images, a folder of IDX files, an .npz file or a .csv file."


def read_path(path: Path, conversion: Conversion) -> Found:
    with Archives() as opened, archives.checked(path):
        if path.is_dir():
            return _read_tree(list_folder(path), conversion, opened)
        file = file_at(path)
        if file.ends(*archives.SUFFIXES):
            return _read_tree(opened.open(file, file.as_folder()), conversion, opened)
        if (name := set_of(file)) is not None:
            return read_idx(list_folder(path.parent, nested=False), conversion, only=name)
        if file.ends(*label_tables.SUFFIXES) and not rows.holds_pixels(file):
            return _read_listed(path, conversion, opened)
        if file.ends(*rows.SUFFIXES, ".txt", ".npz", ".npy", *parquet.SUFFIXES):
            return _read_files([file], conversion, file, opened)
    if file.ends(".7z", ".rar"):
        raise InputError(f"{path} is not a zip or tar archive. Unpack it, and give the folder.")
    raise InputError(f"{path} is not a kind of file that holds a data set. {FORMS}")


def _read_listed(table: Path, conversion: Conversion, opened: Archives) -> Found:
    """The images that a table names, from the folder that it is in."""
    top = list_folder(table.parent)
    _take_frames(top)
    if not top.has_images():
        opened.open_within(top)
    try:
        return read_folders(top, conversion, File(top, table.name))
    except NoLabels:
        raise InputError(
            f"{table} has no rows of pixels, and labels no images of two classes in its folder. "
            "Put on each row a label, and an image's pixels or its file's name."
        ) from None


def _read_tree(top: Folder, conversion: Conversion, opened: Archives) -> Found:
    if found := _read_binary(top, conversion):
        return found
    opened.open_within(top)
    if found := _read_binary(top, conversion):
        return found
    _take_frames(top)
    files = _data_files(top)
    if top.has_images():
        try:
            return read_folders(top, conversion)
        except NoLabels:  # such as a few previews beside the data
            if not files or (files[0].ends(*rows.SUFFIXES) and not rows.holds_pixels(files[0])):
                raise
    if not files:
        raise InputError(f"{top} holds no data set. {FORMS}")
    return _read_files(files, conversion, files[0] if len(files) == 1 else top, opened)


def _read_binary(top: Folder, conversion: Conversion) -> Found | None:
    for folder in _wrappers(top):
        if any(set_of(file) is not None for file in folder.others):
            return read_idx(folder, conversion)
        if any(map(is_batch, folder.others)):
            return read_cifar(folder, conversion)
    return None


def _wrappers(folder: Folder) -> Iterator[Folder]:
    """A folder, and its only folder, and so on: unpacking an archive leaves one around the data."""
    yield folder
    if len(folder.folders) == 1:
        yield from _wrappers(*folder.folders.values())


def _take_frames(top: Folder) -> None:
    """Count npy or CSV files as images where there is one for each image, not for each class."""
    others = top.all_others()
    for suffixes in ((".npy",), rows.SUFFIXES):
        frames = [file for file in others if file.ends(*suffixes) and re.search(r"\d", file.name)]
        folders = {file.folder for file in frames}
        if len(frames) <= max(len(top.all_images()), 2 * len(folders), 5):
            continue
        classes = {folder.name for folder in folders if not split_of(folder.name)}
        words = {re.sub(r"[\W\d_]+", "", without_split(file.stem)) for file in frames}
        taken = set(frames)
        listed = any(f.ends(*rows.SUFFIXES, *label_tables.JSON) for f in set(others) - taken)
        if (
            len(classes) > 1
            or (listed and suffixes == (".npy",))
            or 1 < len(words) < len(frames) / 3
        ):
            for folder in folders:
                folder.images += [file for file in folder.others if file in taken]
                folder.others = [file for file in folder.others if file not in taken]


def _data_files(top: Folder) -> list[File]:
    """The files of arrays or of pixels that are least deep, with those in the splits' folders."""
    others = top.all_others()
    if encoded := [file for file in others if file.ends(*parquet.SUFFIXES)]:
        return [file for file in encoded if not file.name.startswith("cache-")]
    files = [file for file in others if file.ends(*rows.SUFFIXES, ".npz", ".npy")]
    depths = [sum(not split_of(part) for part in file.folder.parts) for file in files]
    least = min(depths, default=0)
    return [file for file, depth in zip(files, depths, strict=True) if depth == least]


def _read_files(
    files: list[File], conversion: Conversion, source: object, opened: Archives
) -> Found:
    if files[0].ends(*parquet.SUFFIXES):
        return parquet.read_parquet(files, conversion, source, opened)
    arrays = [file for file in files if file.ends(".npz", ".npy")]
    tables = [file for file in files if not file.ends(".npz", ".npy")]
    tables = tables if len(files) == 1 else list(filter(rows.holds_pixels, tables))
    paths = splits_of(file.relative for file in tables)
    splits = {file: paths[file.relative] for file in tables if file.relative in paths}
    archived = [file for file in arrays if file.ends(".npz")]
    if len(tables) == 1 and not arrays:
        used = tables
        found = read_tables({tables[0]: splits.get(tables[0], "train")}, conversion, tables[0])
    elif _are_classes(tables, conversion) and not arrays:
        used = tables
        by_folder = {file: split_in(file.folder.parts) or "train" for file in tables}
        found = read_tables(by_folder, conversion, source, as_classes=True)
    elif len(splits) > 1 or "train" in splits.values():
        check_rivals(paths, source)
        used, found = list(splits), read_tables(splits, conversion, source)
    elif arrays and not tables and (len(archived) < 2 or _belong_together(archived)):
        used = archived or arrays
        found = read_saved(used, conversion, used[0] if len(used) == 1 else source)
    else:
        raise InputError(
            f"{source} holds {some(file.name for file in files)}. Give one of them, "
            "or name the files for their splits: train.csv, val.csv and test.csv."
        )
    beside = {file.folder for file in used}
    strays = [f.name for one in beside for f in (*one.others, *one.images) if f not in used]
    found.notes += skipped(strays + [name for folder in beside for name in folder.hidden])
    return found


def _are_classes(tables: list[File], conversion: Conversion) -> bool:
    """Whether there is a table for each class, named for it and with no labels inside."""
    named = len({file.name for file in tables if not split_of(file.name)}) > 1
    return named and all(is_unlabelled(file, conversion) for file in tables)


def _belong_together(files: list[File]) -> bool:
    return all(split_in([*file.folder.parts, file.name]) for file in files)
