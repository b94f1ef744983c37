"""The error of a five-minute search on one core, against release 0.2.1 and random choices.

    python benchmarks/learning.py run SIDE [SET ...] --data FOLDER [--release FOLDER] [--core N]
    python benchmarks/learning.py table

SIDE is `ours`, `random`, or `release`, whose source is in `--release`. `--data` holds what
development_sets.py wrote. Each search is pinned to the core, and given a fifth of the budget as
`--min-params`. Its front goes to results/learning/. The error is the geometric mean, over log sizes
from that fifth to the budget, of the least validation error within each size.
"""

import csv
import json
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import click
import numpy as np

RESULTS = Path(__file__).parent / "results/learning"
BUDGETS = {"mnist": 1000, "fashion": 2000, "cifar": 11_400, "gtsrb": 10_000, "signs": 10_000}
SIDES = ("release", "random", "ours")
COLUMNS = ("seed", "params", "val_accuracy", "architecture")


def error(front: list[dict], budget: int) -> float:
    """A size within which there is no model counts as wholly wrong."""
    sizes = np.array([float(point["params"]) for point in front])
    errors = 1 - np.array([float(point["val_accuracy"]) for point in front])
    least = [errors[sizes <= size].min(initial=1) for size in np.geomspace(budget / 5, budget, 400)]
    return statistics.geometric_mean(np.maximum(least, 1e-4))


def read(side: str, name: str) -> dict[int, list[dict]]:
    fronts: dict[int, list[dict]] = {}
    if (file := RESULTS / f"{name}-{side}.csv").exists():
        for row in csv.DictReader(file.read_text().splitlines()):
            fronts.setdefault(int(row["seed"]), []).append(row)
    return fronts


@click.group(help=__doc__)
def main() -> None:
    pass


@main.command()
@click.argument("side", type=click.Choice(SIDES))
@click.argument("names", nargs=-1, type=click.Choice(list(BUDGETS)))
@click.option("--data", type=Path, required=True)
@click.option("--release", type=Path)
@click.option("--core", default=0)
@click.option("--seed", "seeds", multiple=True, default=(0, 1, 2))
@click.option("--keep", type=Path, help="Keeps the stores here.")
def run(
    side: str,
    names: tuple[str, ...],
    data: Path,
    release: Path | None,
    core: int,
    seeds: tuple[int, ...],
    keep: Path | None,
) -> None:
    os.sched_setaffinity(0, {core})
    source = release if side == "release" else Path(__file__).parents[1]
    environment = os.environ | {"PYTHONPATH": str(source.resolve())}
    RESULTS.mkdir(parents=True, exist_ok=True)
    for seed in seeds:
        for name in names or BUDGETS:
            budget = BUDGETS[name]
            words = [sys.executable, "-m", "mnistsearch", "search", "--format", "json"]
            words += ["--budget", budget, "--min-params", budget // 5, "--seed", seed]
            words += ["--dataset", name if name == "mnist" else data.resolve() / f"{name}.npz"]
            words += ["--device", "cpu", "--workers", 1, *["--sampler", side] * (side == "random")]
            words += ["--metric", "accuracy"] * (side != "release")  # which knows no other
            with tempfile.TemporaryDirectory(
                f"-{name}-{side}", dir=keep, delete=not keep
            ) as folder:
                printed = subprocess.check_output(
                    list(map(str, words)), cwd=folder, env=environment, stderr=subprocess.DEVNULL
                )
            front = [point | {"seed": seed} for point in json.loads(printed)]
            fronts = read(side, name) | {seed: front}
            with (RESULTS / f"{name}-{side}.csv").open("w") as file:
                writer = csv.DictWriter(file, COLUMNS, extrasaction="ignore", lineterminator="\n")
                writer.writeheader()
                writer.writerows(point for each in sorted(fronts) for point in fronts[each])
            click.echo(f"{side} {name} {seed}: {error(front, budget):.2%}")


@main.command()
def table() -> None:
    """Each side's error for each seed, and how much less ours is."""
    click.echo("| set | budget | 0.2.1 | random | ours | against 0.2.1 | against random |")
    click.echo("|---" * 7 + "|")
    ratios: dict[str, dict[str, float]] = {side: {} for side in SIDES[:2]}
    for name, budget in BUDGETS.items():
        errors = {side: [error(f, budget) for f in read(side, name).values()] for side in SIDES}
        cells = [", ".join(f"{100 * each:.2f}" for each in errors[side]) for side in SIDES]
        for side, found in ratios.items():
            if errors[side] and errors["ours"]:
                ours, other = map(statistics.geometric_mean, (errors["ours"], errors[side]))
                found[name] = ours / other
            cells.append(f"{found[name] - 1:+.0%}" if name in found else "")
        click.echo(f"| {name} | {budget:,} | {' | '.join(cells)} |")
    for side, found in ratios.items():
        if others := [ratio for name, ratio in found.items() if name != "mnist"]:
            click.echo(f"Against {side}, MNIST aside: {statistics.geometric_mean(others) - 1:+.0%}")


if __name__ == "__main__":
    main()
