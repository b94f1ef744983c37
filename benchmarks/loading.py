"""Time and memory for loading MNIST's images from PNG files, archives, CSV, npz and IDX.

    python benchmarks/loading.py [--images 60000] [--runs 3]

Each source is loaded in new processes, and the median CPU time is shown. Memory
is the peak beyond the imports, read from Linux's /proc. The exit status is 1 if a target is
missed.
"""

import argparse
import multiprocessing
import re
import shutil
import struct
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from mnistsearch.datasets import load

#: Class folders, their archives, one folder with a table of labels, and arrays. "deep" is 16-bit.
SAME = ("png", "png.zip", "png.tar.gz", "listed", "all.npz", "idx", "all.csv")


class Loaded(NamedTuple):
    seconds: float
    memory: int
    digest: str


def resident(field: str) -> int:
    return 1024 * int(re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[0])


def measure(source: Path | str) -> Loaded:
    before, start = resident("VmRSS"), time.process_time()
    dataset = load(source)
    return Loaded(time.process_time() - start, resident("VmHWM") - before, dataset.digest)


def write(root: Path, images: NDArray[np.uint8], labels: NDArray[np.uint8]) -> dict[str, Path]:
    for label in set(labels.tolist()):
        (root / "png" / str(label)).mkdir(parents=True)
    for number, (image, label) in enumerate(zip(images, labels, strict=True)):
        Image.fromarray(image).save(root / "png" / str(label) / f"{number}.png")
    for form in ("zip", "gztar"):
        shutil.make_archive(str(root / "png"), form, root / "png")
    (root / "listed").mkdir()
    (root / "deep").mkdir()
    kelvins = 29_500 + 2 * images.astype(np.uint16)
    for number, (frame, label) in enumerate(zip(kelvins, labels, strict=True)):
        (root / "listed" / f"{number}.png").hardlink_to(root / "png" / str(label) / f"{number}.png")
        Image.fromarray(frame).save(root / "deep" / f"{label}_{number}.png")
    lines = (f"{number}.png,{label}\n" for number, label in enumerate(labels))
    (root / "listed" / "labels.csv").write_text("file,label\n" + "".join(lines))
    np.savez(root / "deep.npz", x=kelvins, y=labels)
    np.savez(root / "all.npz", x=images, y=labels)
    (root / "idx").mkdir()
    for name, array in [("train-images-idx3-ubyte", images), ("train-labels-idx1-ubyte", labels)]:
        header = struct.pack(f">HBB{array.ndim}I", 0, 8, array.ndim, *array.shape)
        (root / "idx" / name).write_bytes(header + array.tobytes())
    rows = np.column_stack([labels, images.reshape(len(images), -1)])
    headings = ",".join(["label", *(f"pixel{number}" for number in range(images[0].size))])
    for name, part in [("all.csv", rows), ("tenth.csv", rows[: len(rows) // 10])]:
        np.savetxt(root / name, part, "%d", ",", header=headings, comments="")
    return {name: root / name for name in (*SAME, "tenth.csv", "deep", "deep.npz")}


def main() -> int:
    parser = argparse.ArgumentParser(description="Time and memory for loading each form of data.")
    parser.add_argument("--images", type=int, default=60_000, help="at most 70,000")
    parser.add_argument("--runs", type=int, default=3)
    options = parser.parse_args()
    count = options.images
    splits = load("mnist").splits.values()
    images = np.concatenate([split.images[..., 0] for split in splits])[:count]
    labels = np.concatenate([split.labels for split in splits])[:count].astype(np.uint8)
    loaded = {}
    print(f"{len(images):,} images of 28x28: {images.nbytes / 1e6:.1f} MB of pixels\n")
    print(f"{'source':10} {'seconds':>8} {'peak MB':>8}")
    with (
        tempfile.TemporaryDirectory() as root,
        ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as pool,
    ):
        for name, source in {**write(Path(root), images, labels), "mnist": "mnist"}.items():
            runs = sorted(pool.submit(measure, source).result() for _ in range(options.runs))
            loaded[name] = result = runs[len(runs) // 2]
            print(f"{name:10} {result.seconds:8.2f} {result.memory / 1e6:8.1f}", flush=True)
    seconds, memory = loaded["png"].seconds, loaded["png"].memory / images.nbytes
    growth = loaded["all.csv"].seconds / loaded["tenth.csv"].seconds
    forms = len({loaded[name].digest for name in SAME})
    targets = {
        f"PNG files load in {seconds:.1f} s (target: under 30)": seconds < 30,
        f"their peak memory is {memory:.2f} times the pixels (target: under 3)": memory < 3,
        f"ten times the CSV rows take {growth:.1f} times as long (target: under 13)": growth < 13,
        "all the eight-bit forms give the same arrays": forms == 1,
    }
    print("", *(f"{'met' if met else 'MISSED':7}{text}" for text, met in targets.items()), sep="\n")
    return int(not all(targets.values()))


if __name__ == "__main__":
    sys.exit(main())
