"""One network trained with several seeds: the pick by validation, and then the test figures."""

import math
import statistics
from collections.abc import Sequence
from typing import Any

from mnistsearch.datasets import accuracy_interval
from mnistsearch.search.devices import Place
from mnistsearch.search.processes import TrainingProcess
from mnistsearch.store import Study
from mnistsearch.studies import get_study
from mnistsearch.trials import Trial


def experiments(
    study: Study | str | None = None,
    *,
    test: bool = True,
    ensemble: bool = False,
    storage: str | None = None,
) -> list[dict[str, Any]]:
    """A record for each of a study's experiments, over the seeds that have completed.

    `test=False` leaves the test split unread.
    """
    study = get_study(study, storage=storage)
    groups: dict[str | None, list[Trial]] = {each.name: [] for each in study.settings.experiments}
    for trial in study.history():
        if trial.candidate.origin == "experiment" and trial.state != "failed":
            groups.setdefault(trial.candidate.label, []).append(trial)
    records = summarise(study, list(groups.values()), test=test, ensemble=ensemble)
    return [{"name": name} | record for name, record in zip(groups, records, strict=True)]


def summarise(
    study: Study, groups: Sequence[Sequence[Trial]], *, test: bool, ensemble: bool
) -> list[dict[str, Any]]:
    records = [_validated(group) for group in groups]
    scored = [record for record in records if record["runs"]]
    if scored and (test or ensemble):
        with TrainingProcess(Place("cpu")) as process:
            for record in scored:
                _score(study, process, record, test, ensemble)
    return records


def mean_interval(accuracies: Sequence[float], images: int) -> tuple[float, float]:
    """A 95% interval for the seeds' mean accuracy, with both sources of chance in it.

    Wilson's interval covers the choice of images, and Student's the choice of seeds. Their
    half-widths add as independent errors do.
    """
    mean, freedom = statistics.fmean(accuracies), len(accuracies) - 1
    low, high = accuracy_interval(mean, images)
    seeds = 0.0
    if freedom:
        seeds = _student(freedom) * statistics.stdev(accuracies) / math.sqrt(len(accuracies))
    below, above = math.hypot(mean - low, seeds), math.hypot(high - mean, seeds)
    return max(0.0, mean - below), min(1.0, mean + above)


def _student(freedom: int) -> float:
    """The 97.5th percentile of Student's t; from 4 degrees on, by the Cornish-Fisher series."""
    exact = {1: 12.706, 2: 4.303, 3: 3.182}
    terms = (1.960, 2.372, 2.823, 2.556, 1.590)
    return exact.get(freedom) or sum(term / freedom**power for power, term in enumerate(terms))


def _spread(split: str, accuracies: Sequence[float]) -> dict[str, float | None]:
    return {
        f"{split}_mean": statistics.fmean(accuracies) if accuracies else None,
        f"{split}_std": statistics.stdev(accuracies) if len(accuracies) > 1 else None,
    }


def _validated(group: Sequence[Trial]) -> dict[str, Any]:
    runs: list[dict[str, Any]] = [
        {
            "trial": trial.number,
            "seed": trial.candidate.seed,
            "val_accuracy": trial.result.val_accuracy,
            "val_loss": trial.result.val_loss,
            "train_seconds": trial.result.train_seconds,
            "peak_memory": trial.result.peak_memory,
        }
        for trial in group
        if trial.result
    ]
    best = max(runs, key=lambda run: (run["val_accuracy"], -run["val_loss"]), default={})
    recipe = next((t.result.recipe for t in group if t.result), group[0].candidate.recipe)
    return {
        "architecture": str(group[0].candidate.architecture),
        "params": group[0].params,
        "recipe": recipe.to_dict(),
        "seeds": len(group),
        "trial": best.get("trial"),
        "val_accuracy": best.get("val_accuracy"),
        **_spread("val", [run["val_accuracy"] for run in runs]),
        "runs": runs,
        "pruned": [{"trial": t.number, "reason": t.reason} for t in group if t.state == "pruned"],
    }


def _score(
    study: Study, process: TrainingProcess, record: dict[str, Any], test: bool, ensemble: bool
) -> None:
    runs = record["runs"]
    models = [study.model(run["trial"]) for run in runs]

    def score(split: str) -> tuple[list[float], float]:
        return process.call("score", study.digest, models, split, fetch=study.dataset_bytes)

    joint = {"params": record["params"] * len(runs)}
    if test:
        accuracies, joint["test_accuracy"] = score("test")
        for run, accuracy in zip(runs, accuracies, strict=True):
            run["test_accuracy"] = accuracy
            if run["trial"] == record["trial"]:
                record["test_accuracy"] = accuracy
        record |= _spread("test", accuracies)
        record["test_interval"] = mean_interval(accuracies, study.summary["counts"]["test"])
    if ensemble:
        record["ensemble"] = joint | {"val_accuracy": score("validation")[1]}
