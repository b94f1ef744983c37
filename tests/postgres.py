"""A real Postgres server for tests and benchmarks, in a temporary folder on a free port.

A test module gets the fixtures with `from postgres import postgres, postgres_url`.
"""

import os
import secrets
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path

import psycopg2
import pytest


def _binaries():
    on_path = [Path(found).resolve()] if (found := shutil.which("initdb")) else []
    debian = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"), reverse=True)
    return next((initdb.parent for initdb in on_path + debian), None)


BINARIES = _binaries()
#: Postgres refuses to run as root.
OWNER = "nobody" if os.geteuid() == 0 else None


def require():
    """Skip the test where Postgres is not installed, but fail it in CI."""
    if BINARIES is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("Postgres is not installed")


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


class Postgres:
    def __init__(self):
        require()
        self.password = "secret" + secrets.token_hex(8)
        self.port = free_port()
        self.folder = Path(tempfile.mkdtemp(prefix="mnistsearch-postgres-"))
        (self.folder / "password").write_text(self.password)
        if OWNER:
            shutil.chown(self.folder, OWNER)
        self._run("initdb", "-U", "tester", "--pwfile=password", "-A", "md5", "-E", "UTF8", "-N")

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        if (self.folder / "data" / "postmaster.pid").exists():
            self.stop()
        shutil.rmtree(self.folder)

    def start(self):
        options = f"-p {self.port} -h 127.0.0.1 -k '' -F -N 200"
        self._run("pg_ctl", "start", "-w", "-l", "log", "-o", options)

    def stop(self, mode="fast"):
        """`immediate` is a crash."""
        self._run("pg_ctl", "stop", "-w", "-m", mode)

    def url(self, database="postgres"):
        return f"postgresql://tester:{self.password}@127.0.0.1:{self.port}/{database}"

    def create_database(self):
        """The URL of a new, empty database."""
        name = "test_" + secrets.token_hex(6)
        execute(self.url(), f"CREATE DATABASE {name}")
        return self.url(name)

    def _run(self, program, *arguments):
        command = [BINARIES / program, "-D", "data", *arguments]
        done = subprocess.run(command, cwd=self.folder, user=OWNER, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr


def execute(url, statement):
    connection = psycopg2.connect(url)
    try:
        connection.autocommit = True
        connection.cursor().execute(statement)
    finally:
        connection.close()


@pytest.fixture(scope="session")
def postgres():
    """A server that tests share. One that stops the server starts its own `Postgres()`."""
    with Postgres() as server:
        yield server


@pytest.fixture
def postgres_url(postgres):
    return postgres.create_database()
