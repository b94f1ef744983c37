"""npz archives and IDX folders."""

import gzip
import struct
import zipfile

import numpy as np
import pytest

from mnistsearch.core.errors import InputError
from mnistsearch.datasets import load

pytestmark = pytest.mark.usefixtures("no_likenesses")


@pytest.mark.parametrize(
    "form",
    [
        lambda x: x[..., None],
        lambda x: x[:, None],
        lambda x: x.reshape(len(x), -1),
        lambda x: np.stack([x] * 3, axis=3),
        lambda x: np.asfortranarray(x),
        lambda x: x.astype(np.int64),
        lambda x: x.astype(np.float32),
        lambda x: (x / 255).astype(np.float16),
        lambda x: x / 127.5 - 1,
        lambda x: x.astype(np.uint16) * 257,
    ],
)
def test_layouts_and_scales(files, noise, holds, form):
    assert holds(load(files.npz(x=form(noise[0]), y=noise[1])), *noise)


@pytest.mark.parametrize("flat", [False, True])
@pytest.mark.parametrize("axis", [1, 3])
def test_colour_first_or_last(files, digits, holds, axis, flat):
    images, labels = digits
    planes = [images, images // 2, 255 - images]
    stored = np.stack(planes, axis).reshape(120, -1) if flat else np.stack(planes, axis)
    assert holds(load(files.npz(x=stored, y=labels)), np.stack(planes, 3), labels)


@pytest.mark.parametrize(
    "form", [lambda y: y[:, None], lambda y: np.eye(3)[y], np.float32, lambda y: y.astype("S")]
)
def test_forms_of_labels(files, noise, holds, form):
    assert holds(load(files.npz(X=noise[0], Y=form(noise[1]))), *noise)


def test_splits_and_class_names(files, noise):
    x, y = noise
    path = files.npz(
        x_train=x[6:], y_train=y[6:], test_images=x[:6], test_labels=y[:6], classes=["z", "b", "a"]
    )
    summary = load(path).summary()
    assert summary["class_names"] == ["z", "b", "a"]
    assert summary["counts"] == {"train": 24, "validation": 6, "test": 6}


def changed(array, value):
    array = array.astype(float)
    array[4, 0, 0] = value
    return array


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        (lambda x, y: {"x": x, "y": y.astype(object)}, "y in .* is pickled"),
        (lambda x, y: {"x": x, "y": y[1:]}, "for 36 images"),
        (lambda x, y: {"x": x, "y": y / 7}, "neither words nor whole numbers"),
        (lambda x, y: {"x": x, "y": np.append(y[1:], np.nan).astype(str)}, "'nan' stands for"),
        (lambda x, y: {"x": x, "y": np.ones((36, 3))}, "not one-hot"),
        (lambda x, y: {"x": x}, "lacks the train images or their labels"),
        (lambda x, y: {"x": x[:0], "y": y[:0]}, "holds no images"),
        (lambda x, y: {"x": x[:, 0], "y": y}, "no square image"),
        (lambda x, y: {"x": x, "y": y, "classes": ["a", "b"]}, "no name for label 2"),
        (lambda x, y: {"x": changed(x, np.nan), "y": y}, "NaN or infinite, in train image 5"),
        (lambda x, y: {"x": x, "y": y, "x_test": x / 255, "y_test": y}, "same scale"),
    ],
)
def test_wrong_archives_are_refused_by_name(files, noise, arrays, message):
    with pytest.raises(InputError, match=message) as caught:
        load(files.npz(**arrays(*noise)))
    assert "images.npz" in str(caught.value)


def test_a_cut_archive_is_refused(files, noise):
    path = files.npz(x=noise[0], y=noise[1])
    path.write_bytes(path.read_bytes()[:-100])
    with pytest.raises(InputError, match=r"images\.npz is corrupt"):
        load(path)


@pytest.mark.parametrize(
    ("shape", "message"),
    [
        ((1_000_000, 96, 96), "unpacks to 9.2 GB"),
        ((300_000, 96, 96), "Lower --image-size"),
        ((2, 20_000, 20_000), "more than 120 megapixels"),
        ((3_000_000, 8, 8), "more than 2,000,000 images"),
    ],
)
def test_limits_are_checked_from_headers(files, noise, shape, message):
    with zipfile.ZipFile(files.root / "vast.npz", "w") as archive, archive.open("x.npy", "w") as x:
        header = {"descr": "|u1", "fortran_order": False, "shape": shape}
        np.lib.format.write_array_header_1_0(x, header)
    folder = files.idx(*noise, suffix="")
    (folder / "train-images-idx3-ubyte").write_bytes(struct.pack(">4I", 0x803, *shape))
    for source in (files.root / "vast.npz", folder):
        with pytest.raises(InputError, match=message):
            load(source)


@pytest.mark.parametrize(
    "name", ["train-images.idx3-ubyte", "TRAIN-IMAGES-IDX3-UBYTE.GZ", "train_images_idx3_ubyte"]
)
def test_idx_names(files, noise, holds, name):
    folder = files.idx(*noise, suffix="")
    (folder / "train-images-idx3-ubyte").rename(folder / name)
    assert holds(load(folder), *noise)


def test_emnist_is_turned_upright_and_named(files, noise, holds):
    images, labels = noise
    folder = files.idx(images.swapaxes(1, 2), labels + 1, "emnist-letters-train")
    letters = np.array(list("abc"))[labels]
    assert holds(load(folder), images, letters)
    files.idx(images, labels, "emnist-digits-train")
    with pytest.raises(InputError, match="several data sets"):
        load(folder)
    assert holds(load(folder / "emnist-letters-train-images-idx3-ubyte.gz"), images, letters)


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: data[:-30],
        lambda data: gzip.decompress(data)[:-1],
        lambda data: gzip.decompress(data) + b"\0",
        lambda data: b"<html>Not found</html>",
        lambda data: b"",
    ],
)
def test_a_corrupt_idx_file_is_named(files, noise, damage):
    path = files.idx(*noise) / "train-images-idx3-ubyte.gz"
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(InputError, match=r"train-images-idx3-ubyte\.gz is corrupt"):
        load(path.parent)


def test_a_missing_idx_file_is_named(files, noise):
    files.idx(*noise)
    folder = files.idx(*noise, "t10k")
    (folder / "t10k-labels-idx1-ubyte.gz").unlink()
    with pytest.raises(InputError, match="no IDX file of test labels"):
        load(folder)


@pytest.mark.parametrize("name", ["{c}.npy", "full_numpy_bitmap_{c}.npy", "train/{c}.npy"])
def test_an_array_for_each_class(tree, name):
    (tree.root / name).parent.mkdir(exist_ok=True)
    for place, label in enumerate(tree.CLASSES):
        np.save(tree.root / name.format(c=label), tree.images[place::3].reshape(12, 64))
    tree.check()


@pytest.mark.parametrize(
    "name", ["{kind}_{split}.npy", "{split}/{kind}.npy", "k49-{split}-{kind}.npz"]
)
def test_a_file_for_each_array(tree, name):
    for split, rows in [("train", slice(24)), ("test", slice(24, 36))]:
        for kind, values in [("imgs", tree.images), ("labels", tree.labels)]:
            path = tree.root / name.format(kind=kind, split=split)
            path.parent.mkdir(exist_ok=True)
            (np.savez if name.endswith("z") else np.save)(path, values[rows])
    tree.check(test=range(24, 36))


def test_an_archive_for_each_split(tree):
    np.savez(tree.root / "train.npz", x=tree.images[:24], y=tree.labels[:24])
    np.savez(tree.root / "val.npz", x=tree.images[24:], y=tree.labels[24:])
    tree.check(validation=range(24, 36))
