"""An export on disk: its files, and the JSON file that describes them."""

import hashlib
import json
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from mnistsearch.core.errors import InputError
from mnistsearch.system.files import check_writable, write_atomically

VERSION = 1


def check_free(out: Path, names: Iterable[str], force: bool) -> None:
    for name in names:
        check_writable(out / name, overwrite=force)


def write(
    out: Path, files: Mapping[str, bytes], name: str, figures: Mapping[str, Any], force: bool
) -> dict[str, Any]:
    """Write the files, and their description under `name`. None appears until all are whole."""
    check_free(out, [*files, name], force)
    checksums = {file: _checksum(data) for file, data in files.items()}
    try:
        older = _read(out / name)
    except InputError:
        older = {}
    # Another form of a model for the same images, left in the folder, keeps its class names.
    if all(older.get(key) == figures[key] for key in ("class_names", "preparation")):
        checksums = older["sha256"] | checksums
    description = {"version": VERSION, **figures, "files": list(files), "sha256": checksums}
    files = {**files, name: json.dumps(description, indent=2).encode() + b"\n"}
    write_atomically({out / file: data for file, data in files.items()})
    return description


def description_of(model: Path, data: bytes) -> dict[str, Any] | None:
    """The description that was exported with the model, even if either has been renamed."""
    own = model.with_suffix(".json")
    for path in (own, model.with_name("model.json")):
        try:
            description = _read(path)
        except InputError:
            if path == own and own.exists():
                raise
        else:
            if _checksum(data) in description["sha256"].values():
                return description
    return None


def _read(path: Path) -> dict[str, Any]:
    try:
        description = json.loads(path.read_bytes())
        if description["version"] > VERSION:
            raise InputError(
                f"{path} has format {description['version']}, and this release reads up to "
                f"{VERSION}. Upgrade mnistsearch."
            )
        for key, kind in ("class_names", list), ("preparation", dict), ("sha256", dict):
            if not isinstance(description[key], kind):
                raise TypeError(key)
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise InputError(
            f"{path} does not describe an exported model ({type(error).__name__}: {error}). "
            "Export the model again, or move that file away."
        ) from error
    return description


def _checksum(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()
