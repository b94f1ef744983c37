import csv
import io
import os
import pty
import re
import subprocess
import sys
from pathlib import Path

import click
import pytest
from service.rig import TESTS, create, invoke, invoke_json, record

from mnistsearch.cli import COMMANDS, cli
from mnistsearch.store import Store

TINY = "--budget", 500, "--dataset", "tiny.npz"


@pytest.fixture
def study(rig):
    study = create(Store(), budget=500)
    for architecture, accuracy in [
        ("conv8 gap", 0.99),
        ("conv2 gap", 0.9),
        ("conv4 gap", 0.8),
        ("flatten", 0.95),
    ]:
        record(study, architecture, accuracy)
    return study


def test_search_prints_the_front_alone_on_standard_output(rig):
    points = invoke_json("search", *TINY, "--trials", 6)
    assert points == invoke_json("front")
    assert {"trial", "params", "macs", "val_accuracy", "architecture", "recipe", "seed"} < {
        *points[0]
    }
    result = invoke("search", "--resume", "--trials", 2)
    assert result.stdout == invoke("front").stdout
    assert "mnistsearch export tiny-npz-500 --as keras" in result.stderr
    assert invoke_json("study", "show")["trials"]["complete"] == 8


def test_search_draws_live_progress_on_a_terminal(rig):
    ours, theirs = pty.openpty()
    rig.set("hold")
    command = [sys.executable, "-m", "service.launch", "search", *map(str, TINY), "--trials", "2"]
    variables = os.environ | {"PYTHONPATH": str(TESTS), "TERM": "xterm"}
    rig.started.append(search := subprocess.Popen(command, stderr=theirs, env=variables))
    os.close(theirs)
    with os.fdopen(ours, "rb", buffering=0) as terminal:
        screen = b""
        while b"epoch 1/2" not in screen:
            screen += terminal.read(4096)
        rig.clear("hold")
        while b"Next:" not in screen:
            screen += terminal.read(4096)
        assert search.wait(60) == 0
    assert b"0 of 2 trials" in screen


@pytest.mark.parametrize(
    ("filters", "trials"),
    [
        ([], [1, 0, 3]),
        (["--overall"], [1, 0]),
        (["--family", "mlp"], [3]),
        (["--max-params", 107], [1, 0]),
        (["--max-params", 5], []),
        *((["--min-accuracy", text], [0]) for text in ("0.99", "99", "99%")),
    ],
)
def test_front_filters(study, filters, trials):
    assert [point["trial"] for point in invoke_json("front", *filters)] == trials


def test_front_as_a_table_and_as_csv(study):
    result = invoke("front")
    assert result.stdout.splitlines()[2].split() == [
        *(
            "0",
            "107",
            "99.00%",
            "86.94-99.93%",
            "7,224",
            *(f"{study.trial(0).costs[name]:,}" for name in ("flash", "ram")),
            "3",
        ),
        *("conv", "*", "conv8", "gap"),
    ]
    assert "tiny-500 (the newest)" in result.stderr
    assert "commonest class scores 33.3%" in result.stderr
    rows = list(csv.DictReader(io.StringIO(invoke("front", "--format", "csv").stdout)))
    assert (rows[1]["val_accuracy"], rows[1]["recipe"]) == ("0.99", "epochs=3")


def test_a_studys_life(rig):
    created = invoke(
        "study", "create", *TINY, "--trials", 3, "--name", "[b]mine", "--image-size", 8
    )
    assert all(word in created.stdout for word in ("[b]mine", "studies.db", "http://127.0.0.1"))
    assert all(words in created.stderr for words in ("8x8", "commonest", "small", "No worker"))
    Path("tiny.npz").unlink()

    invoke("study", "stop")
    invoke("worker", "--until-idle")
    assert invoke_json("study", "list")[0]["state"] == "stopped"
    invoke("study", "resume", "[b]mine", "--trials", 1)
    invoke("worker", "--until-idle")
    shown = invoke_json("study", "show")
    assert (shown["name"], shown["state"], shown["budget"]) == ("[b]mine", "finished", 500)
    assert shown["trials"] == {"waiting": 0, "running": 0, "complete": 4, "pruned": 0, "failed": 0}
    assert "4 of 4 trials" in invoke("study", "show").stdout

    invoke("study", "delete", input="n\n", status=1)
    assert "needs the name" in invoke("study", "delete", "--yes", status=2).stderr
    assert "[b]mine" in invoke("study", "list").stdout
    invoke("study", "delete", "[b]mine", "--yes")
    assert invoke_json("study", "list") == []


def test_experiments_and_refinements_print_their_tables(rig):
    Path("s.toml").write_text('[[experiment]]\nname = "one"\narchitecture = "conv4 gap"\nseeds = 2')
    invoke("search", "--file", "s.toml", "--dataset", "tiny.npz")
    assert invoke("study", "experiments").stdout.splitlines()[1].split()[:3] == ["one", "55", "2/2"]
    table = invoke("refine", "--seeds", 2, "--epochs", 9, "--ensemble").stdout
    assert all(word in table for word in ("±", "95% interval", "ensemble test", "110"))
    assert Store().study().trial(2).result.recipe.epochs == 9


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["search"], "--budget"),
        (["search", "--budget", 3, "--dataset", "tiny.npz"], "smallest"),
        (["search", *TINY, "--minutes", 0], "minutes"),
        (["search", "--resume", "--budget", 9], "keeps its settings"),
        (["search", "study.toml"], "--file"),
        (["study", "create", "--budget", 500, "--dataset", "missing"], "missing"),
        (["study", "create", "--file", "missing.toml"], "missing.toml"),
        (["study", "create", *TINY, "--name", "a\x1b[2J"], "printable"),
        (["front", "--min-accuracy", 101], "99%"),
        (["train"], "architecture"),
        (["train", "conv8"], "head"),
        (["train", "gap", "--rate", -1], "rate"),
        (["train", "gap", "--out", "model.h5"], ".keras"),
        (["train", "gap", "--out", "tiny.npz/model.keras"], "cannot write"),
    ],
)
def test_wrong_input_exits_with_2_and_stores_nothing(rig, words, message):
    assert message in invoke(*words, status=2).stderr
    assert not Path(".mnistsearch").exists()


@pytest.mark.parametrize(
    ("words", "heavy"),
    [
        (["--help"], ["numpy", "sqlalchemy", "optuna", "keras", "rich"]),
        (["front"], ["optuna", "keras"]),
        (["study", "show"], ["optuna", "keras"]),
    ],
)
def test_light_commands_import_nothing_heavy(study, words, heavy):
    command = [sys.executable, "-X", "importtime", "-m", "mnistsearch", *words]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stderr.splitlines()
    assert {line.split("|")[-1].strip() for line in lines} & {*heavy, "click"} == {"click"}


#: The pages that describe each command. The first lists it.
PAGES = {
    "search": ("commands", "studies"),
    "study": ("commands", "studies"),
    "export": ("commands", "export"),
    "predict": ("commands", "predict"),
    "evaluate": ("commands", "predict"),
    "dataset": ("commands", "data"),
    "dashboard": ("commands", "dashboard"),
    "report": ("commands", "report"),
}


@pytest.mark.parametrize("name", COMMANDS)
def test_every_command_and_option_is_documented(name):
    pages = [
        (TESTS.parent / f"docs/{page}.md").read_text() for page in PAGES.get(name, ["commands"])
    ]
    first_cells = re.findall(r"^\| (.*?) \|", pages[0], re.MULTILINE)
    listed = {words.strip() for cell in first_cells for words in re.findall(r"`([a-z ]+)", cell)}
    documented = set(re.findall(r"(?<![\w-])--[a-z][a-z-]*", "".join(pages)))
    command = cli.get_command(click.Context(cli), name)
    for word, each in getattr(command, "commands", {"": command}).items():
        assert f"{name} {word}".strip() in listed
        options = [p.opts + p.secondary_opts for p in each.params if isinstance(p, click.Option)]
        assert [names for names in options if documented.isdisjoint(names)] == []
