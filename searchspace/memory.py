"""The stages of a network's C form, and the RAM that they need.

The C form takes the image a row at a time. Each stage collects rows until it can compute a row of
its own, which it hands to the next, so no whole feature map is ever stored. A convolution holds the
rows that its window still needs; a pool, or a dense layer over an image, holds running sums.

Held rows rest at the bottom of one arena. A new row arrives at the top, where the stage's held rows
are moved to join it, and the stage writes its result over the rows that it has finished with.
"""

import functools
import math
from collections.abc import Iterator
from typing import Literal, NamedTuple

from searchspace import layers
from searchspace.architecture import Architecture, Step
from searchspace.shapes import Shape, Task

#: Bytes of stack allowed for one prediction, on any core of `boards.CORES` at -O2 or -Os.
STACK = 256
#: A convolution works on up to this many positions at once, to load each weight once for all.
POSITIONS = 4
WORD = 4


class Loops(NamedTuple):
    """A row of a filter's window is some columns, each a run of inputs `gap` bytes apart."""

    columns: int
    run: int
    gap: int
    #: How many inputs one pass of the innermost loop takes.
    unrolled: int


class Stage(NamedTuple):
    """One filter or pool. A convolution may take in the 2x2 max-pool after it."""

    kind: Literal["conv", "depthwise", "dense", "average", "maximum"]
    #: Without the last rows, where a later pool or stride leaves those out.
    input: Shape
    output: Shape
    #: It computes once it has `span` rows, and again after each `step` more.
    span: int = 1
    step: int = 1
    #: A convolution's geometry, and its padding in pixels.
    kernel: int = 1
    stride: int = 1
    dilation: int = 1
    top: int = 0
    left: int = 0
    right: int = 0
    bottom: int = 0
    pooled: bool = False
    #: A pool's rows and columns.
    window: tuple[int, int] = (1, 1)
    #: Whether it is followed by the network's activation.
    activated: bool = False
    #: Whether it reads the caller's image where that lies.
    direct: bool = False

    @property
    def slides(self) -> bool:
        return self.kind in ("conv", "depthwise")

    @property
    def pools(self) -> bool:
        return self.kind in ("average", "maximum")

    @property
    def pitch(self) -> int:
        """Bytes from one input row to the next. Rows in the arena are moved as whole words."""
        size = (self.left + self.input.width + self.right) * self.input.channels
        return size if self.direct else words(size)

    @property
    def rows(self) -> int:
        """How many input rows it reads at once."""
        return self.span if self.slides else 1

    @property
    def held(self) -> int:
        """Bytes of rows that wait for the next one."""
        return 0 if self.direct else (self.rows - 1) * self.pitch

    @property
    def kept(self) -> int:
        """Bytes of rows that are still needed just after it has computed."""
        return 0 if self.direct else max(self.rows - self.step, 0) * self.pitch

    @property
    def group(self) -> int:
        """Output pixels computed at once. A row's last group overlaps the one before."""
        width = self.output.width
        return 1 if self.pooled or not self.slides else -(-width // -(-width // POSITIONS))

    @property
    def offsets(self) -> tuple[int, ...]:
        """Where in the input each position that it works on at once lies, after the first."""
        across, below = self.stride * self.input.channels, self.stride * self.pitch
        if self.pooled:
            return across, below, below + across
        return tuple(across * place for place in range(1, self.group))

    @property
    def loops(self) -> Loops:
        channels, kernel = self.input.channels, self.kernel
        columns, run, gap = 1, kernel * channels, 1
        if self.kind == "depthwise" or channels == 1:
            run, gap = kernel, self.dilation * channels if kernel > 1 else 1
        elif self.dilation > 1:
            columns, run = kernel, channels
        # A divisor of the run leaves no tail, and so less code.
        unrolled = run if run <= 5 else 4 if run % 4 == 0 else 2 if run % 6 == 2 else 3
        return Loops(columns, run, gap, unrolled)

    @property
    def sums(self) -> int:
        """How many running sums it holds."""
        if self.kind == "dense":
            return self.output.channels * (self.span > 1)
        return 0 if self.slides else self.output.width * self.output.channels

    def extent(self, reader: "Stage | None") -> int:
        """Bytes from the start of the row that it writes to the end of the rows that it reads."""
        channels, group = self.output.channels, self.group
        row = reader.pitch if reader else words(channels)
        if self.direct:
            return row
        lead = 0
        if not self.pools:
            # Each group of outputs must end before the inputs of that group start.
            gain = channels - self.step * self.input.channels
            lead = group * channels + max(gain, 0) * (self.output.width - group)
            lead += reader.left * channels if reader else 0
        return max(self.rows * self.pitch + words(lead), self.kept + row)


class Plan(NamedTuple):
    stages: tuple[Stage, ...]
    #: For each stage, the bytes of arena that are in use while it computes.
    peaks: tuple[int, ...]

    @property
    def sum_bytes(self) -> int:
        """The size of one running sum of a pool."""
        areas = (math.prod(stage.window) for stage in self.stages if stage.kind == "average")
        return 2 if 255 * max(areas, default=0) < 2**16 else 4

    @property
    def count_bytes(self) -> int:
        """The size of a stage's count of rows."""
        most = max(max(stage.span, stage.step) for stage in self.stages)
        return 1 if most < 2**7 else 2 if most < 2**15 else 4

    @property
    def buffers(self) -> int:
        """Bytes of static memory."""
        size = self.sum_bytes
        sums = sum(s.sums * (WORD if s.kind == "dense" else size) for s in self.stages)
        return words(max(self.peaks) + sums + len(self.stages) * self.count_bytes)

    @property
    def window(self) -> int:
        """Bytes of image rows that the caller holds, if it feeds rows in place of a frame."""
        first = self.stages[0]
        return first.rows * first.pitch if first.direct and first.rows > 1 else 0

    @property
    def ram(self) -> int:
        return self.buffers + words(self.window) + WORD + STACK


@functools.lru_cache(maxsize=16)  # each cost of a candidate asks in turn
def plan(architecture: Architecture, task: Task) -> Plan | None:
    """The stages of a convolutional network or an MLP; None for a family with no C form."""
    if architecture.family not in ("conv", "mlp"):
        return None
    # Each stage computes just the rows that the one after it needs, so the scores come last.
    stages, rows = list(_stages(architecture, task)), 1
    for number, stage in reversed(list(enumerate(stages))):
        read = (rows - 1) * stage.step + stage.span - stage.top
        output, rows = Shape(rows, *stage.output[1:]), min(read, stage.input.height)
        padded = stage.left or stage.right or stage.top or read > rows
        stages[number] = stage._replace(
            input=Shape(rows, *stage.input[1:]),
            output=output,
            bottom=read - rows,
            direct=not (number or padded),
        )
    # Earlier stages' rows lie above those of the stage that computes, and later stages' below.
    peaks, others = [], sum(stage.held for stage in stages)
    for stage, reader in zip(stages, [*stages[1:], None], strict=True):
        others -= stage.held
        peaks.append(others + stage.extent(reader))
        others += stage.kept
    return Plan(tuple(stages), tuple(peaks))


def ram(architecture: Architecture, task: Task) -> int | None:
    """Bytes of buffers and stack when fed row by row, with no frame; None without a C form."""
    planned = plan(architecture, task)
    return planned.ram if planned else None


def words(size: int) -> int:
    """Bytes, rounded up to whole words."""
    return size + -size % WORD


def _stages(architecture: Architecture, task: Task) -> Iterator[Stage]:
    shape = task.shape  # as it is in memory, which flattening does not change
    for step, pool in architecture.blocks(task):
        layer = step.layer
        if isinstance(layer, layers.Window):
            made = _convolution(layer, step, pool)
        elif isinstance(layer, layers.Dense):
            row = Shape(shape.height, 1, shape.width * shape.channels)
            made = [Stage("dense", row, step.output, shape.height, shape.height)]
        elif isinstance(layer, layers.Centre | layers.Grey):
            made = [Stage("conv" if isinstance(layer, layers.Grey) else "depthwise", *step[1:3])]
        elif isinstance(layer, layers.Pool | layers.GlobalPool | layers.Grid):
            made = [_pool(step)]
        else:
            continue
        shape = made[-1].output
        if isinstance(layer, layers.Hidden) and not layer.linear:
            made[-1] = made[-1]._replace(activated=True)
        if architecture.norm_of(layer) == "after":
            made.append(Stage("depthwise", shape, shape))
        yield from made


def _convolution(layer: layers.Window, step: Step, pool: Step | None) -> list[Stage]:
    fused = pool is not None and pool.layer == layers.MaxPool(2)
    output = pool.output if pool and fused else step.output
    if isinstance(layer, layers.Separable):
        between = step.output._replace(channels=step.input.channels)
        made = [
            _window("depthwise", layer, step.input, between, False),
            _window("conv", layers.Conv(1, kernel=1), between, output, fused),
        ]
    else:
        kind: Literal["conv", "depthwise"] = (
            "conv" if isinstance(layer, layers.Conv) else "depthwise"
        )
        made = [_window(kind, layer, step.input, output, fused)]
    return [*made, _pool(pool)] if pool and not fused else made


def _window(
    kind: Literal["conv", "depthwise"],
    layer: layers.Window,
    before: Shape,
    after: Shape,
    pooled: bool,
) -> Stage:
    span, step = layer.span + layer.stride * pooled, layer.stride * (1 + pooled)
    top = left = right = 0
    if layer.same:
        top, left = layer.padding(before.height)[0], layer.padding(before.width)[0]
        right = max((after.width - 1) * step + span - left - before.width, 0)
    geometry = layer.kernel, layer.stride, layer.dilation
    return Stage(kind, before, after, span, step, *geometry, top, left, right, pooled=pooled)


def _pool(step: Step) -> Stage:
    """A grid gives all its cells as one row."""
    layer, output, (rows, columns, channels) = step.layer, step.output, step.input
    window = rows, columns
    if isinstance(layer, layers.Pool):
        rows, window = layer.size, (layer.size, layer.size)
    elif isinstance(layer, layers.Grid):
        output = Shape(1, layer.cells**2, channels)
        window = layer.window(rows)[0], layer.window(columns)[0]
    largest = isinstance(layer, layers.MaxPool | layers.GlobalMax)
    return Stage("maximum" if largest else "average", step.input, output, rows, rows, window=window)
