"""What it takes to extend the product. Each extension is made in a process of its own."""

import json
import subprocess
import sys

import numpy as np
import optuna
import pytest

#: A value class, and the two forms that a file in training/layers/ would hold.
LAYER = """
from dataclasses import dataclass
from searchspace import MNIST, Architecture, Shape
from searchspace.layers import Layer

@dataclass(frozen=True)
class Crop(Layer):
    word, suffix = "crop", "margin"
    margin: int

    def output(self, shape):
        return Shape(shape.height - 2 * self.margin, shape.width - 2 * self.margin, shape.channels)

from mnistsearch.training import runtime
runtime.start()
import keras
from mnistsearch.training.forms import delivered, training

@delivered.register
def _(layer: Crop, x, block):
    return keras.layers.Cropping2D(layer.margin, name=f"{block.name}_crop")(x)

@training.register
def _(layer: Crop, x, block):
    return x[:, layer.margin : -layer.margin, layer.margin : -layer.margin]

import mnistsearch
text = "crop2 conv4 maxpool crop1 flatten"
trained = mnistsearch.train(text, dataset="bars.npz", epochs=15, device="cpu")
network = Architecture.parse(text)
assert str(network) == text
assert trained.model.count_params() == network.params(mnistsearch.load_dataset("bars.npz").task)
assert trained.result.val_accuracy > 0.9
"""

#: One function, and one line of the table.
COST = """
from searchspace.costs import COSTS, Cost

def energy(architecture, task, board):
    return 7 * architecture.macs(task)

COSTS["energy"] = Cost(energy, "nanojoules", "energy, nJ")

from mnistsearch.cli import main
main()
"""


@pytest.fixture
def python(tmp_path):
    labels = np.arange(300) % 3
    images = np.zeros((300, 12, 12), "uint8")
    images[np.arange(300), 4 + labels] = np.random.default_rng(0).integers(99, 256, (300, 12))
    np.savez(tmp_path / "bars.npz", x=images, y=labels)

    def run(program, *words, status=0):
        command = [sys.executable, "-c", program, *map(str, words)]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode == status, done.stderr
        return done

    return run


def test_a_new_layer_is_its_value_and_its_two_forms(python):
    python(LAYER)


def test_a_new_cost_reaches_the_limits_the_front_optuna_and_the_report(python, tmp_path):
    search = "search", "--budget", 900, "--dataset", "bars.npz", "--trials", 1, "--max-epochs", 2
    assert "1 nanojoules" in python(COST, *search, "--max-energy", 1, status=2).stderr
    table = python(COST, *search, "--max-energy", 21_000, "--workers", 1).stdout
    [point] = json.loads(python(COST, "front", "--format", "json").stdout)
    assert 7 * point["macs"] == point["energy"] <= 21_000
    assert "energy" in table.split() and f"{point['energy']:,}" in table.split()

    url = f"sqlite:///{tmp_path}/.mnistsearch/studies.db"
    [trial] = optuna.load_study(study_name=None, storage=url).trials
    assert trial.user_attrs["energy"] == point["energy"]
    python(COST, "report")
    page = (tmp_path / "report.html").read_text()
    assert "energy, nJ" in page and f"<td>{point['energy']:,}</td>" in page
