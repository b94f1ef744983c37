"""The generated camera code against `prepare_image`, compiled with sanitizers."""

import numpy as np
import pytest
from camera import encoded, on_core, through_camera
from PIL import Image

from mnistsearch.datasets import prepare_image
from mnistsearch.export import c_source, camera, confidence, flatbuffer, unknown
from mnistsearch.export.litert import Runner
from mnistsearch.export.lowering import lower
from mnistsearch.export.quantising import quantise

STRICT = [
    *("gcc", "-std=c99", "-Wall", "-Wextra", "-pedantic", "-Werror"),
    *("-fsanitize=address,undefined", "-fno-sanitize-recover=all"),
]


@pytest.fixture(autouse=True)
def compiler(require):
    require("gcc")


def preparation_of(height, width, channels, background=None, ink=None, **more):
    return dict(
        height=height, width=width, channels=channels, background=background, ink=ink, **more
    )


def picture(rng, height, width):
    """Paper of any shade, with a blot of any colour, and some noise."""
    paper, ink = rng.uniform(0, 255) + rng.normal(0, 8, 3), rng.uniform(0, 255, 3)
    pixels = np.full((height, width, 3), paper)
    pixels[height // 3 : height // 3 * 2, width // 4 : width // 2] += (ink - paper) * rng.random()
    return (pixels + rng.normal(0, rng.choice([2, 60]), pixels.shape)).clip(0, 255).astype(np.uint8)


@pytest.mark.parametrize(
    "preparation",
    [preparation_of(12, 10, 3), preparation_of(9, 14, 1, 0, 255), preparation_of(8, 6, 3, 230, 40)],
    ids=["photos", "light on dark", "dark on light"],
)
def test_every_format_and_size_gives_the_bytes_of_predict(preparation):
    rng = np.random.default_rng(0)
    height, width = preparation["height"], preparation["width"]
    sizes = [(1, 6), (240, 320), (40, 5000), (900, 460), (height, 3 * width)]
    sizes += [(height * times, width * times) for times in (1, 2, 6)]
    # Pillow shortens the columns of a much taller frame first, which rounds differently.
    drawn = rng.integers(1, 50, (160, 2)).tolist()
    sizes += [(y, x) for y, x in drawn if y - height <= 2 * max(0, x - width)]
    forms, frames, expected = list(camera.formats(preparation)), [], []
    for place, (rows, columns) in enumerate(sizes):
        form = forms[place % len(forms)]
        frame, held = encoded(picture(rng, rows, columns + columns % 2 * ("YUV" in form)), form)
        if "YUV" in form and preparation["channels"] == 1:
            held = frame[..., int("SWAPPED" in form)]
        frames.append((form, frame))
        expected.append(prepare_image(Image.fromarray(held), preparation))
    found = through_camera(preparation, frames, build=STRICT)
    np.testing.assert_array_equal(found["image"], [pixels for pixels, _ in expected])
    inverted = [any("Inverted" in note for note in notes) for _, notes in expected]
    assert list(found["passes"] - 1) == inverted
    assert (sum(inverted) > 10) == (preparation["background"] is not None)


@pytest.mark.parametrize(
    ("black", "white"), [([-100.0], [110.0]), ([0.0, -90.5], [1023.0, 20.25])], ids=["one", "two"]
)
def test_readings_take_the_stored_scale(black, white):
    rng = np.random.default_rng(0)
    preparation = preparation_of(6, 5, len(black), encoding={"black": black, "white": white})
    readings = rng.uniform(black, white, (13, 17, len(black))) * 1.15
    frames = [(kind.upper(), readings.astype(kind)) for kind in ("int8", "uint16", "int16")]
    readings[3, 4], readings[5, 6], readings[7, 8] = np.nan, np.inf, -np.inf
    frames.append(("FLOAT", readings.astype(np.float32)))
    expected = [prepare_image(frame, preparation)[0] for _, frame in frames]
    found = through_camera(preparation, frames, build=STRICT)
    np.testing.assert_array_equal(found["image"], expected)
    header = camera.files(preparation, "model", runs=False)["model_camera.h"]
    assert ("#define MODEL_PIXEL_BLACK (-100.0)" in header) == (len(black) == 1)


def page(rng, digit):
    """A digit in blue ink, at any place and size on a page that is lit from one side."""
    side = rng.integers(30, 100)
    ink = np.zeros((120, 160, 1))
    top, left = rng.integers(np.subtract(ink.shape[:2], side))
    enlarged = Image.fromarray(digit[..., 0]).resize((side, side), Image.Resampling.BICUBIC)
    ink[top : top + side, left : left + side, 0] = np.asarray(enlarged) / 255
    light = np.linspace(*rng.uniform(170, 240, 2), 160)[:, None]
    return (light * (1 - ink * (0.8, 0.8, 0.4)) + rng.normal(0, 2, (120, 160, 3))).astype(np.uint8)


def test_a_frame_gets_the_answer_of_predict(digits, trained, best_shape):
    rng, preparation = np.random.default_rng(0), digits.preparation
    network = quantise(lower(trained.model), digits.train.images[:300])
    runner = Runner(tflite := flatbuffer.write(network), reference=True)
    fitted = confidence.fit(digits, Runner(tflite).logits, network.ops[-1].coding)
    sources = c_source.model_files(tflite, best_shape, digits.class_names, "model")
    sources |= camera.files(preparation, "model", runs=True)
    sources["model_unknown.h"] = confidence.files(fitted, "model", "c")["model_unknown.h"].decode()

    images = digits.validation.images[:40]
    pages = [encoded(page(rng, image), "RGB565_SWAPPED") for image in images[:30]]
    blank, noise = np.full((60, 80), 200, np.uint8), rng.integers(0, 256, (28, 28), np.uint8)
    frames = [("RGB565_SWAPPED", frame) for frame, _ in pages]
    frames += [("GREY", x) for x in (*images[30:35], *(255 - images[35:]), blank, noise)]
    frames += [
        ("GREY", picture(rng, *size)[..., 0].copy()) for size in rng.integers(1, 60, (40, 2))
    ]
    found = through_camera(preparation, frames, sources, STRICT)

    logits = runner.logits(found["image"])
    np.testing.assert_array_equal(found["answer"], logits.argmax(axis=1))
    np.testing.assert_array_equal(
        found["unknown"], unknown.is_unknown(fitted, found["image"], logits)
    )
    assert found["passes"].max() <= camera.figures(preparation)["passes"]
    prepared = np.array([prepare_image(held, preparation)[0] for _, held in pages])
    assert np.sum(found["answer"][:30] == runner.logits(prepared).argmax(axis=1)) >= 28
    np.testing.assert_array_equal(found["image"][30:40], images[30:])
    assert list(found["passes"][30:40]) == [1] * 10
    assert list(found["unknown"][40:42]) == [1, 1]


def test_frames_that_cannot_be_read_are_refused():
    frames = [("YUV422", np.zeros((4, 5, 2), np.uint8)), ("GREY", np.zeros((1, 8193), np.uint8))]
    assert not through_camera(preparation_of(28, 28, 1), frames, build=["gcc"])["passes"].any()


def test_a_cortex_m0_gives_the_hosts_image_in_the_ram_shown(digits, require):
    require("arm-none-eabi-gcc")
    frame, _ = encoded(page(np.random.default_rng(0), digits.train.images[0])[::2, ::2], "RGB565")
    (expected,) = through_camera(digits.preparation, [("RGB565", frame)], build=["gcc"])["image"]
    _, ram, run = on_core(digits.preparation, "RGB565", frame, "m0", count=False)
    assert run.scores.tobytes() == expected.tobytes()
    assert 0 <= camera.figures(digits.preparation)["ram_bytes"] - ram < 200
