"""Claimed against measured accuracy, for the published networks in `studies/`.

    mnistsearch search --file studies/tutorials.toml     # and the other files
    python benchmarks/reproductions.py score tutorials ablations lstm-pixels equal-size
    python benchmarks/reproductions.py table

`score` reads each study's test split and writes `studies/results/NAME.csv`, a row an experiment.
`table` joins those files with `studies/claims.csv`, as Markdown.
"""

import csv
import statistics
from pathlib import Path

import click

import mnistsearch

STUDIES = Path(__file__).parents[1] / "studies"
RESULTS = STUDIES / "results"
#: About two standard errors of an accuracy near 98% on 10,000 images, in points.
TOLERANCE = 0.3


def percent(fraction: float | None) -> str:
    return "" if fraction is None else f"{100 * fraction:.2f}"


def read(path: Path) -> list[dict[str, str]]:
    return list(csv.DictReader(path.read_text().splitlines()))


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
        with (RESULTS / f"{name}.csv").open("w", newline="") as file:
            writer = csv.DictWriter(file, list(rows[0]), lineterminator="\n")
            writer.writeheader()
            writer.writerows(rows)


@main.command()
def table() -> None:
    claims = {row["experiment"]: row["claimed"] for row in read(STUDIES / "claims.csv")}
    files = (RESULTS / f"{name}.csv" for name in ("tutorials", "lstm-pixels", "ablations"))
    measured = {row["experiment"]: row for file in files for row in read(file)}

    def spread(row: dict[str, str] | None) -> str:
        return " ± ".join(filter(None, (row["test_mean"], row["test_std"]))) if row else "not run"

    click.echo("| network | parameters | claimed | author's recipe | ours | reproduces |")
    click.echo("|---|--:|--:|--:|--:|---|")
    for name, row in measured.items():
        if not name.endswith("/ours"):
            claim, verdict = claims.get(name, ""), ""
            if claim:
                verdict = "yes" if float(row["test_mean"]) >= float(claim) - TOLERANCE else "**no**"
            cells = f"`{name}`", f"{int(row['params']):,}", claim, spread(row)
            click.echo(f"| {' | '.join((*cells, spread(measured.get(f'{name}/ours')), verdict))} |")


if __name__ == "__main__":
    main()
