"""The study files that ship are valid, and the published networks have their published sizes."""

import csv
from pathlib import Path

import pytest

from mnistsearch.api.study_file import read_request
from mnistsearch.training import runtime
from searchspace import MNIST

STUDIES = Path(__file__).parents[2] / "studies"
FILES = sorted(STUDIES.rglob("*.toml"))
EXPERIMENTS = {
    each.name: each for file in FILES for each in read_request(file).settings.experiments
}
CLAIMS = list(csv.DictReader((STUDIES / "claims.csv").read_text().splitlines()))
SIZES = {row["experiment"]: int(row["params"]) for row in CLAIMS if row["params"]}


@pytest.mark.parametrize("file", FILES, ids=lambda file: file.name)
def test_study_file_fits_its_images(file):
    settings = read_request(file).settings
    settings.check(MNIST)
    assert settings.budget or settings.experiments


def test_every_claim_has_its_experiment():
    assert len(SIZES) == 9
    assert {row["experiment"] for row in CLAIMS} <= {*EXPERIMENTS, "ensemble", "int8"}


@pytest.mark.parametrize(("name", "size"), SIZES.items())
def test_published_network_has_its_listed_size(name, size):
    runtime.start()
    from mnistsearch.training.keras_model import build

    model = build(EXPERIMENTS[name].architecture, MNIST)
    assert model.count_params() == EXPERIMENTS[f"{name}/ours"].architecture.params(MNIST) == size
    if name == "tiny-cnn":
        assert sum(weight.numpy().size for weight in model.trainable_weights) == 886


def test_equal_sizes_are_within_five_percent():
    experiments = read_request(STUDIES / "equal-size.toml").settings.experiments
    sizes = [each.architecture.params(MNIST) for each in experiments]
    assert max(sizes) < 1.05 * min(sizes)
    assert [each.architecture.family for each in experiments] == [each.name for each in experiments]
