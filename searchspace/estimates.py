"""The flash and the time that a network's C form takes at -O2, known before it is trained.

Each is None for a family with no C form. `core` is a key of `boards.CORES`. The prices are fitted
to builds and to an emulator's counts, by benchmarks/estimates.py.
"""

import json
import math
from collections import defaultdict
from collections.abc import Callable
from importlib import resources

from searchspace import memory, work
from searchspace.architecture import Architecture
from searchspace.boards import CORES, Board
from searchspace.shapes import Task

#: For "instructions" and "code", by core: what each of the counts of `work` costs.
PRICES: dict[str, dict[str, work.Counts]] = json.loads(
    resources.files(__package__).joinpath("prices.json").read_text()
)
#: Fitted sizes of code are raised by this factor, so that the estimate errs upward.
CODE_MARGIN = 1.1
#: Bytes allowed for each class: a pointer, and a name of 11 characters.
CLASS_BYTES = 16
CORTEX_M = ("m0", "m3", "m4")


def flash(architecture: Architecture, task: Task, core: str | None = None) -> int | None:
    """Bytes that model.c takes, erring upward. Without a core, the most on a Cortex-M."""
    if not (plan := memory.plan(architecture, task)):
        return None
    counts = _total(architecture, plan, work.code, work.shared_code)
    return max(
        math.ceil(CODE_MARGIN * _price(counts, PRICES["code"][each]))
        + constants(architecture, task, each)
        for each in ([CORES[core].sized_as] if core else CORTEX_M)
    )


def instructions(architecture: Architecture, task: Task, core: str) -> int | None:
    """Instructions run for one image."""
    if not (plan := memory.plan(architecture, task)):
        return None
    counts = _total(architecture, plan, work.runs, work.shared_runs)
    return round(_price(counts, PRICES["instructions"][CORES[core].measured_as]))


def milliseconds(architecture: Architecture, task: Task, board: Board) -> float | None:
    """The time for one image, without flash wait states, cache misses or interrupts."""
    count = instructions(architecture, task, board.core)
    return None if count is None else count * CORES[board.core].cycles / (1000 * board.mhz)


def constants(architecture: Architecture, task: Task, core: str) -> int:
    """Bytes of weights, of each channel's bias and scale, of activations and of class names."""
    plan = memory.plan(architecture, task)
    assert plan
    # The LX106 reads only whole words from flash, so a channel takes three of them.
    size, channel = CLASS_BYTES * task.classes, 12 if core == "lx106" else 8
    for stage in plan.stages:
        size += 256 * (stage.activated and architecture.activation != "relu")
        if stage.kind != "maximum":
            inputs = 1 if stage.kind in ("depthwise", "average") else stage.input.channels
            taps = stage.span if stage.kind == "dense" else stage.kernel**2
            size += stage.output.channels * (channel + inputs * taps)
    return size


def _total(
    architecture: Architecture,
    plan: memory.Plan,
    own: Callable[[memory.Stage, bool], work.Counts],
    shared: Callable[[memory.Plan], work.Counts],
) -> work.Counts:
    total = defaultdict(float, shared(plan))
    for stage in plan.stages:
        for name, count in own(stage, architecture.activation != "relu").items():
            total[name] += count
    return total


def _price(counts: work.Counts, prices: work.Counts) -> float:
    return sum(count * prices[name] for name, count in counts.items())
