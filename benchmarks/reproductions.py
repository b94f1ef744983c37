"""Claimed against measured accuracy, for the published networks in `studies/`.

    mnistsearch search --file studies/tutorials.toml     # and the other files
    python benchmarks/reproductions.py score tutorials ablations lstm-pixels equal-size
    python benchmarks/reproductions.py shrink
    python benchmarks/reproductions.py table
    python benchmarks/reproductions.py families

`score` reads each study's test split, and puts a row for each experiment that has run into
`studies/results/NAME.csv`. The rows of other experiments stay.
`shrink` adds the tiny network as int8, and half pruned.
`table` joins those files with `studies/claims.csv`, as Markdown.
`families` prints the equal-size comparison, from its study.
"""

import csv
import functools
import itertools
import statistics
import tempfile
from pathlib import Path

import click
import numpy as np

import mnistsearch
from mnistsearch import training
from mnistsearch.api.study_file import read_request
from mnistsearch.views.report.diagnosis import robustness
from searchspace import MNIST

STUDIES = Path(__file__).parents[1] / "studies"
RESULTS = STUDIES / "results"
#: About two standard errors of an accuracy near 98% on 10,000 images, in points.
TOLERANCE = 0.3
TINY = "tiny-cnn", "tiny-cnn/ours"
#: Options of `export_model`.
SHRUNK = {"int8": {"form": "tflite", "fine_tune": False}, "pruned": {"form": "keras", "prune": 0.5}}


def percent(fraction: float | None) -> str:
    return "" if fraction is None else f"{100 * fraction:.2f}"


def read(path: Path) -> list[dict[str, str]]:
    return list(csv.DictReader(path.read_text().splitlines())) if path.exists() else []


def merge(path: Path, new: list[dict]) -> None:
    """Add rows to a file. Each replaces the row that has its first cell."""
    rows = {next(iter(row.values())): row for row in (*read(path), *new)}
    with path.open("w", newline="") as file:
        writer = csv.DictWriter(file, list(new[0]), lineterminator="\n")
        writer.writeheader()
        writer.writerows(rows.values())


@click.group(help=__doc__)
def main() -> None:
    pass


@main.command()
@click.argument("names", nargs=-1, required=True)
def score(names: tuple[str, ...]) -> None:
    RESULTS.mkdir(exist_ok=True)
    for name in names:
        study, rows = mnistsearch.get_study(name), []
        for record in mnistsearch.experiments(study, ensemble=True):
            if not (runs := record["runs"]):
                continue
            trials = [study.trial(run["trial"]) for run in runs]
            rows.append(
                {
                    "experiment": record["name"],
                    "params": record["params"],
                    "seeds": len(runs),
                    **{
                        key: percent(record[key])
                        for key in ("val_mean", "val_std", "test_mean", "test_std")
                    },
                    "ensemble_test": percent(record["ensemble"]["test_accuracy"]),
                    "epochs": round(statistics.fmean(len(t.result.curve) for t in trials)),
                    "device": trials[0].device,
                }
            )
        merge(RESULTS / f"{name}.csv", rows)


@main.command()
def shrink() -> None:
    study = mnistsearch.get_study("tutorials")
    for name, (kind, options) in itertools.product(TINY, SHRUNK.items()):
        scores = []
        for trial in (t for t in study.trials() if t.result and t.candidate.label == name):
            with tempfile.TemporaryDirectory() as out:
                figures = mnistsearch.export_model(study, out=out, trial=trial.number, **options)
            scores.append(figures["test_accuracy"])
        if scores:
            row = {
                "experiment": name.replace(TINY[0], kind),
                "test_mean": percent(statistics.fmean(scores)),
                "test_std": percent(statistics.stdev(scores)),
            }
            merge(RESULTS / "shrunk.csv", [row])


@main.command()
def table() -> None:
    claims = {row["experiment"]: row["claimed"] for row in read(STUDIES / "claims.csv")}
    studies = "tutorials", "lstm-pixels", "ablations"
    sizes = {
        each.name: each.architecture.params(MNIST)
        for study in studies
        for each in read_request(STUDIES / f"{study}.toml").settings.experiments
        if not each.name.endswith("/ours")
    }
    sizes |= {"ensemble": 3 * sizes[TINY[0]]} | dict.fromkeys(SHRUNK, sizes[TINY[0]])
    files = (RESULTS / f"{name}.csv" for name in (*studies, "shrunk"))
    measured = {row["experiment"]: row for file in files for row in read(file)}
    for name in TINY:
        measured[name.replace(TINY[0], "ensemble")] = {"test_mean": measured[name]["ensemble_test"]}
    click.echo("| network | parameters | claimed | author's recipe | reproduces | our recipe |")
    click.echo("|---|--:|--:|--:|---|--:|")
    for name, size in sizes.items():
        theirs, ours = measured.get(name), measured.get(f"{name}/ours")
        claim, verdict = claims.get(name, ""), ""
        if claim and theirs:
            close = float(theirs["test_mean"]) >= float(claim) - TOLERANCE
            verdict = "yes" if close else "cut short" if name == "lstm-pixels" else "**no**"
        cells = f"`{name}`", f"{size:,}", claim, spread(theirs), verdict, spread(ours)
        click.echo(f"| {' | '.join(cells)} |")


@main.command()
def families() -> None:
    study = mnistsearch.get_study("equal-size")
    trials = [trial for trial in study.trials() if trial.result]
    models = [training.load(study.model(trial.number)) for trial in trials]
    classifiers = [functools.partial(training.logits, model) for model in models]
    found = robustness(classifiers, study.dataset().test)
    spoiled = np.array([each.accuracies for each in found])[..., -1]
    heads = (f"{d.name}, {d.label.format(d.strengths[-1])}" for d in (f.distortion for f in found))
    click.echo(f"| family | parameters | test | seconds | {' | '.join(heads).lower()} |")
    click.echo("|---|" + "--:|" * (3 + len(found)))
    for row in read(RESULTS / "equal-size.csv"):
        own = [i for i, trial in enumerate(trials) if trial.candidate.label == row["experiment"]]
        seconds = statistics.fmean(trials[index].result.train_seconds for index in own)
        cells = f"`{row['experiment']}`", f"{int(row['params']):,}", spread(row), f"{seconds:.0f}"
        means = (f"{100 * mean:.0f}" for mean in spoiled[:, own].mean(axis=1))
        click.echo(f"| {' | '.join((*cells, *means))} |")


def spread(row: dict[str, str] | None) -> str:
    if not row:
        return "not run"
    accuracy = " ± ".join(filter(None, (row["test_mean"], row.get("test_std"))))
    return f"{accuracy} ({row['epochs']})" if "epochs" in row else accuracy


if __name__ == "__main__":
    main()
