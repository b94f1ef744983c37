"""Whether validation foretells the field: GTSRB's training folders against its official test set.

    python benchmarks/field.py GTSRB [--seeds 2]

GTSRB is the folder that holds Final_Training and Final_Test. The training images are given as one
set with no names, and one network is trained for each way of splitting them. The official test set
steers nothing.
"""

import csv
import time
from pathlib import Path
from unittest import mock

import click
import numpy as np
from development_sets import pixels

import mnistsearch
from mnistsearch import training
from mnistsearch.datasets import Split, groups
from mnistsearch.datasets.duplicates import Duplicates

NETWORK = "conv20 maxpool sep32 maxpool sep44:same sep48 gap act=hswish"
RECIPE = {"epochs": 12, "shift": 1.5, "turn": 8, "zoom": 0.1, "brightness": 0.3, "plain": 0.25}


def no_duplicates(images: np.ndarray, rows: np.ndarray, labels: np.ndarray) -> Duplicates:
    return Duplicates(np.arange(len(rows)), np.arange(len(rows)))


@click.command(help=__doc__)
@click.argument("source", type=Path)
@click.option("--seeds", default=2)
def main(source: Path, seeds: int) -> None:
    files = sorted(source.glob("Final_Training/Images/*/*.ppm"))
    arrays = {"x": pixels(files, 32), "y": np.array([int(file.parent.name) for file in files])}
    with (source / "Final_Test/GT-final_test.csv").open() as table:
        rows = list(csv.DictReader(table, delimiter=";"))
    official = Split(
        pixels([source / "Final_Test/Images" / row["Filename"] for row in rows], 32),
        np.array([int(row["ClassId"]) for row in rows]),
    )
    started = time.process_time()
    with mock.patch.object(groups, "near_duplicates", no_duplicates):
        splits = {"by image": mnistsearch.load_dataset(arrays)}
    without = time.process_time() - started
    splits["by near-duplicates"] = mnistsearch.load_dataset(arrays)
    click.echo(f"Finding near-duplicates took {time.process_time() - started - 2 * without:.1f} s.")
    videos = np.array([f"{file.parent.name} {file.stem[:5]}" for file in files])
    splits["by video"] = mnistsearch.load_dataset(arrays | {"video": videos}, group="video")
    click.echo("| split | validation | official test set | gap |\n|---|--:|--:|--:|")
    for name, data in splits.items():
        runs = [
            mnistsearch.train(NETWORK, dataset=data, metric="accuracy", seed=seed, **RECIPE)
            for seed in range(seeds)
        ]
        ours = 100 * np.mean([run.result.val_accuracy for run in runs])
        theirs = 100 * np.mean([training.score(run.model, official)[0] for run in runs])
        click.echo(f"| {name} | {ours:.2f} | {theirs:.2f} | {ours - theirs:+.2f} |")


if __name__ == "__main__":
    main()
