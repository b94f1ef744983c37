"""The buffer plan of a network's C form, and the RAM that it needs.

The C form runs in stages. A stage takes each position through its filters and its pool, and
stores only the result. All stages share one arena and write to its two ends in turn, so that a
stage's output overwrites the rows of its input that it has finished with.
"""

from typing import NamedTuple

from searchspace import layers
from searchspace.architecture import Architecture, Step
from searchspace.shapes import Shape, Task

#: Bytes of stack allowed for one prediction; a Cortex-M0 build at -Os uses less.
STACK = 320

_AVERAGES = (layers.AvgPool, layers.GlobalAverage, layers.Grid)
_POOLS = (layers.Pool, layers.GlobalPool, layers.Grid)


class Stage(NamedTuple):
    input: Shape
    output: Shape
    #: The channels of each filter: convolutions, dense layers, normalisation and centring.
    filters: tuple[int, ...] = ()
    pool: Step | None = None
    #: Each output row starts this many input rows after the last, less `padding` at the edge.
    step: int = 1
    padding: int = 0

    def arena(self) -> int:
        """The most bytes that output rows and unfinished input rows take together."""
        input_row = self.input.width * self.input.channels
        output_row = self.output.width * self.output.channels
        last, edge = self.output.height - 1, self.padding // self.step
        # The total is linear in the row, but for a bend where the window leaves the padding.
        return max(
            (row + 1) * output_row
            + (self.input.height - max(row * self.step - self.padding, 0)) * input_row
            for row in (min(edge, last), min(edge + 1, last), last)
        )

    def scratch(self) -> int:
        """Bytes for one position's channels after each filter whose result is not stored."""
        return sum(self.filters if self.pool else self.filters[:-1])

    def sums(self) -> int:
        averages = self.pool and isinstance(self.pool.layer, _AVERAGES)
        return self.output.channels if averages else 0


class Plan(NamedTuple):
    stages: tuple[Stage, ...]
    #: Bytes, each a multiple of four.
    arena: int
    scratch: int
    #: How many 32-bit sums an average needs.
    sums: int

    @property
    def ram(self) -> int:
        return self.arena + self.scratch + 4 * self.sums + STACK


def plan(architecture: Architecture, task: Task) -> Plan:
    """The stages and buffers of a convolutional network or an MLP."""
    stages: list[Stage] = []
    for step in architecture.walk(task):
        if isinstance(step.layer, _POOLS):
            if not stages or stages[-1].pool:
                stages.append(Stage(step.input, step.input))
            stages[-1] = _pooled(stages[-1], step)
        elif isinstance(step.layer, layers.Hidden | layers.Centre | layers.Grey):
            stages.append(_filtered(step, architecture.norm_of(step.layer) == "after"))
    # The first stage reads the caller's image where it lies.
    arena = max([stages[0].output.size, *(stage.arena() for stage in stages[1:])])
    scratch = max(stage.scratch() for stage in stages)
    sums = max(stage.sums() for stage in stages)
    return Plan(tuple(stages), arena + -arena % 4, scratch + -scratch % 4, sums)


def ram(architecture: Architecture, task: Task) -> int | None:
    """Bytes of buffers and stack, the caller's image aside; None for a family with no C form."""
    if architecture.family not in ("conv", "mlp"):
        return None
    return plan(architecture, task).ram


def _filtered(step: Step, normalised: bool) -> Stage:
    layer = step.layer
    filters = (step.input.channels,) * isinstance(layer, layers.Separable)
    filters += (step.output.channels,) * (1 + normalised)
    if not isinstance(layer, layers.Window):
        return Stage(step.input, step.output, filters)
    # Stages run from the top or the bottom, and the bottom has the most padding.
    padding = layer.padding(step.input.height)[1]
    return Stage(step.input, step.output, filters, None, layer.stride, padding)


def _pooled(stage: Stage, pool: Step) -> Stage:
    layer, output, rows = pool.layer, pool.output, pool.input.height
    if isinstance(layer, layers.Pool):
        rows = layer.size
    elif isinstance(layer, layers.Grid):
        output, rows = Shape(layer.cells, layer.cells, pool.input.channels), layer.window(rows)[1]
    return stage._replace(output=output, pool=pool, step=stage.step * rows)
