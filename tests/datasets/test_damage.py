import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from mnistsearch.core.errors import InputError
from mnistsearch.datasets import load

pytestmark = pytest.mark.usefixtures("no_likenesses")


def image_file(suffix):
    def write(files, images, labels):
        root = files.folder(images[:6], labels[:6] % 2)
        exif = Image.Exif()
        exif[274] = 6
        Image.fromarray(np.dstack(images[6:9])).save(root / f"0/odd.{suffix}", exif=exif)
        return root, root / f"0/odd.{suffix}"

    return write


def archive(form):
    def write(files, images, labels):
        folder = files.idx(images, labels, suffix="")
        return [Path(shutil.make_archive(files.root / "packed", form, folder))] * 2

    return write


WRITERS = {
    **{suffix: image_file(suffix) for suffix in ("png", "jpg", "bmp", "gif", "webp", "ppm", "tif")},
    **{form: archive(form) for form in ("zip", "gztar")},
    "npz": lambda files, x, y: [files.npz(x=x, y=y)] * 2,
    "csv": lambda files, x, y: [files.csv(np.column_stack([y, x.reshape(len(x), -1)]))] * 2,
    "idx": lambda files, x, y: [files.idx(x, y, suffix="") / "train-images-idx3-ubyte"] * 2,
}


@pytest.mark.parametrize("form", WRITERS)
def test_a_damaged_file_loads_or_is_refused_by_name(files, noise, form):
    source, path = WRITERS[form](files, noise[0][:12, :4, :4], noise[1][:12])
    sound = np.frombuffer(path.read_bytes(), np.uint8)
    random = np.random.default_rng(0)
    refused = 0
    for _ in range(60):
        data = sound.copy()
        data[random.integers(len(data), size=2)] = random.integers(256, size=2)
        path.write_bytes(data[: random.choice([len(data), random.integers(len(data))])])
        try:
            load(source)
        except InputError as error:
            assert path.name in str(error)
            assert "\n" not in str(error)
            refused += 1
    assert refused
