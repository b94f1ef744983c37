"""Time the dashboard on a study of 5,000 trials, in Chromium. The target for its front is 2 s.

    python benchmarks/dashboard.py [--trials 5000] [--keep FOLDER]

The trials are sampled at random, and get made-up results. The server has just started, and
the browser's cache is empty. CPU seconds are those of the server and the browser together. Needs
the `test` extra.
"""

import argparse
import contextlib
import random
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import psutil

import mnistsearch
from mnistsearch.core.trials import Delivery, Epoch, Result
from mnistsearch.search.candidates import suggest
from mnistsearch.search.context import Context
from mnistsearch.search.schedule import Schedule
from mnistsearch.store.optuna_tables import Record

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from sampling import Uniform
from views.support import chromium, serving

STAGES = {
    "the front": ".front .point",
    "the whole page": "#graph-hyperparameter-importances .point",
}


def fill(storage: str, trials: int) -> None:
    study = mnistsearch.create_study(budget=1000, trials=trials, storage=storage)
    rng = random.Random(0)
    known = study.settings, study.space, study.task, study.counts
    schedule = Schedule(Context(*known, 0, learns=False))
    curve = tuple(Epoch(epoch=number, loss=0.1, accuracy=0.9) for number in range(1, 17))
    with study.writing() as transaction:
        for draw in range(trials):
            proposal = suggest(Uniform(draw), schedule)
            candidate = proposal.candidate
            [number] = transaction.add([candidate], [Record(0, params=proposal.choices)])
            error = min(rng.uniform(8, 20) / candidate.architecture.params(study.task), 0.9)
            result = Result(replace(candidate.recipe, epochs=16), 1 - error, 3 * error, curve)
            transaction.complete(transaction.row(number), Delivery(candidate, result, b""))


def cpu_seconds() -> float:
    total = 0.0
    for child in psutil.Process().children(recursive=True):
        with contextlib.suppress(psutil.NoSuchProcess):
            total += sum(child.cpu_times()[:2])
    return total


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--trials", type=int, default=5000)
    parser.add_argument("--keep", type=Path, help="a folder for the store, which is used again")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        file = (options.keep or Path(temporary)) / "studies.db"
        if not file.exists():
            fill(f"sqlite:///{file}", options.trials)
        with serving(f"sqlite:///{file}") as (_, address), chromium() as browser:
            tab = browser.new_page()
            tab.wait_for_timeout(3000)  # until the browser has finished starting
            started, spent = time.perf_counter(), cpu_seconds()
            tab.goto(f"{address}/dashboard/studies/1", wait_until="commit")
            for name, selector in STAGES.items():
                tab.wait_for_function("s => document.querySelector(s)", arg=selector, timeout=0)
                wall, cpu = time.perf_counter() - started, cpu_seconds() - spent
                sizes = tab.evaluate("performance.getEntries().map(e => e.transferSize ?? 0)")
                print(f"{name}: {wall:.1f} s, {cpu:.1f} CPU seconds, {sum(sizes) / 1e6:.1f} MB")


if __name__ == "__main__":
    main()
