"""The store that the dashboard shows, followed through deletions and replacements."""

import secrets
import threading
from dataclasses import dataclass, field

import optuna

from mnistsearch.core.errors import InputError
from mnistsearch.store import Store, StoreError, Study
from mnistsearch.store.listing import revisions


@dataclass
class Edition:
    """The store, for as long as it only grows. Whatever is cached of it goes with this."""

    store: Store
    #: By Optuna's id. A `Study` that is kept fetches only the trials that have changed.
    studies: dict[int, Study] = field(default_factory=dict)
    revisions: dict[str, int] = field(default_factory=dict)
    #: A page that was loaded under another token loads again.
    token: str = field(default_factory=secrets.token_hex)

    def __post_init__(self) -> None:
        self.storage = optuna.storages.get_storage(self.store.optuna_storage())

    def study(self, study_id: int) -> Study:
        if study_id not in self.studies:
            raise InputError("there is no such study. It may have been deleted.")
        return self.studies[study_id]

    def catch_up(self) -> bool:
        """Take in new studies. False if one has gone, or gone back to an earlier state."""
        now, studies = revisions(self.store), {study.id: study for study in self.store.studies()}
        # SQLite uses a deleted study's id again.
        for known in self.studies.values():
            same = known.id in studies and studies[known.id].uuid == known.uuid
            if not same or now.get(known.uuid, 0) < self.revisions.get(known.uuid, 0):
                return False
        self.studies, self.revisions = studies | self.studies, now
        return True


class Source:
    def __init__(self, store: Store) -> None:
        self._edition, self._lock = Edition(store), threading.Lock()
        self._file = _identity(store)

    def current(self) -> Edition:
        with self._lock:
            store = self._edition.store
            # An open connection would go on reading a file that has been moved or deleted.
            if (file := _identity(store)) != self._file:
                store.database.close()
                self._edition, self._file = Edition(Store(str(store))), file
            while not self._edition.catch_up():
                self._edition = Edition(self._edition.store)
            return self._edition


def _identity(store: Store) -> tuple[int, int] | None:
    if not store.location.file:
        return None
    try:
        status = store.location.file.stat()
    except OSError as error:
        raise StoreError(
            f"cannot open the store {store}: {error.strerror}. Put it back, or start a search."
        ) from None
    return status.st_dev, status.st_ino
