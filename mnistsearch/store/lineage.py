"""The weights that a candidate starts from: a stored checkpoint, or the runs that lead to them."""

from dataclasses import replace

from sqlalchemy import select

from mnistsearch.core.trials import Ancestry, Candidate
from mnistsearch.store.schema import checkpoints
from mnistsearch.store.study import Study
from mnistsearch.store.transaction import with_checksum


def ancestry(study: Study, candidate: Candidate) -> Ancestry:
    """From the nearest ancestor that has an intact checkpoint, or else from the first."""
    runs: list[Candidate] = []
    while candidate.inherited_epochs and candidate.parent is not None:
        if checkpoint := _checkpoint(study, candidate.parent):
            return Ancestry(checkpoint, tuple(runs))
        parent = study.trial(candidate.parent)
        candidate = parent.candidate.as_queued
        runs.insert(0, replace(candidate, recipe=(parent.result or candidate).recipe))
    return Ancestry(None, tuple(runs))


def _checkpoint(study: Study, number: int) -> bytes | None:
    this = checkpoints.c.study == study.uuid, checkpoints.c.number == number
    with study.reading() as (connection, _):
        row = connection.execute(select(checkpoints).where(*this)).first()
    return row.data if row and with_checksum(row.data)["sha256"] == row.sha256 else None
