"""What the dashboard reads beside a study's own trials, in one query each."""

from typing import Any

from sqlalchemy import Row, select

from mnistsearch.store.optuna_tables import trials
from mnistsearch.store.schema import searches
from mnistsearch.store.store import Store
from mnistsearch.store.study import Study


def revisions(store: Store) -> dict[str, int]:
    """By UUID, how many times each study has been written."""
    with store.database.reading() as connection:
        rows = connection.execute(select(searches.c.uuid, searches.c.revision))
        return {row.uuid: row.revision for row in rows}


def optuna_rows(study: Study) -> list[Row[Any]]:
    """Optuna's id, state and times in UTC for every trial, other programs' too, in order."""
    with study.reading() as (connection, _):
        query = select(trials).where(trials.c.study_id == study.id).order_by(trials.c.number)
        return list(connection.execute(query))
