import runpy
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageDraw

from mnistsearch.datasets import prepare_image
from mnistsearch.datasets.preparation import preparation_for

PHOTOS = runpy.run_path(Path(__file__).parents[2] / "benchmarks/photos.py")


def likeness(first, second):
    return np.corrcoef(first.ravel(), second.ravel())[0, 1]


def discs(radii, centres):
    y, x = np.mgrid[:24, :32] + 0.5
    inside = [np.hypot(y - a, x - b) < r for r, (a, b) in zip(radii, centres, strict=True)]
    return np.where(np.array(inside)[..., None], (200, 40, 40), 240).astype(np.uint8)


def test_mnists_frame_is_the_one_that_its_makers_describe(bundled):
    frame = bundled.preparation["frame"]
    assert (round(28 * frame["extent"]), frame["by"]) == (20, "mass")
    assert frame["centre"] == pytest.approx([14.5 / 28] * 2, abs=0.005)


def test_where_size_or_place_may_be_the_class_nothing_is_framed():
    assert preparation_for(discs([8] * 20, [(12, 16)] * 20))["frame"]["stroke"] is None
    assert "frame" not in preparation_for(discs([5, 8] * 10, [(12, 16)] * 20))
    assert "frame" not in preparation_for(discs([5] * 20, [(12, 10), (12, 22)] * 10))


def test_where_the_light_varies_in_training_it_is_not_evened_out():
    dimmed = discs([8] * 21, [(12, 16)] * 21) - np.uint8([0, 20, 40] * 7).reshape(-1, 1, 1, 1)
    assert preparation_for(dimmed)["background"] == 220
    assert "frame" not in preparation_for(dimmed)


def test_a_solid_subject_keeps_its_colour_and_its_shape():
    usual = discs([8] * 20, [(12, 16)] * 20)
    page = Image.new("RGB", (150, 200), (200, 200, 200))
    ImageDraw.Draw(page).circle((100, 50), 20, (170, 30, 30))
    pixels, _ = prepare_image(page, preparation_for(usual))
    assert likeness(pixels, usual[0]) > 0.97
    assert abs(pixels[12, 16] - usual[0, 12, 16].astype(int)).max() < 20


@pytest.mark.parametrize("troubles", [[], *([each] for each in PHOTOS["TROUBLES"])], ids=str)
def test_a_photo_becomes_the_digit_that_was_laid_on_it(bundled, troubles):
    random = np.random.default_rng(0)
    for digit in bundled.validation.images[:2, ..., 0]:
        photo = PHOTOS["photo"](Image.fromarray(digit), random, troubles, (320, 240))
        pixels, notes = prepare_image(photo, bundled.preparation)
        assert likeness(pixels, digit) > 0.85
        assert [note.split()[0] for note in notes] == ["Cropped", "Inverted:"]


@pytest.mark.parametrize(("paper", "ink"), [("white", "navy"), ("darkgreen", "white")])
def test_a_thin_pen_is_thickened_and_a_loose_stroke_is_kept(bundled, paper, ink):
    def seven(pen):
        page = Image.new("RGB", (400, 300), paper)
        ImageDraw.Draw(page).line((200, 60, 300, 60), ink, pen)
        ImageDraw.Draw(page).line((300, 85, 240, 240), ink, pen)
        ImageDraw.Draw(page).circle((60, 200), 3, ink)
        return prepare_image(page, bundled.preparation)[0]

    thin, thick = seven(1), seven(22)
    assert likeness(thin, thick) > 0.85
    assert 0.8 < thin.sum() / thick.sum() < 1.25


def test_a_shifted_or_tightly_cropped_digit_is_put_back(bundled):
    for digit in bundled.validation.images[:10, ..., 0]:
        image = Image.fromarray(digit)
        for moved in np.roll(digit, -3, axis=1), image.crop(image.getbbox()):
            assert likeness(prepare_image(moved, bundled.preparation)[0], digit) > 0.85


@pytest.mark.parametrize("shape", [(1, 1), (2, 2), (1, 900), (28, 28), (200, 150)])
def test_blanks_and_noise_have_no_subject(bundled, shape):
    random = np.random.default_rng(0)
    for spread in 0, 5, 100:
        picture = random.normal(200, spread, shape).clip(0, 255).astype(np.uint8)
        assert prepare_image(picture, bundled.preparation)[1][-1].startswith("Not framed")
