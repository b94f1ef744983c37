"""The published record models score what `studies/results/records.csv` says, in plain Keras."""

import csv
from pathlib import Path

import pytest

from mnistsearch import datasets
from mnistsearch.training import runtime
from searchspace import Architecture, Shape, Task

RESULTS = Path(__file__).parents[2] / "studies" / "results"
RECORDS = list(csv.DictReader((RESULTS / "records.csv").read_text().splitlines()))


def test_every_model_has_its_row():
    assert {file.name for file in RESULTS.glob("*.keras")} == {row["file"] for row in RECORDS}


@pytest.mark.parametrize("row", RECORDS, ids=lambda row: row["file"])
def test_a_published_model_has_its_size_and_on_mnist_its_scores(row):
    runtime.start()
    import keras

    model = keras.saving.load_model(RESULTS / row["file"])
    name, _, budget = row["study"].rpartition("-")
    task = Task(Shape(*model.input_shape[1:]), model.output_shape[1])
    size = Architecture.parse(row["architecture"]).params(task)
    assert model.count_params() == size == int(row["params"]) <= int(budget)
    if name == "mnist":
        data = datasets.load(name)
        for split, key in (data.validation, "val_accuracy"), (data.test, "test_accuracy"):
            answers = model.predict(split.images / 255, 500, verbose=0).argmax(axis=1)
            # Another processor's rounding may tip one image.
            assert 100 * (answers == split.labels).mean() == pytest.approx(
                float(row[key]), abs=0.011
            )
