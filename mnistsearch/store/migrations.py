"""Make the tables of a new store, and bring an older store to the present format.

Optuna's empty tables are made first, and do an older store no harm. All else is one transaction,
so a migration that is cut short leaves the store as it was.
"""

import json
import logging
import random
import time
from collections.abc import Iterator
from typing import Any

from sqlalchemy import Connection, Row, TableClause, column, delete, insert, select, table, text

from mnistsearch.core.errors import InputError
from mnistsearch.core.fronts import pareto
from mnistsearch.core.settings import Settings
from mnistsearch.core.trials import Candidate, Result, Trial
from mnistsearch.store import optuna_tables, records, schema
from mnistsearch.store.creation import add_study, free_name
from mnistsearch.store.database import Database, StoreError, StoreFull
from mnistsearch.store.optuna_tables import Record
from mnistsearch.store.transaction import with_checksum
from searchspace import FAMILIES, Architecture, Recipe, Shape, Space, Task

#: Workers that start together get in each other's way while they make tables, and try again.
ATTEMPTS = 8
#: The tables of formats 1 and 2, which differ only in the keys of their recipes.
OLD_TABLES = tuple(f"mnistsearch_{name}" for name in ("studies", "trials", "models", "teachers"))

_UNCHANGED = (
    *("uuid", "created", "state", "fault", "trial_limit", "second_limit"),
    *("seconds", "clock", "draws", "revision"),
)
_DAMAGE = (ValueError, LookupError, TypeError, AttributeError, InputError)

log = logging.getLogger(__name__)


def upgrade(database: Database, found: int | None) -> None:
    """Bring the store from that format, or from having no tables, to the present one."""
    if found is None and database.file:
        database.let_file_shrink()
    for attempts_left in reversed(range(ATTEMPTS)):
        try:
            database.load_optuna(create_tables=True)
            return _upgrade(database)
        except StoreError as error:
            if isinstance(error, StoreFull) or not attempts_left:
                if found is None:
                    raise
                raise StoreError(
                    f"the store has format {found}, and cannot be moved to {schema.FORMAT}: {error}"
                ) from None
            time.sleep(random.uniform(0, 0.1 * (ATTEMPTS - attempts_left)))


def _upgrade(database: Database) -> None:
    with database.exclusive(any_format=True) as connection:
        if (found := database.format(connection)) == schema.FORMAT:
            return
        schema.metadata.create_all(connection)
        # Format 3 has the present tables. Its settings and results only lack some keys.
        if found in (1, 2):
            log.info("Moving the store from format %d to format %d.", found, schema.FORMAT)
            if not database.file:  # a worker of the old release may still be writing
                connection.execute(text(f"LOCK TABLE {', '.join(OLD_TABLES)}"))
            for row in connection.execute(
                text("SELECT * FROM mnistsearch_studies ORDER BY id")
            ).all():
                _move_study(database, connection, row)
            for name in reversed(OLD_TABLES):
                connection.execute(text(f"DROP TABLE {name}"))
            connection.execute(delete(schema.workers))
        connection.execute(delete(schema.version))
        connection.execute(insert(schema.version).values(version=schema.FORMAT))


def _move_study(database: Database, connection: Connection, old: Row[Any]) -> None:
    name = free_name(connection, old.name)
    columns = {key: getattr(old, key) for key in _UNCHANGED} | {"exhausted": bool(old.exhausted)}
    try:
        stored, summary = _json(old.settings), _json(old.summary)
        # In these formats, "tpe" named the policy that is now "evolution".
        sampler = stored["sampler"].replace("tpe", "evolution")
        settings = Settings.from_dict(stored | {"sampler": sampler})
        task = Task(Shape(*summary["shape"]), len(summary["class_names"]))
        space = settings.search_space(task)
    except _DAMAGE as error:
        raise StoreError(
            f"study {old.name!r} is damaged ({type(error).__name__}). "
            "Restore a backup, or delete that row of mnistsearch_studies."
        ) from error
    study = add_study(database, connection, name, settings, summary, columns).study_id

    kept = set()
    for new, key in (schema.models, "number"), (schema.teachers, "architecture"):
        source = "mnistsearch_models" if new is schema.models else "mnistsearch_teachers"
        for place, data in _blobs(
            connection, table(source, *map(column, ["study", key, "data"])), old.id
        ):
            connection.execute(insert(new), {"study": old.uuid, key: place, **with_checksum(data)})
            kept.add(place)

    query = text("SELECT * FROM mnistsearch_trials WHERE study = :study ORDER BY number")
    moved = [
        _moved_trial(row, task, space) for row in connection.execute(query, {"study": old.id}).all()
    ]
    optuna_tables.insert(connection, study, [record for record, _, _ in moved])
    # A model over the study's limits could be on the front then, and cannot now.
    eligible = [
        trial
        for _, _, trial in moved
        if trial
        and trial.number in kept
        and (not space or space.admits(trial.candidate.architecture, task))
    ]
    front = {
        trial.number
        for family in FAMILIES
        for trial in pareto(t for t in eligible if t.candidate.architecture.family == family)
    }
    rows = [row | {"study": old.uuid, "on_front": row["number"] in front} for _, row, _ in moved]
    if rows:
        connection.execute(insert(schema.queue), rows)


def _moved_trial(
    old: Row[Any], task: Task, space: Space | None
) -> tuple[Record, dict[str, Any], Trial | None]:
    """A trial's record, its row of the queue, and its value. A damaged trial stays damaged."""
    copied = "number", "revision", "state", "origin", "family", "params", "val_accuracy", "losses"
    row = {key: getattr(old, key) for key in (*copied, "lease", "seen")} | {
        "teacher": None,
        "curve": None,
    }
    try:
        stored, result = _json(old.candidate), None
        parsed = {
            "architecture": Architecture.parse(stored["architecture"]),
            "recipe": Recipe.from_dict(stored["recipe"]),
        }
        candidate = Candidate(**stored | parsed)
        record = records.new_record(old.number, candidate, _json(old.choices), task, space)
        for name, value in record.params.items():
            record.distributions[name].to_internal_repr(value)
        if old.state == "complete":
            stored = _json(old.result)
            result = Result(**stored | {"recipe": Recipe.from_dict(stored["recipe"])})
            shown, exact = records.result_attrs(result)
            record.user_attrs |= shown
            record.system_attrs |= exact
            record.values = old.params, result.val_accuracy
            row["curve"] = old.curve if isinstance(old.curve, str) else json.dumps(old.curve)
        row["teacher"], record.state = candidate.recipe.teacher, old.state
        trial = Trial(old.number, old.state, candidate, old.params, result=result)
    except _DAMAGE:
        remains = {key: str(getattr(old, key)) for key in ("candidate", "choices", "result")}
        record, trial = Record(old.number, "failed", user_attrs={"damaged": remains}), None
    said = {key: getattr(old, key) for key in ("host", "device", "reason")}
    record.user_attrs |= {key: value for key, value in said.items() if value is not None}
    if record.state != "waiting":
        record.started = old.started or old.ended or time.time()
    if record.state not in ("waiting", "running"):
        record.ended = old.ended or record.started
    return record, row, trial


def _blobs(connection: Connection, source: TableClause, study: int) -> Iterator[tuple[Any, bytes]]:
    """A study's models with their keys, read one at a time."""
    owner, key, data = source.c
    for place in connection.scalars(select(key).where(owner == study, data.is_not(None))).all():
        yield (
            place,
            bytes(
                connection.execute(select(data).where(owner == study, key == place)).scalar_one()
            ),
        )


def _json(value: Any) -> Any:
    """Postgres's driver decodes a JSON column, and SQLite's does not."""
    return json.loads(value) if isinstance(value, str) else value
