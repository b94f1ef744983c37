"""How soon the light commands answer, on a small and a large study in SQLite.

The trials are real proposals with made-up scores. Each time is the median of several runs.
"""

import argparse
import random
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import replace

import mnistsearch
from mnistsearch.core.trials import Epoch, Result
from mnistsearch.search.context import Context
from mnistsearch.search.proposals import propose
from mnistsearch.store import Study, queue


def fill(study: Study, trials: int) -> None:
    rng = random.Random(0)
    curve = tuple(Epoch(epoch=number, loss=0.1, accuracy=0.9) for number in range(1, 17))
    known = study.settings, study.space, study.task, study.counts
    for number in range(trials):
        candidate = propose(Context(*known, number, learns=False)).candidate
        accuracy = 1 - rng.uniform(8, 20) / candidate.architecture.params(study.task)
        result = Result(replace(candidate.recipe, epochs=16), accuracy, 0.1, curve)
        queue.record(study, candidate, result, bytes(50_000))


def seconds(words: list[str], runs: int) -> float:
    times = []
    for _ in range(runs):
        started = time.perf_counter()
        subprocess.run([sys.executable, *words], check=True, capture_output=True)
        times.append(time.perf_counter() - started)
    return statistics.median(times)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, nargs="+", default=[50, 5000])
    parser.add_argument("--runs", type=int, default=5)
    options = parser.parse_args()

    floor = seconds(["-c", "pass"], options.runs)

    def report(label: str, *words: str) -> None:
        taken = seconds(["-m", "mnistsearch", *words], options.runs)
        print(f"{label:<28} {taken:.2f} s  {taken / floor:5.1f} x starting Python", flush=True)

    report("--help", "--help")
    with tempfile.TemporaryDirectory() as folder:
        url = f"sqlite:///{folder}/store.db"
        for trials in options.trials:
            fill(mnistsearch.create_study(budget=1000, trials=trials, storage=url), trials)
            for command in "front", "study show", "study list":
                report(f"{command}, {trials:,} trials", *command.split(), "--storage", url)


if __name__ == "__main__":
    main()
