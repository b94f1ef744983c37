from pathlib import Path

import pytest
from postgres import free_port
from service.rig import create, invoke

from mnistsearch.store import Store
from mnistsearch.store.location import SQLITE_FILE, URL_FILE


@pytest.mark.parametrize(
    ("form", "status"),
    [
        ("postgresql://me:hush@127.0.0.1:{}/db", 1),
        ("postgres://me@127.0.0.1:{}/db?password=hush", 1),
        ("postgresql+psycopg://me:hush/hush@127.0.0.1:{}/db", 1),
        ("postgresql://me:hush@hush@127.0.0.1:{}/db", 2),
        ("postgresql://me:hush/db", 2),
        ("postgresql:/me:hush@127.0.0.1:{}/db", 2),
        ("mysql://me:hush@127.0.0.1:{}/db", 2),
        ("sqlite://", 2),
    ],
)
def test_a_store_that_cannot_be_opened_is_one_line_without_the_password(rig, form, status):
    result = invoke("front", "--storage", form.format(free_port()), status=status)
    assert len(result.stderr.splitlines()) == 1
    assert "hush" not in result.output
    assert ("postgresql://me@127.0.0.1" in result.stderr) == (status == 1)
    assert ("USER:PASSWORD@HOST" in result.stderr or "%40" in result.stderr) == (status == 2)
    assert not SQLITE_FILE.exists()


def test_a_url_in_the_wrong_place_is_not_repeated(rig):
    for words in ["worker"], ["front"], ["search", "--budget", 500, "--dataset"]:
        assert "hush" not in invoke(*words, "postgresql://me:hush@127.0.0.1/db", status=2).output


def test_the_option_beats_the_environment_which_beats_the_folder(rig, monkeypatch):
    assert Store().location.file == SQLITE_FILE.absolute()
    monkeypatch.setenv("MNISTSEARCH_STORAGE", "sqlite:///set.db")
    assert Store().location.file.name == "set.db"
    assert Store("sqlite:///new/given.db").location.file == Path("new/given.db").absolute()


def test_a_folder_with_both_stores_uses_composes_and_names_the_other(rig, postgres_url):
    create(Store(), budget=500, name="local")
    URL_FILE.write_text(postgres_url + "\n")
    option = f"--storage sqlite:///{SQLITE_FILE}"
    assert option in invoke("study", "list").stderr
    assert option in invoke("front", "local", status=2).stderr
    assert "Compose store" in invoke("study", "list", *option.split()).stderr
    URL_FILE.write_text(f"postgresql://me:hush@127.0.0.1:{free_port()}/db")
    assert "docker compose up" in invoke("front", "local", status=1).stderr


def test_a_damaged_file_is_one_error_and_is_left_alone(rig):
    Path("notes.db").write_text("not a database " * 100)
    for command in "front", "worker":
        result = invoke(command, "--storage", "sqlite:///notes.db", status=1)
        assert "notes.db: file is not a database" in result.stderr
    assert Path("notes.db").read_text() == "not a database " * 100


def test_reading_creates_no_store(rig):
    assert "mnistsearch search" in invoke("front", status=2).stderr
    invoke("study", "list")
    assert not SQLITE_FILE.parent.exists()
