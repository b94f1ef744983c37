"""Our trials as Optuna's records, in both directions.

User attributes are for people, in Optuna's tools. System attributes hold the exact recipe and
the whole result.
"""

import functools
from collections.abc import Mapping
from dataclasses import asdict, fields
from typing import Any

import msgspec
from sqlalchemy import Row

from mnistsearch.core.trials import Candidate, Epoch, Result, Stage, Trial
from mnistsearch.store.optuna_tables import CONSTRAINT, Record
from searchspace import Architecture, Recipe, Space, Task
from searchspace.boards import Board
from searchspace.costs import Costs

RECIPE, RESULT, STAGE = "mnistsearch:recipe", "mnistsearch:result", "mnistsearch:stage"

_architecture = functools.lru_cache(maxsize=1024)(Architecture.parse)


def new_record(
    number: int, candidate: Candidate, choices: Mapping[str, Any], task: Task, space: Space | None
) -> Record:
    """A waiting trial. One that exceeds a limit says so as a constraint, for `best_trials`."""
    from mnistsearch.core.optuna_support import distributions

    architecture = candidate.architecture
    optional = {
        "experiment": candidate.label,
        "parent": candidate.parent,
        "inherited_epochs": candidate.inherited_epochs or None,
        "unpruned": candidate.unpruned and str(candidate.unpruned),
        "frame": candidate.frame and str(candidate.frame),
        "stage": candidate.stage and candidate.stage.kind,
    }
    shown = {
        "architecture": str(architecture),
        "recipe": str(candidate.recipe),
        "family": architecture.family,
        "origin": candidate.origin,
        "seed": candidate.seed,
        **{key: value for key, value in optional.items() if value is not None},
        **Costs(architecture, task, space.board if space else None),
    }
    exact: dict[str, Any] = {RECIPE: candidate.recipe.to_dict()}
    if candidate.stage:
        exact[STAGE] = asdict(candidate.stage)
    for name, excess in space.excess(architecture, task).items() if space else ():
        if excess > 0:
            exact[CONSTRAINT.format(name)] = float(min(excess, 1e18))
    ranges = distributions(choices, space.ranges if space else {})
    return Record(number, "waiting", dict(choices), shown, exact, ranges)


def queue_row(candidate: Candidate, task: Task) -> dict[str, Any]:
    return {
        "origin": candidate.origin,
        "family": candidate.architecture.family,
        "params": candidate.architecture.params(task),
        "teacher": candidate.recipe.teacher,
    }


def result_attrs(result: Result) -> tuple[dict[str, Any], dict[str, Any]]:
    """The user attributes and the system attributes that a result adds."""
    exact = {f.name: getattr(result, f.name) for f in fields(result) if f.name != "curve"}
    shown = {"recipe": str(result.recipe), "val_loss": result.val_loss}
    if result.val_balanced_accuracy is not None:
        shown |= {
            "val_accuracy": result.val_accuracy,
            "val_balanced_accuracy": result.val_balanced_accuracy,
        }
    return shown, {RESULT: exact | {"recipe": result.recipe.to_dict()}}


def read_trial(record: Record | None, row: Row[Any], task: Task, board: Board | None) -> Trial:
    """A trial from its record and its row of the queue. Raises ValueError if either is damaged."""
    if record is None or record.damaged:
        raise ValueError("its record cannot be read")
    shown, exact = record.user_attrs, record.system_attrs
    try:
        architecture = _architecture(shown["architecture"])
        candidate = Candidate(
            architecture,
            Recipe.from_dict(exact[RECIPE]),
            int(shown["seed"]),
            row.origin,
            shown.get("experiment"),
            shown.get("parent"),
            float(shown.get("inherited_epochs", 0)),
            _architecture(shown["unpruned"]) if "unpruned" in shown else None,
            _architecture(shown["frame"]) if "frame" in shown else None,
            msgspec.convert(exact.get(STAGE), Stage | None),
        )
        result = None
        if row.state == "complete":
            curve = msgspec.json.decode(getattr(row, "curve", "[]"), type=tuple[Epoch, ...])
            result = msgspec.convert(exact[RESULT] | {"curve": curve}, Result)
    except (LookupError, TypeError, AttributeError, msgspec.MsgspecError) as error:
        raise ValueError(f"{type(error).__name__}: {error}") from None
    said = {key: shown.get(key) for key in ("reason", "host", "device")}
    return Trial(
        row.number,
        row.state,
        candidate,
        row.params,
        Costs(architecture, task, board),
        record.params,
        result,
        needs=row.needs,
        **said,
    )
