"""The front against time: mnistsearch, its random sampler, plain Optuna, and Hyperband.

    pip install '.[bench]'
    python benchmarks/race.py run [CONTENDER ...] [--seed S ...] [--cores N]
    python benchmarks/race.py table
    python benchmarks/race.py plot

Each run has one core, a budget of 1,000 parameters on MNIST, and a clock that starts with its
process. `run` writes a row for each finished trial to `results/race/CONTENDER-SEED.csv`. Nothing
reads the test split.
"""

import csv
import json
import math
import os
import queue
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import click
import numpy as np

import mnistsearch
from mnistsearch.system.resources import affinity

HERE = Path(__file__).parent
RESULTS = HERE / "results" / "race"
LOW, BUDGET, CHANCE = 200, 1000, 0.1
#: Minutes, and the options of `search`.
OURS = {
    "ours": (5, ()),
    "random": (5, ("--sampler", "random")),
    "no-shapes": (2, ("--no-shapes",)),
}
#: Scripts in `peers/`.
PEERS, PEER_MINUTES = {"optuna": "plain_optuna.py", "hyperband": "hyperband.py"}, 20
LABELS = {
    "ours": "mnistsearch",
    "random": "with random sampling",
    "no-shapes": "with starting shapes off",
    "optuna": "Optuna and model.fit",
    "hyperband": "KerasTuner's Hyperband",
}


class Point(NamedTuple):
    seconds: float
    params: float
    accuracy: float
    #: For our trials, the seconds in training steps and in validation.
    training: float = 0.0
    validating: float = 0.0


def area(points: list[Point], seconds: float = math.inf) -> float:
    """The mean, over log sizes from 200 to 1,000, of the best accuracy within each size."""
    sizes = np.geomspace(LOW, BUDGET, 2000)
    reached = (np.where(p.params <= sizes, p.accuracy, 0) for p in points if p.seconds <= seconds)
    return float(np.max([np.full(len(sizes), CHANCE), *reached], axis=0).mean())


def best(points: list[Point], seconds: float = math.inf, size: float = BUDGET) -> float:
    fitting = (p.accuracy for p in points if p.seconds <= seconds and p.params <= size)
    return max(fitting, default=CHANCE)


def ours(name: str, seed: int, pinned: list[str], keep: Path | None) -> list[Point]:
    import optuna

    minutes, options = OURS[name]
    with tempfile.TemporaryDirectory() as folder:
        storage = f"sqlite:///{keep or folder}/{name}-{seed}.db"
        limits = "--budget", BUDGET, "--min-params", LOW, "--minutes", minutes, "--seed", seed
        command = "-m", "mnistsearch", "search", *limits, *options, "--storage", storage
        started = time.time()
        subprocess.run([*pinned, *map(str, command)], capture_output=True, check=True)
        study = mnistsearch.get_study(storage=storage)
        timed = optuna.load_study(study_name=study.name, storage=study.store.optuna_storage())
        return [
            Point(
                record.datetime_complete.timestamp() - started,
                trial.params,
                result.val_accuracy,
                result.total_train_seconds,
                result.validate_seconds,
            )
            for trial, record in zip(study.trials(), timed.trials, strict=True)
            if (result := trial.result)
        ]


def peer(name: str, seed: int, pinned: list[str]) -> list[Point]:
    threads = "TF_NUM_INTRAOP_THREADS", "TF_NUM_INTEROP_THREADS", "OMP_NUM_THREADS"
    variables = os.environ | dict.fromkeys(threads, "1") | {"CUDA_VISIBLE_DEVICES": "-1"}
    command, started = [*pinned, HERE / "peers" / PEERS[name], str(seed)], time.time()
    with subprocess.Popen(command, env=variables, stdout=subprocess.PIPE, text=True) as process:
        (timer := threading.Timer(60 * PEER_MINUTES, process.kill)).start()
        lines = (line for line in process.stdout if line.startswith("["))
        points = [Point(time.time() - started, *json.loads(line)) for line in lines]
        timer.cancel()
    if process.returncode >= 0:
        raise click.ClickException(f"{PEERS[name]} stopped before its time was up.")
    return points


def results() -> dict[str, list[list[Point]]]:
    def read(path: Path) -> list[Point]:
        _, *rows = csv.reader(path.read_text().splitlines())
        return [Point(*map(float, row)) for row in rows]

    found = {name: sorted(RESULTS.glob(f"{name}-*.csv")) for name in LABELS}
    return {name: list(map(read, paths)) for name, paths in found.items() if paths}


def spread(values: list[float]) -> str:
    shown = statistics.fmean(values), *([statistics.stdev(values)] if len(values) > 1 else [])
    return " ± ".join(f"{100 * value:.2f}" for value in shown)


@click.group(help=__doc__)
def main() -> None:
    pass


@main.command()
@click.argument("names", nargs=-1, type=click.Choice(list(LABELS)))
@click.option("--seed", "seeds", multiple=True, type=int, default=(0, 1, 2))
@click.option("--cores", default=1, help="Makes this many runs at once, a core each.")
@click.option("--keep", type=Path, help="Keeps our stores in this folder.")
def run(names: tuple[str, ...], seeds: tuple[int, ...], cores: int, keep: Path | None) -> None:
    RESULTS.mkdir(parents=True, exist_ok=True)
    free = queue.SimpleQueue()
    for core in affinity()[:cores]:
        free.put(core)

    def one(name: str, seed: int) -> None:
        pinned = ["taskset", "-c", str(core := free.get()), sys.executable]
        try:
            points = ours(name, seed, pinned, keep) if name in OURS else peer(name, seed, pinned)
        finally:
            free.put(core)
        with (RESULTS / f"{name}-{seed}.csv").open("w", newline="") as file:
            rows = ([round(value, 4) for value in point] for point in points)
            csv.writer(file, lineterminator="\n").writerows([Point._fields, *rows])
        click.echo(f"{name}, seed {seed}: area {area(points):.2%}, best {best(points):.2%}")

    with ThreadPoolExecutor(cores) as threads:
        for done in [threads.submit(one, name, s) for s in seeds for name in names or LABELS]:
            done.result()


@main.command()
def table() -> None:
    runs = results()
    click.echo("| contender | minutes | seeds | trials | area | best | best within 600 |")
    click.echo("|---|--:|--:|--:|--:|--:|--:|")
    for name, each in runs.items():
        cells = (
            LABELS[name],
            OURS[name][0] if name in OURS else PEER_MINUTES,
            len(each),
            round(statistics.fmean(map(len, each))),
            spread([area(points) for points in each]),
            spread([best(points) for points in each]),
            spread([best(points, size=600) for points in each]),
        )
        click.echo(f"| {' | '.join(map(str, cells))} |")
    for name in PEERS.keys() & runs.keys():
        goal = statistics.fmean(map(area, runs[name]))
        for mine in "no-shapes", "ours":
            times = [
                next((p.seconds for p in points if area(points, p.seconds) >= goal), math.inf)
                for points in runs.get(mine, [])
            ]
            each = ", ".join(f"{t:.0f} s ({60 * PEER_MINUTES / t:.0f}x)" for t in times)
            click.echo(f"{mine} has the mean area of {name} after {each}")
    for name in "ours", "random":
        seconds = 60 * OURS[name][0]
        areas = [area(points, seconds) for points in runs.get(name, [])]
        click.echo(f"{name} has after exactly {seconds} s: {', '.join(f'{a:.2%}' for a in areas)}")
    for points in runs.get("ours", []):
        training, validating = np.sum(points, axis=0)[-2:] / points[-1].seconds
        click.echo(
            f"ours: {training:.0%} training steps, {validating:.0%} validation, "
            f"{1 - training - validating:.0%} starting, compiling, sampling and storing"
        )


@main.command()
@click.option("--out", default=HERE.parent / "docs" / "images" / "race.png", type=Path)
def plot(out: Path) -> None:
    from matplotlib import pyplot

    figure, axes = pyplot.subplots(1, 2, figsize=(10, 4), layout="constrained")
    titles = "Best accuracy within 1,000 parameters", "Area under the front, 200 to 1,000"
    for axis, measure, title, floor in zip(axes, (best, area), titles, (95, 85), strict=True):
        for index, (name, each) in enumerate(results().items()):
            for seed, points in enumerate(each):
                times = [point.seconds for point in points]
                values = [100 * measure(points, seconds) for seconds in times]
                label = None if seed else LABELS[name]
                axis.step(times, values, f"C{index}", where="post", label=label, alpha=0.8)
        axis.set(title=title, xscale="log", xlabel="seconds on one core", ylim=(floor, 99.5))
        axis.set_xticks(ticks := [10, 30, 60, 120, 300, 600, 1200], map(str, ticks))
        axis.grid(alpha=0.3)
    axes[0].set_ylabel("validation accuracy, %")
    figure.legend(*axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=3)
    figure.savefig(out, dpi=110)


if __name__ == "__main__":
    main()
