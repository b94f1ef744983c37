"""Which workers are alive, and which studies have work for them."""

from dataclasses import dataclass

from sqlalchemy import ColumnElement, delete, func, insert, select, update

from mnistsearch.store.schema import queue, searches, workers
from mnistsearch.store.store import Store
from mnistsearch.store.study import OWNED

#: Seconds after which the entry of a worker that never signed off is cleared away.
FORGOTTEN = 3600


@dataclass(frozen=True)
class Demand:
    """A study with work waiting or under way."""

    uuid: str
    running: int
    #: The oldest heartbeat of its running trials.
    seen: float | None
    #: It may have a trial to give.
    open: bool


def demand(store: Store, *, refinements_only: bool = False) -> list[Demand]:
    refine = queue.c.origin == "refine"
    running = select(queue.c.study, func.count(), func.min(queue.c.seen)).where(
        queue.c.state == "running", *[refine] * refinements_only
    )
    refining = select(queue.c.study).where(queue.c.state == "waiting", refine)
    is_open: ColumnElement[bool] = searches.c.uuid.in_(refining)
    if not refinements_only:
        is_open |= searches.c.state == "running"
    busy = running.group_by(queue.c.study).subquery()
    _, count, seen = busy.c
    query = (
        select(searches.c.uuid, func.coalesce(count, 0), seen, is_open)
        .outerjoin(busy, busy.c.study == searches.c.uuid)
        .where(is_open | (count > 0), searches.c.uuid.in_(OWNED))
    )
    with store.database.reading() as connection:
        return [Demand(*row) for row in connection.execute(query.order_by(searches.c.created))]


def announce(store: Store, worker: str, processes: int, study: str | None) -> float:
    """Say that a worker is alive, and return the database's time."""
    with store.database.writing() as connection:
        now = store.database.now(connection)
        this = update(workers).where(workers.c.id == worker)
        if not connection.execute(this.values(seen=now)).rowcount:
            connection.execute(delete(workers).where(workers.c.seen < now - FORGOTTEN))
            entry = {"id": worker, "processes": processes, "study": study, "seen": now}
            connection.execute(insert(workers), entry)
        return now


def retire(store: Store, worker: str) -> None:
    with store.database.writing() as connection:
        connection.execute(delete(workers).where(workers.c.id == worker))
