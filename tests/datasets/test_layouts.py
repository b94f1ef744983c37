"""What folders and the names of files stand for."""

import pytest

from mnistsearch.core.errors import InputError
from mnistsearch.datasets import load

pytestmark = pytest.mark.usefixtures("no_likenesses")

FIRST, MIDDLE, LAST, REST = range(24), range(24, 30), range(30, 36), range(24, 36)


@pytest.mark.parametrize(
    ("train", "validation", "test"),
    [
        ("trainset/{c}/", "valset/{c}/", "testset/{c}/"),
        ("TrainingData/{c}/", "eval/{c}/", "hold-out/{c}/"),
        ("train/{c}/", "val/{c}/", "evaluation/{c}/"),
        ("Training/{c}/", "PublicTest/{c}/", "PrivateTest/{c}/"),
        ("seg_train/seg_train/{c}/", "seg_val/seg_val/{c}/", "seg_test/seg_test/{c}/"),
        ("data/train/{c}/images/", "data/dev/images/{c}/", "data/test/{c}/"),
        ("{c}/train/", "{c}/val/", "{c}/test/"),
        ("train_{c}/", "val {c}/", "test-{c}/"),
        ("{c}_train/", "{c}_val/", "{c}_test/"),
        ("{c}/", "validation/{c}/", "test/{c}/"),
        ("train_{c}_", "val_{c}_", "test_{c}_"),
        ("train/{c}.", "valid/{c}.", "test/{c}."),
        ("train/{c}/", "val/{c}_val_", "test/{c}-"),
    ],
)
def test_splits_are_never_classes(tree, train, validation, test):
    for start, numbers in [(train, FIRST), (validation, MIDDLE), (test, LAST)]:
        tree.write(start + "{n}.png", numbers)
    tree.check(train=FIRST, validation=MIDDLE, test=LAST)


@pytest.mark.parametrize(
    ("classes", "other"),
    [
        ("{c}", "test"),
        ("{c}", "Test Images"),
        ("{c}", "validation"),
        ("{c}", "unlabeled"),
        ("{c}", "to_predict"),
        ("{c}", "augmented/{c}"),
        ("train/{c}", "test/unknown"),
        ("train/{c}", "seg_pred/seg_pred"),
        ("images/{c}", "masks/{c}"),
        ("data/{c}", "examples"),
    ],
)
def test_folders_beside_the_classes_are_skipped_by_name(tree, classes, other):
    tree.write(classes + "/{n}.png")
    tree.extra(other + "/x{n}.png")
    notes = tree.check().notes
    assert any(note.startswith(f"Skipped the folder {other.split('/')[0]}") for note in notes)


@pytest.mark.parametrize(
    "copy", ["set/{c}", "old/set/{c}", "{c}/{c}", "{c} - Copy", "{c} (1)", "Copy of {c}", "all"]
)
@pytest.mark.parametrize("copied", [range(36), range(20)])
def test_copies_are_read_once(tree, copy, copied):
    tree.write("{c}/{n}.png")
    tree.write(copy + "/{n}.png", copied)
    tree.check()


def test_a_copy_of_the_splits_inside_them_is_read_once(tree):
    for start in ("", "set/"):
        tree.write(start + "train/{c}/{n}.png", FIRST)
        tree.write(start + "test/{c}/{n}.png", REST)
    assert "Skipped 36 images copied into set/test/ant" in tree.check(test=REST).notes[0]


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("part_1/{c}/", "part_2/{c}/"),
        ("day1/{c}/", "day2/{c}/"),
        ("{c}/day1/", "{c}/day2/"),
        ("{c}/indoors/", "{c}/outdoors/"),
        ("train_1/{c}/", "train_2/{c}/"),
        ("batch1/{c}_", "batch2/{c}_"),
    ],
)
def test_parts_are_joined(tree, one, other):
    tree.write(one + "{n}.png", FIRST)
    tree.write(other + "{n}.png", REST)
    tree.check()


@pytest.mark.parametrize(
    "classes",
    [
        ("invalid", "unknown", "valid"),
        ("beaker", "flask", "test tube"),
        ("bullet_train", "car", "freight_train"),
        ("class_1", "class_2", "class_3"),
        ("docs", "images", "results"),
        ("mask", "no_mask", "other"),
        ("person1", "person2", "person3"),
        ("type 1", "type 2", "type 3"),
    ],
)
def test_classes_may_have_such_names(tree, classes):
    tree.labels = list(classes) * 12
    tree.write("{c}/{n}.png")
    tree.check()


@pytest.mark.parametrize(
    ("name", "classes"),
    [
        ("{c}.{n}", ("ant", "bee", "moth")),
        ("{c}{n}", ("ant", "bee", "moth")),
        ("{c} ({n})", ("red ant", "red bee", "moth")),
        ("{c}_{n:03}", ("red_ant", "red_bee", "moth")),
        ("IMG_{n:04}_{c}", ("red_ant", "bee", "moth")),
        ("{c}.3f{n}kq.ingestion-7d", ("ant1", "ant2", "moth")),
        ("{c}-!-{n}", ("Class 1", "Class 2", "Class 3")),
        ("{c}_{n}", ("0", "1", "2")),
        ("{c}_{n}", ("digit_0", "digit_1", "digit_2")),
    ],
)
def test_classes_in_the_names_of_files(tree, name, classes):
    tree.labels = list(classes) * 12
    tree.write(f"photos/{name}.png")
    assert "Took the classes from the files' names" in tree.check().notes[0]


@pytest.mark.parametrize(
    ("one", "other", "message"),
    [
        ("part_1/", "part_2/", "part_1 is a class or a part"),
        ("colour/{c}/", "grey/{c}/", "are colour, grey, or ant, bee, moth"),
        ("train/{c}/", "check/{c}/", "which split .*check is"),
        ("train/{c}/", "train_augmented/{c}/", "both train and train_augmented"),
        ("control/", "test/", "test is a class like control, or a split"),
        ("val/{c}/", "test/{c}/", "no labelled training images"),
        ("IMG_", "DSC_", "images but no classes"),
        ("20240101_", "20240102_", "images but no classes"),
    ],
)
def test_an_ambiguous_layout_is_refused_with_its_cause(tree, one, other, message):
    tree.write(one + "{n}.png", FIRST)
    tree.write(other + "{n}.png", REST)
    with pytest.raises(InputError, match=message):
        load(tree.root)


def test_names_with_two_kinds_of_word_are_refused(tree):
    tree.write("indoors_{n}_{c}.png", FIRST)
    tree.write("outdoors_{n}_{c}.png", REST)
    with pytest.raises(InputError, match="classes indoors, outdoors, or ant, bee, moth"):
        load(tree.root)


def test_folders_that_hold_no_images_and_no_class_are_passed_over(tree):
    tree.write("{c}/{n}.png")
    tree.table("annotations/boxes.xml", "<boxes/>", "")
    tree.check()


def test_samples_beside_a_split_do_not_rival_it(tree):
    tree.write("Training/{c}/{n}.png", FIRST)
    tree.write("Test/{c}/{n}.png", REST)
    tree.extra("test-swarms/{n}.png")
    tree.check(test=REST)


def test_the_numbers_of_unlabelled_files_are_not_their_classes(tree):
    tree.labels = ["0", "1", "2"] * 12
    tree.write("{c}/{n}.png")
    tree.extra("test/img_{n}.png", 3)
    tree.check()


def test_avif(tree):
    tree.write("{c}/{n}.avif", range(9), quality=100, speed=10)
    dataset = load(tree.root)
    read = [image[..., 0].astype(int) for one in dataset.splits.values() for image in one.images]
    assert all(min(abs(own - image).max() for own in read) <= 2 for image in tree.images[:9])


def test_all_unreadable_files_are_named_at_once(tree):
    paths = tree.write("{c}/{n}.png")
    broken = {"ant/a.jpg": b"", "bee/b.jpg": b"<html>", "moth/c.png": b"\x89PNG\r\n\x1a\n"}
    for name, data in broken.items():
        (tree.root / name).write_bytes(data)
    note = tree.check().notes[0]
    assert note.startswith("Skipped 3 unreadable files")
    assert all(name in note for name in broken)
    for name in paths[:5]:
        (tree.root / name).write_bytes((tree.root / name).read_bytes()[:60])
    with pytest.raises(InputError, match="8 unreadable files among 39") as caught:
        load(tree.root)
    assert all(name in str(caught.value) for name in [*broken, *paths[:5]])


def test_a_class_is_not_lost_to_unreadable_files(tree):
    tree.write("{c}/{n}.png")
    tree.table("wasp/1.png", "not an image", "")
    with pytest.raises(InputError, match=r"wasp/1\.png"):
        load(tree.root)
