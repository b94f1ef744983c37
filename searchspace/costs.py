"""What a network costs beside its parameters.

Each line of `COSTS` gives a study a limit (`max_NAME` and `--max-NAME`), and gives the front, the
dashboard and the report a column.
"""

import functools
import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Literal

from searchspace import estimates
from searchspace.architecture import Architecture
from searchspace.boards import Board
from searchspace.memory import ram
from searchspace.shapes import Task


@dataclass(frozen=True)
class Cost:
    #: Gives None for a network that has no such cost, as one without a C form has no RAM.
    measure: Callable[[Architecture, Task, Board | None], float | None]
    #: Follows a number, as in "3,000 bytes of RAM".
    unit: str
    #: Heads a column.
    title: str
    #: How its values are written. Only a study with a board has a time.
    kind: Literal["count", "bytes", "time"] = "count"


def _milliseconds(network: Architecture, task: Task, board: Board | None) -> float | None:
    time = estimates.milliseconds(network, task, board) if board else None
    return time and float(f"{time:.3g}")


COSTS = {
    "macs": Cost(lambda network, task, _: network.macs(task), "multiply-adds", "multiply-adds"),
    "ms": Cost(_milliseconds, "ms", "ms, estimated", "time"),
    "flash": Cost(
        lambda network, task, board: estimates.flash(network, task, board.core if board else None),
        "bytes of flash",
        "flash, bytes",
        "bytes",
    ),
    "ram": Cost(
        lambda network, task, _: ram(network, task),
        "bytes of RAM",
        "RAM without the frame, bytes",
        "bytes",
    ),
}


def costs_on(board: Board | None) -> dict[str, Cost]:
    return {name: cost for name, cost in COSTS.items() if board or cost.kind != "time"}


def measure(name: str, network: Architecture, task: Task, board: Board | None = None) -> float:
    """A cost, or the parameters. A network that lacks a cost exceeds every limit on it."""
    cost = network.params(task) if name == "params" else COSTS[name].measure(network, task, board)
    return math.inf if cost is None else cost


def worded(name: str, value: float) -> str:
    """Such as "3,000 bytes of RAM"."""
    unit = COSTS[name].unit if name in COSTS else "parameters"
    return f"{value:,.12g} {unit}" if value < math.inf else f"no figure for its {unit}"


class Costs(Mapping[str, float | None]):
    """One network's, each worked out when it is first read. They follow this release's C."""

    def __init__(self, network: Architecture, task: Task, board: Board | None) -> None:
        self._network, self._task, self._board = network, task, board

    def __getitem__(self, name: str) -> float | None:
        if name not in costs_on(self._board):
            raise KeyError(name)
        return _remembered(name, self._network, self._task, self._board)

    def __iter__(self) -> Iterator[str]:
        return iter(costs_on(self._board))

    def __len__(self) -> int:
        return len(costs_on(self._board))

    def __repr__(self) -> str:
        return repr(dict(self))


@functools.lru_cache(maxsize=8192)
def _remembered(name: str, network: Architecture, task: Task, board: Board | None) -> float | None:
    return COSTS[name].measure(network, task, board)
