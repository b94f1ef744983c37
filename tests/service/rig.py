"""Studies on tiny images, and real worker processes whose training is a sleep."""

import contextlib
import json
import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import psutil
import pytest
from click.testing import CliRunner

from mnistsearch.cli import cli
from mnistsearch.core.settings import Settings
from mnistsearch.core.trials import Candidate, Result
from mnistsearch.datasets import Dataset, Split
from mnistsearch.store import Store, database, queue
from mnistsearch.workers import processes
from searchspace import Architecture, Recipe

TESTS = Path(__file__).parents[1]


def tiny_dataset(seed=0):
    rng = np.random.default_rng(seed)
    splits = [
        Split(rng.integers(0, 256, (count, 12, 12, 1), "uint8"), np.arange(count, dtype="i") % 3)
        for count in (60, 30, 30)
    ]
    return Dataset("tiny", ("a", "b", "c"), *splits)


def create(store, **settings):
    return store.create(Settings.of(**{"sampler": "random"} | settings), tiny_dataset())


def experiment(seeds, name="fixed", **recipe):
    return {"name": name, "architecture": "conv4 gap", "seeds": seeds, "recipe": recipe}


def record(study, architecture, accuracy, origin="sampled"):
    candidate = Candidate(Architecture.parse(architecture), Recipe(), 0, origin)
    result = Result(Recipe(epochs=3), accuracy, 1 - accuracy, ({"epoch": 1, "loss": 0.5},))
    return queue.record(study, candidate, result, str(accuracy).encode())


def wait_for(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.1)
    return value


def gone(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def invoke(*arguments, status=0, **keywords):
    result = CliRunner().invoke(cli, list(map(str, arguments)), catch_exceptions=False, **keywords)
    assert result.exit_code == status, result.output
    return result


def invoke_json(*arguments):
    return json.loads(invoke(*arguments, "--format", "json").stdout)


class Rig:
    """Runs commands in a folder, which also steers `sleepy`."""

    def __init__(self, folder):
        self.folder, self.started = folder, []

    def start(self, *arguments, url=None, environment=(), **popen):
        variables = os.environ | {"PYTHONPATH": os.pathsep.join([str(TESTS), *sys.path])}
        variables |= {"MNISTSEARCH_STORAGE": url or ""} | dict(environment)
        log = self.folder / f"log{len(self.started)}"
        with log.open("w") as output:
            command = [sys.executable, "-m", "service.launch", *map(str, arguments)]
            process = subprocess.Popen(
                command, env=variables, stdout=output, stderr=output, **popen
            )
        process.log = log
        self.started.append(process)
        return process

    def worker(self, url, *arguments, workers=1, grace=30):
        arguments = "worker", "--workers", workers, "--device", "cpu", *arguments
        return self.start(*arguments, url=url, environment={"GRACE": str(grace)})

    def finish(self, process, status=0):
        assert process.wait(180) == status, process.log.read_text()
        return process.log.read_text()

    def set(self, fault, *seeds):
        (self.folder / fault).write_text(" ".join(map(str, seeds or ["all"])))

    def clear(self, fault):
        (self.folder / fault).unlink()

    def calls(self, kind="run"):
        with contextlib.suppress(FileNotFoundError):
            lines = (self.folder / "calls").read_text().split("\n")[:-1]
            return [call for call in map(json.loads, lines) if call["call"] == kind]
        return []

    def wait_for_calls(self, count, kind="run"):
        wait_for(lambda: len(self.calls(kind)) >= count)
        return self.calls(kind)

    def close(self):
        for process in self.started:
            process.kill()
            process.wait()


@pytest.fixture
def rig(tmp_path, monkeypatch):
    """A current folder with tiny.npz in it. Workers in this process sleep too."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("SLEEPY", str(tmp_path))
    monkeypatch.delenv("MNISTSEARCH_STORAGE", raising=False)
    monkeypatch.setattr(processes, "JOBS", "service.sleepy")
    monkeypatch.setattr(database, "HEARTBEAT", 0.25)
    train = tiny_dataset().train
    np.savez("tiny.npz", x=train.images, y=train.labels)
    with contextlib.closing(Rig(tmp_path)) as running:
        yield running


@pytest.fixture(params=["sqlite", "postgres"])
def url(request, tmp_path):
    if request.param == "sqlite":
        return f"sqlite:///{tmp_path}/store.db"
    return request.getfixturevalue("postgres_url")


@pytest.fixture
def store(url):
    with Store(url) as opened:
        yield opened
