"""Starting the back end, in a process of ours and in a user's."""

import subprocess
import sys

import pytest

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
