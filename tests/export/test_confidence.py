import json
import runpy
import subprocess
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from mnistsearch import training
from mnistsearch.datasets import Dataset, Split
from mnistsearch.export import confidence, host, unknown
from mnistsearch.export.network import Coding

DRIVER = """
#include <stdio.h>
#include "my_unknown.h"
int main(void)
{
    static uint8_t pixels[HEIGHT][ROW];
    static SCORE scores[CLASSES];
    while (fread(pixels, sizeof pixels, 1, stdin) && fread(scores, sizeof scores, 1, stdin)) {
        my_unknown_sums sums;
        my_unknown_begin(&sums);
        for (int y = 0; y < HEIGHT; y++) my_unknown_row(&sums, pixels[y]);
        printf("%lu %d %d %d\\n", (unsigned long)my_unknown_distance(&sums, scores),
            my_unknown_end(&sums, scores), my_unknown((uint8_t *)pixels, scores),
            my_percent(scores, 1));
    }
    return 0;
}
"""


def made_up(shape, classes, count=300):
    """Smooth random images, and int8 scores that favour the right class."""
    random = np.random.default_rng(0)
    walks = random.normal(0, 9, (2 * count, *shape)).cumsum(axis=2)
    images = (walks + random.uniform(60, 200, (2 * count, 1, 1, 1))).clip(0, 255).astype(np.uint8)
    labels = (np.arange(2 * count) % classes).astype(np.int32)
    train, validation = map(Split, np.split(images, 2), np.split(labels, 2), strict=True)
    scores = random.normal(-30, 20, (count, classes))
    scores[np.arange(count), validation.labels] += 80
    dataset = Dataset("made up", tuple(map(str, range(classes))), train, validation, validation)
    return dataset, scores.clip(-128, 127).astype(np.int8)


def blanks_and_noise(shape):
    random = np.random.default_rng(0)
    levels = np.arange(0, 256, 5).reshape(-1, 1, 1, 1) + np.zeros(shape)
    noise = [random.normal(levels, spread) for spread in (1, 10, 100)]
    colours = random.integers(0, 256, (20, 1, 1, shape[2])) + np.zeros(shape)
    salt = 255 * (random.random((20, *shape)) < 0.15)
    return np.concatenate([levels, *noise, colours, salt]).clip(0, 255).astype(np.uint8)


@pytest.fixture(scope="module")
def fitted(digits):
    model = training.load(
        (Path(__file__).parents[2] / "studies/results/mnist-369.keras").read_bytes()
    )

    def logits(images):
        return training.logits(model, images)

    found = json.loads(json.dumps(confidence.fit(digits, logits)))
    return found, lambda images: unknown.is_unknown(found, images, logits(images))


def test_digits_pass_and_other_things_do_not(digits, fitted):
    found, flags = fitted
    assert 0.95 <= found["val_passed"] == np.mean(~flags(digits.validation.images)) < 0.96
    assert flags(digits.test.images).mean() < 0.1
    hard_edged = 255 * (digits.validation.images > 127).astype(np.uint8)
    assert flags(hard_edged).mean() < 0.2
    assert flags(blanks_and_noise((28, 28, 1))).all()
    overlaid = digits.validation.images.reshape(-1, 5, 28, 28, 1).max(axis=1)
    assert flags(overlaid).mean() > 0.9
    assert confidence.summary(found).endswith("stores 80 bytes beside the parameters")


def test_blanks_and_noise_are_unknown_however_sure_the_model_is():
    dataset, scores = made_up((24, 24, 3), 3)
    found = confidence.fit(dataset, lambda _: scores / 8, Coding(1 / 8, 0))
    images = blanks_and_noise((24, 24, 3))
    assert unknown.is_unknown(found, images, np.tile([30, 0, 0], (len(images), 1))).all()


def test_a_narrow_validation_split_does_not_turn_away_ordinary_images():
    dataset, _ = made_up((12, 12, 1), 2)
    train = dataset.train
    usual = np.argsort(abs(train.images.mean(axis=(1, 2, 3)) - 130))[:20]
    narrow = replace(dataset, validation=Split(train.images[usual], train.labels[usual]))
    logits = 9 * np.eye(2)[train.labels]
    found = confidence.fit(narrow, lambda _: logits[usual])
    assert unknown.is_unknown(found, train.images, logits).mean() <= 0.05


def test_a_rare_class_of_blanks_is_known():
    dataset, scores = made_up((12, 12, 1), 30)
    for split in (dataset.train, dataset.validation):
        split.images[split.labels == 0] = 0
    found = confidence.fit(dataset, lambda _: scores / 8, Coding(1 / 8, 0))
    assert not unknown.is_unknown(found, dataset.train.images[:1], 20 * np.eye(30)[:1])


@pytest.mark.parametrize("temperature", [0.3, 4])
def test_the_temperature_undoes_overconfidence_and_its_opposite(temperature):
    dataset, _ = made_up((2, 2, 1), 5, count=5000)
    logits = np.random.default_rng(0).normal(0, 1, (5000, 5))
    logits[np.arange(5000), dataset.validation.labels] += 1  # these are the true log odds
    found = confidence.fit(dataset, lambda _: temperature * logits)
    assert found["temperature"] == pytest.approx(temperature, rel=0.06)


def test_a_few_right_answers_do_not_make_a_model_certain():
    dataset, _ = made_up((8, 8, 1), 2, count=8)
    logits = 50.0 * np.eye(2)[dataset.validation.labels]
    found = confidence.fit(dataset, lambda _: logits)
    assert unknown.probabilities(found, logits).max() == pytest.approx(9 / 10, abs=0.01)
    assert found["val_passed"] == 1


@pytest.mark.parametrize(
    ("shape", "classes", "int8", "language"),
    [
        ((28, 28, 1), 10, True, ["-std=c99"]),
        ((9, 33, 3), 1000, True, ["-x", "c++"]),
        ((7, 5, 2), 3, False, ["-std=c99"]),
        ((1, 1, 1), 2, True, ["-std=c99"]),
    ],
)
def test_c_and_the_copied_python_give_the_same_integers(tmp_path, shape, classes, int8, language):
    dataset, scores = made_up(shape, classes)
    logits = (scores.astype(np.float32) - 7) * np.float32(0.11)
    found = confidence.fit(dataset, lambda _: logits, Coding(0.11, 7) if int8 else None)
    written = confidence.files(found, "my", "c") | confidence.files(found, "my", "python")
    for name, data in {**written, "main.c": DRIVER.encode()}.items():
        (tmp_path / name).write_bytes(data)
    score, outputs = ("int8_t", scores) if int8 else ("float", logits)
    macros = {"HEIGHT": shape[0], "ROW": shape[1] * shape[2], "CLASSES": classes, "SCORE": score}
    flags = ["-Wall", "-Wextra", "-Wconversion", "-Wshadow", "-pedantic", "-Werror", *language]
    flags += ["-fsanitize=undefined", "-fno-sanitize-recover"]
    flags += [f"-D{name}={value}" for name, value in macros.items()]
    subprocess.run([*host.compiler(), *flags, "main.c", "-o", "main"], cwd=tmp_path, check=True)

    images = np.concatenate([dataset.validation.images[:200], blanks_and_noise(shape)[::2][:100]])
    given = b"".join(a.tobytes() + b.tobytes() for a, b in zip(images, outputs, strict=True))
    printed = subprocess.run([tmp_path / "main"], input=given, capture_output=True, check=True)
    distances, by_rows, whole, percent = np.loadtxt(printed.stdout.splitlines(), int).T
    copy = runpy.run_path(tmp_path / "my_unknown.py")
    assert np.array_equal(distances, copy["distances"](found, copy["sums_of"](images), logits))
    assert np.array_equal(by_rows, copy["is_unknown"](found, images, logits))
    assert np.array_equal(by_rows, whole)
    assert 0 < whole.mean() < 1
    assert abs(percent - 100 * copy["probabilities"](found, logits)[:, 1]).max() < 1.5
