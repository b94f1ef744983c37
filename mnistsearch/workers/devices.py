"""Which GPUs and cores this process may use, and which each training process gets."""

import re
from dataclasses import dataclass

from mnistsearch.core.errors import InputError, MnistsearchError
from mnistsearch.system import resources

#: The bytes that a training process takes, with the back end and a small data set.
PROCESS_MEMORY = 1_500_000_000
#: The share of the usable memory that the GPUs' processes may gain between them. Each keeps about
#: 125 MB of every architecture that it compiles, and is slow to start again.
GPU_GROWTH = 0.25
#: With this many cores for each GPU, two are left free for it in place of one.
PLENTY = 8
#: More training processes than this for each core or GPU is a slip that would exhaust memory.
MAX_SHARING = 32


@dataclass(frozen=True)
class Place:
    device: str
    #: The core that the process is pinned to.
    core: int | None = None


def assign(device: str = "auto", workers: int | None = None) -> list[Place]:
    """A place for each training process, GPUs first: one a GPU or core, as memory allows.

    `auto` has both: a process for each GPU, and the rest on the cores that those do not need.
    """
    device = device.strip().lower()
    gpus, cores = _chosen_gpus(device), resources.usable_cores()
    gpus_only = device.startswith("gpu")
    # A GPU's process launches kernels from one core, and compiles on a second if there are plenty.
    left_free = len(gpus) * (2 if cores >= PLENTY * len(gpus) else 1)
    usable = len(gpus) + (0 if gpus_only else max(0, cores - left_free))
    memory = resources.usable_memory() * (1 - GPU_GROWTH if gpus else 1)
    count = min(usable, max(1, int(memory // PROCESS_MEMORY))) if workers is None else workers
    if not 1 <= count <= MAX_SHARING * usable:
        raise InputError(f"cannot run {count} workers here. Give 1 to {MAX_SHARING * usable}.")
    on_gpus = count if gpus_only else min(count, len(gpus))
    return [
        *(Place(f"gpu:{gpus[place % len(gpus)]}") for place in range(on_gpus)),
        *_on_cores(count - on_gpus, resources.affinity()[left_free:]),
    ]


def _on_cores(count: int, cores: list[int]) -> list[Place]:
    # Workers that each took only some of the cores would all pin themselves to the first ones.
    pinned = bool(cores) and count % len(cores) == 0
    return [Place("cpu", cores[place % len(cores)] if pinned else None) for place in range(count)]


def _chosen_gpus(device: str) -> list[int]:
    if device == "cpu":
        return []
    if re.fullmatch(r"gpu:[0-9]{1,3}(,[0-9]{1,3})*", device):
        return [int(index) for index in device.removeprefix("gpu:").split(",")]
    if device not in ("auto", "gpu"):
        raise InputError(f"there is no device {device!r}. Use auto, cpu, gpu or gpu:N.")
    gpus = list(range(resources.count_gpus()))
    if device == "gpu" and not gpus:
        raise MnistsearchError("no GPU was found. Check nvidia-smi, or choose --device cpu.")
    return gpus
