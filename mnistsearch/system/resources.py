"""The cores, memory and GPUs that this process may use."""

import contextlib
import ctypes
import math
import os
import sys
from collections.abc import Iterator
from pathlib import Path

import psutil


def affinity() -> list[int]:
    """The cores that this process may run on; empty where the system does not pin."""
    return sorted(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else []


def usable_cores(root: Path = Path("/")) -> int:
    """The cores within the affinity, Slurm's allocation and every control group's CPU quota."""
    counts = [len(affinity()) or psutil.cpu_count() or 1, *_slurm("SLURM_CPUS_PER_TASK")]
    for group in _control_groups(root, "cpu"):
        pair = _words(group, "cpu.max") or _words(group, "cpu.cfs_quota_us", "cpu.cfs_period_us")
        if pair and pair[0].isdigit():
            counts.append(math.floor(int(pair[0]) / int(pair[1]) + 0.5))
    return max(1, min(counts))


def usable_memory(root: Path = Path("/")) -> int:
    """The bytes that are free, within Slurm's allocation and every control group's limit."""
    sizes = [psutil.virtual_memory().available, *(n << 20 for n in _slurm("SLURM_MEM_PER_NODE"))]
    for group in _control_groups(root, "memory"):
        sizes += map(int, filter(str.isdigit, _words(group, "memory.max", "memory.limit_in_bytes")))
    return min(sizes)


def peak_memory() -> int:
    """The most bytes that this process has held."""
    if sys.platform == "win32":
        return psutil.Process().memory_info().peak_wset
    import resource

    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak if sys.platform == "darwin" else peak * 1024


def release_memory() -> None:
    """Give freed memory back to the system, where the C library keeps it and can."""
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(ctypes.c_size_t(0))


def huge_pages() -> dict[str, str]:
    """Variables that put a new process's heap in huge pages, unless the user has chosen."""
    tunables = os.environ.get("GLIBC_TUNABLES", "")
    if "glibc.malloc.hugetlb=" in tunables:
        return {}
    return {"GLIBC_TUNABLES": f"{tunables}:glibc.malloc.hugetlb=1".lstrip(":")}


def count_gpus() -> int:
    """The NVIDIA GPUs that this process can see, without starting a back end."""
    count = installed_gpus()
    if (visible := os.environ.get("CUDA_VISIBLE_DEVICES")) is None or not count:
        return count
    # CUDA stops reading the list at the first entry that is no device.
    for place, entry in enumerate(entries := visible.split(",")):
        if not (
            int(entry) < count if entry.strip().isdigit() else entry.startswith(("GPU", "MIG"))
        ):
            return place
    return len(entries)


def installed_gpus() -> int:
    import pynvml

    try:
        pynvml.nvmlInit()
    except pynvml.NVMLError:
        return 0
    try:
        return pynvml.nvmlDeviceGetCount()
    finally:
        pynvml.nvmlShutdown()


def _slurm(variable: str) -> list[int]:
    value = os.environ.get(variable, "")
    return [int(value)] if value.isdecimal() and int(value) else []


def _control_groups(root: Path, controller: str) -> Iterator[Path]:
    """The folders of this process's control groups and of all above them, in versions 1 and 2."""
    for line in _words(root, "proc/self/cgroup", separator="\n"):
        _, controllers, path = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            mount = root / "sys/fs/cgroup" / (controllers and controller)
            own = Path(path.lstrip("/"))
            yield from (mount / group for group in (own, *own.parents))


def _words(folder: Path, *names: str, separator: str | None = None) -> list[str]:
    """The words in those of the files that are there."""
    words: list[str] = []
    for name in names:
        with contextlib.suppress(OSError):
            words += filter(None, (folder / name).read_text().split(separator))
    return words
