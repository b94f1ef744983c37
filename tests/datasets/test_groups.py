"""Near-duplicates, named groups, and the splits and folds that keep them whole."""

import io
import re

import numpy as np
import pytest
from PIL import Image

from mnistsearch.core.errors import InputError
from mnistsearch.core.metrics import accuracy_interval, grouped_interval
from mnistsearch.datasets import Dataset, load, neighbours
from mnistsearch.datasets.folds import Folds


def videos(scenes, frames, seed=0):
    """Shaky, noisy frames of random scenes, shuffled, and each one's scene."""
    rng, images = np.random.default_rng(seed), []
    for _ in range(scenes):
        coarse = Image.fromarray(rng.integers(0, 256, (6, 6), "uint8"))
        view = np.asarray(coarse.resize((30, 30), Image.BICUBIC))
        for down, across in rng.integers(2, 5, (frames, 2)):
            frame = view[down : down + 24, across : across + 24] * rng.uniform(0.7, 1)
            images.append(rng.normal(frame, 3).clip(0, 255).astype("uint8"))
    order = rng.permutation(len(images))
    return np.stack(images)[order], order // frames


def sides(dataset, images, origins):
    """The origins of each split's images."""
    known = {image.tobytes(): origin for image, origin in zip(images, origins, strict=True)}
    return [{known[image.tobytes()] for image in split.images} for split in dataset.splits.values()]


@pytest.mark.parametrize(("scenes", "frames"), [(60, 5), (36, 30), (12, 150)])
def test_each_video_stays_on_one_side(scenes, frames):
    images, scene = videos(scenes, frames)
    dataset = load((images, scene % 3))
    assert sum(map(len, sides(dataset, images, scene))) == scenes
    assert len(dataset.train) >= len(images) / 2
    assert all(set(split.labels) == {0, 1, 2} for split in dataset.splits.values())
    assert any("near-duplicates" in note for note in dataset.notes)
    assert dataset.validation.effective_count("accuracy") <= scenes / 4
    assert load((images[::-1], scene[::-1] % 3)).digest == dataset.digest
    stored = Dataset.from_bytes(dataset.to_bytes(), dataset.digest)
    assert np.array_equal(stored.test.groups, dataset.test.groups)


def test_shifted_relit_and_recompressed_copies_stay_with_their_originals(bundled):
    rng, origins, images = np.random.default_rng(0), np.r_[:1500, :150], []
    for place, origin in enumerate(origins):
        image = bundled.train.images[origin, ..., 0]
        if place != origin:
            moved = np.roll(image, rng.integers(-2, 3, 2), (0, 1)) * 0.7 + 30
            Image.fromarray(moved.astype("uint8")).save(file := io.BytesIO(), "jpeg", quality=60)
            image = np.asarray(Image.open(file))
        images.append(image)
    dataset = load((np.stack(images), bundled.train.labels[origins]))
    assert sum(map(len, sides(dataset, images, origins))) <= 1502  # about 1,575 by chance


@pytest.mark.parametrize("classes", [2, 10])
def test_handwriting_is_not_chained(bundled, classes):
    dataset = load((bundled.train.images[:6000], bundled.train.labels[:6000] % classes))
    assert dataset.summary()["counts"] == {"train": 4000, "validation": 1000, "test": 1000}
    assert dataset.train.effective_count("accuracy") > 3900


def test_a_class_of_one_scene_is_split_with_a_warning():
    images, scene = videos(3, 60)
    dataset = load((images, scene))
    assert len(dataset.validation) == 30
    assert any("so few scenes" in note for note in dataset.notes)


def test_a_given_split_that_leaks_is_measured():
    images, scene = videos(36, 10)
    test = (scene >= 30) | ((scene < 12) & (np.arange(360) % 2 == 0))
    dataset = load(((images[~test], scene[~test] % 3), (images[test], scene[test] % 3)))
    [(sure, total)] = re.findall(r"test split leaks: (\d+) of its (\d+)", " ".join(dataset.notes))
    assert 0.8 <= int(sure) / (test & (scene < 12)).sum() <= 1 and int(total) == test.sum()
    clean = load(
        ((images[scene < 30], scene[scene < 30] % 3), (images[scene >= 30], scene[scene >= 30] % 3))
    )
    assert "leaks" not in " ".join(clean.notes)


def test_a_given_test_split_has_no_say_in_the_others():
    (images, scene), (others, _) = videos(24, 8), videos(6, 8, seed=1)
    near = np.roll(images[:48], 1, axis=1)
    one, other = (load(((images, scene % 3), (x, scene[:48] % 3))) for x in (others, near))
    assert np.array_equal(one.validation.images, other.validation.images)


@pytest.mark.parametrize("seed", range(5))
def test_a_patient_stays_in_one_split_and_one_fold(seed):
    rng = np.random.default_rng(seed)
    images = rng.integers(0, 256, (600, 8, 8), "uint8")
    patients, labels = rng.integers(0, 30, 600), rng.integers(0, 3, 600)
    dataset = load({"x": images, "y": labels, "patient": patients}, group="patient")
    assert sum(map(len, sides(dataset, images, patients))) == 30
    assert all(75 <= len(split) <= 125 for split in (dataset.validation, dataset.test))
    folds = Folds.of(dataset, 5)
    parts = [sides(folds.validating_on(fold), images, patients)[:2] for fold in range(5)]
    assert all(train.isdisjoint(held) for train, held in parts)
    assert sum(len(held) for _, held in parts) == 30 - len(sides(dataset, images, patients)[2])
    with pytest.raises(InputError, match="Lower --folds"):
        Folds.of(dataset, 40)


def test_trees_find_the_neighbours_of_a_large_set(monkeypatch):
    monkeypatch.setattr(neighbours, "LEAF", 512)
    rng = np.random.default_rng(0)
    vectors = rng.normal(np.tile(rng.normal(size=(1000, 32)), (2, 1)), 0.05).astype("float32")
    places, apart = neighbours.nearest(vectors, 4)
    assert np.mean(places[:, 0] == (np.arange(2000) + 1000) % 2000) > 0.98
    assert np.allclose(apart, ((vectors[:, None] - vectors[places]) ** 2).sum(-1), 1e-2, 1e-3)
    assert all(len(set(row)) == 4 for row in places.tolist())


def test_an_interval_counts_groups_that_are_right_or_wrong_together():
    alone = grouped_interval([1] * 800 + [0] * 200, [1] * 1000, 1000)
    assert alone == pytest.approx(accuracy_interval(0.8, 999))
    together = grouped_interval([50] * 16 + [0] * 4, [50] * 20, 1000)
    assert together == pytest.approx(accuracy_interval(0.8, 19))
    assert grouped_interval([50] * 20, [50] * 20, 1000) == accuracy_interval(1.0, 20)
