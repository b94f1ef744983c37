"""The weights that a candidate starts from: a stored checkpoint, or the runs that lead to them."""

from collections.abc import Iterator
from dataclasses import replace

from sqlalchemy import select

from mnistsearch.core.trials import Ancestry, Candidate, Trial
from mnistsearch.store.schema import checkpoints
from mnistsearch.store.study import Study
from mnistsearch.store.transaction import with_checksum


def forebears(study: Study, candidate: Candidate) -> Iterator[Trial]:
    """The trial whose weights the candidate goes on from, then that one's, and so on."""
    while candidate.inherited_epochs and candidate.parent is not None:
        yield (parent := study.trial(candidate.parent))
        candidate = parent.candidate


def as_run(trial: Trial) -> Candidate:
    """The candidate that repeats a trial's own run."""
    return replace(trial.candidate.as_queued, recipe=(trial.result or trial.candidate).recipe)


def ancestry(study: Study, candidate: Candidate) -> Ancestry:
    """From the nearest ancestor that has an intact checkpoint, or else from the first."""
    runs: list[Candidate] = []
    for parent in forebears(study, candidate):
        if checkpoint := _checkpoint(study, parent.number):
            return Ancestry(checkpoint, tuple(runs))
        runs.insert(0, as_run(parent))
    return Ancestry(None, tuple(runs))


def _checkpoint(study: Study, number: int) -> bytes | None:
    this = checkpoints.c.study == study.uuid, checkpoints.c.number == number
    with study.reading() as (connection, _):
        row = connection.execute(select(checkpoints).where(*this)).first()
    return row.data if row and with_checksum(row.data)["sha256"] == row.sha256 else None
