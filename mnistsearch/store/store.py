"""The store as a whole: opening it, and creating and finding its studies."""

import json
import logging
import uuid
from collections.abc import Sequence
from dataclasses import asdict
from typing import TYPE_CHECKING, Any, Self

from sqlalchemy import Connection, Row, delete

from mnistsearch.core.errors import InputError
from mnistsearch.core.settings import Settings
from mnistsearch.core.trials import Observation
from mnistsearch.store import images, optuna_tables, schema
from mnistsearch.store.creation import add_study, free_name
from mnistsearch.store.database import Database, StoreError, StoreFull
from mnistsearch.store.location import Location
from mnistsearch.store.schema import searches
from mnistsearch.store.study import OWNED, Study, study_rows
from mnistsearch.store.transaction import Transaction
from searchspace import way_out

if TYPE_CHECKING:
    from optuna.storages import RDBStorage

    from mnistsearch.datasets import Dataset

log = logging.getLogger(__name__)


class Store:
    """The store at a URL, else at $MNISTSEARCH_STORAGE, else in the current folder.

    With `create=False` a SQLite file that is not there stays so, and the store has no studies.
    """

    def __init__(self, storage: str | None = None, *, create: bool = True) -> None:
        self.location = Location.find(storage)
        self.database = Database(self.location)
        file = self.location.file
        try:
            self._absent = bool(file and not create and not file.exists())
            if file and create:
                file.parent.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise StoreError(
                f"cannot open the store {self}: {error.strerror}. Give another --storage."
            ) from None
        self._damaged: set[str] = set()
        if not self._absent:
            with self.database.reading(any_format=True) as connection:
                found = self.database.format(connection)
            if found != schema.FORMAT:
                from mnistsearch.store.migrations import upgrade

                upgrade(self.database, found)

    def __str__(self) -> str:
        """The URL, without its password."""
        return str(self.location)

    def __repr__(self) -> str:
        return f"<Store {self}>"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.database.close()

    def studies(self) -> list[Study]:
        """Every study, oldest first. A damaged one is left out, with a warning."""
        found = []
        for row in self._rows():
            try:
                found.append(Study(self, row))
            except StoreError as error:
                if row.uuid not in self._damaged:
                    log.warning("Warning: %s", error)
                self._damaged.add(row.uuid)
        return found

    def study(self, name: str | None = None) -> Study:
        """The study of that name, or the newest."""
        return Study(self, self.find(name))

    def find(self, name: str | None) -> Row[Any]:
        """The row of the study of that name, or of the newest, even if the study is damaged."""
        known = {row.study_name: row for row in self._rows()}
        if name in known:
            return known[name]
        if known and name is None:
            return list(known.values())[-1]
        wanted = "study" if name is None else f"study {name!r}"
        advice = "Start one with `mnistsearch search --budget 1000`."
        if known:
            advice = way_out(str(name), known)
        raise InputError(
            f"there is no {wanted} in {self}. {advice} {self.location.other or ''}".strip()
        )

    def create(
        self, settings: Settings, dataset: "Dataset", learnt: Sequence[Observation] = ()
    ) -> Study:
        """Queue a study with a copy of its data set. Nothing is stored unless all is well."""
        settings = settings.ranked_by(dataset.usual_metric)
        settings.check(dataset.task)
        summary, key = dataset.summary(), uuid.uuid4().hex
        word = "".join(letter if letter.isalnum() else "-" for letter in dataset.name[:60])
        stem = f"{word.strip('-') or 'images'}-{settings.budget or 'experiments'}"
        if settings.board:
            stem = f"{stem.rpartition('-')[0]}-{settings.board.name}"
        self.database.load_optuna()
        with self.database.exclusive() as connection:
            name = free_name(connection, settings.name or stem)
            if settings.name not in (None, name):
                raise InputError(
                    f"there is already a study {settings.name!r}. Give another --name, "
                    "or resume or delete that study."
                )
            images.keep(connection, dataset)
            columns = {
                "uuid": key,
                "created": self.database.now(connection),
                "state": "running",
                "learnt": json.dumps(list(map(asdict, learnt))),
                "trial_limit": settings.trials,
                "second_limit": settings.minutes and settings.minutes * 60,
            }
            row = add_study(self.database, connection, name, settings, summary, columns)
            study = Study(self, row)
            runs = [each for experiment in settings.experiments for each in experiment.candidates()]
            Transaction(study, connection, row).add(runs)
            _delete_orphans(connection)
        return study

    def delete(self, key: str) -> None:
        """Delete the study with this `uuid`, even on a disk too full for SQLite's journal."""
        try:
            self._delete(key, journal=True)
        except StoreFull:
            self._delete(key, journal=False)

    def optuna_storage(self) -> "RDBStorage":
        """The store as Optuna's own storage, as `optuna.load_study` would open it by its URL."""
        return self.database.optuna_storage()

    def _rows(self) -> list[Row[Any]]:
        if self._absent:
            return []
        found: dict[str, Row[Any]] = {}
        with self.database.reading() as connection:
            for row in connection.execute(study_rows(searches)):
                found.setdefault(row.uuid, row)
        return list(found.values())

    def _delete(self, key: str, *, journal: bool) -> None:
        with self.database.exclusive(journal=journal) as connection:
            row = connection.execute(study_rows().where(searches.c.uuid == key)).first()
            connection.execute(delete(searches).where(searches.c.uuid == key))
            if row:
                optuna_tables.delete_study(connection, row.study_id)
            _delete_orphans(connection)


def _delete_orphans(connection: Connection) -> None:
    """Clear away what is left of studies that were deleted, here or through Optuna."""
    connection.execute(delete(searches).where(searches.c.uuid.not_in(OWNED)))
    images.delete_unused(connection)
