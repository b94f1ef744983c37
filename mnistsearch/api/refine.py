"""Train chosen points of the front again, for longer and over several seeds."""

import contextlib
import math
import time
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

from mnistsearch.api.experiments import summarise
from mnistsearch.api.search import Watcher, serve
from mnistsearch.api.studies import get_study
from mnistsearch.core.errors import InputError, MnistsearchError
from mnistsearch.core.fronts import best_within
from mnistsearch.core.lengths import changed, total_epochs
from mnistsearch.core.settings import MAX_SEEDS, check_pruning, check_size, whole
from mnistsearch.core.trials import Candidate, Trial
from mnistsearch.store import StoreUnavailable, Study
from mnistsearch.store.lineage import forebears
from mnistsearch.system.signals import interrupted_once
from mnistsearch.workers.processes import Pool
from searchspace import Architecture
from searchspace.recipe import MAX_EPOCHS

POLL = 0.5


def refine(
    study: Study | str | None = None,
    *,
    trials: Iterable[int] = (),
    max_params: Iterable[int] | int = (),
    family: str | None = None,
    whole_front: bool = False,
    seeds: int = 3,
    longer: float = 4.0,
    recipe: Mapping[str, Any] | None = None,
    ensemble: bool = False,
    test: bool = True,
    storage: str | None = None,
    workers: int | None = None,
    device: str = "auto",
    watch: Watcher | None = None,
) -> list[dict[str, Any]]:
    """Refine the given trials, the best within each of `max_params`, or each family's best.

    Each trains `longer` times its epochs, with the keys of `recipe` over its own. A point that was
    pruned, or is to be by `prune_to`, goes on from its weights; others start afresh. The study's
    workers do that; local ones do if none is alive, or if `workers` or `device` is given.
    Runs that the study already has are not repeated. Returns a record for each point.
    """
    study = get_study(study, storage=storage)
    first = study.settings.seed
    seed_range = range(first, first + whole("seeds", seeds, 1, MAX_SEEDS))
    if not 0 < longer <= 10_000:
        raise InputError(f"longer cannot be {longer!r}. Give a factor above 0, such as 4.")
    sizes = [max_params] if isinstance(max_params, int) else list(max_params)
    points = chosen_points(study, list(trials), sizes, family, whole_front)
    first_seeds = (_again(study, point, longer, recipe or {}) for point in points)
    groups = [[replace(each, seed=seed) for seed in seed_range] for each in first_seeds]
    wanted = [candidate for group in groups for candidate in group]
    before = _latest(study)
    study.enqueue(c for c in wanted if c not in before or before[c].state == "pruned")
    with interrupted_once():
        _wait(study, wanted, workers, device, watch)

    latest = _latest(study)
    if not any(latest[candidate].result for candidate in wanted):
        raise MnistsearchError(f"no refinement completed. The last: {latest[wanted[-1]].reason}")
    done = [[latest[candidate] for candidate in group] for group in groups]
    records = summarise(study, done, test=test, ensemble=ensemble)
    return [
        {
            "parent": point.number,
            "parent_val_accuracy": point.result and point.result.val_accuracy,
            "parent_val_score": point.result and point.result.score,
        }
        | record
        for point, record in zip(points, records, strict=True)
    ]


def chosen_points(
    study: Study, numbers: list[int], sizes: list[int], family: str | None, whole_front: bool
) -> list[Trial]:
    fronts = [front for name, front in study.fronts().items() if family in (None, name)]
    if not fronts and (sizes or not numbers):
        kind = f"{family} trial" if family else "trial"
        raise InputError(f"study {study.name!r} has no complete {kind}. Search first.")
    chosen = [study.trial(number) for number in numbers]
    for trial in chosen:
        if not trial.result:
            raise InputError(f"trial {trial.number} is {trial.state}. Choose a complete one.")
    for size in sizes:
        if not (best := best_within(study.front(family), size)):
            smallest = min(front[0].params for front in fronts)
            raise InputError(f"the front starts at {smallest:,} parameters. Raise --max-params.")
        chosen.append(best)
    if whole_front:
        chosen += [trial for front in fronts for trial in front]
    chosen = chosen or [front[-1] for front in fronts]
    return list({trial.number: trial for trial in chosen}.values())


def _again(study: Study, trial: Trial, longer: float, changes: Mapping[str, Any]) -> Candidate:
    """A pruned network goes on from its weights, which a fresh start would not reach."""
    assert trial.result
    own, architecture = trial.result.recipe, trial.candidate.architecture
    before = total_epochs(trial, study.summary["counts"]["train"])
    epochs = int(min(max(1, round(math.ceil(before) * longer)), MAX_EPOCHS))
    lineage = [each.candidate for each in (trial, *forebears(study, trial.candidate))]
    inherits = bool(changes.get("prune_to")) or any(each.unpruned for each in lineage)
    # A search's last, short continuations have a rate that is too low for a long run.
    rates = (c.recipe.rate for c in lineage if not (c.stage and c.stage.kind == "continued"))
    rate = next(rates, None) or own.rate
    recipe = changed(own, {"epochs": epochs, "rate": rate, "prune_to": None, **changes})
    check_pruning(architecture, recipe, study.task)
    if recipe.teacher:
        check_size(Architecture.parse(recipe.teacher), study.task)
    return Candidate(architecture, recipe, 0, "refine", None, trial.number, before * inherits)


def _latest(study: Study) -> dict[Candidate, Trial]:
    """The newest trial of each refinement: a lost one goes on under a new number."""
    return {t.candidate.as_queued: t for t in study.history() if t.candidate.origin == "refine"}


def _wait(
    study: Study, wanted: list[Candidate], workers: int | None, device: str, watch: Watcher | None
) -> None:
    def unfinished() -> list[int]:
        latest = _latest(study)
        return [latest[c].number for c in wanted if latest[c].state in ("waiting", "running")]

    try:
        while True:
            with contextlib.suppress(StoreUnavailable):
                if not unfinished():
                    return
                if watch:
                    watch(study, [])
                if workers or device != "auto" or not study.status().workers:
                    with Pool(device, workers) as pool:
                        serve(study, pool, watch, refinements_only=True)
                    continue
            time.sleep(POLL)
    except BaseException:
        with contextlib.suppress(MnistsearchError):
            study.cancel(unfinished())
        raise
