"""The GPU check, rehearsed on the CPU."""

import ast
import re
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]


def test_every_part_runs(tmp_path):
    command = sys.executable, ROOT / "benchmarks/gpu.py", "--device", "cpu", "--out", tmp_path
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "differs from single networks" in done.stdout
    assert re.search(r"^\| 994 \| 2 \| [\d,]+ \| [\d.]+x", done.stdout, re.MULTILINE)
    assert re.search(r"^\| cpu \| \d+ \| [1-9]", done.stdout, re.MULTILINE)
    assert list(tmp_path.rglob("*.xplane.pb"))


def test_what_it_imports_is_valid_on_python_3_12():
    packages = "core", "system", "datasets", "training", "store", "search", "workers", "api"
    folders = ROOT / "searchspace", *(ROOT / "mnistsearch" / name for name in packages)
    files = [file for folder in folders for file in folder.rglob("*.py")]
    for file in *files, ROOT / "benchmarks/gpu.py", ROOT / "benchmarks/stock.py":
        assert ast.parse(file.read_text(), file, feature_version=(3, 12))
