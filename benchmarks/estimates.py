"""Fit the prices behind searchspace/estimates.py, and write them to searchspace/prices.json.

    python benchmarks/estimates.py [--networks N]

Run it whenever the C templates change. Each kernel of each build is one observation, and the rest
of the build is another. benchmarks/microcontroller.py tries the result on other networks.
"""

import argparse
import json
import random
from collections import defaultdict
from pathlib import Path

import numpy as np
from emulator import Firmware
from random_networks import exported, sampled

from searchspace import MNIST, Architecture, Task, estimates, memory, work
from searchspace.boards import CORES

#: What sampling seldom gives.
RARE = [
    ("centre conv6:same:d2 avgpool dw:d2 sep9:s2 maxpool3 flatten dense20 norm=after", (40, 40, 3)),
    ("maxpool conv5:k2 maxpool3 conv9:k7:same conv12:d2:same grid3 act=hswish", (48, 60, 2)),
    ("avgpool3 grey maxpool flatten dense30 dense12 act=hswish", (48, 48, 3)),
    ("conv8:k1 avgpool sep12:k5:same:s3 conv4:d2:same gmp dense9 norm=after", (21, 30, 6)),
    ("flatten", (28, 28, 1)),
    ("gap", (16, 16, 3)),
]
SHAPES = [MNIST.shape, (32, 32, 3), (96, 96, 3), (48, 64, 1), (12, 12, 4)]


def networks(count: int) -> list[tuple[Architecture, Task]]:
    rng = random.Random("fitting")
    made = [(Architecture.parse(text), Task(shape, 5)) for text, shape in RARE]
    while len(made) < count:
        task = Task(SHAPES[len(made) % len(SHAPES)], rng.choice([2, 4, 10, 20]))
        family = "conv" if len(made) % 8 else "mlp"
        architecture = sampled(rng, task, round(300 * 70 ** rng.random()), family)
        if architecture.macs(task) < 1_000_000:
            made.append((architecture, task))
    return made


def observe(made, core: str):
    """Yields what is priced, its counts, their measured total, and the whole network's total."""
    firmware = Firmware(made.sources(), core, "-O2")
    plan = memory.plan(made.architecture, made.task)
    curved = made.architecture.activation != "relu"
    kernels = [firmware.functions[f"kernel_{number}"] for number in range(len(plan.stages))]
    for stage, kernel in zip(plan.stages, kernels, strict=True):
        yield "code", work.code(stage, curved), len(kernel), 1
    constants = estimates.constants(made.architecture, made.task, core)
    yield "code", work.shared_code(plan), firmware.flash - constants - sum(map(len, kernels)), 1
    if any(each.measured_as == core for each in CORES.values()):
        run = firmware.run(made.images[0], count=True)
        counted = [firmware.counted(run.blocks, kernel) for kernel in kernels]
        for stage, count in zip(plan.stages, counted, strict=True):
            yield "instructions", work.runs(stage, curved), count, (count * run.instructions) ** 0.5
        rest = run.instructions - sum(counted)
        yield "instructions", work.shared_runs(plan), rest, (rest * run.instructions) ** 0.5


def fitted(observations) -> dict[str, float]:
    """Least squares, with each error divided by its observation's scale."""
    names = list(dict.fromkeys(name for counts, *_ in observations for name in counts))
    rows = [[counts.get(name, 0) / scale for name in names] for counts, _, scale in observations]
    totals = [total / scale for _, total, scale in observations]
    prices = np.linalg.lstsq(np.array(rows), totals)[0]
    return {name: round(float(price), 3) for name, price in zip(names, prices, strict=True)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--networks", type=int, default=40)
    seen = defaultdict(lambda: defaultdict(list))
    for architecture, task in networks(parser.parse_args().networks):
        made = exported(architecture, task)
        for core in dict.fromkeys(each.sized_as for each in CORES.values()):
            for kind, *observation in observe(made, core):
                seen[kind][core].append(observation)
    prices = {kind: {core: fitted(each) for core, each in by.items()} for kind, by in seen.items()}
    Path(estimates.__file__).with_name("prices.json").write_text(
        json.dumps(prices, indent=1) + "\n"
    )


if __name__ == "__main__":
    main()
