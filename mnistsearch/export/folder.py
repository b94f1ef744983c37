"""An export on disk: its files, and the JSON file that describes them."""

import hashlib
import json
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path
from typing import Any

from mnistsearch.core.errors import InputError
from mnistsearch.system.files import check_writable, write_atomically

VERSION = 1
#: What is remembered of an earlier export whose files are still in the folder.
KEPT = ("form", "class_names", "preparation", "confidence")


def check_free(out: Path, names: Iterable[str], force: bool) -> None:
    for name in names:
        check_writable(out / name, overwrite=force)


def write(
    out: Path, files: Mapping[str, bytes], name: str, figures: Mapping[str, Any], force: bool
) -> dict[str, Any]:
    """Write the files, and their description under `name`. None appears until all are whole."""
    check_free(out, [*files, name], force)
    checksums = {file: _checksum(data) for file, data in files.items()}
    description = {"version": VERSION, **figures, "files": list(files), "sha256": checksums}
    if earlier := _left_in_place(out / name, files):
        description["earlier"] = earlier
    files = {**files, name: json.dumps(description, indent=2).encode() + b"\n"}
    write_atomically({out / file: data for file, data in files.items()})
    return description


def description_of(model: Path, data: bytes) -> dict[str, Any] | None:
    """The description that was exported with the model, even if either has been renamed.

    For a model whose JSON file a later export has replaced, it has only the keys in `KEPT`.
    """
    own = model.with_suffix(".json")
    # An Arduino library has its sources one folder below.
    for path in (own, model.with_name("model.json"), model.absolute().parent.parent / own.name):
        try:
            descriptions = _read(path)
        except InputError:
            if path == own and own.exists():
                raise
        else:
            for description in descriptions:
                if _checksum(data) in description["sha256"].values():
                    return description
    return None


def _left_in_place(path: Path, replaced: Collection[str]) -> list[dict[str, Any]]:
    """What `predict` needs for the files of earlier exports that stay in the folder."""
    try:
        descriptions = _read(path)
    except InputError:
        return []
    earlier = []
    for each in descriptions:
        if left := {file: sha for file, sha in each["sha256"].items() if file not in replaced}:
            earlier.append({**{key: each[key] for key in KEPT if key in each}, "sha256": left})
    return earlier


def _read(path: Path) -> list[dict[str, Any]]:
    """The file's description, and then those that it keeps of earlier exports."""
    try:
        description = json.loads(path.read_bytes())
        if description["version"] > VERSION:
            raise InputError(
                f"{path} has format {description['version']}, and this release reads up to "
                f"{VERSION}. Upgrade mnistsearch."
            )
        descriptions = [description, *description.get("earlier", [])]
        for each in descriptions:
            for key, kind in ("class_names", list), ("preparation", dict), ("sha256", dict):
                if not isinstance(each[key], kind):
                    raise TypeError(key)
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise InputError(
            f"{path} does not describe an exported model ({type(error).__name__}: {error}). "
            "Export the model again, or move that file away."
        ) from error
    return descriptions


def _checksum(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()
