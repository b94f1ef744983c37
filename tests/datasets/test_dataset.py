import json
from dataclasses import replace

import numpy as np
import pytest
from click.testing import CliRunner

from mnistsearch.cli import cli
from mnistsearch.core.errors import InputError, MnistsearchError
from mnistsearch.core.metrics import accuracy_interval
from mnistsearch.datasets import Dataset, Split, load


def test_mnist_has_its_fixed_stratified_split(bundled):
    summary = bundled.summary()
    counts = {split: np.array(each) for split, each in summary["class_counts"].items()}
    assert summary["counts"] == {"train": 50_000, "validation": 10_000, "test": 10_000}
    assert counts["test"].tolist() == [980, 1135, 1032, 1010, 982, 892, 958, 1028, 974, 1009]
    assert abs(counts["validation"] - (counts["train"] + counts["validation"]) / 6).max() < 1
    # Published validation figures hold only while this split does.
    assert bundled.digest == "b2c8da2c4d1e5d2f7a65a292f0389d6cc416dd0a0eb140ace02877cd71d0cff2"


def test_the_same_images_give_the_same_arrays_in_every_form(files, digits, holds):
    images, labels = digits
    sources = [
        files.folder(images, labels),
        files.npz(x=images[::-1] / 255, y=labels[::-1]),
        files.csv([*image.ravel(), label] for image, label in zip(images, labels, strict=True)),
        files.idx(images, labels),
    ]
    first, *others = map(load, sources)
    assert holds(first, images, labels)
    for other in others:
        for name, split in first.splits.items():
            assert np.array_equal(split.images, other.splits[name].images)
            assert np.array_equal(split.labels, other.splits[name].labels)
        assert other.digest == first.digest


def test_stored_form_round_trips(files, noise):
    dataset = load(files.npz(x=noise[0], y=np.array(["a\nb", "é", '"'])[noise[1]]))
    restored = Dataset.from_bytes(dataset.to_bytes())
    assert restored.summary() == dataset.summary()
    assert np.array_equal(restored.test.images, dataset.test.images)
    assert restored.train.labels.flags.aligned


FORMAT_1 = (
    b'mnistsearch dataset\n{"version": 1, "name": "tiny", "notes": [], "class_names": ["a", "b"],'
    b' "shape": [1, 2, 1], "counts": [2, 1, 1]}\n' + b"\0\0\0\0\1\0\0\0" * 2 + b"abcdefgh"
)


def test_format_1_opens():
    dataset = Dataset.from_bytes(FORMAT_1)
    assert dataset.train.labels.tolist() == [0, 1]
    assert (dataset.test.images.tobytes(), dataset.test.labels.tolist()) == (b"gh", [1])


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (FORMAT_1.replace(b": 1,", b": 3,"), "format 3"),
        (FORMAT_1[:-1], "damaged"),
        (b"", "damaged"),
    ],
)
def test_unreadable_stored_form_is_refused(data, message):
    with pytest.raises(MnistsearchError, match=message):
        Dataset.from_bytes(data)


def test_digest_follows_content_and_not_the_name():
    dataset = Dataset.from_bytes(FORMAT_1)
    images, labels = dataset.test.images, dataset.test.labels
    assert replace(dataset, name="other", notes=("x",)).digest == dataset.digest
    assert replace(dataset, class_names=("a", "c")).digest != dataset.digest
    assert replace(dataset, test=Split(images + 1, labels)).digest != dataset.digest
    assert replace(dataset, test=Split(images, labels - 1)).digest != dataset.digest


@pytest.mark.parametrize(
    ("accuracy", "count", "interval"),
    [(0.5, 100, (0.4038, 0.5962)), (1.0, 10, (0.7225, 1.0)), (0.0, 10, (0.0, 0.2775))],
)
def test_wilson_interval(accuracy, count, interval):
    assert accuracy_interval(accuracy, count) == pytest.approx(interval, abs=1e-4)


@pytest.mark.parametrize("seed", range(20))
def test_splits_are_stratified_and_keep_identical_images_together(files, holds, seed):
    random = np.random.default_rng(seed)
    labels = np.repeat(np.arange(5), random.integers(3, 80, 5))
    images = random.integers(0, 256, (len(labels), 4, 6), np.uint8)
    copies = np.repeat(np.arange(len(labels)), random.choice([1, 1, 1, 2, 4], len(labels)))
    dataset = load(files.npz(x=images[copies], y=labels[copies]))
    assert holds(dataset, images[copies], labels[copies])
    distinct = [{image.tobytes() for image in split.images} for split in dataset.splits.values()]
    assert sum(map(len, distinct)) == len(images)
    for split in (dataset.validation, dataset.test):
        counts = np.bincount(split.labels, minlength=5)
        assert counts.min() >= 1
        assert abs(counts - np.bincount(labels[copies]) / 6).max() <= 4


def test_a_hundred_classes_of_thirty(files):
    images = np.random.default_rng(0).integers(0, 256, (3000, 8, 8), np.uint8)
    summary = load(files.npz(x=images, y=np.arange(3000) % 100 * 7 - 14)).summary()
    assert summary["class_names"][:5] == ["-14", "-7", "0", "7", "14"]
    assert summary["class_counts"] == {
        "train": [20] * 100,
        "validation": [5] * 100,
        "test": [5] * 100,
    }


def test_a_class_of_one_is_trained_on_and_named(files, noise):
    images, labels = noise
    labels[0] = 9
    summary = load(files.npz(x=images, y=labels)).summary()
    assert summary["class_counts"]["train"][-1] == 1
    assert "The validation split has no image of class '9'." in summary["notes"]


def test_images_in_two_given_splits_stay_in_the_later(files, noise, holds):
    x, y = noise
    path = files.npz(
        x_train=x[:33], y_train=y[:33], x_val=x[30:], y_val=y[30:], x_test=x[30:], y_test=y[30:]
    )
    dataset = load(path)
    assert holds(dataset, x, y)
    assert dataset.summary()["counts"] == {"train": 24, "validation": 6, "test": 6}
    assert "Left 3 images out of the train split for being in the test split too." in dataset.notes


def test_an_image_under_two_labels_is_reported(files, noise):
    images, labels = noise
    images[1] = images[0]
    assert "Found 1 image under more than one label." in load(files.npz(x=images, y=labels)).notes


def test_sets_that_cannot_be_split_are_refused(files, noise):
    x, y = noise
    for arrays, message in [
        ({"x": x, "y": y * 0}, "a single class, '0'"),
        ({"x": x[:3], "y": y[:3]}, "too few different images"),
        ({"x": x, "y": y, "x_test": x, "y_test": y}, "every training image"),
        ({"x": x[3:], "y": y[3:], "x_test": x[:3], "y_test": [0, 1, 5]}, "no training image .*'5'"),
    ]:
        with pytest.raises(InputError, match=message) as caught:
            load(files.npz(**arrays))
        assert "images.npz" in str(caught.value)


def test_show_says_what_was_found(files, noise):
    images, labels = noise
    names = np.where(labels == 0, "\x1b[31mrare", "[b]common")
    path = str(files.npz(x=images, y=names))
    result = CliRunner().invoke(cli, ["dataset", "show", path, "--image-size", "4x6"], color=True)
    assert result.exit_code == 0
    assert "36 grey images of 4x6 in 2 classes" in result.stdout
    assert "commonest class, '[b]common', scores 66.7%" in result.stdout
    assert "The validation split is small" in result.stdout
    assert "\x1b[31m" not in result.stdout
    result = CliRunner().invoke(cli, ["dataset", "show", "--dataset", path, "--format", "json"])
    assert json.loads(result.stdout) == load(path).summary()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["mnsit"], "Did you mean 'mnist'?"),
        (["no/such/folder"], "Check the path."),
        ([""], "there is no data set"),
        (["--image-size", "0"], "from 1 to 512"),
        (["--image-size", "32x9999"], "from 1 to 512"),
    ],
)
def test_show_refuses_wrong_input(arguments, message):
    result = CliRunner().invoke(cli, ["dataset", "show", *arguments])
    assert result.exit_code == 2
    assert message in result.stderr
