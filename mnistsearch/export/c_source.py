"""C source from an int8 TFLite file: its integers as tables, and the kernels that read them."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from mnistsearch.datasets import Split
from mnistsearch.export import flatbuffer
from mnistsearch.export.c_tables import tabulate
from mnistsearch.export.c_text import render
from mnistsearch.export.litert import Runner
from mnistsearch.export.network import Array
from mnistsearch.export.rescaling import BITS
from searchspace import Architecture, Task, memory

__all__ = ["example_file", "model_files", "render"]

#: Whole example images: at most so many, in so many bytes, but at least one.
EXAMPLES, EXAMPLE_BYTES = 4, 4096
#: The self-test draws this many images, each from a thumbnail of at most so many bytes.
SELF_TESTS, THUMBNAIL_BYTES = 2, 200


def model_files(
    tflite: bytes,
    architecture: Architecture,
    names: tuple[str, ...],
    prefix: str,
    encoding: Mapping[str, Any] | None = None,
) -> dict[str, str]:
    network = flatbuffer.read(tflite)
    plan = memory.plan(architecture, Task(network.input, len(names)))
    assert plan
    tables = tabulate(network, plan)
    values = {
        **vars(tables),
        "weights": np.frombuffer(tables.weights, np.int8),
        "architecture": architecture,
        "plan": plan,
        "bits": BITS,
        "image": network.input,
        "scores": network.ops[-1].coding,
        "names": names,
        "encoding": encoding or {},
    }
    return {f"{prefix}.{end}": render(f"model.{end}", prefix, **values) for end in "ch"}


def example_file(tflite: bytes, split: Split, prefix: str) -> dict[str, str]:
    """The self-test and a few images of different classes, with the TFLite file's scores."""
    images = split.images[np.unique(split.labels, return_index=True)[1][:EXAMPLES]]
    examples = images[: max(EXAMPLE_BYTES // images[0].size, 1)]
    shift = 0
    while images[0, :: 1 << shift, :: 1 << shift].size > max(THUMBNAIL_BYTES, images.shape[3]):
        shift += 1
    thumbnails = images[:SELF_TESTS, :: 1 << shift, :: 1 << shift]
    runner = Runner(tflite, reference=True)
    values = {
        "images": examples,
        "scores": runner.scores(examples),
        "shift": shift,
        "thumbnails": thumbnails,
        "drawn_scores": runner.scores(_drawn(thumbnails, shift, *images.shape[1:3])),
    }
    return {f"{prefix}_test.h": render("model_test.h", prefix, **values)}


def _drawn(thumbnails: Array, shift: int, height: int, width: int) -> Array:
    """The images that the self-test draws: enlarged, with a texture so that neighbours differ."""
    y, x = np.ogrid[:height, :width]
    return thumbnails[:, y >> shift, x >> shift] ^ ((3 * x + 5 * y) & 7).astype(np.uint8)[..., None]
