"""The flash and the time that a network's C form takes at -O2, known before it is trained.

Each is None for a family with no C form. `core` is a key of `boards.CORES`.
"""

from searchspace import memory
from searchspace.architecture import Architecture
from searchspace.boards import CORES, Board
from searchspace.shapes import Task

_PER_MAC = {"m0": 7.0, "m3": 4.0, "m4": 3.6, "rv32imc": 4.5, "rv32ec": 40.0}


def flash(architecture: Architecture, task: Task, core: str | None = None) -> int | None:
    """Bytes of code and constants, erring upward. Without a core, the most that any takes."""
    if memory.ram(architecture, task) is None:
        return None
    return 1000 + 1000 * len(architecture.layers) + architecture.params(task)


def instructions(architecture: Architecture, task: Task, core: str) -> int | None:
    """Instructions run for one image."""
    if memory.ram(architecture, task) is None:
        return None
    return round(_PER_MAC[CORES[core].measured_as] * architecture.macs(task))


def milliseconds(architecture: Architecture, task: Task, board: Board) -> float | None:
    """The time for one image, without flash wait states, cache misses or interrupts."""
    count = instructions(architecture, task, board.core)
    return None if count is None else count * CORES[board.core].cycles / (1000 * board.mhz)
