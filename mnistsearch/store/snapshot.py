"""A copy of a SQLite file to read from, while a frozen writer holds the lock on the file itself."""

import subprocess
import sys
import tempfile
from pathlib import Path

#: A file's size and time of change, and its journal's.
Stamp = list[tuple[int, int] | None]

_COPY = "import shutil, sys; [shutil.copy(file, sys.argv[1]) for file in sys.argv[2:]]"


def stamp(file: Path) -> Stamp:
    def of(path: Path) -> tuple[int, int] | None:
        try:
            status = path.stat()
        except FileNotFoundError:
            return None
        return status.st_size, status.st_mtime_ns

    return [of(path) for path in _files(file)]


class Snapshot:
    """The file and its journal, from which SQLite undoes the unfinished write in the copy."""

    def __init__(self, file: Path) -> None:
        self._original, self._stamp = file, stamp(file)
        self._folder = tempfile.TemporaryDirectory(ignore_cleanup_errors=True)
        self.file = Path(self._folder.name, file.resolve().name)
        # Closing the file in this process would release every lock that its other threads hold.
        present = [path for path in _files(file) if path.exists()]
        command = [sys.executable, "-I", "-c", _COPY, self._folder.name, *map(str, present)]
        self._copied = subprocess.run(command, capture_output=True).returncode == 0

    @property
    def current(self) -> bool:
        return self._copied and stamp(self._original) == self._stamp


def _files(file: Path) -> tuple[Path, Path]:
    return file.resolve(), Path(f"{file.resolve()}-journal")
