"""From a name or a path to a data set."""

from collections.abc import Sequence
from os import PathLike
from pathlib import Path

from mnistsearch.core.errors import InputError
from mnistsearch.datasets.dataset import Dataset
from mnistsearch.datasets.found import Found, as_text, by_split, is_hidden, skipped, some
from mnistsearch.datasets.readers import rows
from mnistsearch.datasets.readers.folders import has_images, read_folders, subfolders
from mnistsearch.datasets.readers.idx import is_idx, read_idx, set_of
from mnistsearch.datasets.readers.named import NAMES, read_named
from mnistsearch.datasets.readers.npz import read_npz
from mnistsearch.datasets.readers.tables import read_tables
from mnistsearch.datasets.sizes import Conversion, parse_size
from mnistsearch.datasets.splits import assemble
from searchspace import way_out

FORMS = "Give a folder of class folders, a folder of IDX files, an .npz file or a .csv file."


def load(
    source: str | PathLike[str] = "mnist",
    *,
    image_size: int | str | Sequence[int] | None = None,
    grey: bool = False,
) -> Dataset:
    """Read, check and split a data set, given by name or by path.

    `image_size` is a side, or a height and a width; `grey` keeps one channel.
    """
    conversion = Conversion(None if image_size is None else parse_size(image_size), grey)
    try:
        path = Path(source).expanduser() if Path(source).parts[:1] == ("~",) else Path(source)
        name = str(source).lower().replace("_", "-")
        if source in NAMES or (name in NAMES and not path.exists()):
            found = read_named(name, conversion)
            found.standard = True
            if path.exists():
                found.notes.append(f"This is the standard {name}. For your own, give ./{name}.")
            return assemble(found, name, name)
        if not str(source) or not path.exists():
            advice = way_out(name, NAMES) if path.name == source else "Check the path."
            raise InputError(f"there is no data set, file or folder {str(source)!r}. {advice}")
        found = _read_folder(path, conversion) if path.is_dir() else _read_file(path, conversion)
        found.notes = [as_text(note) for note in dict.fromkeys(found.notes)]
        return assemble(found, as_text(path.resolve().name), path)
    except OSError as error:
        raise InputError(
            f"cannot use {error.filename or source}: {error.strerror or error}. "
            "Check the path and its permissions."
        ) from error


def _read_file(path: Path, conversion: Conversion) -> Found:
    name = path.name.lower()
    if name.endswith(".npz"):
        return read_npz(path, conversion)
    if name.endswith((*rows.SUFFIXES, ".txt")):
        return read_tables({"train": path}, conversion, path)
    if is_idx(path):
        return read_idx(path.parent, conversion, only=set_of(path))
    if name.endswith((".zip", ".tar", ".tar.gz", ".tgz")):
        raise InputError(f"{path} is an archive. Unpack it, and give the folder.")
    raise InputError(f"{path} is not a kind of file that holds a data set. {FORMS}")


def _read_folder(folder: Path, conversion: Conversion) -> Found:
    entries = sorted(folder.iterdir())
    if any(map(is_idx, entries)):
        return read_idx(folder, conversion)
    inner = subfolders(folder)
    pictured = any(has_images(child, nested=True) for child in inner)
    files = [
        path
        for path in entries
        if path.name.lower().endswith((*rows.SUFFIXES, ".npz")) and not is_hidden(path.name)
    ]
    if files and not pictured:
        return _read_files(folder, files, entries, conversion)
    # Unpacking an archive leaves a folder around the data's own.
    wrapper = len(inner) == 1 and not inner[0].is_symlink()
    if wrapper and not has_images(inner[0], nested=False) and any(inner[0].iterdir()):
        found = _read_folder(inner[0], conversion)
        others = [path.name for path in entries if path != inner[0]]
        found.notes[:0] = [f"Looked inside the only folder, {inner[0].name}.", *skipped(others)]
        return found
    if inner:
        return read_folders(folder, conversion)
    if has_images(folder, nested=False):
        raise InputError(f"{folder} has images but no classes. Put each class in its own folder.")
    raise InputError(f"{folder} holds no data set. {FORMS}")


def _read_files(
    folder: Path, files: list[Path], entries: list[Path], conversion: Conversion
) -> Found:
    """A folder's one npz or CSV file, or its CSV file for each split."""
    used = by_split(path for path in files if path.suffix.lower() != ".npz")
    if len(files) == 1:
        found, used = _read_file(files[0], conversion), {"train": files[0]}
    elif "train" in used:
        found = read_tables(used, conversion, folder)
    else:
        raise InputError(
            f"{folder} holds {some(path.name for path in files)}. Give one of them, "
            "or name CSV files for their splits: train.csv, val.csv and test.csv."
        )
    found.notes += skipped([path.name for path in entries if path not in used.values()])
    return found
