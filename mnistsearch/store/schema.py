"""The tables. Times are seconds since 1970 on the database's clock."""

from sqlalchemy import (
    JSON,
    BigInteger,
    Boolean,
    Column,
    Double,
    ForeignKey,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
)

#: Raise this with any change that an earlier release would misread, and migrate older stores.
#: Format 2 has the tables of format 1, and more keys in its recipes.
FORMAT = 2

metadata = MetaData()


def _study() -> Column[int]:
    return Column("study", ForeignKey(studies.c.id, ondelete="CASCADE"), primary_key=True)


version = Table("mnistsearch_format", metadata, Column("version", Integer, primary_key=True))

datasets = Table(
    "mnistsearch_datasets",
    metadata,
    Column("digest", Text, primary_key=True),
    Column("part", Integer, primary_key=True),
    Column("data", LargeBinary, nullable=False),
)

studies = Table(
    "mnistsearch_studies",
    metadata,
    Column("id", Integer, primary_key=True),
    # A name can be used again, and a restored database repeats ids.
    Column("uuid", Text, nullable=False, unique=True),
    Column("name", Text, nullable=False, unique=True),
    Column("created", Double, nullable=False),
    Column("settings", JSON, nullable=False),
    Column("digest", Text, nullable=False),
    Column("summary", JSON, nullable=False),
    Column("task", JSON, nullable=False),
    Column("state", Text, nullable=False),
    # The fault that stopped the study.
    Column("fault", Text),
    Column("exhausted", Boolean, nullable=False, default=False),
    Column("trial_limit", Integer),
    Column("second_limit", Double),
    # The wall time with a trial running, and when it was last brought up to date.
    Column("seconds", Double, nullable=False, default=0),
    Column("clock", Double),
    # How many proposals were asked for: each has its own number, and so its own randomness.
    Column("draws", Integer, nullable=False, default=0),
    # Rises with each write. A changed trial takes its value, so readers fetch only what is new.
    Column("revision", BigInteger, nullable=False, default=0),
    sqlite_autoincrement=True,
)

trials = Table(
    "mnistsearch_trials",
    metadata,
    _study(),
    Column("number", Integer, primary_key=True),
    Column("revision", BigInteger, nullable=False),
    Column("state", Text, nullable=False),
    Column("origin", Text, nullable=False),
    Column("family", Text, nullable=False),
    Column("params", BigInteger, nullable=False),
    Column("macs", BigInteger, nullable=False),
    Column("ram", BigInteger),
    Column("val_accuracy", Double),
    # On its family's front.
    Column("leads", Boolean, nullable=False, default=False),
    # How many times this candidate was lost before.
    Column("losses", Integer, nullable=False, default=0),
    # The token of whoever trains it, and that worker's last heartbeat.
    Column("lease", Text),
    Column("seen", Double),
    Column("started", Double),
    Column("ended", Double),
    Column("host", Text),
    Column("device", Text),
    Column("reason", Text),
    Column("candidate", JSON, nullable=False),
    Column("choices", JSON, nullable=False),
    Column("result", JSON),
    Column("distributions", JSON, nullable=False),
    Column("curve", JSON),
    Index("mnistsearch_trials_revision", "study", "revision"),
    Index("mnistsearch_trials_state", "state", "study", "origin"),
    Index("mnistsearch_trials_leads", "study", "leads"),
)

models = Table(
    "mnistsearch_models",
    metadata,
    _study(),
    Column("number", Integer, primary_key=True),
    Column("data", LargeBinary, nullable=False),
)

teachers = Table(
    "mnistsearch_teachers",
    metadata,
    _study(),
    Column("architecture", Text, primary_key=True),
    # The lease of the trial whose worker trains the teacher.
    Column("lease", Text),
    Column("data", LargeBinary),
)

workers = Table(
    "mnistsearch_workers",
    metadata,
    Column("id", Text, primary_key=True),
    Column("processes", Integer, nullable=False),
    # The one study that it serves, as a search's worker does; null for all.
    Column("study", Text),
    Column("seen", Double, nullable=False),
)
