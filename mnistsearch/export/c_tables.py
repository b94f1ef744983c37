"""The constants of model.c, from an int8 network and the plan of its stages.

The template says what each table and each field holds.
"""

from dataclasses import dataclass, field, replace

import numpy as np

from mnistsearch.core.errors import MnistsearchError
from mnistsearch.export import flatbuffer, rescaling
from mnistsearch.export.litert import Runner
from mnistsearch.export.network import CURVES, HIGHEST, LOWEST, Coding, Network, Op
from searchspace import Shape
from searchspace.memory import WORD, Plan, Stage

Row = dict[str, int]
NO_WEIGHTS = {"weights": 0, "channel": 0}


@dataclass
class Tables:
    stages: list[Row] = field(default_factory=list)
    filters: list[Row] = field(default_factory=list)
    pools: list[Row] = field(default_factory=list)
    weights: bytearray = field(default_factory=bytearray)
    biases: list[int] = field(default_factory=list)
    multipliers: list[int] = field(default_factory=list)
    curves: list[bytes] = field(default_factory=list)
    hswishes: list[Row] = field(default_factory=list)

    def add_filter(self, stage: Stage, before: Coding, op: Op) -> Row:
        assert op.weights
        multipliers = rescaling.multipliers(op, before)
        if not multipliers:
            raise MnistsearchError(
                "this network's sums do not fit the 32 bits of the C form. Export it --as tflite."
            )
        kernel = op.weights.kernel
        # With the input's zero taken into the bias, sums run over the bytes as they are.
        biases = op.weights.bias - _zero(before) * kernel.sum(axis=(0, 1, 2), dtype=np.int64)
        if stage.kind == "average":  # which has one weight for its whole window
            kernel = kernel[:1, :1]
        data = kernel.transpose(3, 0, 1, 2).tobytes()
        if data not in self.weights:  # a shared kernel that rounds alike is stored once
            self.weights += data
        row = {"weights": self.weights.index(data), "channel": len(self.biases)}
        self.biases += biases.tolist()
        self.multipliers += multipliers
        return row

    def add_curve(self, curve: Op, before: Coding) -> int:
        """Its place among the network's activations, counting from one."""
        if (table := _table(curve, before)) not in self.curves:
            self.curves.append(table)
            if curve.kind == "hswish":
                self.hswishes.append(_hswish(before, curve.coding))
        return self.curves.index(table) + 1


def tabulate(network: Network, plan: Plan) -> Tables:
    steps = [step for step in network.steps() if step[2].kind != "reshape"]
    tables, sums = Tables(), 0
    for stage, (queue, output) in zip(plan.stages, _places(plan), strict=True):
        _, before, op = steps.pop(0)
        del steps[: stage.pooled]
        curve = steps.pop(0)[2] if steps and steps[0][2].kind in CURVES else None
        result = {
            "output": output,
            "channels": op.output.channels,
            "zero": _zero(op.coding),
            "curve": tables.add_curve(curve, op.coding) if curve else 0,
            **(tables.add_filter(stage, before, op) if op.weights else NO_WEIGHTS),
        }
        kernels = tables.pools if stage.pools else tables.filters
        queue |= {"zero": _zero(before), "pools": int(stage.pools), "kernel": len(kernels)}
        tables.stages.append(queue | {"first": 0 if stage.sums else stage.span - 1})
        kernels.append(
            result | (_pool_loops(stage, op, sums) if stage.pools else _loops(stage, output))
        )
        sums += stage.sums * stage.pools
    _drop_unused(tables.stages, left=0, right=0, top=0, bottom=0)
    _drop_unused(tables.filters, columns=1, next_column=0)
    _drop_unused(tables.filters, parts=1)
    return tables


def _places(plan: Plan) -> list[tuple[Row, int]]:
    """Where in the arena each stage's rows rest, arrive and are read, and where it writes."""
    arena, places = max(plan.peaks), []
    rest = sum(stage.held for stage in plan.stages)
    # `ceiling` is where the rows that earlier stages keep begin, and `lost` the gaps among those.
    ceiling, lost, arrives = arena, 0, arena - plan.stages[0].pitch
    for number, stage in enumerate(plan.stages):
        reader = plan.stages[number + 1] if number + 1 < len(plan.stages) else None
        end, rest = arrives + stage.pitch, rest - stage.held
        if lost + ceiling - end > arena - max(plan.peaks[number:]):
            end = ceiling  # the new row must move up to leave room
        in_words = {
            "rest": rest,
            "held": stage.held,
            "arrives": arrives,
            "row": end - stage.pitch,
            "pitch": stage.pitch,
        }
        channels = stage.input.channels
        queue = {name: 0 if stage.direct else size // WORD for name, size in in_words.items()}
        queue |= {"span": stage.span, "step": stage.step, "left": stage.left * channels}
        queue |= {"top": stage.top, "bottom": stage.bottom}
        queue["right"] = (stage.left + stage.input.width) * channels if stage.right else 0
        if stage.kept:
            ceiling, lost = end - stage.kept, lost + ceiling - end
        arrives = end - stage.extent(reader)
        places.append((queue, arrives + (reader.left * reader.input.channels if reader else 0)))
    return places


def _loops(stage: Stage, output: int) -> Row:
    channels, kernel, group = stage.input.channels, stage.kernel, stage.group
    across, depthwise = stage.step * channels, stage.kind == "depthwise"
    columns, run, gap, unrolled = stage.loops
    next_column = (stage.dilation - 1) * channels * (columns > 1)
    travelled = columns * (run * gap + next_column)
    down = stage.dilation * stage.pitch if kernel > 1 else travelled
    width = stage.output.width
    return {
        "last": output + (width - group) * stage.output.channels,
        "group": group,
        "pooled": int(stage.pooled),
        **dict(zip(("second", "third", "fourth"), (*stage.offsets, 0, 0, 0), strict=False)),
        "parts": 1 if stage.slides else stage.span,
        "taps": kernel * columns * run,
        "columns": columns,
        "run": run,
        "gap": gap,
        "unrolled": unrolled,
        "next_column": next_column,
        "next_row": down - travelled,
        "next_channel": depthwise - kernel * down,
        "next_group": (group * across - depthwise * channels) * (width > group),
        "overlap": -width % group * across,
    }


def _drop_unused(rows: list[Row], **defaults: int) -> None:
    """Leave out these fields if no row needs any; the template then leaves out their code."""
    if all(row[key] == value for row in rows for key, value in defaults.items()):
        for row in rows:
            for key in defaults:
                del row[key]


def _pool_loops(stage: Stage, op: Op, sums: int) -> Row:
    return {
        "width": op.output.width,
        "averages": int(stage.kind == "average"),
        "sums": sums,
        "bands": stage.output.width // op.output.width,
        "last": stage.span - 1,
        "rows": op.window[0],
        "down": op.stride[0],
        "columns": op.window[1],
        "across": op.stride[1] * op.output.channels,
    }


def _zero(coding: Coding) -> int:
    return coding.zero - LOWEST


def _hswish(before: Coding, after: Coding) -> Row:
    """The 16-bit constants that TFLite derives, in 32-bit floats, for a hard-swish."""
    fine = np.float32(before.scale) / 128
    (gain, down), (slope, up) = (
        rescaling.fixed_point(float(fine / np.float32(scale))) for scale in (after.scale, 3 / 2**15)
    )
    gain, slope = (min((each + 2**15) >> 16, 2**15 - 1) for each in (gain, slope))
    zeros = {"input_zero": _zero(before), "zero": _zero(after)}
    return {"gain": gain, "slope": slope, "down": -down, "up": min(up, 17), **zeros}


def _table(curve: Op, before: Coding) -> bytes:
    """What the runtime makes of each byte."""
    levels = np.arange(LOWEST, HIGHEST + 1, dtype=np.int8)
    shape = Shape(1, 1, len(levels))
    alone = flatbuffer.write(Network(shape, (replace(curve, output=shape),)), before)
    results = Runner(alone, reference=True).invoke(levels.reshape(shape))
    return (results.view(np.uint8) ^ 0x80).tobytes()
