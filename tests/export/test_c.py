"""The C form on microcontrollers, in an emulator: its scores, its memory and its estimates."""

import re
import subprocess
from dataclasses import replace

import emulator
import numpy as np
import pytest
import unicorn
from int8_cases import CORNERS, STRICT, WARNINGS, random_architecture
from random_networks import exported

from mnistsearch.datasets import Split
from mnistsearch.export import c_source, host
from searchspace import MNIST, Architecture, Task, estimates, memory, ram
from searchspace.boards import BOARDS

BUILDS = [("m4", "-O2"), ("m0", "-O2"), ("m4", "-O2"), ("m0", "-Os"), ("rv32ec", "-O2")]
CASES = [*(CORNERS[n] for n in (3, 5, 6, 7, 12, 16)), *map(random_architecture, range(24, 30))]


@pytest.fixture
def built(require):
    def build(sources, core, *flags):
        require(emulator.TARGETS[core][0] + "gcc")
        return emulator.Firmware(sources, core, "-std=c99", *WARNINGS, *flags)

    return build


@pytest.fixture(scope="module")
def thousand(best_shape):
    return exported(best_shape, MNIST)


@pytest.mark.parametrize("number", range(len(CASES)))
def test_a_core_gives_the_tflite_files_scores_within_the_estimates(built, number):
    (text, shape), (core, level) = CASES[number], BUILDS[number % len(BUILDS)]
    architecture, task = Architecture.parse(text), Task(shape, 4)
    made = exported(architecture, task)
    firmware, plan = built(made.sources(), core, level), memory.plan(architecture, task)
    whole = firmware.run(made.images[0], count=level == "-O2")
    rows = firmware.run(made.images[1], by_rows=True)
    np.testing.assert_array_equal([whole.scores, rows.scores], made.scores)
    assert firmware.buffers == plan.buffers
    assert 0 < max(whole.stack, rows.stack) <= memory.STACK
    assert firmware.flash <= estimates.flash(architecture, task, core)
    if level == "-O2":
        assert estimates.flash(architecture, task, core) <= 1.15 * firmware.flash
        guess = estimates.instructions(architecture, task, core)
        assert guess == pytest.approx(whole.instructions, rel=0.15)


@pytest.mark.parametrize("corner", [3, 6, 16])
def test_the_fast_build_is_sound_under_sanitizers(require, corner):
    require("gcc")
    made = exported(Architecture.parse(CORNERS[corner][0]), Task(CORNERS[corner][1], 4))
    scores = host.scores(made.sources(), "model", made.images, [*STRICT, "-DMODEL_FAST=1"])
    np.testing.assert_array_equal(scores, made.scores)


@pytest.mark.parametrize(
    ("core", "level", "flash", "stack", "rate"),
    [("m4", "-O2", 8192, 96, 3.6), ("m0", "-O2", 8192, 128, 7), ("m0", "-Os", 4096, 160, 25)],
)
def test_a_thousand_parameters_are_small_and_fast(built, thousand, core, level, flash, stack, rate):
    firmware = built(thousand.sources(), core, level)
    run = firmware.run(thousand.images[0], count=True)
    np.testing.assert_array_equal(run.scores, thousand.scores[0])
    assert firmware.flash <= flash and firmware.buffers <= 940 and run.stack <= stack
    assert run.instructions <= rate * thousand.architecture.macs(MNIST)


def test_an_image_may_be_abandoned_and_rows_past_its_end_are_ignored(built):
    made = exported(Architecture.parse(CORNERS[3][0]), Task(CORNERS[3][1], 4))
    firmware = built(made.sources(), "m0", "-Os")
    machine = firmware.machine()

    def feed(row):
        machine.mem_write(emulator.IMAGE_END - row.size, row.tobytes())
        return firmware.call(machine, "model_feed", emulator.ROWS, emulator.IMAGE_END - row.size)

    firmware.call(machine, "model_begin", emulator.ROWS)
    assert not any(map(feed, made.images[1][:5]))
    firmware.call(machine, "model_begin", emulator.ROWS)
    *before, scores, after = map(feed, [*made.images[0], made.images[1][0]])
    assert not any(before) and not after
    assert machine.mem_read(scores, 4) == made.scores[0].tobytes()


@pytest.mark.parametrize("level", ["-Os", "-O2"])
def test_for_the_esp8266_constants_stay_in_flash_and_are_read_as_words(built, level):
    made = exported(Architecture.parse(CORNERS[3][0]), Task(CORNERS[3][1], 4))
    # Only the class names are left where the ESP8266 would copy them into RAM.
    assert len(built(made.sources(), "lx106", level).sections["rodata"]) <= 4 * 12
    firmware = built(made.sources(), "m3", level, "-DESP8266")
    machine, flash, reads = firmware.machine(), firmware.sections["irom"], set()

    def note(_machine, _access, address, size, *_):
        reads.add((address % 4, size))

    machine.hook_add(unicorn.UC_HOOK_MEM_READ, note, begin=flash.start, end=flash.stop - 1)
    machine.mem_write(emulator.ROWS, made.images[0].tobytes())
    scores = firmware.call(machine, "model_scores", emulator.ROWS)
    assert machine.mem_read(scores, 4) == made.scores[0].tobytes()
    assert reads == {(0, 4)}


def test_the_self_test_of_a_large_image_is_small_and_notices_a_wrong_weight(built):
    made = exported(Architecture.parse("avgpool4 conv4:s2 flatten"), Task((96, 96, 3), 4))
    sources = made.sources()
    alone = built(sources, "m0", "-Os").flash
    sources |= c_source.example_file(made.tflite, Split(made.images, np.arange(2)), "model")
    sources["test.c"] = '#include "model_test.h"\nint test(void) { return model_self_test(); }\n'
    firmware = built(sources, "m0", "-Os")
    assert firmware.flash - alone < 700
    assert firmware.call(firmware.machine(), "test") == 0
    flipped = re.sub(r"(weights\[\].*\s+)(-?\d+)", r"\1(\2 < 0 ? 127 : -127)", sources["model.c"])
    firmware = built(sources | {"model.c": flipped}, "m0", "-Os")
    assert firmware.call(firmware.machine(), "test") > 0


def test_cpp_can_use_two_models_and_class_names_stay_text(require, thousand, digits, tmp_path):
    require("gcc", "g++")
    names = ('"); evil(); ("', "*/", "a\\", "??/", "line\nbreak", "猫7", "%s", "{{ x }}", "é1", "9")
    tflite, best_shape = thousand.tflite, thousand.architecture
    examples = Split(digits.validation.images[:50], digits.validation.labels[:50])
    files = {"one_data.h": c_source.render("model_data.h", "one", data=tflite)}
    for prefix in "one", "two":
        files |= c_source.model_files(tflite, best_shape, names, prefix)
        files |= c_source.example_file(tflite, examples, prefix)
    files["sketch.cpp"] = """
        #include <cstdio>
        #include "one_test.h"
        #include "two_test.h"
        #include "one_data.h"
        int main() {
            for (const char *name : one_class_names) std::printf("%s|", name);
            return one_self_test() + two_self_test() + (one_data[4] != 'T');
        }
    """
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    subprocess.run(["gcc", "-std=c99", *WARNINGS, "-c", "one.c"], cwd=tmp_path, check=True)
    build = ["g++", "-std=c++11", *WARNINGS, "-O1", "one.o", "two.c", "sketch.cpp", "-o", "sketch"]
    subprocess.run(build, cwd=tmp_path, check=True)
    assert subprocess.check_output([tmp_path / "sketch"]).decode() == "|".join(names) + "|"


def test_ram_never_falls_as_a_width_grows():
    for text, shape in map(random_architecture, range(200)):
        architecture, task = Architecture.parse(text), Task(shape, 4)
        for place, layer in enumerate(architecture.layers):
            if hasattr(layer, "width"):
                layers = list(architecture.layers)
                layers[place] = replace(layer, width=layer.width + 1)
                wider = replace(architecture, layers=tuple(layers))
                assert ram(wider, task) >= ram(architecture, task)


def test_rows_need_far_less_than_a_frame_and_other_families_have_no_estimates():
    camera = Task((96, 96, 3), 10)
    network = Architecture.parse("avgpool conv18:k5:s2 maxpool sep19 conv22 sep22:same gap dense81")
    assert ram(network, camera) < 4096
    recurrent, pico = Architecture.parse("lstm4"), BOARDS["pico"]
    assert ram(recurrent, MNIST) is None and estimates.flash(recurrent, MNIST) is None
    assert estimates.milliseconds(recurrent, MNIST, pico) is None
    on_arm = [estimates.flash(network, camera, b.core) for b in BOARDS.values() if b.core[0] == "m"]
    assert estimates.flash(network, camera) == max(on_arm)
    slower = estimates.milliseconds(network, camera, replace(pico, mhz=pico.mhz / 2))
    assert slower == pytest.approx(2 * estimates.milliseconds(network, camera, pico))
