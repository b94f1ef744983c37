"""Stores that earlier releases wrote, in `formats/`.

For each format there is a SQLite file, a dump of a Postgres database, and what the release that
wrote them read back, as JSON. Their images are 150 digits from MNIST, at 12x12.
"""

import contextlib
import gzip
import hashlib
import json
import sqlite3
import subprocess
import sys
from dataclasses import asdict
from pathlib import Path

import optuna
import pytest
from postgres import execute
from service.rig import invoke

import mnistsearch
from mnistsearch.store import Store, schema, teachers

FORMATS = Path(__file__).parent / "formats"
#: Kills itself when it has moved one study.
KILLED = """
import os, sys
from mnistsearch.store import Store, migrations
move = migrations._move_study
migrations._move_study = lambda *arguments: (move(*arguments), os.kill(os.getpid(), 9))
Store(sys.argv[1])
"""


def unpacked(name):
    return gzip.decompress((FORMATS / f"{name}.gz").read_bytes())


@pytest.fixture(params=[1, 2, 3])
def before(request, url):
    """Fills the store, and gives what its own release read from it."""
    if url.startswith("sqlite"):
        Path(url.removeprefix("sqlite:///")).write_bytes(unpacked(f"{request.param}.db"))
    else:
        execute(url, unpacked(f"{request.param}.sql").decode())
    return json.loads(unpacked(f"{request.param}.json"))[url.partition(":")[0].removesuffix("ql")]


def within(old, new):
    """Whether all that was known then is the same now."""
    if isinstance(old, dict):
        # RAM is that of the C which the present release writes.
        return all(key in new and (key == "ram" or within(old[key], new[key])) for key in old)
    if isinstance(old, list):
        return len(old) == len(new) and all(map(within, old, new, strict=True))
    return old == new


def assert_whole(store, before):
    assert [study.name for study in store.studies()] == list(before)
    for name, old in before.items():
        study = store.study(name)
        assert within(old["status"] | {"workers": 0}, asdict(study.status()))
        assert study.dataset().digest == old["digest"]
        for was, trial in zip(old["trials"], study.trials(), strict=True):
            now = asdict(trial) | dict(trial.costs)
            now["candidate"]["architecture"] = str(trial.candidate.architecture)
            assert within(was, now), trial.number
        models = {n: hashlib.sha256(study.model(int(n))).hexdigest() for n in old["models"]}
        assert models == old["models"]
        allowed = [p for p in old["front"] if p["params"] <= study.settings.budget]
        assert within(allowed, mnistsearch.front(study))


def test_an_old_store_opens_whole_and_resumes(rig, url, before):
    with Store(url) as store:
        assert_whole(store, before)
        study = store.study("searched")
        assert study.settings.sampler == "evolution"
        assert teachers.get(study, "avgpool4 flatten dense4").startswith(b"PK")
        theirs = optuna.load_study(study_name="searched", storage=store.optuna_storage())
        assert {t.number for t in study.front()} <= {t.number for t in theirs.best_trials}
        assert [t.params for t in theirs.trials] == [t.choices for t in study.trials()]

        old = study.trials()
        invoke("study", "resume", "searched", "--trials", 12, "--storage", url)
        rig.finish(rig.worker(url, "--until-idle", grace=2))
        assert study.trials()[: len(old)] == old
        assert study.status().sampled == 22
        assert store.study("queued").status().trials["complete"] == 3
        with store.database.reading() as connection:
            assert store.database.format(connection) == schema.FORMAT


@pytest.mark.parametrize("before", [2], indirect=True)
def test_a_migration_that_is_killed_or_raced_leaves_a_whole_store(url, before):
    assert subprocess.run([sys.executable, "-c", KILLED, url]).returncode == -9
    command = sys.executable, "-c", "import sys, mnistsearch; mnistsearch.Store(sys.argv[1])", url
    together = [subprocess.Popen(command) for _ in range(4)]
    assert [process.wait(120) for process in together] == [0] * 4
    with Store(url) as store:
        assert_whole(store, before)


def test_a_damaged_trial_does_not_keep_the_rest_from_moving(tmp_path):
    (file := tmp_path / "old.db").write_bytes(unpacked("2.db"))
    with contextlib.closing(sqlite3.connect(file, autocommit=True)) as connection:
        connection.execute("UPDATE mnistsearch_trials SET candidate = '{' WHERE number = 0")
    numbers = [trial.number for trial in Store(f"sqlite:///{file}").study("searched").trials()]
    old = json.loads(unpacked("2.json"))["sqlite"]["searched"]["trials"]
    assert numbers == list(range(1, len(old)))
