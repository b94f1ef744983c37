"""The storage that samplers see: the study's own, with the trial being sampled held in memory.

Choices that do not fit the limits are changed after the sampler has made them, and Optuna cannot
change a stored parameter. So the trial is stored only once its network is settled.
"""

import copy
from collections.abc import Callable, Container, Sequence
from datetime import datetime
from typing import Any

import optuna
from optuna.distributions import BaseDistribution
from optuna.samplers import BaseSampler
from optuna.storages import BaseStorage
from optuna.trial import FrozenTrial, TrialState

from mnistsearch.store.optuna_tables import STATES, Record
from mnistsearch.store.study import Study

#: The id of the trial being sampled.
DRAFT = -1


def _stored(name: str) -> Callable[..., Any]:
    """A method that passes its call on to the store."""
    return lambda self, *arguments, **keywords: self._call(name, *arguments, **keywords)


def _for_samplers(trial: FrozenTrial) -> FrozenTrial:
    """A fixed network is shown as failed, which samplers pass over.

    They model only the parameters that every finished trial has, and it has none.
    """
    if trial.params or not trial.state.is_finished():
        return trial
    hidden = copy.copy(trial)
    hidden.state, hidden.values = TrialState.FAIL, None
    return hidden


class DraftStorage(BaseStorage):
    """For one study, and one thread at a time. It keeps the finished trials that it has read."""

    def __init__(self, study: Study) -> None:
        self._study = study
        self._cache = optuna.storages.get_storage(study.database.load_optuna())
        self._draft: FrozenTrial | None = None
        self._id = study.id

    def ask(self, sampler: BaseSampler, record: Record) -> optuna.Trial:
        """Start sampling for a blank trial, or for one that was queued with fixed parameters."""
        fixed = record.params | record.system_attrs.get("fixed_params", {})
        self._draft = FrozenTrial(
            record.number,
            TrialState.RUNNING,
            value=None,
            datetime_start=datetime.now(),
            datetime_complete=None,
            params={},
            distributions={},
            user_attrs=dict(record.user_attrs),
            system_attrs=record.system_attrs | ({"fixed_params": fixed} if fixed else {}),
            intermediate_values={},
            trial_id=DRAFT,
        )
        return self._loaded(sampler).ask()

    @property
    def asked(self) -> bool:
        """Whether a trial is being sampled."""
        return self._draft is not None

    def sampled(self, record: Record, choices: dict[str, Any]) -> Record:
        """The record to store: these choices, and the attributes that the sampler has set."""
        draft, self._draft = self._draft, None
        attrs = (draft.user_attrs, draft.system_attrs) if draft else ({}, {})
        return Record(record.number, "waiting", choices, *attrs)

    def after_trial(
        self, sampler: BaseSampler, number: int, state: str, values: Sequence[float] | None
    ) -> None:
        """Tell the sampler how a running trial is about to end, as `Study.tell` does."""
        self._draft = None
        trial = self.get_trial(
            self._call("get_trial_id_from_study_id_trial_number", self._id, number)
        )
        if trial.state == TrialState.RUNNING:
            sampler.after_trial(self._loaded(sampler), trial, TrialState[STATES[state]], values)

    def get_study_id_from_name(self, study_name: str) -> int:
        return self._id

    def create_new_trial(self, study_id: int, template_trial: FrozenTrial | None = None) -> int:
        if template_trial is None:
            return DRAFT
        return self._call("create_new_trial", study_id, template_trial)

    def get_trial(self, trial_id: int) -> FrozenTrial:
        return self._own(trial_id) or self._call("get_trial", trial_id)

    def get_all_trials(
        self, study_id: int, deepcopy: bool = True, states: Container[TrialState] | None = None
    ) -> list[FrozenTrial]:
        if states == (TrialState.WAITING,):
            return []  # `ask` would take one, and the queue is not its to serve
        trials = list(map(_for_samplers, self._call("get_all_trials", study_id, deepcopy=False)))
        if draft := self._draft:
            trials = [*trials[: draft.number], draft, *trials[draft.number + 1 :]]
        trials = [trial for trial in trials if states is None or trial.state in states]
        return copy.deepcopy(trials) if deepcopy else trials

    def set_trial_param(
        self,
        trial_id: int,
        param_name: str,
        param_value_internal: float,
        distribution: BaseDistribution,
    ) -> None:
        if draft := self._own(trial_id):
            draft.params[param_name] = distribution.to_external_repr(param_value_internal)
            draft.distributions[param_name] = distribution

    def set_trial_user_attr(self, trial_id: int, key: str, value: Any) -> None:
        if draft := self._own(trial_id):
            draft.user_attrs[key] = value
        else:
            self._call("set_trial_user_attr", trial_id, key, value)

    def set_trial_system_attr(self, trial_id: int, key: str, value: Any) -> None:
        if draft := self._own(trial_id):
            draft.system_attrs[key] = value
        else:
            self._call("set_trial_system_attr", trial_id, key, value)

    create_new_study = _stored("create_new_study")
    delete_study = _stored("delete_study")
    get_all_studies = _stored("get_all_studies")
    get_study_directions = _stored("get_study_directions")
    get_study_name_from_id = _stored("get_study_name_from_id")
    get_study_system_attrs = _stored("get_study_system_attrs")
    get_study_user_attrs = _stored("get_study_user_attrs")
    set_study_system_attr = _stored("set_study_system_attr")
    set_study_user_attr = _stored("set_study_user_attr")
    set_trial_intermediate_value = _stored("set_trial_intermediate_value")
    set_trial_state_values = _stored("set_trial_state_values")

    def _own(self, trial_id: int) -> FrozenTrial | None:
        return self._draft if trial_id == DRAFT else None

    def _loaded(self, sampler: BaseSampler) -> optuna.Study:
        with self._study.reading() as (_, row):
            self._id = row.study_id  # renaming a study through Optuna gives it a new id
        return optuna.load_study(study_name=self._study.name, storage=self, sampler=sampler)

    def _call(self, name: str, *arguments: Any, **keywords: Any) -> Any:
        database = self._study.database
        transaction = database.reading() if name.startswith("get") else database.writing()
        with transaction as connection, database.joined(connection):
            return getattr(self._cache, name)(*arguments, **keywords)
