"""Size records: a search and a refinement for each study in `studies/records/`.

    python benchmarks/records.py run [STUDY ...] [--dataset PATH]
    python benchmarks/records.py publish [STUDY ...]
    python benchmarks/records.py table
    python benchmarks/records.py plot

`run` searches, unless the store has that study, and refines its best sampled point if
`targets.csv` says so. It does not read the test split. `publish` takes the seed that validation
picks, reads the test split, and writes the model, the front and the scores to `studies/results/`.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import click
import numpy as np
from reproductions import RESULTS, STUDIES, merge, percent, read

import mnistsearch
from mnistsearch.core.fronts import pareto

RECORDS = STUDIES / "records"
TARGETS = {row["study"]: row for row in read(RECORDS / "targets.csv")}
studies = click.argument("names", nargs=-1, type=click.Choice(list(TARGETS)))


def refined(name: str, *, test: bool) -> dict:
    """Runs that the study has already are not repeated."""
    study, target = mnistsearch.get_study(name), TARGETS[name]
    if not target["seeds"]:
        point = mnistsearch.front(study)[-1] | {"seeds": 1}
        if test:
            with tempfile.TemporaryDirectory() as out:
                figures = mnistsearch.export_model(study, "keras", out, trial=point["trial"])
            point["test_accuracy"] = figures["test_accuracy"]
        return point | {"runs": [point]}
    best = pareto(trial for trial in study.trials() if trial.candidate.origin == "sampled")[-1]
    seeds, recipe = int(target["seeds"]), {"epochs": int(target["epochs"])}
    return mnistsearch.refine(study, trials=[best.number], seeds=seeds, recipe=recipe, test=test)[0]


@click.group(help=__doc__)
def main() -> None:
    pass


@main.command()
@studies
@click.option("--dataset", help="In place of the study file's.")
def run(names: tuple[str, ...], dataset: str | None) -> None:
    for name in names or TARGETS:
        if name not in [study.name for study in mnistsearch.Store().studies()]:
            mnistsearch.run_search(RECORDS / f"{name}.toml", dataset=dataset)
        record = refined(name, test=False)
        scores = ", ".join(percent(run["val_accuracy"]) for run in record["runs"])
        click.echo(f"{name}: {record['params']} parameters, validation {scores}")


@main.command()
@studies
def publish(names: tuple[str, ...]) -> None:
    for name in names or TARGETS:
        study, record = mnistsearch.get_study(name), refined(name, test=True)
        file = f"{name.rpartition('-')[0]}-{record['params']}.keras"
        (RESULTS / file).write_bytes(study.model(record["trial"]))
        with (RESULTS / f"{name}-front.csv").open("w") as front:
            command = sys.executable, "-m", "mnistsearch", "front", name, "--format", "csv"
            subprocess.run(command, stdout=front, check=True)
        results = [trial.result for trial in study.trials() if trial.result]
        seconds = (r.total_train_seconds + r.compile_seconds + r.validate_seconds for r in results)
        keys = [
            f"{split}_{key}" for split in ("val", "test") for key in ("accuracy", "mean", "std")
        ]
        row = {
            "study": name,
            "file": file,
            **{key: record[key] for key in ("params", "architecture", "seeds")},
            **{key: percent(record.get(key)) for key in keys},
            "core_minutes": round(sum(seconds) / 60),
        }
        merge(RESULTS / "records.csv", [row])


@main.command()
def table() -> None:
    click.echo("| model | target | validation | test | test, all seeds | core-minutes |")
    click.echo("|---|--:|--:|--:|--:|--:|")
    rows = {row["study"]: row for row in read(RESULTS / "records.csv")}
    for row in (rows[name] for name in TARGETS if name in rows):
        target = TARGETS[row["study"]]["target"]
        verdict = "hit" if float(row["test_accuracy"]) >= float(target) else "missed"
        cells = (
            f"[{row['file']}](../studies/results/{row['file']})",
            target,
            row["val_accuracy"],
            f"**{row['test_accuracy']}**, {verdict}",
            row["test_std"] and f"{row['test_mean']} ± {row['test_std']} ({row['seeds']})",
            row["core_minutes"],
        )
        click.echo(f"| {' | '.join(cells)} |")


@main.command()
@click.option("--out", default=STUDIES.parent / "docs" / "images" / "records.png", type=Path)
def plot(out: Path) -> None:
    from matplotlib import pyplot

    def columns(rows: list[dict[str, str]], *keys: str) -> np.ndarray:
        return np.array([[float(row[key]) for row in rows] for key in keys])

    figure, axis = pyplot.subplots(figsize=(8, 4.2), layout="constrained")
    files = RESULTS.glob("mnist-*-front.csv")
    sizes, scores = columns([row for file in files for row in read(file)], "params", "val_accuracy")
    order = np.lexsort((-scores, sizes))
    front = order[scores[order] == np.maximum.accumulate(scores[order])]
    label = "the front of our searches (validation)"
    axis.step(sizes[front], 100 * scores[front], ".-", where="post", color="0.7", label=label)
    ours = [row for row in read(RESULTS / "records.csv") if row["study"].startswith("mnist")]
    others = [row for row in read(RECORDS / "others.csv") if row["dataset"] == "mnist"]
    for rows, key, style, label, offset in (
        (ours, "test_accuracy", "C0o", "our record models (test)", (-2, 7)),
        (others, "claimed", "C3x", "records that others claim (test)", (8, -3)),
    ):
        points = columns(rows, "params", key)
        axis.plot(*points, style, label=label, markersize=7)
        for size, accuracy in points.T:
            side = {"ha": "right" if offset[0] < 0 else "left", "color": style[:2], "size": 9}
            text = f"{accuracy:.2f} at {size:,.0f}"
            side["bbox"] = {"color": "white", "pad": 1}
            crowded = ((points[0] < size) & (points[0] > 0.9 * size)).any()
            place = (-8, -9) if crowded else offset
            axis.annotate(text, (size, accuracy), place, textcoords="offset points", **side)
    axis.set(xscale="log", xlim=(200, 5200), ylim=(96.3, 99.8))
    axis.set(xlabel="parameters", ylabel="accuracy on MNIST, %")
    axis.set_xticks(ticks := [300, 500, 700, 1000, 2000, 3000], [f"{tick:,}" for tick in ticks])
    axis.minorticks_off()
    axis.grid(alpha=0.3)
    axis.legend(loc="lower right")
    figure.savefig(out, dpi=110)


if __name__ == "__main__":
    main()
