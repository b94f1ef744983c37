"""The store as a whole: opening it, and creating and finding its studies."""

import itertools
import uuid
from typing import TYPE_CHECKING, Self

from sqlalchemy import Connection, insert, select

from mnistsearch.core.errors import InputError
from mnistsearch.core.settings import Settings
from mnistsearch.store import records
from mnistsearch.store.database import Database, StoreError
from mnistsearch.store.ledger import Ledger
from mnistsearch.store.location import Location
from mnistsearch.store.schema import datasets, studies
from mnistsearch.store.study import Study
from searchspace import way_out

if TYPE_CHECKING:
    from mnistsearch.datasets import Dataset
    from mnistsearch.store.optuna_storage import OptunaStorage

#: Both databases limit one value to a gigabyte, and their drivers copy each value several times.
PART_BYTES = 8 << 20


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
        if not self._absent:
            self.database.prepare()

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
        """Every study, oldest first."""
        if self._absent:
            return []
        with self.database.transaction() as connection:
            rows = connection.execute(select(studies).order_by(studies.c.id)).all()
        return [Study(self, row) for row in rows]

    def study(self, name: str | None = None) -> Study:
        """The study of that name, or the newest."""
        known = {study.name: study for study in self.studies()}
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

    def create(self, settings: Settings, dataset: "Dataset") -> Study:
        """Queue a study with a copy of its data set. Nothing is stored unless all is well."""
        task = dataset.task
        settings.check(task)
        digest, data, summary = dataset.digest, dataset.to_bytes(), dataset.summary()
        with self.database.exclusive() as connection:
            self.database.mark(connection)
            name = _free_name(connection, settings, dataset.name)
            _keep(connection, digest, data)
            now = self.database.now(connection)
            values = {
                "uuid": uuid.uuid4().hex,
                "name": name,
                "created": now,
                "settings": settings.to_dict(),
                "digest": digest,
                "summary": summary,
                "task": {"shape": list(task.shape), "classes": task.classes},
                "state": "running",
                "trial_limit": settings.trials,
                "second_limit": settings.minutes and settings.minutes * 60,
            }
            connection.execute(insert(studies), values)
            row = connection.execute(select(studies).where(studies.c.name == name)).one()
            ledger = Ledger(connection, row, now, settings)
            for experiment in settings.experiments:
                for candidate in experiment.candidates():
                    ledger.add(records.candidate_columns(candidate, task))
        return Study(self, row)

    def optuna_storage(self) -> "OptunaStorage":
        """The store as a read-only Optuna storage, for `optuna.load_study` and the dashboard."""
        from mnistsearch.store.optuna_storage import OptunaStorage

        return OptunaStorage(self)


def _free_name(connection: Connection, settings: Settings, dataset: str) -> str:
    taken = set(connection.scalars(select(studies.c.name)))
    if settings.name in taken:
        raise InputError(
            f"there is already a study {settings.name!r}. Give another --name, "
            "or resume or delete that study."
        )
    word = "".join(letter if letter.isalnum() else "-" for letter in dataset[:60]).strip("-")
    stem = f"{word or 'images'}-{settings.budget or 'experiments'}"
    names = itertools.chain([stem], (f"{stem}-{count}" for count in itertools.count(2)))
    return settings.name or next(name for name in names if name not in taken)


def _keep(connection: Connection, digest: str, data: bytes) -> None:
    if (
        connection.scalar(select(datasets.c.part).where(datasets.c.digest == digest).limit(1))
        is None
    ):
        for part, start in enumerate(range(0, len(data), PART_BYTES)):
            values = {"digest": digest, "part": part, "data": data[start : start + PART_BYTES]}
            connection.execute(insert(datasets), values)
