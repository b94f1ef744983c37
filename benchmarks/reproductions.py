"""Claimed against measured accuracy, for the published networks in `studies/`.

    mnistsearch search --file studies/tutorials.toml     # and the other files
    python benchmarks/reproductions.py score tutorials ablations lstm-pixels equal-size
    python benchmarks/reproductions.py table

`score` reads each study's test split, and puts a row for each experiment that has run into
`studies/results/NAME.csv`. The rows of other experiments stay.
`table` joins those files with `studies/claims.csv`, as Markdown.
"""

import csv
import statistics
from pathlib import Path

import click

import mnistsearch
from mnistsearch.settings import Settings
from searchspace import MNIST

STUDIES = Path(__file__).parents[1] / "studies"
RESULTS = STUDIES / "results"
#: About two standard errors of an accuracy near 98% on 10,000 images, in points.
TOLERANCE = 0.3


def percent(fraction: float | None) -> str:
    return "" if fraction is None else f"{100 * fraction:.2f}"


def read(path: Path) -> list[dict[str, str]]:
    return list(csv.DictReader(path.read_text().splitlines())) if path.exists() else []


@click.group(help=__doc__)
def main() -> None:
    pass


@main.command()
@click.argument("names", nargs=-1, required=True)
def score(names: tuple[str, ...]) -> None:
    RESULTS.mkdir(exist_ok=True)
    for name in names:
        study, path = mnistsearch.get_study(name), RESULTS / f"{name}.csv"
        rows = read(path)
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
        with path.open("w", newline="") as file:
            writer = csv.DictWriter(file, list(rows[0]), lineterminator="\n")
            writer.writeheader()
            writer.writerows({row["experiment"]: row for row in rows}.values())


@main.command()
def table() -> None:
    claims = {row["experiment"]: row["claimed"] for row in read(STUDIES / "claims.csv")}
    click.echo("| network | parameters | claimed | author's recipe | reproduces | our recipe |")
    click.echo("|---|--:|--:|--:|---|--:|")
    for study in "tutorials", "lstm-pixels", "ablations":
        measured = {row["experiment"]: row for row in read(RESULTS / f"{study}.csv")}
        for experiment in Settings.of(STUDIES / f"{study}.toml").experiments:
            if (name := experiment.name).endswith("/ours"):
                continue
            theirs, ours = measured.get(name), measured.get(f"{name}/ours")
            claim, verdict = claims.get(name, ""), ""
            if claim and theirs:
                close = float(theirs["test_mean"]) >= float(claim) - TOLERANCE
                verdict = "yes" if close else "**no**"
            size = experiment.architecture.params(MNIST)
            cells = f"`{name}`", f"{size:,}", claim, spread(theirs), verdict, spread(ours)
            click.echo(f"| {' | '.join(cells)} |")


def spread(row: dict[str, str] | None) -> str:
    if not row:
        return "not run"
    return f"{' ± '.join(filter(None, (row['test_mean'], row['test_std'])))} ({row['epochs']})"


if __name__ == "__main__":
    main()
