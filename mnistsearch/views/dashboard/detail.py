"""A study as the JSON that optuna-dashboard's pages read.

Its own view loads every trial through the ORM and repeats each choice's range in each trial, which
takes 20 s at 5,000 trials. It also lists choices that never varied.
"""

import functools
from collections import defaultdict
from collections.abc import Mapping, Sequence
from datetime import UTC
from typing import Any

from optuna.storages import BaseStorage
from sqlalchemy import Row

from mnistsearch.core.trials import Trial
from mnistsearch.search.findings import findings_of
from mnistsearch.search.observations import MEMORY, observations
from mnistsearch.store import Study
from mnistsearch.store.listing import optuna_rows
from mnistsearch.store.optuna_tables import STATES
from mnistsearch.views.overview import Overview
from mnistsearch.views.picks import score
from searchspace.choices import values_of

Json = dict[str, Any]

#: The value of a choice that a network does not make, as one of three blocks makes none for a
#: fourth. Without it, Contour crashes the page on two choices that no trial has both of.
NOT_MADE = "n/a"
#: More bars than this would not leave room for their labels.
IMPORTANCES = 12


def study_detail(study: Study, storage: BaseStorage, after: int) -> Json:
    """With all trials but the first `after`, which the page has."""
    view, history = Overview(study), study.history()
    ours = {trial.number: trial for trial in history}
    rows, space = optuna_rows(study), _varied(study, history)
    admits = functools.cache(study.admits)

    @functools.cache
    def param(name: str, text: str, value: Any) -> Json:
        if name != "size":
            value = space[name].index(text) if text in space.get(name, ()) else 0
        return {"name": name, "param_external_value": text, "param_internal_value": value}

    def described(row: Row[Any]) -> Json:
        if not (trial := ours.get(row.number)):
            return _entry(row) | _foreign(storage, row.trial_id)
        candidate, result = trial.candidate, trial.result
        choices = dict.fromkeys(space, NOT_MADE) | trial.choices if trial.choices else {}
        attrs = {
            "architecture": candidate.architecture,
            "stage": candidate.stage.kind if candidate.stage else candidate.origin,
            **{measure.title: measure.of(trial) for measure in view.measures[1:]},
        }
        entry = _entry(row) | {
            "state": STATES[trial.state].capitalize(),
            "params": [param(name, str(value), value) for name, value in choices.items()],
            "user_attrs": _attrs(attrs),
        }
        if candidate.origin != "sampled" and not admits(candidate.architecture):
            entry["constraints"] = [1]
        return entry | ({"values": [trial.params, round(score(trial), 6)]} if result else {})

    ranges = [{"name": name, "distribution": _categorical(each)} for name, each in space.items()]
    if ranges:
        size = {"type": "FloatDistribution", "low": 0, "high": 1, "step": None, "log": False}
        ranges.append({"name": "size", "distribution": size})
    columns = {"architecture": False, "stage": False} | {m.title: True for m in view.measures[1:]}
    leading = {trial.number for trial in view.leaders}
    return {
        "name": study.name,
        "directions": ["minimize", "maximize"],
        "objective_names": ["parameters", f"validation {view.metric}"],
        "trials": [described(row) for row in rows[after:]],
        "best_trials": [described(row) for row in rows if row.number in leading],
        "union_search_space": ranges,
        "intersection_search_space": ranges,
        "union_user_attrs": [{"key": key, "sortable": each} for key, each in columns.items()],
        "user_attrs": [],
        "artifacts": [],
        "plotly_graph_objects": [],
        "note": {"version": 0, "body": ""},
        "has_intermediate_values": False,
        "is_preferential": False,
        "feedback_component_type": {"output_type": "note"},
    }


def importances(study: Study) -> Json:
    """The findings of `study show`. Optuna's own would credit a choice with a long run's length."""
    probes = observations(study.latest(2 * MEMORY), study.task, study.counts)
    bars = [{"name": each.choice, "importance": each.loss_added} for each in findings_of(probes)]
    return {"param_importances": [[], bars[:IMPORTANCES]]}


def _varied(study: Study, trials: Sequence[Trial]) -> dict[str, list[str]]:
    """The choices in which complete trials differ, each with all that it could be."""
    seen = defaultdict[str, set[Any]](set)
    for trial in trials:
        for name, value in trial.choices.items() if trial.result else ():
            seen[name].add(value)
    ranges = study.space.ranges if study.space else {}
    return {
        name: [*map(str, values_of(name, ranges)), NOT_MADE]
        for name, values in sorted(seen.items())
        if len(values) > 1 and name != "size"
    }


def _entry(row: Row[Any]) -> Json:
    times = {key: getattr(row, key) for key in ("datetime_start", "datetime_complete")}
    return {
        "trial_id": row.trial_id,
        "study_id": row.study_id,
        "number": row.number,
        "state": row.state.capitalize(),
        # With a zone, the browser shows them in its own.
        **{key: time.replace(tzinfo=UTC) for key, time in times.items() if time},
        **dict.fromkeys(["params", "fixed_params", "user_attrs", "intermediate_values"], ()),
        **dict.fromkeys(["artifacts", "constraints"], ()),
        "note": {"version": 0, "body": ""},
    }


def _foreign(storage: BaseStorage, trial_id: int) -> Json:
    """A trial that another program added, or a damaged one. Its choices are not of our space."""
    try:
        trial = storage.get_trial(trial_id)
    except ValueError, LookupError, TypeError:
        return {}
    attrs = {"user_attrs": _attrs(trial.params | trial.user_attrs)}
    return attrs | ({"values": trial.values} if trial.values else {})


def _attrs(attrs: Mapping[str, Any]) -> list[Json]:
    return [{"key": key, "value": str(value)} for key, value in attrs.items() if value is not None]


def _categorical(values: Sequence[str]) -> Json:
    choices = [{"pytype": str(str), "value": value} for value in values]
    return {"type": "CategoricalDistribution", "choices": choices}
