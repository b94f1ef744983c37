"""Starting the back end, in a process of ours and in a user's."""

import subprocess
import sys
from pathlib import Path

import pytest

from mnistsearch.training import runtime

PROGRAM = """
import sys
from mnistsearch.training import runtime
{first}
runtime.configure()
print("jax" in sys.modules)
import jax
"""


@pytest.mark.parametrize(("first", "loaded"), [("runtime.own_process()", False), ("", True)])
def test_only_our_own_processes_leave_out_optional_packages(first, loaded, monkeypatch):
    pytest.importorskip("jax")
    monkeypatch.setenv("KERAS_BACKEND", "tensorflow")
    command = sys.executable, "-c", PROGRAM.format(first=first)
    assert subprocess.check_output(command, text=True).strip() == str(loaded)


def test_a_callers_environment_is_left_as_it_was():
    program = """
import os, mnistsearch
before = dict(os.environ)
mnistsearch.predict({model!r}, [])
mnistsearch.train("avgpool7 flatten", epochs=1, device="cpu")
ours = [name for name in os.environ if name.startswith(("CUDA", "JAX", "XLA", "OMP", "TF_NUM"))]
print([name for name in ours if os.environ[name] != before.get(name)])
""".format(model=str(Path(__file__).parents[2] / "studies/results/mnist-369.keras"))
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == "[]"


def test_tensorflows_private_interfaces_are_still_there():
    runtime.start()
    from mnistsearch.training import backend

    if not hasattr(backend, "private_interfaces"):
        pytest.skip("this back end needs none")
    xla, record = backend.private_interfaces()
    for name in "dynamic_slice", "dynamic_update_slice", "pad", "optimization_barrier":
        assert callable(getattr(xla, name))
    assert callable(record.stop_recording) and callable(record.record_operation)


def test_commands_start_without_the_modules_that_windows_lacks():
    program = """
import sys, psutil
sys.modules.update(resource=None, fcntl=None, pwd=None)
from mnistsearch.cli import COMMANDS, cli
import mnistsearch.system.child, mnistsearch.workers.jobs, mnistsearch.workers.supervisor
for name in COMMANDS:
    cli([name, "--help"], standalone_mode=False)
"""
    assert "--budget" in subprocess.check_output([sys.executable, "-c", program], text=True)
