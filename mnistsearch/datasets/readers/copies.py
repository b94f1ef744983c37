"""Folders that are copies of others, as unpacking an archive twice leaves them."""

import re
from collections.abc import Sequence

from mnistsearch.datasets.files import File, Folder
from mnistsearch.datasets.found import counted, some
from mnistsearch.datasets.readers.split_names import split_in

#: What file managers and browsers add to a copy's name.
COPY = re.compile(r"^copy of |([-_ ]+copy( ?\(?\d+\)?)?| \(copy\)| ?\(\d+\)| \d)$", re.IGNORECASE)
#: How many files tell whether a folder holds copies of all the classes.
PROBES = 8


def original_name(name: str) -> str:
    return COPY.sub("", name)


def drop_copies(top: Folder, notes: list[str]) -> None:
    """Of files with the same bytes, name, folder's name and split, keep the least deep."""
    namesakes: dict[tuple[str, str | None], list[Folder]] = {}
    for folder in top.walk():
        if folder.images:
            key = original_name(folder.name), split_in(folder.parts)
            namesakes.setdefault(key, []).append(folder)
    copies: list[File] = []
    for folders in (folders for folders in namesakes.values() if len(folders) > 1):
        firsts: dict[str, File] = {}
        for folder in sorted(folders, key=lambda one: (len(one.parts), len(one.prefix))):
            own = {f for f in folder.images if _is_copy(f, firsts.setdefault(f.name, f))}
            copies += own
            folder.images = [file for file in folder.images if file not in own]
    emptied = {f.folder.parts[:depth] for f in copies for depth in range(len(f.folder.parts) + 1)}
    for folder in top.walk():
        for name, child in list(folder.folders.items()):
            if child.parts in emptied and not child.has_images():
                del folder.folders[name]
    if copies:
        folders_named = some(sorted({"/".join(file.folder.parts) for file in copies}))
        notes.append(f"Skipped {counted(len(copies), 'image')} copied into {folders_named}.")


def holds_all(folder: Folder, others: Sequence[Folder]) -> bool:
    """Whether a folder holds copies of the images of several of those beside it."""
    if len(others) < 2 or len(folder.images) <= max(len(other.images) for other in others):
        return False
    probes = {file.name: file for file in folder.images[:: max(1, len(folder.images) // PROBES)]}
    copied = [
        file
        for other in others
        for file in other.images
        if file.name in probes and _is_copy(file, probes[file.name])
    ]
    return 2 * len(copied) > len(probes) and len({file.folder for file in copied}) > 1


def _is_copy(file: File, other: File) -> bool:
    try:
        return file is not other and file.read() == other.read()
    except Exception:  # whatever is wrong with a file is reported when it is decoded
        return False
