"""One change to a study, made under its lock: to Optuna's record and the side tables together."""

import contextlib
import hashlib
import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from sqlalchemy import ColumnElement, Connection, Row, delete, func, insert, select, update

from mnistsearch.core.fronts import pareto
from mnistsearch.core.trials import Candidate, Delivery, Trial
from mnistsearch.store import database, optuna_tables, records
from mnistsearch.store.optuna_tables import CONSTRAINT, Record
from mnistsearch.store.progress import LIMITED, Counts, Progress
from mnistsearch.store.schema import checkpoints, models, queue, searches
from searchspace.costs import Costs

if TYPE_CHECKING:
    from mnistsearch.store.study import Study

#: How many times a candidate may be lost before it is pruned.
ATTEMPTS = 3
#: Beside those of kept models, the latest checkpoints stay: about so many bytes, within so many.
CHECKPOINT_BYTES, CHECKPOINTS = 64 << 20, (8, 300)
NEWCOMER = 2**31
#: The queue's columns, but for the learning curve.
COLUMNS = tuple(column for column in queue.c if column.name != "curve")

_KEPT = (
    "state",
    "fault",
    "exhausted",
    "trial_limit",
    "second_limit",
    "seconds",
    "draws",
    "attended",
)


def count_trials(connection: Connection, study: str) -> Counts:
    groups = queue.c.state, queue.c.origin
    query = select(*groups, func.count()).where(queue.c.study == study).group_by(*groups)
    return Counts({(state, origin): count for state, origin, count in connection.execute(query)})


def with_checksum(model: bytes) -> dict[str, Any]:
    return {"data": model, "sha256": hashlib.sha256(model).hexdigest()}


class Transaction:
    """Get one from `Study.writing`. Changes to `progress` are written back at its end."""

    def __init__(self, study: "Study", connection: Connection, row: Row[Any]) -> None:
        self.study, self.connection, self.now = study, connection, study.database.now(connection)
        self.optuna_id: int = row.study_id
        self._revision, self._own = row.revision, queue.c.study == study.uuid
        self.progress = Progress(**{n: getattr(row, n) for n in _KEPT}, samples=bool(study.space))
        # Heartbeats pass through here, so a long silence means that nothing was training.
        self._silence = 3 * database.HEARTBEAT
        if row.clock is not None:
            self.progress.seconds += min(max(self.now - row.clock, 0), self._silence)
        self.progress.has_model = bool(self.rows(queue.c.on_front, limit=1))
        self._counted = False
        self.recount()

    def recount(self) -> Progress:
        """Bring the counts of trials up to date, after a change to them or to the time limit."""
        progress = self.progress
        if not self._counted:
            progress.counts, self._counted = count_trials(self.connection, self.study.uuid), True
        for origin in LIMITED:
            progress.counts.pop(("postponed", origin), None)
        if progress.counts.of("waiting") and progress.seconds_left is not None:
            slow = self._own, queue.c.state == "waiting", queue.c.needs > progress.seconds_left
            origins = self.connection.scalars(select(queue.c.origin).where(*slow))
            progress.counts.update(("postponed", origin) for origin in origins)
        return progress

    def close(self) -> None:
        progress = self.recount()
        running = progress.counts.of("running", origins=LIMITED)
        if progress.state == "running" and not running and progress.done:
            progress.state = "finished"
            self._drop_checkpoints()
        lately = self.now - self._silence
        alive = queue.c.state == "running", queue.c.origin.in_(LIMITED), queue.c.seen > lately
        attended = progress.state == "running" and (progress.attended or 0) > lately
        ticking = attended or (running and self.rows(*alive, limit=1))
        values = {name: getattr(progress, name) for name in _KEPT}
        this = update(searches).where(searches.c.uuid == self.study.uuid)
        self.connection.execute(this.values(clock=self.now if ticking else None, **values))

    def rows(self, *where: ColumnElement[bool], limit: int | None = None) -> list[Row[Any]]:
        query = select(*COLUMNS).where(self._own, *where).order_by(queue.c.number)
        return list(self.connection.execute(query.limit(limit)))

    def row(self, number: int) -> Row[Any]:
        return self.rows(queue.c.number == number)[0]

    def record(self, number: int) -> Record | None:
        return optuna_tables.read(self.connection, self.optuna_id, [number]).get(number)

    def trial(self, row: Row[Any]) -> Trial | None:
        """None if it is damaged."""
        return next(self.trials([row]), None)

    def trials(self, rows: Sequence[Row[Any]]) -> Iterator[Trial]:
        """Those that are not damaged."""
        found = optuna_tables.read(self.connection, self.optuna_id, [row.number for row in rows])
        for row in rows:
            with contextlib.suppress(ValueError):
                yield records.read_trial(
                    found.get(row.number), row, self.study.task, self.study.board
                )

    def add(
        self, candidates: Sequence[Candidate], drafts: Sequence[Record] = (), **columns: Any
    ) -> list[int]:
        """Add waiting trials, and return their numbers. A draft gives choices and attributes."""
        first = optuna_tables.next_number(self.connection, self.optuna_id)
        numbers = list(range(first, first + len(candidates)))
        each = zip(numbers, candidates, drafts or [Record(0)] * len(candidates), strict=True)
        optuna_tables.insert(self.connection, self.optuna_id, [self._record(*one) for one in each])
        self._index(zip(numbers, candidates, strict=True), columns)
        return numbers

    def adopt(self, number: int, candidate: Candidate, draft: Record) -> bool:
        """Make a trial ours that was queued through Optuna, unless someone else has taken it."""
        if number not in self.foreign_waiting():
            return False
        found = optuna_tables.find(self.connection, self.optuna_id, number)
        assert found
        optuna_tables.rewrite(
            self.connection, found.trial_id, self._record(number, candidate, draft)
        )
        self._index([(number, candidate)], {})
        return True

    def foreign_waiting(self) -> list[int]:
        """The numbers of the trials that were queued through Optuna, and are not ours yet."""
        if not (numbers := optuna_tables.waiting(self.connection, self.optuna_id)):
            return []
        ours = select(queue.c.number).where(self._own, queue.c.number >= numbers[0])
        return sorted(set(numbers) - set(self.connection.scalars(ours)))

    def is_ours(self, row: Row[Any]) -> bool:
        """Whether the trial is as we left it. One that an Optuna process has changed is let go.

        If that process took it from the queue, its candidate is queued again.
        """
        found = optuna_tables.find(self.connection, self.optuna_id, row.number)
        if found and found.state == optuna_tables.STATES[row.state]:
            return True
        if row.state == "waiting":
            self.queue_again(row, losses=row.losses)
        self.change(queue.c.number == row.number, state="foreign", lease=None)
        return False

    def change(self, *where: ColumnElement[bool], **columns: Any) -> None:
        these = update(queue).where(self._own, *where)
        self.connection.execute(these.values(revision=self._revision, **columns))
        self._counted = False

    def tell(
        self,
        number: int,
        state: str,
        user_attrs: Mapping[str, Any],
        system_attrs: Mapping[str, Any] | None = None,
        values: Sequence[float] | None = None,
    ) -> None:
        """Give Optuna a trial's new state and attributes."""
        from optuna.trial import TrialState

        found = optuna_tables.find(self.connection, self.optuna_id, number)
        assert found
        with self.study.database.joined(self.connection) as storage:
            for key, value in user_attrs.items():
                storage.set_trial_user_attr(found.trial_id, key, value)
            for key, value in (system_attrs or {}).items():
                storage.set_trial_system_attr(found.trial_id, key, value)
            if found.state == "WAITING" and state != "running":
                # Optuna's tools expect every finished trial to have started.
                storage.set_trial_state_values(found.trial_id, TrialState.RUNNING)
            storage.set_trial_state_values(
                found.trial_id, TrialState[optuna_tables.STATES[state]], values
            )

    def start(self, row: Row[Any], token: str | None, host: str | None, device: str | None) -> None:
        self.tell(row.number, "running", {"host": host, "device": device})
        self.change(
            queue.c.number == row.number, state="running", lease=token, seen=self.now, needs=None
        )

    def end(self, row: Row[Any], state: str, reason: str) -> None:
        self.tell(row.number, state, {"reason": reason})
        self.change(queue.c.number == row.number, state=state, lease=None)

    def cancel(self, *where: ColumnElement[bool]) -> None:
        for row in self.rows(queue.c.state.in_(["waiting", "running"]), *where):
            if self.is_ours(row):
                self.end(row, "pruned", "cancelled")

    def hand_back(self, row: Row[Any], needs: float | None = None) -> None:
        self.tell(row.number, "waiting", {"host": None, "device": None})
        self.change(queue.c.number == row.number, state="waiting", lease=None, needs=needs)

    def lose(self, row: Row[Any], reason: str) -> None:
        """Fail a trial and queue its candidate again, or prune it after its last attempt."""
        if row.losses + 1 >= ATTEMPTS:
            self.end(row, "pruned", f"lost {ATTEMPTS} times: {reason}")
        else:
            self.end(row, "failed", reason)
            self.queue_again(row, losses=row.losses + 1)

    def queue_again(self, row: Row[Any], **columns: Any) -> None:
        """Add a trial with the same candidate and choices."""
        record = self.record(row.number)
        if record and (trial := self.trial(row)):
            own = record.system_attrs.items()
            attrs = {key: value for key, value in own if key != records.RESULT}
            choices = trial.choices if row.origin == "sampled" else {}
            draft = Record(0, params=choices, system_attrs=attrs)
            self.add([trial.candidate.as_queued], [draft], **columns)

    def complete(self, row: Row[Any], delivery: Delivery) -> None:
        """Record a result, moving its family's front and the kept models in the same step."""
        candidate, result = delivery.candidate, delivery.result
        accuracy, place = result.score, {"study": self.study.uuid, "number": row.number}
        if candidate.unpruned:
            row = self._narrowed(row, candidate)
        rivals = list(self.trials(self.rows(queue.c.on_front, queue.c.family == row.family)))
        costs = Costs(candidate.architecture, self.study.task, self.study.board)
        # Of equal trials the earlier to finish leads, so this one is compared under a last number.
        own = Trial(NEWCOMER, "complete", candidate, row.params, costs, result=result)
        among = [*rivals, own] if self.study.admits(candidate.architecture) else rivals
        leaders = {trial.number for by in self.study.sizes for trial in pareto(among, by)}
        on_front = NEWCOMER in leaders
        self.tell(row.number, "complete", *records.result_attrs(result), [row.params, accuracy])
        scores = {"val_accuracy": accuracy, "on_front": on_front, "curve": json.dumps(result.curve)}
        self.change(queue.c.number == row.number, state="complete", lease=None, **scores)
        self.progress.has_model |= on_front
        if on_front or row.origin != "sampled":
            self.connection.execute(insert(models), place | with_checksum(delivery.model))
        if weights := delivery.checkpoint:
            least, most = CHECKPOINTS
            self._drop_checkpoints(min(max(CHECKPOINT_BYTES // len(weights), least), most))
            self.connection.execute(insert(checkpoints), place | with_checksum(weights))
        beaten = [rival for rival in rivals if rival.number not in leaders]
        if on_front and beaten:
            self.change(queue.c.number.in_([r.number for r in beaten]), on_front=False)
            dropped = models.c.number.in_(
                [r.number for r in beaten if r.candidate.origin == "sampled"]
            )
            self.connection.execute(
                delete(models).where(models.c.study == self.study.uuid, dropped)
            )

    def _narrowed(self, row: Row[Any], candidate: Candidate) -> Row[Any]:
        """Make a running trial describe the network that pruning has left."""
        task, space = self.study.task, self.study.space
        found = optuna_tables.find(self.connection, self.optuna_id, row.number)
        old, size = self.record(row.number), candidate.architecture.params(task)
        assert found and old
        if space and "size" in old.params:
            old.params["size"] = space.position_of(size, row.family, task)
        limits = CONSTRAINT.format("")
        old.system_attrs = {k: v for k, v in old.system_attrs.items() if not k.startswith(limits)}
        record = self._record(row.number, candidate, old)
        optuna_tables.rewrite(self.connection, found.trial_id, record)
        self.change(queue.c.number == row.number, params=size)
        return self.row(row.number)

    def _drop_checkpoints(self, latest: int = 0) -> None:
        """Drop those of trials that have no model, but for the latest."""
        own, number = checkpoints.c.study == self.study.uuid, checkpoints.c.number
        modelled = select(models.c.number).where(models.c.study == self.study.uuid)
        spare = select(number).where(own, number.not_in(modelled)).order_by(number.desc())
        if dropped := self.connection.scalars(spare.offset(latest)).all():
            self.connection.execute(delete(checkpoints).where(own, number.in_(dropped)))

    def _record(self, number: int, candidate: Candidate, draft: Record) -> Record:
        record = records.new_record(
            number, candidate, draft.params, self.study.task, self.study.space
        )
        record.user_attrs = draft.user_attrs | record.user_attrs
        record.system_attrs = draft.system_attrs | record.system_attrs
        return record

    def _index(self, trials: Iterable[tuple[int, Candidate]], columns: Mapping[str, Any]) -> None:
        place = {
            "study": self.study.uuid,
            "revision": self._revision,
            "state": "waiting",
            **columns,
        }
        rows = [
            place | {"number": n} | records.queue_row(each, self.study.task) for n, each in trials
        ]
        if rows:
            self.connection.execute(insert(queue), rows)
        self._counted = False
