"""Each kind of augmentation does what its key of the recipe says."""

import numpy as np
import pytest

from mnistsearch.datasets.dataset import Split
from mnistsearch.training import runtime
from searchspace import Recipe

runtime.start()

from mnistsearch.training.batches import PIVOT, Batches, Draw  # noqa: E402

STEPS, BATCH = 40, 64
ROWS = np.tile(np.arange(BATCH, dtype="int32"), (STEPS, 1, 1))
#: Dim enough that no change of light is clipped.
IMAGE = np.random.default_rng(0).integers(70, 130, (8, 8, 3), "uint8")
PIXELS = IMAGE / 255


def copies_of(image):
    return Batches(Split(np.repeat(image[None], BATCH, 0), np.zeros(BATCH, "int32")), BATCH)


SQUARE = copies_of(IMAGE)


def augmented(batches=SQUARE, **keys):
    """Many changed copies of one image, as (count, height, width, channels)."""
    draw = batches.augmented(ROWS, [Recipe(**keys)], [np.random.default_rng(0)])
    images = np.asarray(batches.pixels(draw))[:, 0].transpose(0, 4, 2, 3, 1)
    return images.reshape(-1, *batches.shape)


def shares(images, forms):
    """How often each form occurs. Every image has to be one of them."""
    same = np.array([np.abs(images - form).max(axis=(1, 2, 3)) < 1e-5 for form in forms])
    assert same.any(axis=0).all()
    return same.mean(axis=1)


def test_warps_move_pixels_as_their_matrices_say():
    warps = np.zeros((STEPS, 1, 4, 2, 6), "float32")
    warps[:, :, :2, :, :3] = [[1, 0, 0], [0, 1, 0.5]]
    warps[:, :, 2:, :, :3] = [[0, 1, 0], [1, 0, 0]]
    images = np.asarray(SQUARE.pixels(Draw(ROWS, warps)))[0, 0].transpose(3, 1, 2, 0)
    np.testing.assert_allclose(images[31, :, :-1], (PIXELS[:, :-1] + PIXELS[:, 1:]) / 2, atol=1e-6)
    np.testing.assert_allclose(images[32], PIXELS.swapaxes(0, 1), atol=1e-6)


def test_bends_stay_within_their_size_and_spare_the_plain_share():
    ramp = np.broadcast_to(np.arange(0, 224, 8, "uint8")[:, None, None], (28, 28, 1))
    bent = augmented(copies_of(ramp), bend=1, plain=0.5)
    moved = np.abs(bent * 255 - ramp).max(axis=(1, 2, 3)) / 8
    assert 1.5 < moved.max() <= 3 and 0.4 < np.mean(moved < 0.01) < 0.6


@pytest.mark.parametrize(
    ("flip", "axes"), [("horizontal", [1]), ("vertical", [0]), ("both", [0, 1, (0, 1)])]
)
def test_flips_mirror_half_of_the_images(flip, axes):
    forms = [PIXELS, *(np.flip(PIXELS, axis) for axis in axes)]
    assert shares(augmented(flip=flip), forms) == pytest.approx(1 / len(forms), abs=0.1)


def test_quarter_turns_turn_squares_four_ways_and_other_images_two():
    forms = [np.rot90(PIXELS, turns) for turns in range(4)]
    assert shares(augmented(quarter_turns=True), forms) == pytest.approx(1 / 4, abs=0.1)
    turned = augmented(copies_of(IMAGE[:5]), quarter_turns=True)
    assert shares(turned, [PIXELS[:5], np.rot90(PIXELS[:5], 2)]) == pytest.approx(1 / 2, abs=0.1)


@pytest.mark.parametrize(("key", "still"), [("brightness", 0), ("contrast", PIVOT)])
def test_light_scales_each_image_about_one_level(key, still):
    before, after = (
        PIXELS.ravel() - still,
        augmented(**{key: 0.4}).reshape(STEPS * BATCH, -1) - still,
    )
    factors = after @ before / (before @ before)
    np.testing.assert_allclose(after, factors[:, None] * before, atol=1e-5)
    assert np.log([factors.min(), factors.max()]) == pytest.approx([-0.4, 0.4], abs=0.01)


def test_colour_changes_saturation_and_tint_and_leaves_grey_images_alone():
    image = IMAGE.copy()
    image[0, 0], image[0, 1] = (100, 100, 100), (120, 100, 80)
    changed = augmented(copies_of(image), colour=0.4) * 255
    tints = changed[:, 0, 0] / 100
    saturations = (changed[:, 0, 1, 0] / tints[:, 0] - 100) / 20
    assert [tints.min(), tints.max()] == pytest.approx([0.9, 1.1], abs=0.01)
    assert [saturations.min(), saturations.max()] == pytest.approx([0.6, 1.4], abs=0.01)
    assert shares(augmented(copies_of(IMAGE[..., :1]), colour=0.4), [PIXELS[..., :1]]) == [1]


def test_cutout_paints_one_square_grey_but_for_the_plain_share():
    images = augmented(cutout=0.5, plain=0.25)
    painted = (images == 0.5).all(axis=-1)
    np.testing.assert_allclose(images, np.where(painted[..., None], 0.5, PIXELS), atol=1e-6)
    heights, widths = (painted.any(axis=axis).sum(axis=1) for axis in (2, 1))
    assert (painted.sum(axis=(1, 2)) == heights * widths).all()
    assert heights.max() == widths.max() == 4
    assert np.mean(heights == 0) == pytest.approx(0.25, abs=0.03)


def test_a_member_without_augmentation_sees_the_images_as_they_are():
    recipes, rngs = [Recipe(turn=20, cutout=0.3), Recipe()], map(np.random.default_rng, (0, 1))
    rows = ROWS.repeat(2, axis=1)
    changed = np.asarray(SQUARE.pixels(SQUARE.augmented(rows, recipes, list(rngs))))
    plain = np.asarray(SQUARE.pixels(Draw(rows)))
    assert np.array_equal(changed[:, 1], plain[:, 1])
    assert not np.allclose(changed[:, 0], plain[:, 0])
