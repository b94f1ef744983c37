"""Finding the image that a table's cell names, by a path, a file's name or a bare id."""

import re
from collections.abc import Sequence
from itertools import takewhile

from mnistsearch.datasets.files import IMAGE_SUFFIXES, File, Folder
from mnistsearch.datasets.found import as_text
from mnistsearch.datasets.readers.split_names import split_in


def key_of(cell: str) -> str:
    """A file's name less its folders, its suffix, its letter case and a number's zeros."""
    name = as_text(cell[max(cell.rfind("/"), cell.rfind("\\")) + 1 :]).casefold()
    name = name.rpartition(".")[0] if name.endswith((*IMAGE_SUFFIXES, ".npy", ".csv")) else name
    number = re.fullmatch(r"0*([0-9]+)(\.0)?", name)
    return number[1] if number else name


class Lookup:
    def __init__(self, images: Sequence[File]) -> None:
        self.count = len(images)
        #: By key, then by the name of the folder.
        self.files: dict[str, dict[str, list[File]]] = {}
        for file in images:
            namesakes = self.files.setdefault(key_of(file.name), {})
            namesakes.setdefault(file.folder.name.casefold(), []).append(file)
        self.splits = {folder: split_in(folder.parts) for folder in {f.folder for f in images}}
        self.split_folders = set(self.splits.values())
        self.folder_names = {folder.name.casefold() for folder in self.splits if folder.parts}

    def find(self, cell: str, beside: Folder, split: str | None) -> File | None:
        """The one image that fits best, for a table in `beside` and a row that is in `split`."""
        namesakes = self.files.get(key_of(cell), {})
        *folders, name = re.split(r"[/\\]", as_text(cell).casefold())
        if folders and folders[-1] in self.folder_names:
            files = namesakes.get(folders[-1], [])
        elif beside.parts and beside.name.casefold() in namesakes and not folders:
            files = namesakes[beside.name.casefold()]
        else:
            files = [file for own in namesakes.values() for file in own]
        split = split_in(folders[-2:]) or split
        if split and split in self.split_folders:  # train/0.png is not test/0.png
            files = [file for file in files if self.splits[file.folder] in (split, None)] or (
                [] if name.partition(".")[0].isdecimal() else files
            )
        if len(files) < 2:
            return next(iter(files), None)

        def fit(file: File) -> tuple[int, int, bool, bool]:
            path = [part.casefold() for part in reversed(file.folder.parts)]
            return (
                _shared(path, folders[::-1]),
                _shared(file.folder.parts, beside.parts),
                self.splits[file.folder] in ("train", None),
                file.name.casefold() == name,
            )

        *_, second, best = sorted(files, key=fit)
        return best if fit(best) > fit(second) else None


def _shared(one: Sequence[str], other: Sequence[str]) -> int:
    return sum(takewhile(bool, map(str.__eq__, one, other)))
