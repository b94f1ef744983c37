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
from mnistsearch.datasets.readers.split_names import rivals, split_in, split_of, splits_of
from mnistsearch.datasets.readers.tables import read_tables
from mnistsearch.datasets.sizes import Conversion

FORMS = "Give a folder or an archive of images, a folder of IDX files, an .npz file or a .csv file."


def read_path(path: Path, conversion: Conversion) -> Found:
    with Archives() as opened:
        if path.is_dir():
            return _read_tree(list_folder(path), conversion, opened)
        file = file_at(path)
        if file.ends(*archives.SUFFIXES):
            return _read_tree(opened.open(file, file.as_folder()), conversion, opened)
        if (name := set_of(file)) is not None:
            return read_idx(list_folder(path.parent, nested=False), conversion, only=name)
        if file.ends(*label_tables.SUFFIXES) and not rows.holds_pixels(file):
            top = list_folder(path.parent)
            opened.open_within(top)
            _take_frames(top)
            try:
                return read_folders(top, conversion, File(top, file.name))
            except NoLabels:
                raise InputError(
                    f"{file} has no rows of pixels, and labels no images of two classes in its "
                    "folder. Put on each row a label, and an image's pixels or its file's name."
                ) from None
        if file.ends(*rows.SUFFIXES, ".txt", ".npz", *parquet.SUFFIXES):
            return _read_files([file], conversion, file, opened)
    advice = (
        "Give its folder, with the labels or the other classes." if file.ends(".npy") else FORMS
    )
    raise InputError(f"{path} is not a kind of file that holds a data set. {advice}")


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
    found = _read_files(files, conversion, files[0] if len(files) == 1 else top, opened)
    return found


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
    """Count npy files as images where there is one for each image, and not for each class."""
    arrays = [file for file in top.all_others() if file.ends(".npy")]
    numbered = [file for file in arrays if re.search(r"\d", file.name)]
    if len(numbered) <= max(len(arrays) / 2, len(top.all_images()), 5):
        return
    folders = {file.folder.name for file in arrays if not split_of(file.folder.name)}
    words = {re.sub(r"[\W\d_]+", "", file.stem) for file in arrays}
    listed = any(file.ends(*rows.SUFFIXES, *label_tables.JSON) for file in top.all_others())
    if len(folders) > 1 or listed or 1 < len(words) < len(arrays) / 3:
        for file in arrays:
            file.folder.images.append(file)
        for folder in top.walk():
            folder.others = [file for file in folder.others if not file.ends(".npy")]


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
    tables = [file for file in files if file not in arrays]
    tables = tables if len(files) == 1 else list(filter(rows.holds_pixels, tables))
    named = splits_of(file.relative for file in tables)
    used = [file for file in tables if file.relative in named]
    archived = [file for file in arrays if file.ends(".npz")]
    if len(used) > 1 or (used and len(tables) + len(arrays) > 1 and "train" in named.values()):
        if error := rivals(named, source):
            raise error
        found = read_tables({file: named[file.relative] for file in used}, conversion, source)
    elif len(tables) == 1 and not arrays:
        used, found = tables, read_tables({tables[0]: "train"}, conversion, tables[0])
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


def _belong_together(files: list[File]) -> bool:
    return all(split_in([*file.folder.parts, file.name]) for file in files)
