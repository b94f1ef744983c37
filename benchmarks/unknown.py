"""What the MNIST record models turn away, and how well their probabilities are calibrated.

Each is quantised, and fitted on validation as `export` does. The figures are of test images.
"As given" is what a board's test sees; `predict` first tries to frame each picture as a digit.
"""

import argparse
from pathlib import Path

import numpy as np

from mnistsearch import datasets, training
from mnistsearch.export import confidence, running, unknown

ROOT = Path(__file__).parents[1]


def calibration_error(probabilities, labels, bins=15):
    """The expected gap between the answer's probability and the share that is right."""
    sure, right = probabilities.max(axis=1), probabilities.argmax(axis=1) == labels
    gaps = np.bincount(np.minimum(sure * bins, bins - 1).astype(int), sure - right)
    return abs(gaps).sum() / len(labels)


def in_int8(path, dataset):
    model = training.load(path.read_bytes())  # starts the back end, which these imports need
    from mnistsearch.export import flatbuffer
    from mnistsearch.export.lowering import lower
    from mnistsearch.export.quantising import quantise

    data = flatbuffer.write(quantise(lower(model), dataset.train.images))
    return running.start(path.with_suffix(".tflite"), data)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=10_000, help="Fashion-MNIST images")
    count = parser.parse_args().count
    mnist, random = datasets.load(), np.random.default_rng(0)
    fashion = datasets.load("fashion-mnist").test.images[:count]
    levels = np.arange(256).reshape(-1, 1, 1, 1) + np.zeros(mnist.task.shape)
    noise = [random.normal(levels, spread) for spread in (2, 16, 128)]
    made_up = np.concatenate([levels, *noise]).clip(0, 255).astype(np.uint8)

    def prepared(images):
        return np.stack([datasets.prepare_image(each, mnist.preparation)[0] for each in images])

    sets = {
        "MNIST": mnist.test.images,
        "Fashion-MNIST, as given": fashion,
        "Fashion-MNIST, in `predict`": prepared(fashion),
        "blanks and noise, both ways": np.concatenate([made_up, prepared(made_up)]),
    }
    print("| parameters", *sets, "accuracy", "of known", "calibration error |", sep=" | ")
    print("|--:" * (len(sets) + 4) + "|")
    for params in 369, 670, 984, 2827:
        _, run, coding = in_int8(ROOT / f"studies/results/mnist-{params}.keras", mnist)
        fitted = confidence.fit(mnist, run, coding)
        logits = {name: run(images) for name, images in sets.items()}
        flags = {name: unknown.is_unknown(fitted, sets[name], logits[name]) for name in sets}
        right = logits["MNIST"].argmax(axis=1) == mnist.test.labels
        before, after = (
            calibration_error(unknown.probabilities(each, logits["MNIST"]), mnist.test.labels)
            for each in ({"temperature": 1}, fitted)
        )
        cells = [f"{each.mean():.2%}" for each in (*flags.values(), right, right[~flags["MNIST"]])]
        print(f"| {params:,}", *cells, f"{before:.2%} to {after:.2%} |", sep=" | ", flush=True)


if __name__ == "__main__":
    main()
