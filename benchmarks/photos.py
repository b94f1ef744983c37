"""How an MNIST model reads synthetic photos of digits, with and without framing.

No camera took these. A digit, from the validation split, from a font or from a few pen strokes, is
laid off-centre on a made-up page, given one kind of trouble or all of them, and saved as a JPEG.
"""

import argparse
import io
import time
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFilter, ImageFont
from scipy.interpolate import splev, splprep

from mnistsearch import datasets
from mnistsearch.api.exported import open_model

ROOT = Path(__file__).parents[1]
SIZE = 800, 600
TROUBLES = "uneven light", "shadows", "specks", "page edges", "ruled lines", "faint ink"
#: Each digit's strokes, through points of (x, y) on a grid of ten by ten.
STROKES = [
    ["50 22 15 28 59 88 95 82 50"],
    ["50 55 59"],
    ["22 50 82 65 19", "19 59 99"],
    ["21 50 82 44", "44 85 88 59 18"],
    ["30 23 15", "15 55 95", "70 75 79"],
    ["30 32 24", "24 63 86 59 18", "30 60 90"],
    ["70 32 16 39 78 86 55 17"],
    ["10 50 90", "90 64 49"],
    ["81 50 22 54 87 59 27 54 81"],
    ["81 50 22 24 54 81", "81 85 69"],
]


def drawn(digit, random, pen):
    """A digit in wavering strokes, whose pen is that share of its height."""
    image = Image.new("L", (480, 480))
    for stroke in STROKES[digit]:
        points = np.array([list(map(int, point)) for point in stroke.split()], float)
        points += random.normal(0, 0.15, points.shape)
        curve, _ = splprep((points * (24, 36) + (132, 78)).T, s=0, k=2)
        for point in np.transpose(splev(np.linspace(0, 1, 400), curve)):
            ImageDraw.Draw(image).circle(tuple(point), 162 * pen, 255)
    return image


def printed(digit, random):
    image = Image.new("L", (480, 480))
    fonts = sorted(Path("/usr/share/fonts").rglob("*Sans*.ttf"))
    font = ImageFont.truetype(random.choice(fonts), 420) if fonts else ImageFont.load_default(420)
    ImageDraw.Draw(image).text((240, 240), str(digit), 255, font, anchor="mm")
    return image


def photo(ink, random, troubles=TROUBLES, size=SIZE):
    """A picture of a page with `ink`, an image that is light on dark, somewhere on it."""
    size = size[:: random.choice([1, -1])]
    width, height = size

    def layer(draw, blur=0):
        image = Image.new("L", size)
        draw(image)
        return np.asarray(image.filter(ImageFilter.BoxBlur(blur)), np.float32) / 255

    def point():
        return random.uniform(0, size)

    side = int(random.uniform(0.15, 0.7) * min(size))
    corner = [int(random.uniform(0.08 * each, 0.92 * each - side)) for each in size]
    ink = ink.resize((side, side), Image.BICUBIC).rotate(random.normal(0, 4), Image.BICUBIC)
    depth = random.uniform(0.2, 0.35) if "faint ink" in troubles else random.uniform(0.55, 0.9)
    page = 1 - depth * layer(lambda image: image.paste(ink, corner))
    y, x = np.mgrid[:height, :width].astype(np.float32) / max(size)
    if "ruled lines" in troubles:
        lines = (y + random.normal(0, 0.02) * x) % random.uniform(0.04, 0.1) < 2 / max(size)
        page *= 1 - depth * random.uniform(0.15, 0.35) * lines
    if "specks" in troubles:

        def specks(image):
            for _ in range(random.integers(5, 40)):
                ImageDraw.Draw(image).circle(tuple(point()), random.uniform(0.5, 3.5), 255)

        page *= 1 - random.uniform(0.4, 0.9) * layer(specks)
    if "page edges" in troubles:
        corners = np.array([(0, 0), (1, 0), (1, 1), (0, 1)])
        corners = abs(corners - random.uniform(0, 0.08, (4, 2))) * size
        on = layer(lambda image: ImageDraw.Draw(image).polygon(corners.ravel().tolist(), 255), 1)
        wood = random.uniform(0.15, 0.7) * (1 + 0.15 * np.sin(300 * y + 9 * np.sin(8 * x)))
        page = on * page + (1 - on) * wood
    if "uneven light" in troubles:
        lamp = point() / max(size)
        page *= np.exp(-random.uniform(0.3, 0.9) * ((x - lamp[0]) ** 2 + (y - lamp[1]) ** 2))
    if "shadows" in troubles:
        ends = [tuple(point()), (random.uniform(0, width), height * 1.3)]
        across = int(random.uniform(0.1, 0.6) * min(size))
        arm = layer(
            lambda image: ImageDraw.Draw(image).line(ends, 255, across), random.uniform(8, 50)
        )
        page *= 1 - random.uniform(0.2, 0.5) * arm
    page = page * random.uniform(160, 245) + random.normal(0, random.uniform(1, 5), page.shape)
    colours = page[..., None] * (1, random.uniform(0.92, 1), random.uniform(0.8, 1))
    image = Image.fromarray(colours.clip(0, 255).astype(np.uint8))
    file = io.BytesIO()
    image.filter(ImageFilter.GaussianBlur(random.uniform(0.3, 1.2))).save(file, "JPEG", quality=85)
    return Image.open(file)


def cases(validation, count, seed, size=SIZE):
    """By name: a function from a number to a picture and its digit."""
    random = np.random.default_rng(seed)
    rows = random.choice(len(validation), count, replace=False)

    def written(n):
        return Image.fromarray(validation.images[rows[n], ..., 0]), validation.labels[rows[n]]

    inks = {
        "validation digits": written,
        "fonts": lambda n: (printed(n % 10, random), n % 10),
        "marker strokes": lambda n: (drawn(n % 10, random, random.uniform(0.06, 0.14)), n % 10),
        "thin pen strokes": lambda n: (drawn(n % 10, random, random.uniform(0.012, 0.03)), n % 10),
    }

    def case(name, troubles):
        def make(n):
            ink, digit = inks[name](n)
            return photo(ink, random, troubles(), size), digit

        return make

    def mixed():
        return [each for each in TROUBLES if random.random() < 0.5]

    return {
        "validation digits, as they are": written,
        "validation digits, on a clean page": case("validation digits", list),
        **{
            f"validation digits, {each}": case("validation digits", lambda each=each: [each])
            for each in TROUBLES
        },
        **{f"{name}, mixed troubles": case(name, mixed) for name in inks},
        "no digit, mixed troubles": lambda _: (
            photo(Image.new("L", (9, 9)), random, mixed(), size),
            -1,
        ),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", nargs="?", default=ROOT / "studies/results/mnist-984.keras")
    parser.add_argument("--count", type=int, default=60, help="pictures for each line")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    mnist = datasets.load()
    model = open_model(options.model, mnist, "", print)
    preparations = {**mnist.preparation, "frame": None}, mnist.preparation
    print("| pictures | right, not framed | right | unknown | wrong, and not unknown | CPU ms |")
    print("|---|--:|--:|--:|--:|--:|")
    for name, make in cases(mnist.validation, options.count, options.seed).items():
        digits, prepared, seconds = [], [], 0.0
        for number in range(options.count):
            picture, digit = make(number)
            digits.append(digit)
            for preparation in preparations:
                start = time.process_time()
                prepared.append(datasets.prepare_image(picture, preparation)[0])
            seconds += time.process_time() - start
        logits, _, unknown = model.answers(np.stack(prepared))
        before, right = digits == logits.argmax(axis=1).reshape(-1, 2).T
        shares = (
            f"{each.mean():.0%}" for each in (before, right, unknown[1::2], ~right & ~unknown[1::2])
        )
        print(
            f"| {name}", *shares, f"{1000 * seconds / options.count:.0f} |", sep=" | ", flush=True
        )


if __name__ == "__main__":
    main()
