"""Optuna's tables in plain SQL, for the three jobs where `RDBStorage` is too slow.

Reading: importing Optuna takes longer than `front` may. Adding and deleting trials: it makes
several queries for each parameter. Everything else goes through `RDBStorage`, and
tests/store/test_optuna.py holds this module to what that reads and writes.
"""

import functools
import itertools
import json
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any

from sqlalchemy import Connection, DateTime, Row, TableClause, column, func, select, table

if TYPE_CHECKING:
    from optuna.distributions import BaseDistribution

#: The study attribute that holds our id for the study.
OWNER = "mnistsearch_id"
#: The system attributes in which Optuna keeps the objectives' names, and a trial's constraints.
METRIC_NAMES, CONSTRAINT = "study:metric_names", "constraints:{}"
STATES = {
    "waiting": "WAITING",
    "running": "RUNNING",
    "complete": "COMPLETE",
    "pruned": "PRUNED",
    "failed": "FAIL",
}
#: How many ids one query names.
CHUNK = 2000


def _table(name: str, *columns: str) -> TableClause:
    return table(name, *(column(c, DateTime if "datetime" in c else None) for c in columns))


studies = _table("studies", "study_id", "study_name")
study_attrs = _table("study_user_attributes", "study_id", "key", "value_json")
trials = _table(
    "trials", "trial_id", "study_id", "number", "state", "datetime_start", "datetime_complete"
)
_params = _table(
    "trial_params", "trial_id", "param_name", "param_value", "distribution_json", "param_id"
)
_values = _table("trial_values", "trial_id", "objective", "value", "value_type")
_user_attrs = _table("trial_user_attributes", "trial_id", "key", "value_json")
_system_attrs = _table("trial_system_attributes", "trial_id", "key", "value_json")
_OF_TRIALS = (
    *(_params, _values, _user_attrs, _system_attrs),
    *(_table(name, "trial_id") for name in ("trial_intermediate_values", "trial_heartbeats")),
)
_OF_STUDIES = (
    *(trials, study_attrs),
    *(_table(name, "study_id") for name in ("study_system_attributes", "study_directions")),
)


@dataclass
class Record:
    """A trial as Optuna holds it."""

    number: int
    state: str = "waiting"
    params: dict[str, Any] = field(default_factory=dict)
    user_attrs: dict[str, Any] = field(default_factory=dict)
    system_attrs: dict[str, Any] = field(default_factory=dict)
    #: These are written, and not read back.
    distributions: Mapping[str, "BaseDistribution"] = field(default_factory=dict)
    values: Sequence[float] = ()
    started: float | None = None
    ended: float | None = None
    #: Some part of it could not be decoded.
    damaged: bool = False


def find(connection: Connection, study: int, number: int) -> Row[*tuple[Any, ...]] | None:
    """A trial's `trial_id` and `state`."""
    this = trials.c.study_id == study, trials.c.number == number
    return connection.execute(select(trials.c.trial_id, trials.c.state).where(*this)).first()


def waiting(connection: Connection, study: int) -> list[int]:
    these = trials.c.study_id == study, trials.c.state == STATES["waiting"]
    return sorted(connection.scalars(select(trials.c.number).where(*these)))


def next_number(connection: Connection, study: int) -> int:
    """Takes the lock that Optuna takes to number a trial."""
    this = select(studies.c.study_id).where(studies.c.study_id == study)
    connection.execute(this.with_for_update())
    count = select(func.count()).select_from(trials).where(trials.c.study_id == study)
    return connection.execute(count).scalar_one()


def read(connection: Connection, study: int, numbers: Collection[int]) -> dict[int, Record]:
    names = {theirs: ours for ours, theirs in STATES.items()}
    found = {
        row.trial_id: Record(row.number, names.get(row.state, "failed"))
        for row in _rows(connection, study, numbers)
    }
    for ids in itertools.batched(found, CHUNK):
        query = select(*_params.c[:4]).where(_params.c.trial_id.in_(ids))
        for trial, name, value, text in connection.execute(query.order_by(_params.c.param_id)):
            try:
                choices = _choices(text)
                found[trial].params[name] = choices[int(value)] if choices else value
            except (ValueError, TypeError, LookupError):
                found[trial].damaged = True
        for attrs, kind in (_user_attrs, "user_attrs"), (_system_attrs, "system_attrs"):
            query = select(attrs).where(attrs.c.trial_id.in_(ids))
            for trial, key, text in connection.execute(query):
                try:
                    getattr(found[trial], kind)[key] = json.loads(text)
                except (ValueError, TypeError):
                    found[trial].damaged = True
    return {record.number: record for record in found.values()}


def insert(connection: Connection, study: int, records: Sequence[Record]) -> None:
    rows = [
        {
            "study_id": study,
            "number": record.number,
            "state": STATES[record.state],
            "datetime_start": _datetime(record.started),
            "datetime_complete": _datetime(record.ended),
        }
        for record in records
    ]
    _insert(connection, trials, rows)
    ids = {r.number: r.trial_id for r in _rows(connection, study, [r.number for r in records])}
    _fill(connection, {ids[record.number]: record for record in records})


def rewrite(connection: Connection, trial_id: int, record: Record) -> None:
    """Replace an unfinished trial's parameters and attributes."""
    for part in _OF_TRIALS:
        connection.execute(part.delete().where(part.c.trial_id == trial_id))
    _fill(connection, {trial_id: record})


def delete_study(connection: Connection, study: int) -> None:
    own = select(trials.c.trial_id).where(trials.c.study_id == study)
    for part in _OF_TRIALS:
        connection.execute(part.delete().where(part.c.trial_id.in_(own)))
    for part in *_OF_STUDIES, studies:
        connection.execute(part.delete().where(part.c.study_id == study))


def _rows(
    connection: Connection, study: int, numbers: Collection[int]
) -> Iterator[Row[*tuple[Any, ...]]]:
    query = select(trials.c.trial_id, trials.c.number, trials.c.state)
    for some in itertools.batched(numbers, CHUNK):
        these = trials.c.study_id == study, trials.c.number.in_(some)
        yield from connection.execute(query.where(*these)).all()


def _fill(connection: Connection, records: Mapping[int, Record]) -> None:
    from optuna.distributions import distribution_to_json

    texts: dict[int, str] = {}  # by identity: to Optuna, (0, 1) equals (False, True)
    rows: dict[TableClause, list[tuple[Any, ...]]] = {part: [] for part in _OF_TRIALS}
    for trial, record in records.items():
        for name, value in record.params.items():
            range_ = record.distributions[name]
            if id(range_) not in texts:
                texts[id(range_)] = distribution_to_json(range_)
            rows[_params].append((trial, name, range_.to_internal_repr(value), texts[id(range_)]))
        rows[_values] += [(trial, *each, "FINITE") for each in enumerate(record.values)]
        for part, attrs in (_user_attrs, record.user_attrs), (_system_attrs, record.system_attrs):
            rows[part] += [(trial, key, json.dumps(value)) for key, value in attrs.items()]
    for part, own in rows.items():
        _insert(connection, part, [dict(zip(part.c.keys(), row, strict=False)) for row in own])


def _insert(connection: Connection, part: TableClause, rows: list[dict[str, Any]]) -> None:
    if rows:
        connection.execute(part.insert(), rows)


@functools.lru_cache(maxsize=4096)
def _choices(distribution: str) -> list[Any] | None:
    return json.loads(distribution)["attributes"].get("choices")


def _datetime(seconds: float | None) -> datetime | None:
    return None if seconds is None else datetime.fromtimestamp(seconds, UTC).replace(tzinfo=None)
