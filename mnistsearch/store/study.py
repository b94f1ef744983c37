"""One stored study: what it has found, and the switches that users have on it."""

import contextlib
import threading
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any, Literal

from sqlalchemy import ColumnElement, Connection, Row, delete, func, select

from mnistsearch.core.errors import InputError
from mnistsearch.core.fronts import pareto
from mnistsearch.core.settings import Settings, checked
from mnistsearch.core.trials import Candidate, Trial
from mnistsearch.store import database, records
from mnistsearch.store.ledger import STATES, Ledger, count_trials
from mnistsearch.store.schema import datasets, models, studies, trials, workers
from searchspace import FAMILIES, Shape, Task

if TYPE_CHECKING:
    from mnistsearch.datasets import Dataset
    from mnistsearch.store.store import Store


class StudyGone(InputError):
    """The study was deleted."""


@dataclass(frozen=True)
class Status:
    state: Literal["running", "stopped", "finished"]
    #: How many trials are in each state.
    trials: dict[str, int]
    #: The sampled trials that are complete or pruned, which `trial_limit` bounds.
    sampled: int
    trial_limit: int | None
    minutes: float
    minute_limit: float | None
    #: The training processes that are alive and serve this study.
    workers: int
    #: Every candidate that fits has been tried.
    exhausted: bool
    #: What stopped the study, unless a user did.
    fault: str | None


class Study:
    """Get one from a `Store`. Its methods read the store afresh; its attributes never change."""

    def __init__(self, store: "Store", row: Row[Any]) -> None:
        self.store, self.database = store, store.database
        self.id: int = row.id
        self.uuid: str = row.uuid
        self.name: str = row.name
        self.created = datetime.fromtimestamp(row.created, UTC)
        self.settings = Settings.from_dict(row.settings)
        #: The data set's content hash, and its `summary()`.
        self.digest: str = row.digest
        self.summary: dict[str, Any] = row.summary
        self.task = Task(Shape(*row.task["shape"]), row.task["classes"])
        self._history: dict[int, Trial] = {}
        self._revision = -1
        self._reading = threading.Lock()

    def __repr__(self) -> str:
        return f"<Study {self.name!r} in {self.store}>"

    def status(self) -> Status:
        with self.reading() as (connection, row):
            counts = count_trials(connection, self.id)
            alive = workers.c.seen > self.database.now(connection) - database.GRACE
            serves = func.coalesce(workers.c.study, self.uuid) == self.uuid
            processes = connection.scalar(
                select(func.sum(workers.c.processes)).where(alive, serves)
            )
        return Status(
            row.state,
            {state: counts.of(state) for state in STATES},
            counts.of("complete", "pruned", origins=["sampled"]),
            row.trial_limit,
            row.seconds / 60,
            row.second_limit and row.second_limit / 60,
            processes or 0,
            row.exhausted,
            row.fault,
        )

    def trials(self) -> list[Trial]:
        """Every trial with its learning curve, in order."""
        return self._select()

    def history(self) -> list[Trial]:
        """Every trial without its curve, in order. Only what changed since last time is fetched."""
        with self._reading, self.reading() as (connection, _):
            changed = select(*records.COLUMNS).where(
                trials.c.study == self.id, trials.c.revision > self._revision
            )
            for row in connection.execute(changed.order_by(trials.c.number)).all():
                self._history[row.number] = records.read_trial(row)
                self._revision = max(self._revision, row.revision)
            return list(self._history.values())

    def trial(self, number: int) -> Trial:
        if 0 <= number < 2**31 and (found := self._select(trials.c.number == number)):
            return found[0]
        raise InputError(f"study {self.name!r} has no trial {number}. See `mnistsearch front`.")

    def troubles(self, count: int) -> list[Trial]:
        """The latest trials that were pruned or failed."""
        return self._select(trials.c.state.in_(["pruned", "failed"]))[-count:]

    def front(self, family: str | None = None) -> list[Trial]:
        """The front of all trials or of one family's, smallest first. Each has its model."""
        return self.fronts().get(family, []) if family else pareto(self._leaders())

    def fronts(self) -> dict[str, list[Trial]]:
        """The front of each family that has a complete trial."""
        leaders = self._leaders()
        fronts = {
            family: pareto(t for t in leaders if t.candidate.architecture.family == family)
            for family in FAMILIES
        }
        return {family: front for family, front in fronts.items() if front}

    def model(self, number: int) -> bytes:
        """A trial's model, as the bytes of a .keras file."""
        state = self.trial(number).state
        with self.reading() as (connection, _):
            data = connection.scalar(
                select(models.c.data).where(models.c.study == self.id, models.c.number == number)
            )
        if data is not None:
            return data
        if state != "complete":
            raise InputError(
                f"trial {number} is {state} and has no model. See `mnistsearch front`."
            )
        raise InputError(
            f"trial {number} is on no front, so its model was dropped. "
            f"`mnistsearch train --trial {number} --out model.keras` trains it again."
        )

    def dataset_bytes(self) -> bytes:
        parts = select(datasets.c.data).where(datasets.c.digest == self.digest)
        with self.reading() as (connection, _):
            return b"".join(connection.scalars(parts.order_by(datasets.c.part)))

    def dataset(self) -> "Dataset":
        """The images as they were when the study was created."""
        from mnistsearch.datasets import Dataset

        return Dataset.from_bytes(self.dataset_bytes())

    def enqueue(self, candidates: Iterable[Candidate]) -> list[int]:
        """Queue candidates for the workers, and return their trials' numbers."""
        with self.writing() as ledger:
            return [ledger.add(records.candidate_columns(each, self.task)) for each in candidates]

    def cancel(self, numbers: Iterable[int]) -> None:
        """Prune those of these trials that have not finished."""
        with self.writing() as ledger:
            ledger.cancel(trials.c.number.in_(list(numbers)))

    def stop(self, fault: str | None = None) -> None:
        """Start no more trials, and cancel queued refinements. Running trials finish."""
        with self.writing() as ledger:
            ledger.cancel(trials.c.origin == "refine", trials.c.state == "waiting")
            if ledger.state == "running":
                ledger.state, ledger.fault = "stopped", fault

    def resume(self, *, trials: int | None = None, minutes: float | None = None) -> None:
        """Let the study go on, adding to its limits. The other limit, if spent, is lifted."""
        if trials is not None and self.settings.budget is None:
            raise InputError(f"study {self.name!r} samples no trials. Leave out --trials.")
        with self.writing() as ledger:
            ledger.extend(
                None if trials is None else checked("trials", trials),
                None if minutes is None else checked("minutes", minutes) * 60,
            )
            if ledger.done():
                advice = "Add to its limits with --trials or --minutes."
                if not ledger.out_of_time and (ledger.exhausted or not self.settings.budget):
                    advice = "It has nothing left to try: create another."
                raise InputError(f"study {self.name!r} is finished. {advice}")
            ledger.state, ledger.fault = "running", None

    def delete(self) -> None:
        """Remove the study with its trials and models, and its data set unless another uses it."""
        with self.database.exclusive() as connection:
            connection.execute(delete(studies).where(studies.c.uuid == self.uuid))
            unused = datasets.c.digest.not_in(select(studies.c.digest))
            connection.execute(delete(datasets).where(unused))

    @contextlib.contextmanager
    def reading(self) -> Iterator[tuple[Connection, Row[Any]]]:
        with self.database.transaction() as connection:
            yield connection, self._row(connection)

    @contextlib.contextmanager
    def writing(self) -> Iterator[Ledger]:
        """A transaction that holds the study's lock. Every change to a study is made in one."""
        with self.database.transaction() as connection:
            # Writing first takes the row's lock on Postgres, and the file's on SQLite.
            this = studies.update().where(studies.c.uuid == self.uuid)
            connection.execute(this.values(revision=studies.c.revision + 1))
            self.database.mark(connection)
            row = self._row(connection)
            ledger = Ledger(connection, row, self.database.now(connection), self.settings)
            yield ledger
            ledger.close()

    def _row(self, connection: Connection) -> Row[Any]:
        changing = [column for column in studies.c if column.name not in ("settings", "summary")]
        row = connection.execute(select(*changing).where(studies.c.uuid == self.uuid)).first()
        if row is None:
            raise StudyGone(f"study {self.name!r} was deleted.")
        return row

    def _leaders(self) -> list[Trial]:
        return self._select(trials.c.leads)

    def _select(self, *where: ColumnElement[bool]) -> list[Trial]:
        query = select(*records.COLUMNS, trials.c.curve).where(trials.c.study == self.id, *where)
        with self.reading() as (connection, _):
            rows = connection.execute(query.order_by(trials.c.number)).all()
        return [records.read_trial(row) for row in rows]
