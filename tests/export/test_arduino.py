"""The Arduino library, with a stand-in for the few calls that its sketches make of a core."""

import re
import subprocess
from dataclasses import replace

import pytest
from emulator import LAYOUT, TARGETS

from mnistsearch.datasets import Split
from mnistsearch.export import folder
from mnistsearch.export.forms import Form
from mnistsearch.export.options import Options

# The macros are those of Arduino.h that a header's names could fall foul of.
CORE = """
#include <stddef.h>
#include <stdint.h>
#if HOST
#include <stdio.h>
#else
static void printf(const char *, ...) {}
#endif
struct {
    void begin(long) {}
    void print(const char *text) { printf("%s", text); }
    void print(long number) { printf("%ld", number); }
    void println(const char *text) { printf("%s\\n", text); }
} Serial;
static unsigned long micros() { static unsigned long now; return now += 5; }
static void delay(unsigned long) {}
void setup(), loop();
int main() { setup(); loop(); return 0; }
"""
MACROS = "min max abs round sq bit word byte constrain HIGH LOW INPUT OUTPUT DEFAULT PI B0 B1 F"
FLAGS = ["-Os", "-Wall", "-Wextra", "-Werror", "-ffunction-sections", "-fdata-sections", "-Isrc"]


@pytest.fixture(scope="module")
def library(trained, best_shape, digits, tmp_path_factory):
    few = {name: Split(x.images[:200], x.labels[:200]) for name, x in digits.splits.items()}
    options = Options("arduino", "digits", fine_tune=False)
    files, figures = Form(trained.model, best_shape, replace(digits, **few), options).finish()
    out = tmp_path_factory.mktemp("arduino")
    folder.write(out, files, options.description, figures, force=False)
    written = {str(path.relative_to(out)) for path in out.rglob("*") if path.is_file()}
    assert written == set(options.names)
    (out / "Arduino.h").write_text(CORE + "".join(f"#define {x} @\n" for x in MACROS.split()))
    (out / "board.ld").write_text(LAYOUT)
    return out


def build(library, tools, flags, link=()):
    def call(tool, *words):
        return subprocess.check_output([tools + tool, *words], cwd=library, text=True)

    sources, sketches = ["digits", "digits_camera"], ["Classify", "Camera"]
    call("gcc", *FLAGS, *flags, "-c", *(f"src/{name}.c" for name in sources))
    for name in sketches:
        sketch = "-include", "Arduino.h", "-x", "c++", f"examples/{name}/{name}.ino", "-x", "none"
        objects = [f"{name}.o" for name in sources]
        options = "-std=gnu++11", "-fno-exceptions", "-Wl,--gc-sections"
        call("gcc", *FLAGS, *flags, *options, *sketch, *objects, *link, "-o", name)
    return call("size", "-A", sketches[0])


def test_the_sketches_print_the_self_test_the_class_and_the_time(library, require):
    require("g++")
    build(library, "", ["-DHOST", "-O0"])
    printed = subprocess.check_output([library / "Classify"], text=True)
    assert re.fullmatch(r"self-test passed\nclass zero, \d+%.* in 140 microseconds\n", printed)
    printed = subprocess.check_output([library / "Camera"], text=True)
    assert re.fullmatch(r"class zero.* in 5 microseconds\n", printed)
    assert "name=digits\n" in (library / "library.properties").read_text()
    model = library / "src/digits.c"
    assert folder.description_of(model, model.read_bytes())["form"] == "arduino"


@pytest.mark.parametrize("core", ["m0", "rv32imc", "lx106"])
def test_it_links_for_a_core_with_no_c_library(library, require, core):
    tools, machine = TARGETS[core]
    require(f"{tools}g++")
    link = "-nostdlib", "-lgcc", "-Tboard.ld", "-Wl,--entry=main"
    if core == "lx106":  # whose ROM divides
        link += tuple(f"-Wl,--defsym=__{name}si3=main" for name in ("div", "udiv", "mod", "umod"))
    table = build(library, tools, machine.split(), link)
    sizes = {name: int(size) for name, size in re.findall(r"(?m)^\.(\w+) +(\d+)", table)}
    if core == "lx106":  # whose .rodata is RAM
        assert sizes["irom"] > 994 > 2 * sizes.get("rodata", 0)
