"""Trials as rows, in both directions."""

import functools
from dataclasses import asdict
from typing import Any

from sqlalchemy import Row

from mnistsearch.core.trials import Candidate, Result, Trial
from mnistsearch.store.schema import trials
from searchspace import Architecture, Recipe, Task, ram

_PLAIN = ("number", "state", "params", "macs", "ram", "choices", "reason", "host", "device")
#: What `read_trial` needs. It also reads the curve, if that is selected.
COLUMNS = tuple(trials.c[name] for name in (*_PLAIN, "candidate", "result", "revision"))

_architecture = functools.lru_cache(maxsize=1024)(Architecture.parse)


def candidate_columns(candidate: Candidate, task: Task) -> dict[str, Any]:
    architecture = candidate.architecture
    return {
        "candidate": asdict(candidate) | {"architecture": str(architecture)},
        "origin": candidate.origin,
        "family": architecture.family,
        "params": architecture.params(task),
        "macs": architecture.macs(task),
        "ram": ram(architecture, task),
        "choices": {},
        "distributions": {},
    }


def result_columns(result: Result) -> dict[str, Any]:
    values = asdict(result)
    return {"curve": values.pop("curve"), "result": values, "val_accuracy": result.val_accuracy}


def read_candidate(values: dict[str, Any]) -> Candidate:
    parsed: dict[str, Any] = {
        "architecture": _architecture(values["architecture"]),
        "recipe": Recipe.from_dict(values["recipe"]),
    }
    return Candidate(**values | parsed)


def read_trial(row: Row[*tuple[Any, ...]]) -> Trial:
    result = None
    if row.result:
        parsed = {
            "recipe": Recipe.from_dict(row.result["recipe"]),
            "rungs": tuple(row.result["rungs"]),
            "curve": tuple(getattr(row, "curve", ())),
        }
        result = Result(**row.result | parsed)
    plain = {name: getattr(row, name) for name in _PLAIN}
    return Trial(candidate=read_candidate(row.candidate), result=result, **plain)
