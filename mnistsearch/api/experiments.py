"""One network trained with several seeds: the pick by validation, and then the test figures."""

from collections.abc import Sequence
from typing import Any

from mnistsearch.api.studies import get_study
from mnistsearch.core import seeds
from mnistsearch.core.metrics import accuracy_interval, mean_interval
from mnistsearch.core.trials import Trial
from mnistsearch.store import Study
from mnistsearch.workers.devices import Place
from mnistsearch.workers.processes import TrainingProcess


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
    groups = seeds.by_seed(study.history(), "experiment")
    records = summarise(study, list(groups.values()), test=test, ensemble=ensemble)
    return [{"name": each.label} | record for each, record in zip(groups, records, strict=True)]


def summarise(
    study: Study, groups: Sequence[Sequence[Trial]], *, test: bool, ensemble: bool
) -> list[dict[str, Any]]:
    """A record for each group of seeds. Validation picks a run before the test split is read."""
    records = [{"metric": study.metric} | seeds.summary(group) for group in groups]
    scored = [record for record in records if record["runs"]]
    if scored and (test or ensemble):
        with TrainingProcess(Place("cpu")) as process:
            for record in scored:
                _score(study, process, record, test, ensemble)
    return records


def _score(
    study: Study, process: TrainingProcess, record: dict[str, Any], test: bool, ensemble: bool
) -> None:
    runs = record["runs"]
    models = [study.model(run["trial"]) for run in runs]

    def score(split: str, word: str) -> list[dict[str, float]]:
        found = process.call("score", study.digest, models, split, fetch=study.dataset_bytes)
        return [{f"{word}_{key}": value for key, value in each.items()} for each in found]

    joint: dict[str, Any] = {"params": sum(run["params"] for run in runs)}
    if test:
        *each, together = score("test", "test")
        key = "test_balanced_accuracy" if study.metric == "balanced" else "test_accuracy"
        count, joint = study.effective_count("test"), joint | together
        for run, figures in zip(runs, each, strict=True):
            run |= figures
            if run["trial"] == record["trial"]:
                record |= figures | {"pick_test_interval": accuracy_interval(figures[key], count)}
        scores = [run[key] for run in runs]
        record |= seeds.spread("test", scores) | {"test_interval": mean_interval(scores, count)}
    if ensemble:
        record["ensemble"] = joint | score("validation", "val")[-1]
