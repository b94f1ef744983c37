"""Fronts, studies and repeated runs in words and columns."""

import csv
import sys
import textwrap
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from mnistsearch.cli import output
from mnistsearch.cli.output import count, percent
from mnistsearch.core.lengths import epochs_of
from mnistsearch.core.metrics import FEW_IMAGES, accuracy_interval
from searchspace import Recipe
from searchspace.costs import costs_on

if TYPE_CHECKING:
    from mnistsearch.store import Status, Study

Record = Mapping[str, Any]

BALANCED = (
    "Models are trained for and ranked by balanced accuracy, the mean of the classes' recalls."
)

CSV_COLUMNS = (
    *("trial", "params", "macs", "ram", "val_accuracy", "val_loss"),
    *("family", "overall", "architecture", "recipe", "seed", "origin", "parent"),
    "val_balanced_accuracy",
)


def front_lines(study: Study, points: Sequence[Record]) -> list[str]:
    columns = {
        "trial": [str(p["trial"]) for p in points],
        "params": [count(p["params"]) for p in points],
        "balanced": [percent(p["val_score"]) for p in points],
        "95% interval": [_interval(study, p["val_score"]) for p in points],
        "accuracy": [percent(p["val_accuracy"]) for p in points],
        **{name: [count(p[name]) for p in points] for name in costs_on(study.board)},
        "epochs": [_epochs(study, p) for p in points],
        "family": [p["family"] + " *" * p["overall"] for p in points],
        "architecture": [p["architecture"] for p in points],
    }
    if study.metric != "balanced":
        del columns["accuracy"]
        columns = {name.replace("balanced", "accuracy"): cells for name, cells in columns.items()}
    if not any(columns["95% interval"]):
        del columns["95% interval"]
    if not _mixed(points):
        del columns["family"]
    return output.table(list(columns), zip(*columns.values(), strict=True))


def print_front(study: Study, points: Sequence[Record], form: str) -> None:
    if form == "json":
        output.print_json(points)
    elif form == "csv":
        columns = list(dict.fromkeys([*CSV_COLUMNS, *costs_on(study.board)]))
        writer = csv.DictWriter(sys.stdout, columns, extrasaction="ignore", lineterminator="\n")
        writer.writeheader()
        writer.writerows({**p, "recipe": _exact(p["recipe"])} for p in points)
    elif points:
        output.print_lines(front_lines(study, points))
        summary = study.summary
        output.say(
            f"Accuracy is on {summary['counts']['validation']:,} validation images; always "
            f"guessing the commonest class scores {summary['commonest_accuracy']:.1%}."
            + " * marks the points that no family beats."
            * _mixed(points)
        )
        if study.metric == "balanced":
            output.say(
                f"{BALANCED} Any one class as the answer scores {1 / study.task.classes:.1%}."
            )
        time = f", and ms are for {study.board.name}" if study.board else ""
        output.say(f"Flash and RAM are the C form's estimated bytes, without a frame{time}.")
        if study.effective_count("validation") < FEW_IMAGES:
            output.say(
                "With so few independent images, each point is the luckiest of its size: trust the "
                "intervals, the test figure that `export` gives, and `mnistsearch crossvalidate`."
            )


def finding_lines(findings: Sequence[Record]) -> list[str]:
    """What mattered and what did not."""
    by_verdict: dict[str, list[Record]] = {"mattered": [], "did not matter": [], "unclear": []}
    for finding in findings:
        by_verdict[finding["verdict"]].append(finding)
    rows = [
        (
            *("", each["choice"], str(each["better"]).lower(), str(each["worse"]).lower()),
            f"{each['loss_added']:+.0%}",
            "{:+.0%} to {:+.0%}".format(*each["interval"]),
        )
        for each in by_verdict["mattered"]
    ]
    lines = ["No choice clearly mattered in the short runs."] if findings and not rows else []
    if rows:
        header = "", "choice", "better", "worse", "loss", "95% interval"
        lines = ["What mattered in the short runs:", *output.table(header, rows)]
    for verdict, words in (
        ("did not matter", "Made little difference"),
        ("unclear", "Too few runs to tell"),
    ):
        if names := [each["choice"] for each in by_verdict[verdict]]:
            lines += textwrap.wrap(
                f"{words}: {', '.join(sorted(names))}.", 100, subsequent_indent="  "
            )
    return lines


def print_repeats(label: str, key: str, records: Sequence[Record], form: str) -> None:
    """Each record's seeds as mean ± standard deviation, and the seed that validation picks."""
    if form == "json":
        output.print_json(records)
        return
    balanced = any(record["metric"] == "balanced" for record in records)
    metric = "balanced_accuracy" if balanced else "accuracy"
    columns = {
        label: [r[key] for r in records],
        "params": [count(r["params"]) for r in records],
        "seeds": [f"{len(r['runs'])}/{r['seeds']}" for r in records],
        "validation": [_spread(r["val_mean"], r["val_std"]) for r in records],
        "test": [_spread(r.get("test_mean"), r.get("test_std")) for r in records],
        "95% interval": [_range(r.get("test_interval")) for r in records],
        "pick": ["-" if r["trial"] is None else r["trial"] for r in records],
        "its validation": [percent(r["val_score"]) for r in records],
        "its test": [percent(r.get(f"test_{metric}")) for r in records],
        "its interval": [_range(r.get("pick_test_interval")) for r in records],
        "plain accuracy": [percent(r.get("test_accuracy") if balanced else None) for r in records],
    }
    for name, field, show in (
        ("ensemble params", "params", count),
        ("ensemble validation", f"val_{metric}", percent),
        ("ensemble test", f"test_{metric}", percent),
    ):
        columns[name] = [show(r.get("ensemble", {}).get(field)) for r in records]
    columns = {name: cells for name, cells in columns.items() if set(cells) != {"-"}}
    output.print_table(list(columns), zip(*columns.values(), strict=True))
    if balanced:
        output.say(BALANCED)
    for pruned in (pruned for record in records for pruned in record["pruned"]):
        output.say(f"Trial {pruned['trial']} was pruned: {pruned['reason']}")


def progress(status: Status) -> str:
    """How far a study is towards its limits."""
    trials = f"{status.trials['complete'] + status.trials['pruned']:,} trials"
    if status.trial_limit:
        trials = f"{status.sampled:,} of {status.trial_limit:,} trials"
    limit = f" of {_clock(status.minute_limit)}" if status.minute_limit else ""
    return f"{trials}, {_clock(status.minutes)}{limit} minutes"


def describe_data(study: Study) -> None:
    from mnistsearch.datasets import describe

    output.say("\n".join(describe(study.summary)))
    if study.summary.get("usual_metric") == study.metric == "balanced":
        output.say(f"The classes are uneven. {BALANCED} `--metric accuracy` counts images alike.")


def _epochs(study: Study, point: Record) -> str:
    """All that the weights have had. A run can end within an epoch."""
    own = epochs_of(Recipe.from_dict(point["recipe"]), study.summary["counts"]["train"])
    epochs = own + point["inherited_epochs"]
    return f"{epochs:,.{0 if epochs >= 10 or epochs % 1 == 0 else 2 if epochs < 1 else 1}f}"


def _mixed(points: Sequence[Record]) -> bool:
    return len({point["family"] for point in points}) > 1 or not all(p["overall"] for p in points)


def _interval(study: Study, accuracy: float) -> str:
    """Shown only where the validation split is small enough for it to matter."""
    if (images := study.effective_count("validation")) >= FEW_IMAGES:
        return ""
    return _range(accuracy_interval(accuracy, images))


def _range(interval: Sequence[float] | None) -> str:
    return f"{100 * interval[0]:.2f}-{interval[1]:.2%}" if interval else "-"


def _spread(mean: float | None, deviation: float | None) -> str:
    return percent(mean) + ("" if deviation is None else f" ± {100 * deviation:.2f}")


def _clock(minutes: float) -> str:
    return "{}:{:02}".format(*divmod(round(60 * minutes), 60))


def _exact(recipe: Record) -> str:
    """The keys that differ from the defaults, unrounded."""
    defaults = Recipe().to_dict()
    return "; ".join(f"{key}={value}" for key, value in recipe.items() if value != defaults[key])
