import numpy as np
import pytest

from mnistsearch.datasets.dataset import Dataset, Split


@pytest.fixture(scope="session")
def stripes():
    """Noisy colour images of 10x10, whose class is the row of a stripe. There is no test split."""
    rng = np.random.default_rng(0)

    def split(count):
        labels = rng.integers(0, 4, count, "int32")
        images = rng.integers(0, 190, (count, 10, 10, 3), "uint8")
        images[np.arange(count), 2 + 2 * labels] += 65
        return Split(images, labels)

    return Dataset("stripes", tuple("abcd"), split(320), split(150), None)
