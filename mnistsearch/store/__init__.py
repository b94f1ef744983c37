"""Studies, trials, models and data sets, on SQLite or Postgres: all that workers share."""

from mnistsearch.store.database import StoreError, StoreUnavailable
from mnistsearch.store.store import Store
from mnistsearch.store.study import Status, Study, StudyGone

__all__ = ["Status", "Store", "StoreError", "StoreUnavailable", "Study", "StudyGone"]
