"""One network trained with several seeds, as experiments and refinements are."""

import statistics
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

from mnistsearch.core.trials import Candidate, Trial


def by_seed(trials: Iterable[Trial], origin: str) -> dict[Candidate, list[Trial]]:
    """Trials of this origin that differ only in their seed, under the candidate of seed 0.

    A seed that was queued again, as a failed one is, is represented by its newest trial.
    """
    newest = {t.candidate.as_queued: t for t in trials if t.candidate.origin == origin}
    groups = defaultdict(list)
    for candidate, trial in newest.items():
        groups[replace(candidate, seed=0)].append(trial)
    return dict(groups)


def spread(split: str, accuracies: Sequence[float]) -> dict[str, float | None]:
    """The mean and the standard deviation, under keys that name the split."""
    return {
        f"{split}_mean": statistics.fmean(accuracies) if accuracies else None,
        f"{split}_std": statistics.stdev(accuracies) if len(accuracies) > 1 else None,
    }


def summary(group: Sequence[Trial]) -> dict[str, Any]:
    """The validation figures of a group of seeds, and the run that they pick."""
    runs: list[dict[str, Any]] = [
        {
            "trial": trial.number,
            "seed": trial.candidate.seed,
            "params": trial.params,
            "val_accuracy": trial.result.val_accuracy,
            "val_balanced_accuracy": trial.result.val_balanced_accuracy,
            "val_score": trial.result.score,
            "val_loss": trial.result.val_loss,
            "train_seconds": trial.result.train_seconds,
            "peak_memory": trial.result.peak_memory,
        }
        for trial in group
        if trial.result
    ]
    best = max(runs, key=lambda run: (run["val_score"], -run["val_loss"]), default={})
    recipe = next((t.result.recipe for t in group if t.result), group[0].candidate.recipe)
    # Pruning can leave each seed with other widths.
    picked = next((t for t in group if t.number == best.get("trial")), group[0])
    return {
        "architecture": str(picked.candidate.architecture),
        "params": picked.params,
        "recipe": recipe.to_dict(),
        "seeds": len(group),
        "trial": best.get("trial"),
        **{key: best.get(key) for key in ("val_accuracy", "val_balanced_accuracy", "val_score")},
        **spread("val", [run["val_score"] for run in runs]),
        "runs": runs,
        "pruned": [{"trial": t.number, "reason": t.reason} for t in group if t.state == "pruned"],
    }
