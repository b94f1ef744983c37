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
#: More training processes than this for each core or GPU is a slip that would exhaust memory.
MAX_SHARING = 32


@dataclass(frozen=True)
class Place:
    device: str
    #: The core that the process is pinned to.
    core: int | None = None


def assign(device: str = "auto", workers: int | None = None) -> list[Place]:
    """A place for each training process: one a GPU, or else one a core, as memory allows."""
    gpus = _chosen_gpus(device.strip().lower())
    usable = len(gpus) or resources.usable_cores()
    room = max(1, resources.usable_memory() // PROCESS_MEMORY)
    count = min(usable, room) if workers is None else workers
    if not 1 <= count <= MAX_SHARING * usable:
        raise InputError(f"cannot run {count} workers here. Give 1 to {MAX_SHARING * usable}.")
    if gpus:
        return [Place(f"gpu:{gpus[place % len(gpus)]}") for place in range(count)]
    # Workers that each took only some of the cores would all pin themselves to the first ones.
    cores = resources.affinity()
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
