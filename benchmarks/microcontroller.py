"""What a study's front is worth on a microcontroller.

For each front model, int8 accuracy against float. For the best, the C form's flash and RAM on a
Cortex-M0, and whether it gives the host's answers there, on QEMU's BBC micro:bit.

    python benchmarks/microcontroller.py [NAME] [--storage URL]

It needs Debian's gcc-arm-none-eabi and qemu-system-arm.
"""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

import numpy as np

from mnistsearch import Store, export_model
from mnistsearch.cli import output
from mnistsearch.export import host

GCC = ["arm-none-eabi-gcc", "-Os", "-mcpu=cortex-m0", "-mthumb", "-nostdlib"]
QEMU = ["qemu-system-arm", "-M", "microbit", "-display", "none", "-semihosting", "-kernel"]

LAYOUT = """
MEMORY { flash : ORIGIN = 0, LENGTH = 256K   ram : ORIGIN = 0x20000000, LENGTH = 16K }
SECTIONS {
    .text : { LONG(0x20004000) LONG(start | 1) *(.text*) *(.rodata*) } > flash
    .bss : { *(.bss*) *(COMMON) } > ram
}
"""

# Scores each image, and finds the stack's depth from how much of a painted area changes.
FIRMWARE = """
#include "model.h"

static const uint8_t images[][MODEL_IMAGE_BYTES] = {
#include "images.inc"
};

static void host_call(int request, const void *argument)
{
    register int r0 __asm__("r0") = request;
    register const void *r1 __asm__("r1") = argument;
    __asm__ volatile("bkpt 0xab" : "+r"(r0) : "r"(r1) : "memory");
}

static void print(int number)
{
    char text[6];
    for (int i = 0; i < 4; i++) text[i] = "0123456789abcdef"[number >> (12 - 4 * i) & 15];
    text[4] = ' ';
    text[5] = 0;
    host_call(4, text);
}

void start(void)
{
    volatile uint32_t *top;
    __asm__ volatile("mov %0, sp" : "=r"(top));
    for (unsigned i = 0; i < sizeof images / sizeof *images; i++) {
        int depth = 512;
        for (int word = 1; word <= depth; word++) top[-word] = 0xdeadbeef;
        const int answer = model_predict(images[i]);
        while (top[-depth] == 0xdeadbeef) depth--;
        print(4 * depth);
        print(answer);
        const int8_t *scores = model_scores(images[i]);
        for (int c = 0; c < MODEL_CLASSES; c++) print(scores[c]);
    }
    host_call(0x18, (void *)0x20026);
}
"""


class OnBoard(NamedTuple):
    flash: int
    buffers: int
    stack: int
    answers: np.ndarray
    scores: np.ndarray


def on_board(folder: Path, images: np.ndarray) -> OnBoard:
    """Build the folder's model.c for a Cortex-M0, and run it on the images under QEMU."""

    def call(*command: str) -> subprocess.CompletedProcess[str]:
        return subprocess.run(
            command, cwd=folder, capture_output=True, text=True, check=True, timeout=600
        )

    # Linked alone, the model is measured with the libgcc helpers that it needs and nothing else.
    call(*GCC, "model.c", "-lgcc", "-Wl,--entry=model_predict", "-o", "alone.elf")
    text, data, bss = map(int, call("arm-none-eabi-size", "alone.elf").stdout.split()[6:9])
    rows = ("{" + ",".join(map(str, image.ravel())) + "}," for image in images)
    (folder / "images.inc").write_text("\n".join(rows))
    (folder / "firmware.c").write_text(FIRMWARE)
    (folder / "board.ld").write_text(LAYOUT)
    call(*GCC, "firmware.c", "model.c", "-lgcc", "-T", "board.ld", "-o", "firmware.elf")
    words = [int(word, 16) for word in call(*QEMU, "firmware.elf").stderr.split()]
    printed = np.reshape(words, (len(images), -1))
    stack = int(printed[:, 0].max())
    return OnBoard(text + data, data + bss, stack, printed[:, 1], printed[:, 2:].astype(np.int8))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("name", nargs="?", help="the study; the newest by default")
    parser.add_argument("--storage")
    parser.add_argument("--min-params", type=int, default=400, help="skip smaller front models")
    parser.add_argument("--images", type=int, default=200, help="how many to run under QEMU")
    arguments = parser.parse_args()
    study = Store(arguments.storage, create=False).study(arguments.name)
    keys = ["float_val", "untuned_val", "val", "device_val", "float_test", "test"]
    rows, costs = [], []
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for trial in study.front():
            if trial.params >= arguments.min_params:
                made = export_model(study, "tflite", folder, trial=trial.number, force=True)
                accuracies = [made.get(f"{key}_accuracy") for key in keys]
                costs.append(accuracies[0] - min(filter(None, accuracies[2:4])))
                tuned = "yes" if made["fine_tuned"] else "no"
                percents = map(output.percent, accuracies)
                rows.append(
                    [trial.number, trial.params, *percents, f"{100 * costs[-1]:.2f}", tuned]
                )
        header = ["float", "untuned", "int8", "on device", "float test", "int8 test", "cost"]
        output.print_table(["trial", "params", *header, "fine-tuned"], rows)

        best = export_model(study, "c", folder, force=True)
        images = study.dataset().validation.images[: arguments.images]
        sources = {file: (folder / file).read_text() for file in best["files"]}
        expected = host.scores(sources, "model", images, ["cc", "-O2"])
        board = on_board(folder, images)
    same = (board.scores == expected).all(axis=1) & (board.answers == expected.argmax(axis=1))
    print()
    output.print_fields(
        {
            "worst cost of int8": f"{100 * max(costs):.2f} points" if costs else None,
            "best model": f"{best['architecture']} ({best['params']:,} parameters)",
            "C form": f"{best['val_accuracy']:.2%} validation, {best['test_accuracy']:.2%} test",
            "flash": f"{board.flash:,} bytes",
            "RAM": f"{board.buffers + board.stack:,} bytes, {board.stack} of them stack "
            f"(the front says {best['ram_bytes']:,})",
            "the host's scores": f"on {same.sum()} of {len(images)} images",
        }
    )
    return 0 if same.all() else 1


if __name__ == "__main__":
    sys.exit(main())
