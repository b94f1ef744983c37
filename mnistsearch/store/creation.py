"""Enter a study in Optuna's storage and in our side table."""

import itertools
import json
from collections.abc import Mapping
from typing import Any

from sqlalchemy import Connection, Row, insert, select

from mnistsearch.core.metrics import METRICS
from mnistsearch.core.settings import Settings
from mnistsearch.store.database import Database
from mnistsearch.store.optuna_tables import METRIC_NAMES, OWNER, studies
from mnistsearch.store.schema import searches
from mnistsearch.store.study import study_rows
from searchspace import Shape, Task


def free_name(connection: Connection, wanted: str) -> str:
    """The wanted name, with a number after it if any Optuna study has it."""
    taken = set(connection.scalars(select(studies.c.study_name)))
    names = itertools.chain([wanted], (f"{wanted}-{count}" for count in itertools.count(2)))
    return next(name for name in names if name not in taken)


def add_study(
    database: Database,
    connection: Connection,
    name: str,
    settings: Settings,
    summary: Mapping[str, Any],
    columns: Mapping[str, Any],
) -> Row[Any]:
    """Add a study with no trials, and return its row."""
    space = settings.search_space(Task(Shape(*summary["shape"]), len(summary["class_names"])))
    attrs = {"budget": settings.budget, "dataset": summary["name"], "seed": settings.seed}
    metric = METRICS[settings.metric or "accuracy"]
    _add_to_optuna(database, connection, name, metric, attrs | {OWNER: columns["uuid"]})
    texts = {
        "settings": settings.to_dict(),
        "ranges": space.ranges if space else {},
        "summary": summary,
    }
    described = {key: json.dumps(value) for key, value in texts.items()}
    connection.execute(insert(searches), {"digest": summary["digest"], **described, **columns})
    return connection.execute(study_rows(searches).where(searches.c.uuid == columns["uuid"])).one()


def _add_to_optuna(
    database: Database, connection: Connection, name: str, metric: str, attrs: Mapping[str, Any]
) -> None:
    from optuna.study import StudyDirection

    from mnistsearch.core.optuna_support import quiet

    with database.joined(connection) as storage, quiet():
        study = storage.create_new_study([StudyDirection.MINIMIZE, StudyDirection.MAXIMIZE], name)
        storage.set_study_system_attr(study, METRIC_NAMES, ["parameters", f"validation {metric}"])
        for key, value in attrs.items():
            storage.set_study_user_attr(study, key, value)
