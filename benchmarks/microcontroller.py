"""The speed and the memory of the C form on microcontrollers, and how near the estimates are.

    python benchmarks/microcontroller.py [--seed N] [--networks N] [--cores m4,m0]

Networks are sampled afresh, built by GCC and run in an emulator, which counts their instructions.
Every run's scores must be those of the TFLite file. emulator.py says what must be installed.
"""

import argparse
import random
import re
from statistics import geometric_mean, median

import numpy as np
from emulator import TARGETS, Firmware
from random_networks import exported, sampled

from mnistsearch.cli import output
from searchspace import MNIST, Architecture, Task, estimates, memory

COLOUR, CAMERA = Task((32, 32, 3), 10), Task((96, 96, 3), 10)
THOUSANDS = [
    "conv8 maxpool sep10 sep10 sep10 sep12 gap act=hswish",
    "conv5 sep9 maxpool sep9 sep10 sep10 sep13:shared gap act=hswish",
]
#: The cycles of a load and of a store, and what a taken branch adds. The M0's are those of an M0+
#: with the fast multiplier.
TIMINGS = {"m0": (2, 2, 1), "m4": (2, 1, 2)}


def checked(made, firmware: Firmware, **how):
    run = firmware.run(made.images[0], **how)
    np.testing.assert_array_equal(run.scores, made.scores[0], str(made.architecture))
    return run


def cycles(firmware: Firmware, blocks) -> float:
    """With no wait states. A load after a load overlaps it, on the M4."""
    load, store, branch = TIMINGS[firmware.core]
    total = 0
    for (address, size), times in blocks.items():
        before = ""
        for line in firmware.instructions_in(address, size):
            name = line.split()[0]
            cost = 1 + len(re.findall(r"\w+", "".join(re.findall(r"\{.*\}", line))))
            if name.startswith(("ldrd", "strd")):
                cost = 3
            elif name.startswith("ldr"):
                cost = load - (before.startswith("ldr") and firmware.core != "m0")
            elif name.startswith("str"):
                cost = store
            elif re.match(r"(b(l|l?x|[a-z]{2})?|cbn?z)(\.|$)", name) and not name.startswith("bic"):
                cost += branch  # nearly all are loops, and taken
            total, before = total + times * cost, name
    return total


def spread(values, form="{:,.0f}") -> str:
    middle, low, high = map(form.format, (median(values), min(values), max(values)))
    return middle if low == high else f"{middle} ({low} to {high})"


def speed(networks, cores) -> None:
    rows = []
    for core in cores:
        rates, timings, counts, flashes = [], [], [], []
        for made in networks:
            firmware = Firmware(made.sources(), core, "-O2")
            flashes.append(estimates.flash(made.architecture, made.task, core) / firmware.flash - 1)
            if core != "lx106":
                run = checked(made, firmware, count=True)
                rates.append(run.instructions / made.architecture.macs(made.task))
                guess = estimates.instructions(made.architecture, made.task, core)
                counts.append(guess / run.instructions - 1)
                if core in TIMINGS:
                    timings.append(cycles(firmware, run.blocks) / run.instructions)
        parts = rates, rates[::2], rates[1::2], timings
        means = [f"{geometric_mean(part):.2f}" if part else "" for part in parts]
        errors = [spread(each, "{:+.1%}") if each else "" for each in (counts, flashes)]
        rows.append([core, *means, f"{max(rates):.2f}" if rates else "", *errors])
    print("Instructions a multiply-add at -O2, as geometric means, and the estimates' errors")
    header = ["core", "all", "grey", "colour", "cycles each", "worst", "instructions", "flash"]
    output.print_table(header, rows)


def sizes(title: str, networks, *, by_rows: bool) -> None:
    rows = []
    for core in "m4", "m0":
        for level in "-O2", "-Os":
            flashes, rams = [], []
            for made in networks:
                firmware = Firmware(made.sources(), core, level)
                plan = memory.plan(made.architecture, made.task)
                held = (memory.words(plan.window) + memory.WORD) * by_rows
                flashes.append(firmware.flash)
                rams.append(
                    firmware.buffers + held + checked(made, firmware, by_rows=by_rows).stack
                )
                assert rams[-1] <= plan.ram
            rows.append([core, level, spread(flashes), spread(rams)])
    print(f"\n{title}, fed {'row by row' if by_rows else 'a frame'}")
    output.print_table(["core", "build", "flash", "RAM with stack"], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seed", type=int, default=random.randrange(10**6))
    parser.add_argument("--networks", type=int, default=20)
    parser.add_argument("--cores", default="m4,m0", help=f"any of {', '.join(TARGETS)}")
    arguments = parser.parse_args()
    rng, count = random.Random(arguments.seed), arguments.networks
    print(f"Seed {arguments.seed}")

    def fresh(task: Task, params: int):
        return exported(sampled(rng, task, params), task)

    tasks = [(MNIST, COLOUR)[number % 2] for number in range(count)]
    mixed = [fresh(task, round(300 * (10_000 / 300) ** rng.random())) for task in tasks]
    speed(mixed, arguments.cores.split(","))
    for text in THOUSANDS:
        sizes(text, [exported(Architecture.parse(text), MNIST)], by_rows=False)
    small = [fresh(MNIST, 1000) for _ in range(count // 2 + 1)]
    sizes(f"{len(small)} networks of 1,000 parameters", small, by_rows=False)
    large = [fresh(CAMERA, 10_000) for _ in range(count // 2 + 1)]
    sizes(f"{len(large)} of 10,000 parameters for 96x96 colour", large, by_rows=True)


if __name__ == "__main__":
    main()
