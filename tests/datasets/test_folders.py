import os

import numpy as np
import pytest
from PIL import ExifTags, Image

from mnistsearch.core.errors import InputError
from mnistsearch.datasets import limits, load
from mnistsearch.datasets.readers import pictures

pytestmark = pytest.mark.usefixtures("no_likenesses")


def test_every_mode_of_one_grey_picture_reads_alike(files, noise, holds):
    images, labels = noise
    root = files.folder(images, labels)
    forms = [
        lambda pixels: Image.fromarray(pixels).convert("RGB"),
        lambda pixels: Image.fromarray(pixels).convert("RGBA"),
        lambda pixels: Image.fromarray(pixels).convert("LA"),
        lambda pixels: Image.fromarray(pixels).convert("P"),
        lambda pixels: Image.fromarray(pixels.astype(np.uint16) * 257),
        lambda pixels: Image.fromarray(np.dstack([pixels * 0, 255 - pixels])),  # ink on nothing
    ]
    for number, form in enumerate(forms):
        form(images[number]).save(root / str(labels[number]) / f"{number}.png")
    (root / "0" / "6.png").unlink()
    Image.fromarray(images[6]).save(root / "0" / "6.BMP")
    assert holds(load(root), images, labels)


def test_white_ink_on_nothing_stays_visible(files, noise, holds):
    images, labels = noise
    assert holds(load(files.folder([np.dstack([i * 0 + 255, i]) for i in images], labels)), *noise)


def test_one_colour_image_makes_a_colour_set(files, noise, holds):
    images, labels = noise
    colour = np.repeat(images[..., None], 3, axis=3)
    colour[-1, ..., 0] = 0
    root = files.folder([*images[:-1], colour[-1]], labels)
    assert holds(load(root), colour, labels)
    assert load(root, grey=True).task.shape == (8, 8, 1)


def test_exif_rotation_is_applied(files, noise, holds):
    images, labels = noise[0][:, :4], noise[1]
    root = files.folder(images, labels)
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    for number, image in enumerate(images[:30]):
        Image.fromarray(np.rot90(image)).save(root / f"{labels[number]}/{number}.png", exif=exif)
    assert holds(load(root), images, labels)


def test_photos_are_shrunk_and_it_is_said(files, noise):
    images, labels = noise
    photos = [np.kron(image, np.ones((75, 100), np.uint8)) for image in images[:9]]
    root = files.folder([*photos, images[9]], labels[:10], suffix=".jpg")
    dataset = load(root)
    assert dataset.task.shape == (48, 64, 1)
    assert dataset.notes[0].startswith("Resized 10 images from 2 sizes to 48x64.")
    assert load(root, image_size=96).task.shape == (96, 96, 1)


def test_resizing_is_the_same_from_files_and_from_arrays(files):
    images = np.random.default_rng(0).integers(0, 256, (12, 96, 96, 3), np.uint8)
    labels = np.arange(12) % 2
    sources = files.folder(images, labels), files.npz(x=images, y=labels)
    assert load(sources[0]).task.shape == (96, 96, 3)
    assert len({load(source, image_size=(20, 30), grey=True).digest for source in sources}) == 1


def test_given_splits_are_kept(files, noise):
    images, labels = noise
    names = np.array(["cat", "dog", "train"])[labels]
    files.folder(images[:24], names[:24], "set/Training")
    files.folder(images[24:33], np.char.upper(names[24:33]), "set/val")
    files.folder(images[33:], names[33:], "set/test")
    dataset = load(files.root / "set")
    assert dataset.class_names == ("cat", "dog", "train")
    assert dataset.summary()["counts"] == {"train": 24, "validation": 9, "test": 3}
    assert {i.tobytes() for i in dataset.test.images} == {i.tobytes() for i in images[33:]}


def test_a_class_may_be_called_train(files, noise, holds):
    names = np.array(["car", "plane", "train"])[noise[1]]
    assert holds(load(files.folder(noise[0], names)), noise[0], names)
    files.folder(noise[0][:2] // 2, ["steam", "diesel"], "images/train")
    with pytest.raises(InputError, match="is a class like car, or the training split"):
        load(files.root / "images")


def test_an_unlabelled_test_folder_is_skipped(files, noise, holds):
    files.folder(*noise, "set/train")
    files.folder(noise[0][:1] // 2, ["test"], "set")
    dataset = load(files.root / "set")
    assert holds(dataset, *noise)
    assert "Skipped the folder test: it is not a split of class folders." in dataset.notes


def test_strays_are_skipped_and_counted(files, noise, holds):
    root = files.folder(*noise)
    for stray in [".DS_Store", "labels.csv", "0/Thumbs.db", "0/._0.png", "1/notes.txt"]:
        (root / stray).write_text("not an image")
    (root / "__MACOSX").mkdir()
    files.folder(noise[0][:1], [".ipynb_checkpoints"], "images/2")
    (root / "1" / "loop").symlink_to(root / "1")
    dataset = load(root)
    assert holds(dataset, *noise)
    assert dataset.notes[0].startswith("Skipped 7 stray files")


def test_the_folder_around_an_unpacked_archive_is_entered(files, noise, holds):
    files.folder(*noise, "outer/inner")
    assert holds(load(files.root / "outer"), *noise)


def test_odd_folder_names_become_text(files, noise):
    names = np.array(["cafe\u0301", os.fsdecode(b"\xff"), "10"])[noise[1]]
    assert load(files.folder(noise[0], names)).class_names == ("10", "\\xff", "caf\u00e9")


@pytest.mark.parametrize("kept", [0, 20, 60])
def test_a_corrupt_image_is_named_and_left_out(files, noise, holds, kept):
    path = files.folder(*noise) / "1" / "4.png"
    path.write_bytes(path.read_bytes()[:kept])
    dataset = load(path.parents[1])
    assert holds(dataset, *(np.delete(each, 4, axis=0) for each in noise))
    assert dataset.notes[0].startswith("Skipped 1 unreadable file: 1/4.png (")


def test_folders_that_are_not_classes_are_refused(files, noise):
    root = files.folder(*noise)
    with pytest.raises(InputError, match="images but no classes"):
        load(root / "0")
    (root / "bird").mkdir()
    with pytest.raises(InputError, match="bird holds no images"):
        load(root)
    with pytest.raises(InputError, match="holds no data set"):
        load(root / "bird")
    with pytest.raises(InputError, match="a single class, 'cat'"):
        load(files.folder(noise[0], ["cat"] * 36, "one"))
    files.folder(noise[0][:4], ["train", "train", "test", "test"], "flat")
    with pytest.raises(InputError, match="train/CLASS/IMAGE"):
        load(files.root / "flat")


def test_limits_are_checked_before_decoding(files, noise, monkeypatch):
    root = files.folder(*noise)
    monkeypatch.setattr(pictures, "read_pixels", lambda *_: pytest.fail("decoded an image"))
    monkeypatch.setattr(limits, "MAX_BYTES", 36 * 64 - 1)
    with pytest.raises(InputError, match="Lower --image-size"):
        load(root)
    (root / "0" / "vast.pgm").write_bytes(b"P5 12000 12000 255 ")
    with pytest.raises(InputError, match=r"vast\.pgm has more than 120 megapixels"):
        load(root)
