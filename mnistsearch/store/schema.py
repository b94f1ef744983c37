"""The side tables, for what Optuna's lack. Times are seconds since 1970 on the database's clock.

None refers to Optuna's tables by a foreign key, so Optuna's own tools can delete or rename a study.
"""

from sqlalchemy import (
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
FORMAT = 4

metadata = MetaData()


def _study() -> Column[str]:
    return Column("study", ForeignKey(searches.c.uuid, ondelete="CASCADE"), primary_key=True)


version = Table("mnistsearch_format", metadata, Column("version", Integer, primary_key=True))

datasets = Table(
    "mnistsearch_datasets",
    metadata,
    Column("digest", Text, primary_key=True),
    Column("part", Integer, primary_key=True),
    Column("data", LargeBinary, nullable=False),
)

#: A row for each study: what it searches for, and how far it has come.
searches = Table(
    "mnistsearch_searches",
    metadata,
    # The Optuna study has this among its attributes. Names and ids can be used again.
    Column("uuid", Text, primary_key=True),
    Column("created", Double, nullable=False),
    Column("digest", Text, nullable=False),
    # JSON: the settings, the values of every choice, and the data set's summary.
    Column("settings", Text, nullable=False),
    Column("ranges", Text, nullable=False),
    Column("summary", Text, nullable=False),
    # JSON: the observations of the study that this one started from.
    Column("learnt", Text),
    Column("state", Text, nullable=False),
    # The fault that stopped the study.
    Column("fault", Text),
    Column("exhausted", Boolean, nullable=False, default=False),
    Column("trial_limit", Integer),
    Column("second_limit", Double),
    # The time used, and when that was last brought up to date; null while the clock stands.
    Column("seconds", Double, nullable=False, default=0),
    Column("clock", Double),
    # When a `search` command, whose time counts even between trials, was last heard from.
    Column("attended", Double),
    # How many proposals were asked for: each has its own number, and so its own randomness.
    Column("draws", Integer, nullable=False, default=0),
    # Rises with each write. A changed trial takes its value, so readers fetch only what is new.
    Column("revision", BigInteger, nullable=False, default=0),
)

#: A row for each trial that our workers train: its place in the queue, its lease, and the front.
queue = Table(
    "mnistsearch_queue",
    metadata,
    _study(),
    Column("number", Integer, primary_key=True),
    Column("revision", BigInteger, nullable=False),
    # The trial's state, or "foreign" once another Optuna process has taken the trial over.
    Column("state", Text, nullable=False),
    Column("origin", Text, nullable=False),
    Column("family", Text, nullable=False),
    Column("params", BigInteger, nullable=False),
    Column("teacher", Text),
    # Plain or balanced, as the study ranks.
    Column("val_accuracy", Double),
    Column("on_front", Boolean, nullable=False, default=False),
    # How many times this candidate was lost before.
    Column("losses", Integer, nullable=False, default=0),
    # The token of whoever trains it, and that worker's last heartbeat.
    Column("lease", Text),
    Column("seen", Double),
    # The seconds that it turned out to need. It waits until the study has that many left.
    Column("needs", Double),
    # JSON. Optuna keeps no learning curve for a study of two objectives.
    Column("curve", Text),
    Index("mnistsearch_queue_revision", "study", "revision"),
    Index("mnistsearch_queue_state", "state", "study", "origin"),
    Index("mnistsearch_queue_front", "study", "on_front"),
)

models = Table(
    "mnistsearch_trial_models",
    metadata,
    _study(),
    Column("number", Integer, primary_key=True),
    Column("sha256", Text, nullable=False),
    Column("data", LargeBinary, nullable=False),
)

#: Weights to train on from. One that is dropped or damaged can be made again from its lineage.
checkpoints = Table(
    "mnistsearch_checkpoints",
    metadata,
    _study(),
    Column("number", Integer, primary_key=True),
    Column("sha256", Text, nullable=False),
    Column("data", LargeBinary, nullable=False),
)

teachers = Table(
    "mnistsearch_teacher_models",
    metadata,
    _study(),
    Column("architecture", Text, primary_key=True),
    # The lease of the trial whose worker trains the teacher.
    Column("lease", Text),
    Column("sha256", Text),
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
