"""Every command on a very small and a large input, and the Python call beneath it.

    python benchmarks/interfaces.py

The images are 1,500 digits, resized and tinted. Training is kept to a few epochs, so that the times
show what a command costs around it. The Python calls follow each other in one process, as in a
notebook. Commands that train in a process of their own take as long either way, and are not called.
"""

import contextlib
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial

import numpy as np
from PIL import Image

import mnistsearch

#: The budget, and the images' side.
CASES = (200, 8), (100_000, 96)
MODEL = "tflite/model.tflite"


def write_images(side: int) -> None:
    train = mnistsearch.load_dataset("mnist").train
    digits = (Image.fromarray(image[..., 0]).resize((side, side)) for image in train.images[:1500])
    tints = np.random.default_rng(0).uniform(0.4, 1, (1500, 1, 1, 3))
    images = (np.array(list(digits))[..., None] * tints).astype("uint8")
    np.savez("images.npz", x=images, y=train.labels[:1500])
    Image.fromarray(images[0]).save("one.png")


def steps(budget: int) -> dict[str, tuple[str, Callable[[], object] | None]]:
    export = partial(mnistsearch.export_model, None, out="called", force=True)
    return {
        "dataset show": ("--dataset images.npz", partial(mnistsearch.load_dataset, "images.npz")),
        "search": (f"--dataset images.npz --budget {budget} --trials 2 --max-epochs 4", None),
        "front": ("", mnistsearch.front),
        "refine": ("--seeds 2 --epochs 4", None),
        **{
            f"export --as {to}": (f"--out {to}", partial(export, to))
            for to in ("keras", "tflite", "c")
        },
        "predict": (f"{MODEL} one.png", partial(mnistsearch.predict, MODEL, ["one.png"])),
        "report": ("--out report.html", partial(mnistsearch.report, out="called.html")),
    }


def seconds(action: Callable[[], object]) -> str:
    started = time.perf_counter()
    action()
    return f"{time.perf_counter() - started:.2f}"


def main() -> None:
    rows: dict[str, list[str]] = {}
    for budget, side in CASES:
        with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
            write_images(side)
            for name, (options, call) in steps(budget).items():
                command = sys.executable, "-m", "mnistsearch", *f"{name} {options}".split()
                run = partial(subprocess.run, command, check=True, capture_output=True)
                rows.setdefault(name, []).extend([seconds(run), seconds(call) if call else ""])
    heads = (f"{budget:,} on {side}x{side} | in Python" for budget, side in CASES)
    print(f"| seconds | {' | '.join(heads)} |\n|---|--:|--:|--:|--:|")
    for name, cells in rows.items():
        print(f"| `{name}` | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
