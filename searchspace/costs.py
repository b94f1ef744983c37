"""What a network costs beside its parameters.

Each line of `COSTS` gives a study a limit (`max_NAME` and `--max-NAME`), and gives the front, the
dashboard and the report a column.
"""

from collections.abc import Callable
from dataclasses import dataclass

from searchspace.architecture import Architecture
from searchspace.memory import ram
from searchspace.shapes import Task


@dataclass(frozen=True)
class Cost:
    #: Gives None for a network that has no such cost, as one without a C form has no RAM.
    measure: Callable[[Architecture, Task], int | None]
    #: Follows a number, as in "3,000 bytes of RAM".
    unit: str
    #: Heads a column.
    title: str


COSTS = {
    "macs": Cost(Architecture.macs, "multiply-adds", "multiply-adds"),
    "ram": Cost(ram, "bytes of RAM", "RAM in C, bytes"),
}


def costs(architecture: Architecture, task: Task) -> dict[str, int | None]:
    return {name: cost.measure(architecture, task) for name, cost in COSTS.items()}
