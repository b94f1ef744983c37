"""Searches that a board bounds, and fronts by other sizes than parameters."""

import pytest
from service.rig import create, invoke, invoke_json, record

import mnistsearch
from mnistsearch.store import Store
from searchspace.boards import BOARDS


def test_a_board_needs_no_budget_and_bounds_every_trial(rig):
    limits = "--board", "stm32f0", "--max-ms", 2.5, "--max-ram", "1kB", "--max-flash", "9KiB"
    points = invoke_json("search", *limits, "--dataset", "tiny.npz", "--trials", 8, "--workers", 1)
    study = mnistsearch.get_study()
    assert (study.name, study.board) == ("tiny-npz-stm32f0", BOARDS["stm32f0"])
    assert len(study.trials()) == 8
    for costs in (trial.costs for trial in study.trials()):
        assert 0 < costs["ms"] <= 2.5 and costs["ram"] <= 1024 and costs["flash"] <= 9216
    best, last = study.front()[-1].costs, points[-1]
    assert [last[key] for key in ("ms", "flash_bytes", "ram_bytes")] == [
        best["ms"],
        best["flash"],
        best["ram"],
    ]
    assert {"ms", "flash", "ram"} <= set(invoke("front").stdout.split())


def test_the_fastest_at_its_accuracy_is_kept(rig):
    study = create(Store(), board={"core": "m4", "mhz": 80, "flash": "256kB", "ram": "64kB"})
    record(study, "conv8:same gap", 0.9)
    record(study, "avgpool4 flatten dense12", 0.5)
    record(study, "conv4:k5:s4 flatten", 0.85)
    assert [point["trial"] for point in invoke_json("front", "--family", "conv")] == [0]
    assert [p["trial"] for p in invoke_json("front", "--family", "conv", "--by", "ms")] == [2, 0]
    assert study.model(2) == b"0.85"


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--board", "pico", "--max-ms", 0.0001], "the smallest for 3 classes has 0."),
        (["--board", "pico,ram=8"], "Choose a larger --board"),
        (["--max-flash", 100], "Raise --max-flash"),
        (["--budget", 500, "--max-ms", 3], "Give --board"),
        (["--board", "picco"], "Did you mean 'pico'?"),
        (["--board", "pico", "--family", "rnn"], "--board bounds a cost that the rnn family lacks"),
        (["--board", "pico", "--max-ram", "lots"], "is not a size"),
    ],
)
def test_limits_that_nothing_meets_are_refused(rig, words, message):
    assert message in invoke("study", "create", "--dataset", "tiny.npz", *words, status=2).stderr


def test_boards_are_listed(rig):
    names = {board["name"] for board in invoke_json("boards")}
    assert {"nano33ble", "pico", "esp32", "stm32f4", "ch32v003"} <= names
    assert names <= set(invoke("boards").stdout.split())
