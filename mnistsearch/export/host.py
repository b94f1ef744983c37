"""Compiling and running the C form on this machine."""

import os
import shlex
import shutil
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from mnistsearch.core.errors import MnistsearchError
from mnistsearch.export.c_text import render
from mnistsearch.export.network import Array


def compiler() -> list[str] | None:
    """The command in $CC, else the first compiler on the path."""
    found = [path for name in ("cc", "gcc", "clang") if (path := shutil.which(name))]
    return shlex.split(os.environ.get("CC", "")) or found[:1] or None


def scores(sources: Mapping[str, str], prefix: str, images: Array, build: Sequence[str]) -> Array:
    """What the sources, compiled by the command `build`, give for each image."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        # The hyphen keeps these names apart from those of any prefix.
        for file, text in {**sources, "the-driver.c": render("driver.c", prefix)}.items():
            (folder / file).write_text(text)
        images.tofile(folder / "the-images")
        _call([*build, f"{prefix}.c", "the-driver.c", "-o", "the-driver"], folder)
        _call([str(folder / "the-driver"), "the-images", "the-scores"], folder)
        return np.fromfile(folder / "the-scores", np.int8).reshape(len(images), -1)


def _call(command: list[str], folder: Path) -> None:
    try:
        subprocess.run(command, cwd=folder, capture_output=True, text=True, check=True)
    except (OSError, subprocess.CalledProcessError) as error:
        lines = (getattr(error, "stderr", "") or str(error)).strip().splitlines()
        cause = next((line for line in lines if "error" in line.lower()), lines[-1])
        raise MnistsearchError(
            f"the C form could not be checked ({cause}). Set CC to a C compiler for this machine."
        ) from error
