"""One pixel scale and one background for a data set, and for the images that come later."""

import json
import struct
import zlib

import numpy as np
import pytest
from PIL import Image

from mnistsearch.core.errors import InputError
from mnistsearch.datasets import Dataset, load
from mnistsearch.datasets.images import Size, read_pixels
from mnistsearch.datasets.loading import read_labelled
from mnistsearch.datasets.scales import settle_scale

pytestmark = pytest.mark.usefixtures("no_likenesses")

SENSORS = {
    "ten bits": lambda x: x.astype(np.uint16) * 4,
    "twelve bits": lambda x: x.astype(np.uint16) * 16,
    "hundredths of a kelvin": lambda x: 29_500 + 2 * x.astype(np.uint16),
    "degrees": lambda x: np.float32(20 + x / 51),
    "decibels": lambda x: x * (80 / 255) - 80,
    "signed bytes": lambda x: (x.astype(int) - 128).astype(np.int8),
    "signed words": lambda x: (x.astype(np.int16) - 128) * 20,
    "standardised": lambda x: np.float32((x - 33.3) / 78.6),
    "microvolts": lambda x: np.float32(x * 1e-7),
    "pascals": lambda x: 101_000 + x.astype(np.int32),
}


def pixels_of(source, dataset):
    """A source's images in their order, as a model of this data set takes them."""
    encoding = json.loads(json.dumps(dataset.encoding))
    return read_labelled(source, dataset.task.shape, encoding).images.astype(int)


def save_tiffs(root, images, labels, **options):
    import tifffile

    for number, (image, label) in enumerate(zip(images, labels, strict=True)):
        (root / str(label)).mkdir(parents=True, exist_ok=True)
        tifffile.imwrite(root / str(label) / f"{number}.tif", image, **options)
    return root


@pytest.mark.parametrize("sensor", SENSORS.values(), ids=SENSORS)
def test_a_sensor_keeps_its_contrast_in_every_format(files, noise, sensor):
    images, labels = noise
    frames = sensor(images)
    dataset = load((frames, labels))
    assert abs(pixels_of((frames, labels), dataset)[..., 0] - images).max() <= 1
    assert Dataset.from_bytes(dataset.to_bytes()).preparation["encoding"] == dataset.encoding
    root = save_tiffs(files.root / "tiffs", frames, labels)
    assert load(root).digest == dataset.digest
    rows = [["label", *range(64)], *([y, *x.ravel()] for x, y in zip(frames, labels, strict=True))]
    assert abs(pixels_of((frames, labels), load(files.csv(rows)))[..., 0] - images).max() <= 1
    for picture in (root / "0" / "0.tif", frames[0], images[0], Image.fromarray(images[0])):
        pixels = read_pixels(picture, Size(8, 8), 1, dataset.encoding)
        assert abs(pixels[..., 0] - images[0].astype(int)).max() <= 1


def test_a_later_image_is_not_stretched_to_its_own_range(noise):
    encoding = load((np.float32(20 + noise[0] / 51), noise[1])).encoding
    frame = np.array([[19, 21], [22, 30]], np.float32)
    assert read_pixels(frame, encoding=encoding).ravel().tolist() == [0, 51, 102, 255]


def test_quarter_degrees_stay_apart(files, noise):
    frames = 20 + noise[0] % 21 / 4
    dataset = load(files.csv([f"c{y}", *x.ravel()] for x, y in zip(frames, noise[1], strict=True)))
    assert np.unique(dataset.train.images).tolist() == np.rint(np.arange(21) * 12.75).tolist()


@pytest.mark.parametrize("value", [0, 16_383, 40_000, 65_535])
@pytest.mark.parametrize(
    "where",
    [
        np.s_[:, 3, 3],
        np.s_[:, :, 5],
        np.s_[np.arange(36), np.arange(36) % 8, np.arange(36) // 8],
        np.s_[7],
    ],
    ids=["a pixel", "a column", "a pixel that moves", "a frame"],
)
def test_stuck_pixels_do_not_move_the_scale(noise, value, where):
    frames = 29_500 + 2 * noise[0].astype(np.uint16)
    frames[where] = value
    scale = load((frames, noise[1])).encoding
    assert scale == {"black": [29_500], "white": [30_010]}


def test_pixels_that_stick_now_and_then_are_told_from_a_saturated_subject(digits):
    images = digits[0].astype(int)
    speckle = np.random.default_rng(0).integers(0, 9, images.shape)
    for picture, white in [(29_500 + speckle + images, 29_763), (29_500 + speckle, 50_000)]:
        picture[::2, 5:7, 5:7] = 50_000
        scale = settle_scale(lambda step, frames=picture: [frames[::step, ..., None]], 120, [])
        assert scale == {"black": [29_500], "white": [white]}


def test_a_small_hot_object_is_not_taken_for_a_fault(noise):
    frames = 20 + noise[0] / 255
    for number, frame in enumerate(frames):
        frame[number % 7, number % 5 :][:2] = 40 + number
    assert load((frames, noise[1])).encoding["white"] == [75]


@pytest.mark.parametrize("hole", [0, np.nan, -np.inf, -9999])
def test_holes_are_black_and_leave_the_rest_its_contrast(noise, hole):
    depths = np.where(noise[0] % 5 == 0, hole, 2000 + noise[0] / 2)
    pixels = pixels_of((depths, noise[1]), load((depths, noise[1])))[..., 0]
    assert not pixels[noise[0] % 5 == 0].any()
    assert (pixels[noise[0] % 5 > 0].min(), pixels.max()) == (51, 255)


def test_the_scale_is_the_training_splits(noise):
    frames, labels = 20 + noise[0] / 51, noise[1]
    dataset = load(((frames[:30], labels[:30]), (frames[30:] + 4, labels[30:])))
    assert dataset.encoding == {"black": [20], "white": [25]}
    assert any("of the test split's pixels lie outside" in note for note in dataset.notes)


@pytest.mark.parametrize("form", [np.uint8, np.int64, np.float32, lambda x: x / 255])
def test_dim_bytes_are_left_as_they_are(noise, holds, form):
    images = 20 + noise[0] // 8
    dataset = load((form(images), noise[1]))
    assert holds(dataset, images, noise[1])
    assert dataset.encoding == {}


def test_colour_of_sixteen_bits_keeps_its_low_bits_and_its_balance(files, noise, holds):
    images = np.stack([noise[0], noise[0] // 2, noise[0].swapaxes(1, 2)], axis=3)
    frames = np.rint(images * (1023 / 255)).astype(">u2")
    for number, frame in enumerate(frames):
        chunks = [
            b"IHDR" + struct.pack(">2I5B", 8, 8, 16, 2, 0, 0, 0),
            b"IDAT" + zlib.compress(b"".join(b"\0" + row.tobytes() for row in frame)),
            b"IEND",
        ]
        path = files.root / "png" / str(noise[1][number]) / f"{number}.png"
        path.parent.mkdir(parents=True, exist_ok=True)
        framed = (struct.pack(f">I{len(c)}sI", len(c) - 4, c, zlib.crc32(c)) for c in chunks)
        path.write_bytes(b"\x89PNG\r\n\x1a\n" + b"".join(framed))
    tiffs = save_tiffs(files.root / "tiff", frames, noise[1], photometric="rgb", compression="zlib")
    for source in (files.root / "png", tiffs):
        assert holds(load(source), images, noise[1])


@pytest.mark.parametrize("channels", [2, 4, 6])
@pytest.mark.parametrize("axis", [1, 3])
def test_other_channels_are_data(files, noise, holds, channels, axis):
    planes = [np.roll(noise[0], shift, axis=0) for shift in range(channels)]
    images = np.stack(planes, axis=3)
    dataset = load(files.npz(x=np.stack(planes, axis), y=noise[1]))
    assert holds(dataset, images, noise[1])
    assert np.array_equal(read_pixels(images[0], Size(8, 8), channels), images[0])
    assert load((images, noise[1]), image_size=4).task.shape == (4, 4, channels)
    with pytest.raises(InputError, match=f"1 channel, where the training images have {channels}"):
        read_pixels(noise[0][0], Size(8, 8), channels)


def test_channels_in_different_units_each_get_a_scale(files, noise, holds):
    other = noise[0].swapaxes(1, 2)
    frames = np.stack([20 + noise[0] / 51, 1000 + other * 4.0], axis=3)
    for number, (frame, label) in enumerate(zip(frames, noise[1], strict=True)):
        (files.root / str(label)).mkdir(exist_ok=True)
        np.save(files.root / str(label) / f"{number}.npy", frame)
    for source in ((frames, noise[1]), files.root):
        dataset = load(source)
        assert dataset.encoding == {"black": [20, 1000], "white": [25, 2020]}
        assert holds(dataset, np.stack([noise[0], other], axis=3), noise[1])


@pytest.mark.parametrize(
    ("inks", "background"),
    [((20, 20, 90), 255), ((250, 120, 250), 0), ((20, 20, 250), 128), ((0, 128, 255), 64)],
)
def test_one_background_serves_the_whole_set(files, noise, inks, background):
    alpha, ink = np.uint8(noise[0] > 127) * 255, np.uint8(inks)[noise[1], None, None]
    drawings = np.stack([np.broadcast_to(ink, alpha.shape)] * 3 + [alpha], axis=3)
    expected = np.where(alpha, ink, background)
    for source in (files.folder(drawings, noise[1]), (drawings, noise[1])):
        dataset = load(source)
        assert dataset.encoding == {"background": background}
        assert {i.tobytes() for i in dataset.train.images} < {i.tobytes() for i in expected}
    for drawing, pixels in zip(drawings[:3], expected, strict=False):
        read = read_pixels(Image.fromarray(drawing), None, 1, dataset.encoding)
        assert np.array_equal(read[..., 0], pixels)


def test_whole_degrees_are_stretched(files, noise):
    frames = 20 + noise[0] % 6
    table = files.csv([f"c{y}", *x.ravel()] for x, y in zip(frames, noise[1], strict=True))
    for source in (table, files.folder(frames.astype(np.uint16), noise[1])):
        dataset = load(source)
        assert np.unique(dataset.train.images).tolist() == list(range(0, 256, 51))
    assert np.array_equal(
        read_pixels(frames[0], encoding=dataset.encoding)[..., 0], noise[0][0] % 6 * 51
    )


def test_a_csv_file_for_each_frame(tree):
    for number, (image, label) in enumerate(zip(tree.images, tree.labels, strict=True)):
        (tree.root / label).mkdir(exist_ok=True)
        np.savetxt(tree.root / label / f"{number}.csv", image, "%d", ";", header="Frame 1")
    tree.check()


def test_a_data_set_on_another_scale_is_scored_on_the_models(noise):
    dataset = load((20 + noise[0] / 51, noise[1]))
    for white, expected in [(25, dataset.train.images), (30, dataset.train.images / 2)]:
        read = read_labelled(dataset, (8, 8, 1), {"black": [20.0], "white": [white]})
        assert abs(read.images[:24] - np.float32(expected)).max() <= 0.5
