"""Damaged rows, full disks, frozen writers and unusual servers."""

import contextlib
import shutil
import sqlite3
import subprocess
import sys
import tempfile
from pathlib import Path

import psycopg2
import pytest
from postgres import OWNER, execute, free_port
from service.rig import create, experiment, invoke, invoke_json, record
from sqlalchemy import text
from sqlalchemy.exc import OperationalError
from views.support import program

import mnistsearch
from mnistsearch.store import Store, StoreError, database, schema

#: Starts a write too large for SQLite's cache, which takes the whole lock, and then freezes.
FROZEN = """
import sqlite3, sys, time
connection = sqlite3.connect(sys.argv[1])
connection.execute("PRAGMA cache_size = 1")
connection.execute("UPDATE studies SET study_name = 'uncommitted'")
connection.execute("INSERT INTO mnistsearch_datasets VALUES ('x', 0, zeroblob(3000000))")
print("frozen", flush=True)
time.sleep(600)
"""


def change(store, statement):
    with store.database.writing() as connection:
        connection.execute(text(statement) if isinstance(statement, str) else statement)


def one_error(*words, status=1):
    lines = [line for line in invoke(*words, status=status).stderr.splitlines() if "Error" in line]
    assert len(lines) == 1
    return lines[0]


def test_damaged_images_are_refused_until_they_are_stored_again(rig, store, url):
    study = create(store, budget=500)
    record(study, "conv2 gap", 0.5)
    data = bytearray(study.dataset_bytes())
    data[-5] ^= 1
    change(store, schema.datasets.update().values(data=bytes(data)))
    assert "hash" in one_error("export", "--as", "keras", "--out", "out", "--storage", url)
    assert not Path("out").exists()
    create(store, budget=900)
    assert study.dataset().digest == study.digest


def test_a_damaged_model_is_one_error(rig, store, url):
    study = create(store, budget=500)
    record(study, "conv2 gap", 0.5)
    record(study, "conv4 gap", 0.6)
    change(store, schema.models.update().where(schema.models.c.number == 1).values(data=b"0.7"))
    assert "train --study=tiny-500 --trial 1" in one_error(
        "export", "--as", "keras", "--out", "out", "--storage", url
    )
    assert study.model(0) == b"0.5"


@pytest.mark.parametrize(
    "damage",
    [
        "trial_user_attributes SET value_json = '{' WHERE key = 'architecture'",
        "trial_user_attributes SET value_json = '\"conv\"' WHERE key = 'architecture'",
        "trial_system_attributes SET value_json = '[]' WHERE key = 'mnistsearch:recipe'",
        "trial_user_attributes SET value_json = '\"x\"' WHERE key = 'seed'",
    ],
)
def test_damaged_trials_leave_the_rest_usable(rig, damage, caplog):
    study = create(store := Store(), budget=500, trials=3, experiments=[experiment(1)])
    record(study, "conv2 gap", 0.5)
    change(store, f"UPDATE {damage}")
    record(study, "conv4 gap", 0.6)
    assert [point["trial"] for point in invoke_json("front")] == [2]
    assert "trial 1 of study 'tiny-500' is damaged" in caplog.text
    assert "damaged" in one_error("export", "--trial", 1, "--as", "keras", "--out", "out")
    mnistsearch.work(workers=1, until_idle=True)
    assert invoke_json("study", "show")["state"] == "finished"


def test_a_damaged_study_can_be_deleted_and_spares_the_others(rig):
    create(store := Store(), budget=500, name="broken")
    change(store, schema.searches.update().values(settings="{"))
    create(store, budget=500, name="sound")
    assert [study["name"] for study in invoke_json("study", "list")] == ["sound"]
    assert "damaged" in one_error("front", "broken")
    invoke("study", "delete", "broken", input="y\n")
    assert "Did you mean" not in one_error("front", "broken", status=2)


def test_deleting_needs_no_free_space_and_gives_some_back(rig):
    study = create(store := Store(), budget=500)
    change(store, schema.datasets.insert().values(digest=study.digest, part=1, data=bytes(10**6)))
    before, real = store.location.file.stat().st_size, database.Database.writing

    def no_room_for_a_journal(self, *, journal=True, **options):
        if journal:
            raise database.StoreFull("database or disk is full")
        return real(self, journal=journal, **options)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(database.Database, "writing", no_room_for_a_journal)
        invoke("study", "delete", study.name, "--yes")
    assert store.studies() == []
    assert store.location.file.stat().st_size < before - 10**6


def test_reading_goes_on_while_a_writer_is_frozen(rig, monkeypatch):
    monkeypatch.setattr(database, "LOCK_WAIT", 20)
    record(create(store := Store(), budget=500), "conv2 gap", 0.5)
    command = sys.executable, "-c", FROZEN, store.location.file
    rig.started.append(writer := subprocess.Popen(command, stdout=subprocess.PIPE))
    writer.stdout.readline()
    with (
        pytest.raises(sqlite3.OperationalError, match="locked"),
        contextlib.closing(sqlite3.connect(store.location.file, timeout=0)) as plain,
    ):
        plain.execute("SELECT * FROM studies")
    [listed] = invoke_json("study", "list")
    assert (listed["name"], listed["best"]["val_accuracy"]) == ("tiny-500", 0.5)


def test_a_lock_that_the_file_system_lacks_is_named(rig):
    cause = sqlite3.OperationalError("disk I/O error")
    cause.sqlite_errorname = "SQLITE_IOERR_RDLOCK"
    with pytest.raises(StoreError, match="network share"), Store().database.explaining():
        raise OperationalError("BEGIN", None, cause)


def test_a_database_in_sql_ascii_keeps_any_name(postgres):
    execute(
        postgres.url(), "CREATE DATABASE ascii ENCODING SQL_ASCII LOCALE 'C' TEMPLATE template0"
    )
    with Store(postgres.url("ascii")) as store:
        study = create(store, name="é猫", experiments=[experiment(1, name="ü")])
        assert store.study().name == "é猫"
        assert study.trial(0).candidate.label == "ü"


def test_a_url_may_list_several_hosts(postgres, postgres_url):
    dead = f"127.0.0.1:{free_port()}"
    with Store(postgres_url.replace("@", f"@{dead},")) as store:
        assert create(store, budget=500).name == Store(postgres_url).study().name
        assert postgres.password not in str(store)


def test_no_setting_leaks_to_a_poolers_next_client(rig, postgres, postgres_url):
    pgbouncer, port = program("pgbouncer", "/usr/sbin/pgbouncer"), free_port()
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "users").write_text(f'"tester" "{postgres.password}"')
        Path(folder, "ini").write_text(
            f"[databases]\n* = host=127.0.0.1 port={postgres.port}\n[pgbouncer]\n"
            f"listen_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\nauth_file = users\n"
            "pool_mode = transaction\ndefault_pool_size = 1\n"
        )
        if OWNER:
            shutil.chown(folder, OWNER)
        pooler = subprocess.Popen(
            [pgbouncer, "ini"], cwd=folder, user=OWNER, stderr=subprocess.PIPE
        )
        rig.started.append(pooler)
        while b"process up" not in (line := pooler.stderr.readline()):
            assert line
        url = postgres_url.replace(f":{postgres.port}/", f":{port}/")
        study = mnistsearch.run_search(
            budget=500, dataset="tiny.npz", trials=3, storage=url, workers=2
        )
        assert study.status().trials["complete"] == 3
        with contextlib.closing(psycopg2.connect(url)) as connection:
            (cursor := connection.cursor()).execute("SHOW idle_in_transaction_session_timeout")
            assert cursor.fetchone() == ("0",)
