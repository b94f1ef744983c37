"""Data sets in the store: once for each content hash, in parts."""

from typing import TYPE_CHECKING

from sqlalchemy import Connection, delete, insert, select

from mnistsearch.core.errors import MnistsearchError
from mnistsearch.store.schema import datasets, searches

if TYPE_CHECKING:
    from mnistsearch.datasets import Dataset

#: Both databases limit one value to a gigabyte, and their drivers copy each value several times.
PART_BYTES = 8 << 20


def read(connection: Connection, digest: str) -> bytes:
    parts = select(datasets.c.data).where(datasets.c.digest == digest)
    return b"".join(connection.scalars(parts.order_by(datasets.c.part)))


def keep(connection: Connection, dataset: "Dataset") -> None:
    """Store the data set, unless an undamaged copy is there."""
    digest = dataset.digest
    try:
        dataset.from_bytes(read(connection, digest), digest)
    except MnistsearchError:
        connection.execute(delete(datasets).where(datasets.c.digest == digest))
        data = dataset.to_bytes()
        for part, start in enumerate(range(0, len(data), PART_BYTES)):
            values = {"digest": digest, "part": part, "data": data[start : start + PART_BYTES]}
            connection.execute(insert(datasets), values)


def delete_unused(connection: Connection) -> None:
    connection.execute(delete(datasets).where(datasets.c.digest.not_in(select(searches.c.digest))))
