"""Which store a command opens, and how to name it without its password."""

import os
import re
from dataclasses import dataclass, field
from pathlib import Path

from sqlalchemy import URL, make_url
from sqlalchemy.exc import ArgumentError

from mnistsearch.core.errors import InputError, MnistsearchError

VARIABLE = "MNISTSEARCH_STORAGE"
FOLDER = Path(".mnistsearch")
SQLITE_FILE = FOLDER / "studies.db"
#: Compose writes these two: its database's URL and its dashboard's address.
URL_FILE = FOLDER / "url"
DASHBOARD_FILE = FOLDER / "dashboard"

_SEVERAL_HOSTS = re.compile(r"(postgres[\w+]*://(?:[^@]*@)?)([^/?@]*,[^/?@]*)((?:[/?][^@]*)?)")
_FORMS = "postgresql://USER:PASSWORD@HOST/DATABASE or sqlite:///FILE"


@dataclass(frozen=True)
class Location:
    url: URL = field(repr=False)
    #: The URL came from the folder's Compose file.
    compose: bool = False

    @classmethod
    def find(cls, storage: str | None = None) -> "Location":
        """The given URL, else the environment's, else the current folder's store."""
        if text := storage or os.environ.get(VARIABLE):
            return cls(_parse(text))
        try:
            return cls(_parse(URL_FILE.read_text(encoding="utf-8")), compose=True)
        except (FileNotFoundError, NotADirectoryError):
            return cls(URL.create("sqlite", database=str(SQLITE_FILE.absolute())))
        except OSError as error:
            raise MnistsearchError(
                f"cannot read {URL_FILE}: {error.strerror}. Run as its owner, or give --storage."
            ) from None

    @property
    def file(self) -> Path | None:
        return Path(str(self.url.database)) if self.url.drivername == "sqlite" else None

    def __str__(self) -> str:
        if self.file:
            return f"sqlite:///{self.file}"
        url = self.url
        query = {key: value for key, value in url.query.items() if key in ("host", "port")}
        bare = URL.create("postgresql", url.username, None, url.host, url.port, url.database, query)
        return str(bare).replace("%2C", ",")

    @property
    def other(self) -> str | None:
        """A sentence about the folder's other store, where the folder has both."""
        if not (os.access(URL_FILE, os.F_OK) and os.access(SQLITE_FILE, os.F_OK)):
            return None
        if self.compose:
            return f"This folder also has a SQLite store: --storage sqlite:///{SQLITE_FILE}"
        if self.file == SQLITE_FILE.absolute():
            return f'This folder also has a Compose store: --storage "$(cat {URL_FILE})"'
        return None


def _with_hosts(text: str) -> URL:
    """libpq lists several hosts with commas, where SQLAlchemy takes them from the query."""
    if not (several := _SEVERAL_HOSTS.fullmatch(text)):
        return make_url(text)
    before, hosts, after = several.groups()
    each = [make_url(f"postgresql://{host}") for host in hosts.split(",")]
    names = ",".join(url.host or "" for url in each)
    ports = ",".join(str(url.port or 5432) for url in each)
    return make_url(before + after).update_query_dict({"host": names, "port": ports})


def _parse(text: str) -> URL:
    # No message repeats the text: a malformed URL may hold a password anywhere.
    try:
        url = _with_hosts(text.strip())
    except (ArgumentError, ValueError):
        raise InputError(f"cannot read the store's URL. Write it as {_FORMS}.") from None
    backend = url.drivername.partition("+")[0].lower()
    if backend == "sqlite" and url.database not in (None, "", ":memory:") and not url.host:
        return URL.create("sqlite", database=str(Path(str(url.database)).expanduser().absolute()))
    if backend not in ("postgres", "postgresql"):
        raise InputError(f"the store must be a Postgres database or a SQLite file: {_FORMS}.")
    if url.password is not None and text.partition(":")[2].partition(":")[2].count("@") > 1:
        raise InputError("the store's URL has more than one @. Write one in a password as %40.")
    return url.set(drivername="postgresql+psycopg2")
