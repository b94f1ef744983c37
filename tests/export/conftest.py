import os
import shutil
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from mnistsearch import datasets, training
from mnistsearch.training import runtime
from searchspace import Architecture, Recipe

runtime.start()
sys.path.append(str(Path(__file__).parents[2] / "benchmarks"))


@pytest.fixture(scope="session")
def require():
    """Skips a test that needs a missing program, or in CI fails it."""

    def check(*tools):
        if missing := [tool for tool in tools if not shutil.which(tool)]:
            (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {missing}")

    return check


@pytest.fixture(scope="session")
def digits():
    """A slice of MNIST, with words for class names."""
    mnist = datasets.load()
    sizes = {"train": 6000, "validation": 1000, "test": 500}
    splits = {
        name: datasets.Split(split.images[: sizes[name]], split.labels[: sizes[name]])
        for name, split in mnist.splits.items()
    }
    names = ("zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine")
    return replace(mnist, class_names=names, **splits)


@pytest.fixture(scope="session")
def best_shape():
    return Architecture.parse("conv8 maxpool sep10 sep10 sep10 sep12 gap act=hswish")


@pytest.fixture(scope="session")
def trained(digits, best_shape):
    return training.train(best_shape, digits, Recipe(epochs=5))
