import gc
import os

from postgres import postgres, postgres_url  # noqa: F401

# The tests' processes outnumber the cores, and BLAS's threads would spin while they wait.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")


def pytest_collection_finish():
    """Or tracing would have the collector go through TensorFlow's objects again and again."""
    gc.freeze()
    gc.set_threshold(100_000)
