"""Time `mnistsearch report` on a 500-trial MNIST study of four families. The target is 30 s.

    python benchmarks/report.py [--trials 500] [--keep FOLDER]

A few networks are really trained, for one epoch, and make the fronts. The other trials repeat
them with lower accuracies and 100-epoch curves: a report never opens such a trial's model.
"""

import argparse
import random
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

from mnistsearch import datasets, training
from mnistsearch.core.settings import Settings
from mnistsearch.core.trials import Candidate
from mnistsearch.store import Store
from mnistsearch.store.queue import record
from searchspace import FAMILIES, Architecture, Recipe

NETWORKS = (
    "conv4 maxpool sep6 sep6 gap",
    "conv8 maxpool sep10 sep10 sep10 sep12 gap",
    "conv16 maxpool conv32 maxpool sep64 grid2",
    "flatten dense24",
    "gru64",
    "patches32 encoder64:h2 encoder64:h2 token",
)


def fill(storage: str, count: int) -> None:
    dataset, rng = datasets.load("mnist"), random.Random(0)
    study = Store(storage).create(Settings.of(budget=25_000, families=FAMILIES), dataset)
    real = []
    for text in NETWORKS[:count]:
        candidate = Candidate(Architecture.parse(text), Recipe(epochs=1), seed=0)
        trained = training.train(candidate.architecture, dataset, candidate.recipe)
        real.append((candidate, trained.result))
        record(study, candidate, trained.result, training.save(trained.model))
    for seed in range(len(real), count):
        candidate, result = rng.choice(real)
        curve = tuple(result.curve[-1] | {"epoch": epoch} for epoch in range(1, 101))
        accuracy = result.val_accuracy * rng.uniform(0.8, 0.99)
        worse = replace(result, val_accuracy=accuracy, curve=curve)
        record(study, replace(candidate, seed=seed), worse, b"")


def seconds(*arguments: str) -> float:
    start = time.perf_counter()
    subprocess.run([sys.executable, *arguments], check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--trials", type=int, default=500)
    parser.add_argument("--keep", type=Path, help="an empty folder for the store and the page")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        folder = options.keep or Path(temporary)
        storage, out = f"sqlite:///{folder}/studies.db", folder / "report.html"
        fill(storage, options.trials)
        start_up = seconds("-c", "from mnistsearch.training import load")
        whole = seconds("-m", "mnistsearch", "report", f"--storage={storage}", f"--out={out}")
        print(
            f"report on {options.trials} trials: {whole:.1f} s, {out.stat().st_size / 1e3:.0f} kB; "
            f"{whole / start_up:.1f}x the {start_up:.1f} s that starting Keras takes"
        )


if __name__ == "__main__":
    main()
