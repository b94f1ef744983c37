"""Teachers for distillation. Each is trained once a study, by the first worker that needs it."""

from typing import Any

from sqlalchemy import Connection, delete, insert, select, update

from mnistsearch.store.schema import queue, teachers
from mnistsearch.store.study import Study
from mnistsearch.store.transaction import Transaction, with_checksum


def get(study: Study, architecture: str) -> bytes | None:
    """None if it is not trained yet, or is damaged and so must be trained again."""
    with study.reading() as (connection, _):
        return _intact(connection, study, architecture)


def claim(study: Study, token: str, architecture: str) -> bool:
    """Whether this lease's holder is the one to train the teacher. The duty ends with the lease."""
    with study.writing() as transaction:
        connection = transaction.connection
        held = transaction.rows(queue.c.state == "running", queue.c.lease == token)
        if not held or _intact(connection, study, architecture):
            return False
        if in_training(transaction).get(architecture, token) != token:
            return False
        connection.execute(delete(teachers).where(*_this(study, architecture)))
        duty = {"study": study.uuid, "architecture": architecture, "lease": token}
        connection.execute(insert(teachers), duty)
        return True


def keep(study: Study, token: str, model: bytes) -> None:
    with study.writing() as transaction:
        this = update(teachers).where(teachers.c.study == study.uuid, teachers.c.lease == token)
        transaction.connection.execute(this.values(lease=None, **with_checksum(model)))


def in_training(transaction: Transaction) -> dict[str, str]:
    """The lease of each one's trainer, by architecture."""
    running = select(queue.c.lease).where(queue.c.state == "running")
    query = select(teachers.c.architecture, teachers.c.lease).where(
        teachers.c.study == transaction.study.uuid, teachers.c.lease.in_(running)
    )
    return {row.architecture: row.lease for row in transaction.connection.execute(query)}


def _this(study: Study, architecture: str) -> tuple[Any, ...]:
    return teachers.c.study == study.uuid, teachers.c.architecture == architecture


def _intact(connection: Connection, study: Study, architecture: str) -> bytes | None:
    row = connection.execute(select(teachers).where(*_this(study, architecture))).first()
    return (
        row.data if row and row.data and with_checksum(row.data)["sha256"] == row.sha256 else None
    )
