"""A tree of files, listed once. It reads the same whether it is on disk or in an archive."""

import gzip
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import IO, Any

from mnistsearch.datasets.limits import check_files

IMAGE_SUFFIXES = (
    *(".png", ".jpg", ".jpeg", ".jpe", ".jfif", ".bmp", ".gif", ".avif"),
    *(".tif", ".tiff", ".webp", ".pbm", ".pgm", ".ppm", ".pnm"),
)


@dataclass(slots=True, eq=False)
class File:
    folder: "Folder"
    name: str
    #: For a file that is not on disk.
    opener: Callable[[], IO[bytes]] | None = None

    def __str__(self) -> str:
        return self.folder.prefix + self.name

    @property
    def relative(self) -> str:
        """Its path from the top of the tree."""
        return "/".join([*self.folder.parts, self.name])

    @property
    def stem(self) -> str:
        return self.name.rpartition(".")[0] or self.name

    def ends(self, *suffixes: str) -> bool:
        return self.name.lower().endswith(suffixes)

    def as_folder(self) -> "Folder":
        """The top of a tree for what this file holds."""
        return Folder(f"{self}{os.sep}", self.name.partition(".")[0])

    def open(self) -> IO[bytes]:
        return self.opener() if self.opener else open(str(self), "rb")  # noqa: PTH123 (speed)

    @contextmanager
    def unzipped(self) -> Iterator[Any]:
        """Through gzip if it needs that. Browsers unpack a download and keep its name."""
        with self.open() as file:
            zipped = file.read(2) == b"\x1f\x8b"
            file.seek(0)
            yield gzip.GzipFile(fileobj=file) if zipped else file

    def read(self) -> bytes:
        with self.open() as file:
            return file.read()


@dataclass(eq=False)
class Folder:
    #: Its path as the user would write it, ready for a file's name.
    prefix: str
    name: str
    #: The names of the folders that lead here from the top of the tree.
    parts: tuple[str, ...] = ()
    folders: dict[str, "Folder"] = field(default_factory=dict)
    images: list[File] = field(default_factory=list)
    others: list[File] = field(default_factory=list)
    #: The names of what an operating system or a tool left here.
    hidden: list[str] = field(default_factory=list)

    @classmethod
    def at(cls, path: Path) -> "Folder":
        """A tree's top, with nothing listed in it."""
        return cls(f"{path}{os.sep}" if path.parts else "", path.resolve().name)

    def __str__(self) -> str:
        return self.prefix[:-1] or "."

    def child(self, name: str, shown: str | None = None) -> "Folder":
        if name not in self.folders:
            prefix = f"{self.prefix}{shown or name}{os.sep}"
            self.folders[name] = Folder(prefix, name, (*self.parts, name))
        return self.folders[name]

    def add(self, name: str, opener: Callable[[], IO[bytes]] | None = None) -> None:
        file = File(self, name, opener)
        (self.images if file.ends(*IMAGE_SUFFIXES) else self.others).append(file)

    def walk(self) -> Iterator["Folder"]:
        yield self
        for name in sorted(self.folders):
            yield from self.folders[name].walk()

    def all_images(self) -> list[File]:
        return [file for folder in self.walk() for file in folder.images]

    def all_others(self) -> list[File]:
        return [file for folder in self.walk() for file in folder.others]

    def has_images(self) -> bool:
        return any(folder.images for folder in self.walk())


def file_at(path: Path) -> File:
    return File(Folder.at(path.parent), path.name)


def is_hidden(name: str) -> bool:
    """Made by an operating system or a tool, not by the user."""
    return name.startswith((".", "~$")) or name in ("__MACOSX", "__pycache__", "@eaDir")


def list_folder(path: Path, *, nested: bool = True) -> Folder:
    """Everything in a folder. A link to a folder is followed, unless it leads in a circle."""
    top = Folder.at(path)
    waiting, count = [(top, frozenset([path.resolve()]))], 0
    while waiting:
        folder, above = waiting.pop()
        with os.scandir(str(folder)) as listing:
            entries = sorted(listing, key=lambda entry: entry.name)
        check_files(count := count + len(entries), path)
        for entry in entries:
            if is_hidden(entry.name):
                folder.hidden.append(entry.name)
            elif entry.is_dir():
                real = Path(entry).resolve()
                if nested and not any(other.is_relative_to(real) for other in above):
                    waiting.append((folder.child(entry.name), above | {real}))
            elif entry.is_file() or entry.is_symlink():  # a broken link is reported when read
                folder.add(entry.name)
    return top


def image_files(folder: str | PathLike[str]) -> list[Path]:
    """The image files at any depth, in the order of their paths."""
    return sorted(Path(str(file)) for file in list_folder(Path(folder)).all_images())
