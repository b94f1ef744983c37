"""Building the C form for a microcontroller's core, and running it in the Unicorn emulator.

It needs Debian's gcc-arm-none-eabi, and for RISC-V gcc-riscv64-unknown-elf.
"""

import bisect
import re
import subprocess
import tempfile
from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np
import unicorn
from unicorn import arm_const, riscv_const

ARM, RISCV = "arm-none-eabi-", "riscv64-unknown-elf-"
#: For each core: its tools, and the compiler's flags. The LX106 is built, but cannot be run.
TARGETS = {
    "m0": (ARM, "-mcpu=cortex-m0 -mthumb"),
    "m3": (ARM, "-mcpu=cortex-m3 -mthumb"),
    "m4": (ARM, "-mcpu=cortex-m4 -mthumb"),
    "m7": (ARM, "-mcpu=cortex-m7 -mthumb"),
    "m33": (ARM, "-mcpu=cortex-m33 -mthumb"),
    "rv32imc": (RISCV, "-march=rv32imc -mabi=ilp32 -ffreestanding"),
    "rv32ec": (RISCV, "-march=rv32ec -mabi=ilp32e -ffreestanding"),
    "lx106": ("xtensa-lx106-elf-", "-DESP8266 -mlongcalls -mtext-section-literals -ffreestanding"),
}
ARM_MODELS = {"m0": "M0", "m3": "M3", "m4": "M4", "m7": "M7", "m33": "M33"}

#: Where things lie. The image ends at the end of its page, so that reading past it faults.
FLASH, RAM, STACK_TOP, IMAGE_END, SIZE = 0x1000, 0x2000_0000, 0x3000_1000, 0x4100_0000, 2**24
ROWS, RETURN = 0x5000_0000, 0x800
PAINT = b"\xa5\x5a\xc3\x3c"
LAYOUT = f"""
SECTIONS {{
    .text {FLASH} : {{ *(.literal* .text*) }}
    .irom : {{ *(.irom*) }}
    .rodata : {{ *(.rodata* .srodata*) }}
    .bss {RAM} (NOLOAD) : {{ *(.data* .sdata* .sbss* .bss* COMMON) }}
    /DISCARD/ : {{ *(.ARM.exidx* .eh_frame*) }}
}}
"""


class Run(NamedTuple):
    scores: np.ndarray
    #: Bytes of stack, and instructions if they were counted.
    stack: int
    instructions: int
    #: How often each block of instructions ran, by its address and size.
    blocks: Counter


class Firmware:
    """model.c linked alone, with the libgcc helpers that it needs and no C library."""

    def __init__(self, sources: Mapping[str, str], core: str, *flags: str) -> None:
        self.core, (tools, machine) = core, TARGETS[core]
        self.classes = int(re.findall(r"_CLASSES (\d+)", sources["model.h"])[0])
        with tempfile.TemporaryDirectory() as folder:

            def call(tool: str, *words: str) -> str:
                return subprocess.check_output([tools + tool, *words], cwd=folder, text=True)

            for name, text in {**sources, "board.ld": LAYOUT}.items():
                Path(folder, name).write_text(text)
            files = [name for name in sources if name.endswith(".c")]
            link = ["-nostdlib", "-lgcc", "-Tboard.ld", "-Wl,--entry=model_predict", "-o", "elf"]
            call("gcc", *machine.split(), *flags, *files, *link)
            call("objcopy", "-O", "binary", "elf", "image")
            self.image = Path(folder, "image").read_bytes()
            table = re.findall(r"(?m)^\.(\w+) +(\d+) +(\d+)$", call("size", "-A", "elf"))
            self.sections = {name: range(int(at), int(at) + int(n)) for name, n, at in table}
            symbols = re.findall(r"(?m)^(\w+) (\w+) [Tt] (\w+)", call("nm", "-S", "elf"))
            self.functions = {
                name: range(int(at, 16), int(at, 16) + int(n, 16)) for at, n, name in symbols
            }
            self.listing = call("objdump", "-d", "--no-show-raw-insn", "elf")
        lines = re.findall(r"(?m)^ +(\w+):\t(.*)$", self.listing)
        self._addresses = [int(address, 16) for address, _ in lines]
        self._lines = [line for _, line in lines]
        self.flash, self.buffers = len(self.image), len(self.sections["bss"])

    def instructions_in(self, address: int, size: int) -> list[str]:
        start, end = (bisect.bisect_left(self._addresses, at) for at in (address, address + size))
        return self._lines[start:end]

    def counted(self, blocks: Counter, within: range = range(SIZE)) -> int:
        """How many instructions these blocks ran."""
        ran = (
            times * len(self.instructions_in(*b)) for b, times in blocks.items() if b[0] in within
        )
        return sum(ran)

    def run(self, image: np.ndarray, *, by_rows: bool = False, count: bool = False) -> Run:
        """Score one image, as a frame or row by row."""
        machine, blocks = self.machine(), Counter()
        if count:

            def note(_machine, address, size, _data):
                blocks[address, size] += 1

            machine.hook_add(unicorn.UC_HOOK_BLOCK, note)
        if by_rows:
            self.call(machine, "model_begin", ROWS)
        for part in image if by_rows else [image]:
            machine.mem_write(IMAGE_END - part.size, part.tobytes())
            function = ("model_feed", ROWS) if by_rows else ("model_scores",)
            address = self.call(machine, *function, IMAGE_END - part.size)
        scores = np.frombuffer(machine.mem_read(address, self.classes), np.int8)
        return Run(scores, self.stack_used(machine), self.counted(blocks), blocks)

    def machine(self) -> unicorn.Uc:
        if self.core in ARM_MODELS:
            machine = unicorn.Uc(unicorn.UC_ARCH_ARM, unicorn.UC_MODE_THUMB)
            model = getattr(arm_const, f"UC_CPU_ARM_CORTEX_{ARM_MODELS[self.core]}")
            machine.ctl_set_cpu_model(model)
        else:
            machine = unicorn.Uc(unicorn.UC_ARCH_RISCV, unicorn.UC_MODE_RISCV32)
        machine.mem_map(0, SIZE, unicorn.UC_PROT_READ | unicorn.UC_PROT_EXEC)
        for start in RAM, STACK_TOP - SIZE, IMAGE_END - SIZE, ROWS:
            machine.mem_map(start, SIZE, unicorn.UC_PROT_READ | unicorn.UC_PROT_WRITE)
        machine.mem_write(FLASH, self.image)
        machine.mem_write(STACK_TOP - 1024 * len(PAINT), PAINT * 1024)
        return machine

    def call(self, machine: unicorn.Uc, function: str, *arguments: int) -> int:
        thumb = self.core in ARM_MODELS
        names = ("SP", "LR", "R0", "R1") if thumb else ("SP", "RA", "A0", "A1")
        module, prefix = (arm_const, "UC_ARM_REG_") if thumb else (riscv_const, "UC_RISCV_REG_")
        registers = [getattr(module, prefix + name) for name in names]
        for register, value in zip(
            registers, (STACK_TOP, RETURN + thumb, *arguments), strict=False
        ):
            machine.reg_write(register, value)
        machine.emu_start(self.functions[function].start | thumb, RETURN)
        return machine.reg_read(registers[2])

    def stack_used(self, machine: unicorn.Uc) -> int:
        stack = np.frombuffer(machine.mem_read(STACK_TOP - 1024 * len(PAINT), 4096), "S4")
        return len(PAINT) * (len(stack) - int(np.argmax(stack != PAINT)))
