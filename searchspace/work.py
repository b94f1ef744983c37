"""What a network's C form does at -O2, counted in the things that take instructions and flash.

`estimates` gives each count its price on each core. A stage's counts are those of its own kernel,
and the shared ones are those of the code that moves rows between stages.
"""

from searchspace.memory import WORD, Plan, Stage

Counts = dict[str, float]


def runs(stage: Stage, curved: bool) -> Counts:
    """How often each part of a stage's kernel runs. `curved` activations use tables."""
    outputs = stage.output.size
    if stage.pools:
        visits, columns = outputs * stage.window[0], stage.window[1]
        return {
            f"{stage.kind} input": visits * columns,
            "looped input": visits * columns * (columns >= 8),
            "running sum": visits,
            "looped sum": visits * (columns >= 8),
            "pool row": stage.output.height * stage.span * stage.output.channels,
            f"{stage.kind} output": outputs,
        }
    loops, offsets, group = stage.loops, (0, *stage.offsets), stage.group
    calls = stage.output.height if stage.slides else stage.span
    windows = calls * -(-stage.output.width // group) * stage.output.channels
    rows = windows * stage.kernel * loops.columns
    fours = rows * (loops.run // 4 * 4) * (loops.gap == 1)
    singles = rows * loops.run - fours
    # Neighbouring positions of a depthwise filter read the same bytes.
    reach = [offset + tap * loops.gap for offset in offsets for tap in range(loops.unrolled)]
    passes = rows * loops.run / loops.unrolled
    written = windows * group if stage.slides else outputs
    return {
        "product of four": fours * len(offsets),
        "weight of four": fours,
        "product": singles * len(offsets),
        "weight": singles,
        "shared load": passes * (len(reach) - len(set(reach))) * (not fours),
        "far load": passes * sum(offset >= 32 for offset in reach),
        "very far load": passes * sum(offset >= 256 for offset in reach),
        "pass": passes * (loops.run > loops.unrolled),
        "window row": rows * (stage.kernel > 1),
        "grey 3x3 window": windows * _grey(stage),
        "window": windows,
        "pooled window": windows * stage.pooled,
        "output": written,
        "grouped output": written * (group > 1),
        "signed output": written * (curved or not stage.activated),
        "looked-up output": written * (curved and stage.activated),
        "call": calls,
    }


def shared_runs(plan: Plan) -> Counts:
    stages = plan.stages
    rows = [(stage, stage.top + stage.input.height + stage.bottom) for stage in stages]
    return {
        "image": 1,
        "row": sum(count for _, count in rows),
        "held word": sum(count * stage.held for stage, count in rows) / WORD,
        "arriving word": sum(count * s.pitch for s, count in rows if not s.direct) / WORD,
        "padding byte": sum(
            (s.top + s.bottom) * s.pitch + count * (s.left + s.right) * s.input.channels
            for s, count in rows
        ),
        "copied byte": 0 if stages[0].direct else stages[0].input.size,
        "cleared sum": sum(stage.sums for stage in stages),
        "rescaling": sum(stage.output.size for stage in stages if stage.kind != "maximum"),
    }


def code(stage: Stage, curved: bool) -> Counts:
    """The parts that a stage's kernel is made of."""
    if stage.pools:
        whole, columns = stage.output.width == 1, stage.window[1]
        return {
            stage.kind: 1,
            "pool of several windows": not whole,
            "grid": stage.output.height == 1 and not whole,
            f"{stage.kind} column": columns if columns < 8 else 4 + columns % 4,
            "pool loop": columns >= 8,
        }
    loops, offsets, group = stage.loops, (0, *stage.offsets), stage.group
    taps = loops.unrolled + loops.run % loops.unrolled
    fours = loops.gap == 1 and loops.run >= 4
    reach = [offset + tap * loops.gap for offset in offsets for tap in range(taps)]
    return {
        "filter": 1,
        "product": len(reach),
        "weight": taps,
        "product in fours": len(reach) * fours,
        "positions in fours": len(offsets) * fours,
        "product after fours": len(offsets) * (loops.run % 4) * fours,
        "shared load": (len(reach) - len(set(reach))) * (not fours),
        "far load": sum(offset >= 32 for offset in reach),
        "very far load": sum(offset >= 256 for offset in reach),
        "inner loop": loops.run >= 2 * loops.unrolled,
        "row loop": stage.kernel > 1,
        "grey 3x3 position": len(offsets) * _grey(stage),
        "column loop": loops.columns > 1,
        "group loop": stage.output.width > group,
        "overlap": stage.output.width % group > 0,
        "partial sums": stage.sums > 0,
        "pooling": stage.pooled,
        "several outputs": group > 1,
        "output": group,
        "signed output": group * (curved or not stage.activated),
        "looked-up output": group * (curved and stage.activated),
    }


def shared_code(plan: Plan) -> Counts:
    first = plan.stages[0]
    return {
        "network": 1,
        "stage": len(plan.stages),
        "padding": (padded := any(stage.left or stage.right for stage in plan.stages)),
        "padded stage": padded * len(plan.stages),
        "copying": not first.direct or first.rows > 1,
        "wide table": (max(plan.peaks) >= 256 * WORD) * len(plan.stages),
    }


def _grey(stage: Stage) -> bool:
    """Whether its window is nine neighbouring bytes, which most cores take without a loop."""
    return (stage.kernel, stage.dilation, stage.input.channels) == (3, 1, 1)
