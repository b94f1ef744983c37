"""Which GPUs and cores this process may use, and which each training process gets."""

import math
import os
import re
import subprocess
from dataclasses import dataclass
from pathlib import Path

import psutil

from mnistsearch.core.errors import InputError, MnistsearchError

#: More training processes than this for each core or GPU is a slip that would exhaust memory.
MAX_SHARING = 32


@dataclass(frozen=True)
class Place:
    device: str
    #: The core that the process is pinned to.
    core: int | None = None


def assign(device: str = "auto", workers: int | None = None) -> list[Place]:
    """A place for each training process: by default one a GPU, or else one a core."""
    gpus = _chosen_gpus(device.strip().lower())
    usable = len(gpus) or usable_cores()
    count = usable if workers is None else workers
    if not 1 <= count <= MAX_SHARING * usable:
        raise InputError(f"cannot run {count} workers here. Give 1 to {MAX_SHARING * usable}.")
    if gpus:
        return [Place(f"gpu:{gpus[place % len(gpus)]}") for place in range(count)]
    # Workers that each took only some of the cores would all pin themselves to the first ones.
    cores = affinity()
    pinned = bool(cores) and count % len(cores) == 0
    return [Place("cpu", cores[place % len(cores)] if pinned else None) for place in range(count)]


def affinity() -> list[int]:
    """The cores that this process may run on; empty where the system does not pin."""
    return sorted(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else []


def usable_cores(root: Path = Path("/")) -> int:
    """The cores within this process's affinity and its container's CPU quota."""
    cores = len(affinity()) or psutil.cpu_count() or 1
    return max(1, min([cores, *(math.floor(quota + 0.5) for quota in _quotas(root))]))


def count_gpus() -> int:
    """The NVIDIA GPUs that this process can see, without starting a back end."""
    try:
        listing = subprocess.run(["nvidia-smi", "-L"], capture_output=True, text=True, timeout=60)
    except (OSError, subprocess.TimeoutExpired):
        return 0
    count = len(re.findall(r"^GPU \d+:", listing.stdout, re.MULTILINE))
    if (visible := os.environ.get("CUDA_VISIBLE_DEVICES")) is None or not count:
        return count
    # CUDA stops reading the list at the first entry that is no device.
    for place, entry in enumerate(entries := visible.split(",")):
        if not (
            int(entry) < count if entry.strip().isdigit() else entry.startswith(("GPU", "MIG"))
        ):
            return place
    return len(entries)


def _chosen_gpus(device: str) -> list[int]:
    if device == "cpu":
        return []
    if re.fullmatch(r"gpu:[0-9]{1,3}(,[0-9]{1,3})*", device):
        return [int(index) for index in device.removeprefix("gpu:").split(",")]
    if device not in ("auto", "gpu"):
        raise InputError(f"there is no device {device!r}. Use auto, cpu, gpu or gpu:N.")
    gpus = list(range(count_gpus()))
    if device == "gpu" and not gpus:
        raise MnistsearchError("no GPU was found. Check nvidia-smi, or choose --device cpu.")
    return gpus


def _quotas(root: Path) -> list[float]:
    """The CPU quotas, in cores, of this process's control group and of those above it."""
    mount = root / "sys/fs/cgroup"
    own = re.search(r"^0::/(.*)$", _text(root / "proc/self/cgroup"), re.MULTILINE)
    group = Path(own[1] if own else "")
    limits = [_text(mount / folder / "cpu.max").split() for folder in (group, *group.parents)]
    limits.append([_text(mount / f"cpu/cpu.cfs_{name}_us") for name in ("quota", "period")])
    return [int(pair[0]) / int(pair[1]) for pair in limits if pair and pair[0].isdigit()]


def _text(file: Path) -> str:
    try:
        return file.read_text().strip()
    except OSError:
        return ""
