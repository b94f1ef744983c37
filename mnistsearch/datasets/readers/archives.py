"""Zip and tar archives, listed as if they were folders. Nothing is written under their names."""

import gzip
import io
import lzma
import re
import shutil
import tarfile
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cached_property, partial
from typing import IO

from mnistsearch.core.errors import InputError
from mnistsearch.datasets.files import File, Folder, is_hidden
from mnistsearch.datasets.limits import check_archive, check_files
from mnistsearch.datasets.readers.split_names import plain_split_of

#: Teachable Machine saves a project as a zip archive named .tm.
ZIPS = (".zip", ".tm")
TARS = (".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tbz2", ".tar.xz", ".txz")
SUFFIXES = (*ZIPS, *TARS)
#: How deep archives may lie in archives, and folders in folders.
MOST_NESTED, DEEPEST = 3, 64
METHODS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED, zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA)
#: What reading a damaged archive's member raises, and what listing one may raise besides.
BAD_MEMBER = (zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError)
DAMAGE = (*BAD_MEMBER, tarfile.TarError, gzip.BadGzipFile, ValueError, RuntimeError)

type Opener = Callable[[], IO[bytes]]


class Archives(ExitStack):
    """The archives of one source, which stay open until it is read. Limits count them together."""

    files = size = 0

    def open(self, archive: File, into: Folder) -> Folder:
        """List an archive's files in a folder."""
        members = self._zip if archive.ends(*ZIPS) else self._tar
        with checked(archive, DAMAGE):
            for path, opener in members(archive):
                _place(into, path, opener, archive)
        for folder in into.walk():
            folder.images.sort(key=lambda file: file.name)
            folder.others.sort(key=lambda file: file.name)
        return into

    def open_within(self, top: Folder, nesting: int = 1) -> None:
        """Turn the archives in a tree to folders, except where they seem unpacked already."""
        for folder in list(top.walk()):
            archives = [file for file in folder.others if file.ends(*SUFFIXES)]
            if not archives or nesting > MOST_NESTED:
                continue
            names = {*folder.folders, *(file.name for file in folder.others)}
            pictured = len(folder.images) > len(archives) + 1 or any(
                child.has_images() for child in folder.folders.values()
            )
            for archive in archives:
                name = re.sub(r"(?i)(-samples)?(\.tar)?\.\w+$", "", archive.name)
                if name not in names and (
                    not pictured or plain_split_of(name) or "-samples." in archive.name
                ):
                    folder.others.remove(archive)
                    inner = self.open(archive, folder.child(name, archive.name))
                    self.open_within(inner, nesting + 1)

    def keep(self, data: IO[bytes]) -> Opener:
        """Copy what can be read only in passing to a temporary file."""
        start = self._spool.seek(0, io.SEEK_END)
        shutil.copyfileobj(data, self._spool)
        return partial(self._kept, start, self._spool.tell() - start)

    def count(self, size: int, source: object) -> None:
        self.files, self.size = self.files + 1, self.size + size
        check_files(self.files, source)
        check_archive(self.size, source)

    @cached_property
    def _spool(self) -> IO[bytes]:
        return self.enter_context(tempfile.TemporaryFile())

    def _kept(self, start: int, size: int) -> IO[bytes]:
        self._spool.seek(start)
        return io.BytesIO(self._spool.read(size))

    def _zip(self, file: File) -> Iterator[tuple[str, Opener | None]]:
        data = self.enter_context(file.open())
        if isinstance(data, zipfile.ZipExtFile):  # in which seeking back starts all over
            data = io.BytesIO(data.read())
        archive = self.enter_context(zipfile.ZipFile(data))
        for member in archive.infolist():
            self.count(member.file_size, file)
            if member.flag_bits & 1 or member.compress_type not in METHODS:
                raise InputError(
                    f"{file} needs a password, or is compressed in a rare way. "
                    "Unpack it, and give the folder."
                )
            yield _name(member), None if member.is_dir() else partial(archive.open, member)

    def _tar(self, file: File) -> Iterator[tuple[str, Opener | None]]:
        openers: dict[str, Opener] = {}
        with file.open() as data, tarfile.open(fileobj=data) as archive:
            for member in archive:
                self.count(member.size, file)
                if member.isfile() and (content := archive.extractfile(member)):
                    openers[member.name] = self.keep(content)
                    yield member.name, openers[member.name]
                elif member.islnk() and member.linkname in openers:
                    yield member.name, openers[member.linkname]
                elif member.isdir():
                    yield member.name, None


def _name(member: zipfile.ZipInfo) -> str:
    """macOS and Linux write names in UTF-8 without saying so."""
    if member.flag_bits & 0x800:
        return member.filename
    try:
        return member.filename.encode("cp437").decode()
    except UnicodeError:
        return member.filename


def _place(folder: Folder, path: str, opener: Opener | None, archive: File) -> None:
    parts = [part for part in re.split(r"[/\\]", path) if part not in ("", ".", "..")]
    if len(parts) > DEEPEST:
        raise InputError(f"{archive} has folders more than {DEEPEST} deep. Flatten them.")
    for depth, part in enumerate(parts, start=1):
        if is_hidden(part):
            folder.hidden += [part] * (part not in folder.hidden[-1:])
            return
        if depth == len(parts) and opener and not path.endswith("\\"):
            folder.add(part, opener)
        else:
            folder = folder.child(part)


@contextmanager
def checked(archive: object, errors: tuple[type[Exception], ...] = BAD_MEMBER) -> Iterator[None]:
    try:
        yield
    except errors as error:
        cause = str(error).partition("\n")[0].rstrip(":")
        raise InputError(f"{archive} is corrupt ({cause}). Get a new copy.") from error
