import json

import numpy as np
import pytest
from PIL import Image

from mnistsearch.core.errors import InputError
from mnistsearch.datasets import load, prepare_image

FIRST_VERSION = {
    "version": 1,
    "height": 28,
    "width": 28,
    "channels": 1,
    "background": 0,
    "ink": 255,
}


@pytest.fixture
def prepare(tmp_path):
    def run(pixels, preparation):
        Image.fromarray(pixels).save(tmp_path / "one.png")
        return prepare_image(tmp_path / "one.png", json.loads(json.dumps(preparation)))

    return run


@pytest.mark.parametrize("grey", [False, True])
def test_a_file_is_prepared_as_training_had_it(files, grey):
    random = np.random.default_rng(0)
    shapes = [(300, 200, 3), (30, 50, 4), (17, 17), (20, 20, 3)]
    images = [random.integers(0, 256, shape, np.uint8) for shape in shapes * 2]
    files.folder([image for image in images if image.shape[-1] != 4], ["a"] * 6, suffix=".jpg")
    root = files.folder(images, ["b"] * 8)
    dataset = load(root, image_size="12x16", grey=grey)
    prepared = [prepare_image(path, dataset.preparation)[0] for path in root.glob("*/*")]
    loaded = [image for split in dataset.splits.values() for image in split.images]
    assert sorted(map(np.ndarray.tobytes, prepared)) == sorted(map(np.ndarray.tobytes, loaded))
    assert {image.shape for image in prepared} == {dataset.task.shape}


def test_dark_ink_on_white_is_inverted_for_mnist(bundled, digits, prepare):
    for image in digits[0][:40]:
        same, notes = prepare(image, bundled.preparation)
        assert np.array_equal(same[..., 0], image)
        assert notes == []
        inverted, notes = prepare(255 - image, bundled.preparation)
        assert np.array_equal(inverted[..., 0], image)
        assert notes == [
            "Inverted: it is dark on light, and the training images are light on dark."
        ]


@pytest.mark.parametrize(("paper", "ink"), [(190, 70), (120, 20), (255, 170)])
def test_a_dull_photo_gets_the_training_contrast(bundled, digits, prepare, paper, ink):
    image = digits[0][0]
    photo = np.rint(paper + (ink - paper) * (image / 255)).astype(np.uint8)
    pixels, notes = prepare(np.dstack([photo] * 3), bundled.preparation)
    assert abs(pixels[..., 0].astype(int) - image).max() <= 4
    assert [note.split()[0] for note in notes] == ["Inverted:", "Stretched"]


def test_light_ink_is_inverted_for_a_model_of_paper(files, digits, prepare):
    images, labels = digits
    preparation = load(files.npz(x=255 - images, y=labels)).preparation
    pixels, notes = prepare(images[0], preparation)
    assert np.array_equal(pixels[..., 0], 255 - images[0])
    assert "it is light on dark" in notes[0]


def test_subjects_that_touch_the_border_still_share_a_background(files, digits):
    images, labels = digits[0].copy(), digits[1]
    images[:24] = np.maximum(images[:24], np.arange(28) * 4)
    assert load(files.npz(x=images, y=labels)).preparation["background"] == 0


def test_inverting_keeps_the_hue(files, digits, prepare):
    images, labels = digits
    red_on_black = np.stack([images, images * 0, images * 0], axis=3)
    preparation = load(files.npz(x=red_on_black, y=labels)).preparation
    red_on_white = np.dstack([images[0] * 0 + 255, 255 - images[0], 255 - images[0]])
    assert np.array_equal(prepare(red_on_white, preparation)[0], red_on_black[0])


def test_another_background_is_reported(digits, prepare):
    image = digits[0][0] // 2 + 100
    pixels, notes = prepare(image, FIRST_VERSION)
    assert np.array_equal(pixels[..., 0], image)
    assert "the answer may be wrong" in notes[0]


def test_nothing_is_inverted_without_a_shared_background(files, digits, noise, prepare):
    mixed = np.concatenate([digits[0][:90], 255 - digits[0][90:]]), digits[1]
    for images, labels in (noise, mixed):
        pixels, notes = prepare(255 - images[0], load(files.npz(x=images, y=labels)).preparation)
        assert np.array_equal(pixels[..., 0], 255 - images[0])
        assert notes == []


def test_unusable_input_is_refused(bundled, tmp_path):
    with pytest.raises(InputError, match=r"cannot read .*gone\.png"):
        prepare_image(tmp_path / "gone.png", bundled.preparation)
    with pytest.raises(InputError, match="format 3"):
        prepare_image(tmp_path / "gone.png", {**bundled.preparation, "version": 3})
