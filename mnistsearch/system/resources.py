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
    return len(visible_gpus())


def visible_gpus() -> list[str]:
    """CUDA's name for each card or MIG instance that `CUDA_VISIBLE_DEVICES` allows.

    Numbers in that variable are read as `nvidia-smi` and Slurm give them, in the order of the bus.
    """
    cards = installed_gpus()
    if (visible := os.environ.get("CUDA_VISIBLE_DEVICES")) is None or not cards:
        return [name for card, instances in cards.items() for name in instances or [card]]
    numbered = {str(number): card for number, card in enumerate(cards)}
    names: list[str] = []
    for entry in map(str.strip, visible.split(",")):
        # CUDA stops reading the list at the first entry that is no device.
        if entry not in numbered and not entry.startswith(("GPU-", "MIG-")):
            break
        card = numbered.get(entry) or next((c for c in cards if c.startswith(entry)), entry)
        names += cards.get(card) or [card]
    return names


def gpu_name(index: int) -> str:
    """The value of `CUDA_VISIBLE_DEVICES` that leaves one of the visible GPUs, or else none."""
    if not (names := visible_gpus()):
        # Where the driver lists nothing, CUDA may still know the GPU that was asked for.
        if (visible := os.environ.get("CUDA_VISIBLE_DEVICES")) is None:
            return str(index)
        names = visible.split(",")
    return names[index] if index < len(names) else "-1"


def installed_gpus() -> dict[str, list[str]]:
    """CUDA's name for each card that the driver lists, with those of its MIG instances."""
    import pynvml

    with contextlib.suppress(pynvml.NVMLError), contextlib.ExitStack() as afterwards:
        pynvml.nvmlInit()
        afterwards.callback(pynvml.nvmlShutdown)
        count = pynvml.nvmlDeviceGetCount()
        return dict(_card(number, alone=count == 1) for number in range(count))
    return {}


def _card(number: int, alone: bool) -> tuple[str, list[str]]:
    """A card goes by its UUID, or by its number if it is alone or the driver gives none."""
    import pynvml

    name, instances = str(number), []
    with contextlib.suppress(pynvml.NVMLError):
        card = pynvml.nvmlDeviceGetHandleByIndex(number)
        name = pynvml.nvmlDeviceGetUUID(card)
        if pynvml.nvmlDeviceGetMigMode(card)[0] == pynvml.NVML_DEVICE_MIG_ENABLE:
            for slot in range(pynvml.nvmlDeviceGetMaxMigDeviceCount(card)):
                with contextlib.suppress(pynvml.NVMLError):  # empty, or another job's
                    instance = pynvml.nvmlDeviceGetMigDeviceHandleByIndex(card, slot)
                    instances.append(pynvml.nvmlDeviceGetUUID(instance))
    return str(number) if alone and not instances else name, instances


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
