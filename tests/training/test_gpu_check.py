"""The GPU check, rehearsed on the CPU."""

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
    assert re.search(r"^\| 90 \| 2 \| [\d,]+ \| [\d.]+x", done.stdout, re.MULTILINE)
    assert re.search(r"^\| cpu \| \d+ \| [1-9]", done.stdout, re.MULTILINE)
    assert list(tmp_path.rglob("*.xplane.pb"))
