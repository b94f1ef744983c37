"""Output files: checked before the work starts, and replaced only by whole ones."""

import os
import secrets
import shutil
from collections.abc import Mapping
from pathlib import Path

from mnistsearch.core.errors import InputError, MnistsearchError


def check_writable(path: Path, *, overwrite: bool) -> None:
    """Refuse a path where no file can be written, or that is taken."""
    if path.is_dir():
        raise InputError(f"{path} is a folder. Give another --out.")
    if not overwrite and os.path.lexists(path):
        raise InputError(f"{path} exists. Give --force to replace it, or another --out.")
    folder = next(parent for parent in path.absolute().parents if parent.exists())
    if not folder.is_dir():
        raise InputError(f"cannot write in {folder}, which is not a folder. Give another --out.")
    if not (_is_device(path) or os.access(folder, os.W_OK)):
        raise InputError(f"cannot write in {folder}. Give another --out.")


def write_atomically(files: Mapping[Path, bytes], *, mode: int = 0o666) -> None:
    """Write every file beside its place, and move them in once all are whole.

    A file that is replaced keeps its permissions. A new one gets `mode`, less the umask.
    """
    drafts: dict[Path, Path] = {}
    try:
        for path, data in files.items():
            if _is_device(path):
                path.write_bytes(data)
                continue
            path.parent.mkdir(parents=True, exist_ok=True)
            draft = drafts[path] = path.with_name(f".draft-{secrets.token_hex(8)}")
            with open(draft, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
                file.write(data)
                file.flush()
                os.fsync(file.fileno())
            if path.is_file() and not path.is_symlink():
                shutil.copymode(path, draft)
        for path, draft in drafts.items():
            draft.replace(path)
    except OSError as error:
        raise MnistsearchError(
            f"cannot write {path}: {error.strerror}. Free some space, or write somewhere else."
        ) from None
    finally:
        for draft in drafts.values():
            draft.unlink(missing_ok=True)


def _is_device(path: Path) -> bool:
    """Such as /dev/stdout, which is written to and never replaced."""
    return path.is_char_device() or path.is_fifo()
