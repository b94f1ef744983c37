"""C source from an int8 TFLite file: its integers as tables, and a small engine that walks them."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any

import jinja2
import numpy as np

from mnistsearch.datasets import Split
from mnistsearch.export import flatbuffer
from mnistsearch.export.litert import Runner
from mnistsearch.export.network import CURVES, HIGHEST, LOWEST, Coding, Network, Op
from searchspace import Architecture, Shape, Task, memory

NUMBERS_A_LINE = 16
TEST_IMAGES = 4


Row = dict[str, int | str]


@dataclass
class _Tables:
    """The constant arrays of model.c; the template says what each holds."""

    filters: list[Row] = field(default_factory=list)
    stages: list[Row] = field(default_factory=list)
    hswishes: list[Row] = field(default_factory=list)
    tanhs: list[bytes] = field(default_factory=list)
    weights: bytearray = field(default_factory=bytearray)
    biases: list[int] = field(default_factory=list)
    multipliers: list[int] = field(default_factory=list)
    shifts: list[int] = field(default_factory=list)

    def add_filter(self, shape: Shape, before: Coding, op: Op, curve: Op | None) -> None:
        """`shape` is that of the input: one position, for all but a stage's first filter."""
        factor, weights, channel = 0, 0, len(self.biases)
        if op.weights:
            kernel = op.weights.kernel.transpose(3, 0, 1, 2).tobytes()
            if kernel not in self.weights:  # a shared kernel is stored once
                self.weights += kernel
            weights = self.weights.index(kernel)
            multipliers, exponents = zip(*map(_fixed_point, op.multipliers(before)), strict=True)
            factor = math.gcd(*multipliers)
            self.biases += op.weights.bias.tolist()
            self.multipliers += [multiplier // factor for multiplier in multipliers]
            self.shifts += [-exponent for exponent in exponents]
        self.filters.append(
            {
                "factor": factor,
                "weights": weights,
                "channel": channel,
                "height": shape.height,
                "width": shape.width,
                "inputs": shape.channels,
                "outputs": op.output.channels,
                "depthwise": int(op.kind == "depthwise"),
                "kernel": op.window[0],
                "stride": op.stride[0],
                "dilation": op.dilation,
                "top": _padding(op, shape, 0),
                "left": _padding(op, shape, 1),
                "input_zero": before.zero - LOWEST,
                "output_zero": op.coding.zero - LOWEST,
                "activation": self._add_curve(curve, op.coding) if curve else 0,
            }
        )

    def _add_curve(self, curve: Op, before: Coding) -> int:
        """Its place among the network's activations, counting from one."""
        if curve.kind == "hswish":
            self.hswishes.append(_hswish(before, curve.coding))
            return len(self.hswishes)
        if (table := _table(curve, before)) not in self.tanhs:
            self.tanhs.append(table)
        return self.tanhs.index(table) + 1


def model_files(
    tflite: bytes, architecture: Architecture, names: tuple[str, ...], prefix: str
) -> dict[str, str]:
    network = flatbuffer.read(tflite)
    plan = memory.plan(architecture, Task(network.input, len(names)))
    tables = _tabulate(network, plan)
    values = {
        **vars(tables),
        "weights": np.frombuffer(tables.weights, np.int8),
        "architecture": architecture,
        "plan": plan,
        "image": network.input,
        "scores": network.ops[-1].coding,
        "names": names,
    }
    return {f"{prefix}.{end}": render(f"model.{end}", prefix, **values) for end in "ch"}


def example_file(tflite: bytes, split: Split, prefix: str) -> dict[str, str]:
    """A few images of different classes, with the scores that the TFLite file gives them."""
    images = split.images[np.unique(split.labels, return_index=True)[1][:TEST_IMAGES]]
    scores = Runner(tflite, reference=True).scores(images)
    return {f"{prefix}_test.h": render("model_test.h", prefix, images=images, scores=scores)}


def render(template: str, prefix: str, **values: Any) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters.update(numbers=_numbers, literal=_literal, ctype=_ctype)
    source = environment.get_template(f"{template}.j2")
    return source.render(prefix=prefix, PREFIX=prefix.upper(), **values)


def _tabulate(network: Network, plan: memory.Plan) -> _Tables:
    steps = [step for step in network.steps() if step[2].kind != "reshape"]
    tables = _Tables()
    for number, stage in enumerate(plan.stages):
        pool, window = "NO_POOL", (1, 1, 1, 1)
        for place in range(len(stage.filters) + bool(stage.pool)):
            shape, before, op = steps.pop(0)
            curve = steps.pop(0)[2] if steps and steps[0][2].kind in CURVES else None
            if place == len(stage.filters):
                pool, window = "AVERAGE" if op.weights else "MAXIMUM", (*op.window, *op.stride)
                if op.weights:  # an average has one weight for its whole window
                    op = replace(op, weights=replace(op.weights, kernel=op.weights.kernel[:1, :1]))
            tables.add_filter(Shape(1, 1, shape.channels) if place else shape, before, op, curve)
        start = plan.arena - stage.output.size if number % 2 else 0
        row: Row = {"output": start, **stage.output._asdict(), "filters": len(stage.filters)}
        sizes = ("window_height", "window_width", "stride_height", "stride_width")
        tables.stages.append({**row, "pool": pool, **dict(zip(sizes, window, strict=True))})
    return tables


def _padding(op: Op, shape: Shape, axis: int) -> int:
    """Zeros before the first row or column."""
    reach = (op.output[axis] - 1) * op.stride[axis] + (op.window[axis] - 1) * op.dilation + 1
    return max(reach - shape[axis], 0) // 2 if op.pads else 0


def _fixed_point(real: float) -> tuple[int, int]:
    """TFLite's form of a multiplier: a 31-bit fraction and a power of two."""
    fraction, exponent = math.frexp(real)
    multiplier = math.floor(fraction * 2**31 + 0.5)
    return (2**30, exponent + 1) if multiplier == 2**31 else (multiplier, exponent)


def _hswish(before: Coding, after: Coding) -> Row:
    """The 16-bit constants that TFLite derives, in 32-bit floats, for a hard-swish."""
    fine = np.float32(before.scale) / 128
    (gain, down), (slope, up) = (
        _fixed_point(float(fine / np.float32(scale))) for scale in (after.scale, 3 / 2**15)
    )
    gain, slope = (min((each + 2**15) >> 16, 2**15 - 1) for each in (gain, slope))
    return {
        "gain": gain,
        "slope": slope,
        "down": -down,
        "up": min(up, 17),
        "zero": after.zero - LOWEST,
    }


def _table(curve: Op, before: Coding) -> bytes:
    """What the runtime makes of each byte."""
    levels = np.arange(LOWEST, HIGHEST + 1, dtype=np.int8)
    shape = Shape(1, 1, len(levels))
    alone = flatbuffer.write(Network(shape, (replace(curve, output=shape),)), before)
    results = Runner(alone, reference=True).invoke(levels.reshape(shape))
    return (results.view(np.uint8) ^ 0x80).tobytes()


def _ctype(values: Iterable[int | str]) -> str:
    """The narrowest type for these numbers, or for the constants of an enum."""
    numbers = [0, *(value for value in values if isinstance(value, int))]
    fits = (
        name
        for name in ("uint8", "int8", "int16", "int32")
        if np.iinfo(name).min <= min(numbers) and max(numbers) <= np.iinfo(name).max
    )
    return f"{next(fits)}_t"


def _numbers(values: Iterable[int]) -> str:
    words = [f"{value}," for value in values]
    starts = range(0, len(words), NUMBERS_A_LINE)
    return "\n".join("    " + " ".join(words[i : i + NUMBERS_A_LINE]) for i in starts)


def _literal(text: str) -> str:
    """A string literal, with anything that C could read as more than text in octal."""
    data = text.encode(errors="replace")
    safe = [chr(b) if bytes([b]).isalnum() or b in b" _-.+" else f"\\{b:03o}" for b in data]
    return f'"{"".join(safe)}"'
