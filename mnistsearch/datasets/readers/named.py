"""Data sets known by name: MNIST, which ships in the package, and those downloaded once."""

import hashlib
import os
import re
import sys
import tempfile
import zipfile
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from mnistsearch.core.errors import MnistsearchError
from mnistsearch.datasets.files import file_at, list_folder
from mnistsearch.datasets.found import Found
from mnistsearch.datasets.readers.archives import Archives
from mnistsearch.datasets.readers.cifar import read_cifar
from mnistsearch.datasets.readers.idx import read_idx
from mnistsearch.datasets.sizes import Conversion

BUNDLED = Path(__file__).parents[1] / "mnist"


@dataclass(frozen=True)
class Remote:
    #: Its folder in the cache.
    folder: str
    url: str
    #: Each file's checksum, as "algorithm:digest".
    files: Mapping[str, str]
    class_names: tuple[str, ...] = ()
    #: Where a system package puts the same data, and the checksums of its repacked files.
    installed: Path | None = None
    repacked: Mapping[str, str] = field(default_factory=dict)


def _idx_files(*md5: str) -> dict[str, str]:
    kinds = ("images-idx3", "labels-idx1")
    names = [f"{split}-{kind}-ubyte.gz" for split in ("train", "t10k") for kind in kinds]
    return {name: f"md5:{digest}" for name, digest in zip(names, md5, strict=True)}


# Addresses, MD5 sums and class names are those that torchvision's dataset classes use, with
# Fashion-MNIST taken from its authors' repository. `repacked` is Debian's dataset-fashion-mnist.
EMNIST = Remote(
    "emnist",
    "https://biometrics.nist.gov/cs_links/EMNIST/",
    {"gzip.zip": "md5:58c8d27c78d21e728a6bc7b3cc06412e"},
)
REMOTES = {
    "fashion-mnist": Remote(
        "fashion-mnist",
        "https://raw.githubusercontent.com/zalandoresearch/fashion-mnist/master/data/fashion/",
        _idx_files(
            "8d4fb7e6c68d591d4c3dfef9ec88bf0d",
            "25c81989df183df01b3e8a0aad5dffbe",
            "bef4ecab320f06d8554ea6380940ec79",
            "bb300cfdad3c16e7a12a480ee83cd310",
        ),
        (
            *("T-shirt/top", "Trouser", "Pullover", "Dress", "Coat"),
            *("Sandal", "Shirt", "Sneaker", "Bag", "Ankle boot"),
        ),
        installed=Path("/usr/share/datasets/fashion-mnist"),
        repacked=_idx_files(
            "cf8536b0aa1a6ac5fa3f23001093305c",
            "10bea18fdb374794d4bb42e356e600c9",
            "f78720b4224f21cce2f2ccf2d7a94c9a",
            "0d30e22e447f3c33dab9ed536400ac01",
        ),
    ),
    "kmnist": Remote(
        "kmnist",
        "http://codh.rois.ac.jp/kmnist/dataset/kmnist/",
        _idx_files(
            "bdb82020997e1d708af4cf47b453dcf7",
            "e144d726b3acfaa3e44228e80efcd344",
            "5c965bf0a639b31b8f53240b1b52f4d7",
            "7320c461ea6c1c855c0b718fb2a4b134",
        ),
        ("o", "ki", "su", "tsu", "na", "ha", "ma", "ya", "re", "wo"),
    ),
    "emnist-letters": EMNIST,
    "emnist-digits": EMNIST,
    "emnist-balanced": EMNIST,
    # The binary version, with its published sum: the one that torchvision takes is pickled.
    "cifar-10": Remote(
        "cifar-10",
        "https://www.cs.toronto.edu/~kriz/",
        {"cifar-10-binary.tar.gz": "md5:c32a1d4ab5d03f1284b67883e8d87530"},
    ),
}
NAMES = ("mnist", *REMOTES)


def named_set(text: str) -> str | None:
    """The name that is meant, whatever its letter case and hyphens: cifar10 is cifar-10."""
    typed = re.sub("[-_]", "", text.lower())
    return next((name for name in NAMES if name.replace("-", "") == typed), None)


def read_named(name: str, conversion: Conversion) -> Found:
    if name == "mnist":
        return read_idx(list_folder(BUNDLED), conversion, only="")
    remote = REMOTES[name]
    if "gzip.zip" in remote.files:
        return read_idx(list_folder(_unpacked(name, remote)), conversion, only=name)
    if name == "cifar-10":
        archive = file_at(_fetched(name, remote) / next(iter(remote.files)))
        with Archives() as archives:
            top = archives.open(archive, archive.as_folder())
            return read_cifar(top.child("cifar-10-batches-bin"), conversion)
    found = read_idx(list_folder(_fetched(name, remote)), conversion, only="")
    found.names = {str(label): word for label, word in enumerate(remote.class_names)}
    return found


def _cache(remote: Remote) -> Path:
    import pooch  # slow to import, and MNIST has no use for it

    cache = os.environ.get("MNISTSEARCH_CACHE") or pooch.os_cache("mnistsearch")
    return Path(cache).expanduser() / remote.folder


def _fetched(name: str, remote: Remote) -> Path:
    """A folder that holds the remote's files, checked."""
    import pooch

    if remote.installed and not _missing(remote, remote.installed):
        return remote.installed
    folder = _cache(remote)
    missing = _missing(remote, folder)
    for index, file in enumerate(missing):
        try:
            download = pooch.HTTPDownloader(progressbar=sys.stderr.isatty(), chunk_size=2**16)
            pooch.retrieve(remote.url + file, remote.files[file], file, folder, downloader=download)
        except (OSError, ValueError) as error:
            cause = "its checksum is wrong" if "hash" in str(error) else type(error).__name__
            raise MnistsearchError(
                f"cannot download {name} ({getattr(error, 'strerror', None) or cause}). Get "
                f"{', '.join(missing[index:])} from {remote.url} and put them in {folder}."
            ) from error
    return folder


def _missing(remote: Remote, folder: Path) -> list[str]:
    return [
        file
        for file, checksum in remote.files.items()
        if _checksum(folder / file) not in (checksum, remote.repacked.get(file, checksum))
    ]


def _checksum(path: Path) -> str | None:
    if not path.is_file():
        return None
    with path.open("rb") as file:
        digest = hashlib.file_digest(file, lambda: hashlib.md5(usedforsecurity=False))
    return f"md5:{digest.hexdigest()}"


def _unpacked(name: str, remote: Remote) -> Path:
    """The folder with one EMNIST set's files, taken from the archive that holds all the sets."""
    folder = _cache(remote)
    kinds = ("images-idx3", "labels-idx1")
    files = [f"{name}-{split}-{kind}-ubyte.gz" for split in ("train", "test") for kind in kinds]
    if not all((folder / file).is_file() for file in files):
        with (
            zipfile.ZipFile(_fetched(name, remote) / "gzip.zip") as archive,
            tempfile.TemporaryDirectory(dir=folder) as scratch,
        ):
            for file in files:  # each appears whole or not at all
                Path(archive.extract(f"gzip/{file}", scratch)).replace(folder / file)
    return folder
