"""One stored study: what it has found, and the switches that users have on it."""

import contextlib
import importlib
import json
import logging
import threading
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any, Literal

from sqlalchemy import ColumnElement, Connection, Row, Select, func, select

from mnistsearch.core.deadlines import minutes_for
from mnistsearch.core.errors import DamagedModel, InputError
from mnistsearch.core.fronts import pareto
from mnistsearch.core.settings import Settings, checked
from mnistsearch.core.trials import Candidate, Counts, Observation, Trial
from mnistsearch.store import database, images, optuna_tables, records
from mnistsearch.store.commands import typed
from mnistsearch.store.database import StoreError
from mnistsearch.store.optuna_tables import OWNER, studies, study_attrs
from mnistsearch.store.progress import STATES
from mnistsearch.store.schema import models, queue, searches, workers
from mnistsearch.store.transaction import COLUMNS, Transaction, count_trials, with_checksum
from searchspace import COSTS, FAMILIES, Architecture, Shape, Space, Task, way_out
from searchspace.costs import costs_on

if TYPE_CHECKING:
    from mnistsearch.datasets import Dataset
    from mnistsearch.store.store import Store

#: Our id for a study, from the JSON in which Optuna keeps it.
_UUID = func.replace(study_attrs.c.value_json, '"', "")
#: The ids of the studies that Optuna still has.
OWNED = select(_UUID).where(study_attrs.c.key == OWNER)

log = logging.getLogger(__name__)


def study_rows(*columns: Any) -> Select[Any]:
    """Our rows with Optuna's id and name, oldest first. A study comes before any copy of it."""
    return (
        select(*columns, studies.c.study_id, studies.c.study_name)
        .select_from(searches)
        .join(study_attrs, (study_attrs.c.key == OWNER) & (searches.c.uuid == _UUID))
        .join(studies, studies.c.study_id == study_attrs.c.study_id)
        .order_by(searches.c.created, studies.c.study_id)
    )


_FIXED = ("settings", "ranges", "summary", "learnt")
_CHANGING = study_rows(*(c for c in searches.c if c.name not in _FIXED))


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
        #: Its id in Optuna's storage, and ours.
        self.id: int = row.study_id
        self.uuid: str = row.uuid
        self.name: str = row.study_name
        #: The data set's content hash.
        self.digest: str = row.digest
        try:
            self.created = datetime.fromtimestamp(row.created, UTC)
            self.settings = settings = Settings.from_dict(json.loads(row.settings))
            self.board = settings.board
            #: The data set's `summary()`.
            self.summary: dict[str, Any] = json.loads(row.summary)
            self.task = Task(Shape(*self.summary["shape"]), len(self.summary["class_names"]))
            ranges = {name: tuple(values) for name, values in json.loads(row.ranges).items()}
            #: What the study that it started from had observed.
            self.learnt = [Observation(**each) for each in json.loads(row.learnt or "[]")]
            #: What it samples from, as that was when it was created. None without a budget.
            self.space: Space | None = None
            if settings.budget:
                bounds = settings.budget, settings.families, settings.min_params, settings.limits
                self.space = Space(*bounds, ranges, settings.board)
        except (ValueError, LookupError, TypeError, AttributeError, InputError) as error:
            raise StoreError(
                f"study {self.name!r} is damaged ({type(error).__name__}). "
                "Restore the store from a backup, or delete the study."
            ) from error
        self._history: dict[int, Trial] = {}
        self._revision = -1
        self._damaged: set[int] = set()
        self._reading = threading.Lock()

    def __repr__(self) -> str:
        return f"<Study {self.name!r} in {self.store}>"

    def _repr_html_(self) -> str:
        """In a notebook, a study displays its front."""
        return importlib.import_module("mnistsearch.views.overview").for_notebook(self)

    @property
    def metric(self) -> str:
        """What its front ranks by: "accuracy" or "balanced"."""
        return self.settings.metric or "accuracy"

    def effective_count(self, split: str) -> float:
        """For an interval of its metric: how many independent images a split is worth."""
        counts = self.summary.get("effective_counts", {}).get(self.metric, self.summary["counts"])
        return counts[split]

    @property
    def counts(self) -> Counts:
        splits = "train", "validation"
        train, validation = (self.summary["counts"][split] for split in splits)
        return Counts(train, validation, *map(self.effective_count, splits))

    def status(self) -> Status:
        with self.reading() as (connection, row):
            counts = count_trials(connection, self.uuid)
            processes = self.count_workers(connection)
        return Status(
            row.state,
            {state: counts.of(state) for state in STATES},
            counts.of("complete", "pruned", origins=["sampled"]),
            row.trial_limit,
            row.seconds / 60,
            row.second_limit and row.second_limit / 60,
            processes,
            row.exhausted,
            row.fault,
        )

    def count_workers(self, connection: Connection) -> int:
        alive = workers.c.seen > self.database.now(connection) - database.GRACE
        serves = func.coalesce(workers.c.study, self.uuid) == self.uuid
        return connection.scalar(select(func.sum(workers.c.processes)).where(alive, serves)) or 0

    def trials(self) -> list[Trial]:
        """Every trial with its learning curve, in order."""
        return self._select()

    def history(self) -> list[Trial]:
        """Every trial without its curve, in order. Only what changed since last time is fetched."""
        with self._reading, self.reading() as (connection, row):
            changed = self._rows(COLUMNS, queue.c.revision > self._revision)
            rows = connection.execute(changed).all()
            found = {trial.number: trial for trial in self._trials(connection, row, rows)}
            for number in {each.number for each in rows} - found.keys():
                self._history.pop(number, None)
            self._history |= found
            self._revision = row.revision
            return [self._history[number] for number in sorted(self._history)]

    def trial(self, number: int) -> Trial:
        if 0 <= number < 2**31 and (found := self._select(queue.c.number == number, strict=True)):
            return found[0]
        raise InputError(f"study {self.name!r} has no trial {number}. See `mnistsearch front`.")

    def troubles(self, count: int) -> list[Trial]:
        """The latest trials that were pruned or failed."""
        return self._latest(count, queue.c.state.in_(["pruned", "failed"]))

    def latest(self, count: int) -> list[Trial]:
        """The latest sampled trials."""
        return self._latest(count, queue.c.origin == "sampled")

    def completed(self, count: int) -> list[Trial]:
        """The latest complete trials."""
        return self._latest(count, queue.c.state == "complete")

    def waiting(self) -> list[Trial]:
        return self._select(queue.c.state == "waiting")

    def admits(self, architecture: Architecture) -> bool:
        """Whether a network is within all of the study's limits, and so may be on the front."""
        return not self.space or self.space.admits(architecture, self.task)

    def front(self, family: str | None = None, by: str = "params") -> list[Trial]:
        """The front of all trials or of one family's, smallest first. Each has its model.

        Size is `by` parameters, or by one of the costs.
        """
        return pareto((t for t in self.leaders() if family in (None, _family(t))), self._size(by))

    def fronts(self, by: str = "params") -> dict[str, list[Trial]]:
        """The front of each family that has a complete trial."""
        leaders, by = self.leaders(), self._size(by)
        fronts = {name: pareto((t for t in leaders if _family(t) == name), by) for name in FAMILIES}
        return {family: front for family, front in fronts.items() if front}

    def leaders(self) -> list[Trial]:
        """The trials that are on their family's front by parameters or by any cost."""
        return self._select(queue.c.on_front)

    @property
    def sizes(self) -> list[str]:
        """What its fronts can be drawn against."""
        return ["params", *costs_on(self.board)]

    def model(self, number: int) -> bytes:
        """A trial's model, as the bytes of a .keras file."""
        state = self.trial(number).state
        this = models.c.study == self.uuid, models.c.number == number
        with self.reading() as (connection, _):
            row = connection.execute(select(models).where(*this)).first()
        command = typed(self, "train", f"--trial {number} --out model.keras", "--study")
        again = f"`{command}` trains it again."
        if row and with_checksum(row.data)["sha256"] == row.sha256:
            return row.data
        if row:
            raise DamagedModel(f"the stored model of trial {number} is damaged. {again}")
        if state != "complete":
            raise InputError(
                f"trial {number} is {state} and has no model. See `mnistsearch front`."
            )
        raise InputError(f"trial {number} is on no front, so its model was dropped. {again}")

    def dataset_bytes(self) -> bytes:
        with self.reading() as (connection, _):
            return images.read(connection, self.digest)

    def dataset(self) -> "Dataset":
        """The images as they were when the study was created."""
        from mnistsearch.datasets import Dataset

        # Studies of the same pixels share one copy, which has the name that it first came with.
        shared = Dataset.from_bytes(self.dataset_bytes(), self.digest)
        return replace(shared, name=self.summary["name"], notes=tuple(self.summary["notes"]))

    def enqueue(self, candidates: Iterable[Candidate]) -> list[int]:
        """Queue candidates for the workers, and return their trials' numbers."""
        candidates = list(candidates)
        if any(each.recipe.balanced != (self.metric == "balanced") for each in candidates):
            raise InputError("a study trains all its trials for its metric. Leave out balanced.")
        with self.writing() as transaction:
            if any(candidate.origin == "enqueued" for candidate in candidates):
                transaction.progress.reopen()
            return transaction.add(candidates)

    def cancel(self, numbers: Iterable[int]) -> None:
        """Prune those of these trials that have not finished."""
        with self.writing() as transaction:
            transaction.cancel(queue.c.number.in_(list(numbers)))

    def stop(self, fault: str | None = None) -> None:
        """Start no more trials, and cancel queued refinements. Running trials finish."""
        with self.writing() as transaction:
            transaction.cancel(queue.c.origin == "refine", queue.c.state == "waiting")
            if transaction.progress.state == "running":
                transaction.progress.state, transaction.progress.fault = "stopped", fault

    def resume(self, *, trials: int | None = None, minutes: float | None = None) -> None:
        """Let the study go on, adding to its limits. The other limit, if spent, is lifted."""
        if trials is not None and self.settings.budget is None:
            raise InputError(f"study {self.name!r} samples no trials. Leave out --trials.")
        with self.writing() as transaction:
            transaction.progress.extend(
                None if trials is None else checked("trials", trials),
                None if minutes is None else checked("minutes", minutes) * 60,
            )
            if (progress := transaction.recount()).done:
                advice = "Add to its limits with --trials or --minutes."
                if needs := [row.needs for row in transaction.rows(queue.c.needs > 0)]:
                    advice = f"What it has left needs --minutes {minutes_for(min(needs))}."
                elif not progress.out_of_time and (progress.exhausted or not self.space):
                    advice = "It has nothing left to try: create another."
                raise InputError(f"study {self.name!r} is finished. {advice}")
            progress.state, progress.fault = "running", None

    def delete(self) -> None:
        """Remove the study with its trials and models, and its data set unless another uses it."""
        self.store.delete(self.uuid)

    @contextlib.contextmanager
    def reading(self) -> Iterator[tuple[Connection, Row[Any]]]:
        with self.database.reading() as connection:
            yield connection, self._row(connection)

    @contextlib.contextmanager
    def writing(self) -> Iterator[Transaction]:
        """A transaction that holds the study's lock. Every change to a study is made in one."""
        self.database.load_optuna()
        with self.database.writing() as connection:
            # Writing first takes the row's lock on Postgres.
            this = searches.update().where(searches.c.uuid == self.uuid)
            connection.execute(this.values(revision=searches.c.revision + 1))
            transaction = Transaction(self, connection, self._row(connection))
            yield transaction
            transaction.close()

    def _row(self, connection: Connection) -> Row[Any]:
        row = connection.execute(_CHANGING.where(searches.c.uuid == self.uuid)).first()
        if row is None:
            raise StudyGone(f"study {self.name!r} was deleted.")
        return row

    def _latest(self, count: int, where: ColumnElement[bool]) -> list[Trial]:
        numbers = select(queue.c.number).where(queue.c.study == self.uuid, where)
        latest = numbers.order_by(queue.c.number.desc()).limit(count)
        return self._select(queue.c.number.in_(latest.correlate(None)))

    def _size(self, by: str) -> str:
        if by not in self.sizes:
            advice = "Search with --board." if by in COSTS else way_out(by, self.sizes)
            raise InputError(f"study {self.name!r} has no front by {by!r}. {advice}")
        return by

    def _rows(self, columns: Iterable[Any], *where: ColumnElement[bool]) -> Select[Any]:
        return select(*columns).where(queue.c.study == self.uuid, *where).order_by(queue.c.number)

    def _select(self, *where: ColumnElement[bool], strict: bool = False) -> list[Trial]:
        with self.reading() as (connection, row):
            rows = connection.execute(self._rows(queue.c, *where)).all()
            return list(self._trials(connection, row, rows, strict))

    def _trials(
        self,
        connection: Connection,
        study: Row[Any],
        rows: Sequence[Row[Any]],
        strict: bool = False,
    ) -> Iterator[Trial]:
        """The trials of these rows. A damaged one is an error if `strict`, and else left out."""
        rows = [row for row in rows if row.state != "foreign"]
        found = optuna_tables.read(connection, study.study_id, [row.number for row in rows])
        for row in rows:
            try:
                yield records.read_trial(found.get(row.number), row, self.task, self.board)
            except ValueError as error:
                problem = f"trial {row.number} of study {self.name!r} is damaged ({error})"
                if strict:
                    raise StoreError(f"{problem}. Choose another.") from None
                if row.number not in self._damaged:
                    log.warning("Warning: %s, and is left out.", problem)
                self._damaged.add(row.number)


def _family(trial: Trial) -> str:
    return trial.candidate.architecture.family
