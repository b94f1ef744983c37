"""The store as a read-only Optuna storage, with two objectives: size and validation accuracy."""

import copy
import functools
import threading
from collections.abc import Container
from datetime import datetime
from typing import Any, NoReturn

from optuna.distributions import json_to_distribution
from optuna.storages import BaseStorage
from optuna.study import StudyDirection
from optuna.study._frozen import FrozenStudy
from optuna.trial import FrozenTrial, TrialState
from sqlalchemy import Row, select

from mnistsearch.core.trials import Trial
from mnistsearch.store import records
from mnistsearch.store.schema import trials
from mnistsearch.store.store import Store
from mnistsearch.store.study import Study, StudyGone

OBJECTIVES = ("parameters", "validation accuracy")
DIRECTIONS = (StudyDirection.MINIMIZE, StudyDirection.MAXIMIZE)
#: A trial's id is its study's id times this, plus its number.
STRIDE = 10**7

_STATES = {
    "waiting": TrialState.WAITING,
    "running": TrialState.RUNNING,
    "complete": TrialState.COMPLETE,
    "pruned": TrialState.PRUNED,
    "failed": TrialState.FAIL,
}
_distribution = functools.lru_cache(maxsize=4096)(json_to_distribution)


class OptunaStorage(BaseStorage):
    """Subclasses add to what is shown through `get_study_system_attrs` and `freeze`."""

    def __init__(self, store: Store) -> None:
        self.store = store
        #: By study: the revision read last, and the trials by number.
        self._cache: dict[str, tuple[int, dict[int, FrozenTrial]]] = {}
        self._reading = threading.Lock()

    def study(self, study_id: int) -> Study:
        return {study.id: study for study in self.store.studies()}[study_id]

    def freeze(self, study: Study, trial: Trial, frozen: FrozenTrial) -> FrozenTrial:
        """Called once for each state of each trial. `trial` has its curve."""
        return frozen

    def get_all_studies(self) -> list[FrozenStudy]:
        return [
            FrozenStudy(s.name, None, _user_attrs(s), _system_attrs(), s.id, directions=DIRECTIONS)
            for s in self.store.studies()
        ]

    def get_study_id_from_name(self, study_name: str) -> int:
        return {study.name: study.id for study in self.store.studies()}[study_name]

    def get_study_name_from_id(self, study_id: int) -> str:
        return self.study(study_id).name

    def get_study_directions(self, study_id: int) -> list[StudyDirection]:
        return list(DIRECTIONS)

    def get_study_user_attrs(self, study_id: int) -> dict[str, Any]:
        return _user_attrs(self.study(study_id))

    def get_study_system_attrs(self, study_id: int) -> dict[str, Any]:
        return _system_attrs()

    def get_trial(self, trial_id: int) -> FrozenTrial:
        study_id, number = divmod(trial_id, STRIDE)
        return self._trials(study_id)[number]

    def get_all_trials(
        self, study_id: int, deepcopy: bool = True, states: Container[TrialState] | None = None
    ) -> list[FrozenTrial]:
        found = [t for t in self._trials(study_id).values() if states is None or t.state in states]
        return copy.deepcopy(found) if deepcopy else found

    def _refuse(self, *_: Any, **__: Any) -> NoReturn:
        raise PermissionError("this storage is read-only. Change studies with `mnistsearch study`.")

    create_new_study = delete_study = set_study_user_attr = set_study_system_attr = _refuse
    create_new_trial = set_trial_param = set_trial_state_values = _refuse
    set_trial_intermediate_value = set_trial_user_attr = set_trial_system_attr = _refuse

    def _trials(self, study_id: int) -> dict[int, FrozenTrial]:
        study = self.study(study_id)
        with self._reading:
            revision, known = self._cache.get(study.uuid, (-1, {}))
            changed = select(trials).where(trials.c.study == study_id, trials.c.revision > revision)
            try:
                with study.reading() as (connection, _):
                    rows = connection.execute(changed.order_by(trials.c.number)).all()
            except StudyGone:
                raise KeyError(study_id) from None
            if rows:
                known = known | {row.number: self._frozen(study, row) for row in rows}
                self._cache[study.uuid] = max(row.revision for row in rows), known
            return known

    def _frozen(self, study: Study, row: Row[Any]) -> FrozenTrial:
        trial = records.read_trial(row)
        candidate, result = trial.candidate, trial.result
        attrs = {
            "architecture": str(candidate.architecture),
            "recipe": str(result.recipe if result else candidate.recipe),
            "family": row.family,
            "origin": candidate.origin,
            "experiment": candidate.label,
            "parent": candidate.parent,
            "seed": candidate.seed,
            "macs": trial.macs,
            "ram": trial.ram,
            "host": trial.host,
            "device": trial.device,
            "reason": trial.reason,
        }
        frozen = FrozenTrial(
            number=trial.number,
            state=_STATES[trial.state],
            value=None,
            values=[float(trial.params), result.val_accuracy] if result else None,
            datetime_start=row.started and datetime.fromtimestamp(row.started),
            datetime_complete=row.ended and datetime.fromtimestamp(row.ended),
            params=trial.choices,
            distributions={name: _distribution(text) for name, text in row.distributions.items()},
            user_attrs={key: value for key, value in attrs.items() if value is not None},
            system_attrs={},
            intermediate_values={},
            trial_id=study.id * STRIDE + trial.number,
        )
        return self.freeze(study, trial, frozen)


def _user_attrs(study: Study) -> dict[str, Any]:
    settings = study.settings
    return {"budget": settings.budget, "dataset": settings.dataset, "seed": settings.seed}


def _system_attrs() -> dict[str, Any]:
    return {"study:metric_names": list(OBJECTIVES)}
