"""Microcontroller boards: a core, a clock and two sizes of memory."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from searchspace.checks import shown
from searchspace.notation import way_out
from searchspace.shapes import SpaceError

KB = 1024
MAX_BYTES, MAX_MHZ = KB**4, 100_000


class Core(NamedTuple):
    title: str
    #: The cores whose builds stand in for this one's, for its instructions and for its flash.
    measured_as: str
    sized_as: str
    #: Clock cycles for each instruction of that build, with no flash wait states.
    cycles: float


CORES = {
    "m0": Core("Cortex-M0 or M0+", "m0", "m0", 1.35),
    "m3": Core("Cortex-M3", "m3", "m3", 1.6),
    "m4": Core("Cortex-M4", "m4", "m4", 1.37),
    "m7": Core("Cortex-M7", "m4", "m4", 0.9),
    "m33": Core("Cortex-M33", "m4", "m4", 1.3),
    "rv32imc": Core("RISC-V with a multiplier", "rv32imc", "rv32imc", 1.3),
    "rv32ec": Core("RISC-V without a multiplier", "rv32ec", "rv32ec", 1.5),
    "lx106": Core("Xtensa LX106", "m0", "lx106", 2.0),
    "lx6": Core("Xtensa LX6 or LX7", "rv32imc", "lx106", 1.4),
}


@dataclass(frozen=True)
class Board:
    name: str
    core: str
    mhz: float
    #: Bytes on the chip. The rest of the firmware needs its share of both.
    flash: int
    ram: int

    def __post_init__(self) -> None:
        if self.core not in CORES:
            raise SpaceError(f"there is no core {shown(self.core)}. {way_out(self.core, CORES)}")
        if not 0 < self.mhz <= MAX_MHZ:
            raise SpaceError(f"a clock cannot be {self.mhz:g} MHz. Give megahertz, as in mhz=80.")
        if not re.fullmatch(r"[\w.+-]{1,40}", self.name):
            raise SpaceError(
                f"a board cannot be named {shown(self.name)}. "
                "Use up to 40 letters, digits, dots and hyphens."
            )

    def __str__(self) -> str:
        """What `parse_board` reads back."""
        if BOARDS.get(self.name) == self:
            return self.name
        return (
            f"name={self.name},core={self.core},mhz={self.mhz!r}".removesuffix(".0")
            + f",flash={format_bytes(self.flash)},ram={format_bytes(self.ram)}"
        )


BOARDS = {
    board.name: board
    for board in (
        Board("ch32v003", "rv32ec", 48, 16 * KB, 2 * KB),
        Board("esp32", "lx6", 240, 4096 * KB, 320 * KB),
        Board("esp32c3", "rv32imc", 160, 4096 * KB, 400 * KB),
        Board("esp32s3", "lx6", 240, 8192 * KB, 512 * KB),
        Board("esp8266", "lx106", 80, 1024 * KB, 80 * KB),
        Board("microbit", "m0", 16, 256 * KB, 16 * KB),
        Board("nano33ble", "m4", 64, 1024 * KB, 256 * KB),
        Board("pico", "m0", 125, 2048 * KB, 264 * KB),
        Board("pico2", "m33", 150, 4096 * KB, 520 * KB),
        Board("samd21", "m0", 48, 256 * KB, 32 * KB),
        Board("stm32f0", "m0", 48, 16 * KB, 4 * KB),
        Board("stm32f1", "m3", 72, 64 * KB, 20 * KB),
        Board("stm32f4", "m4", 168, 1024 * KB, 128 * KB),
        Board("teensy4", "m7", 600, 2048 * KB, 1024 * KB),
    )
}
_KEYS = ("name", "core", "mhz", "flash", "ram")
_EXAMPLE = "core=m4,mhz=80,flash=256kB,ram=64kB"


def parse_board(value: Board | str | Mapping[str, Any]) -> Board:
    """A known name, or a description as a mapping or as `core=m4,mhz=80,flash=256kB,ram=64kB`.

    A description that names a known board need give only what differs: `esp8266,mhz=160`.
    """
    if isinstance(value, Board):
        return value
    if isinstance(value, str):
        value = _pairs(value)
    if not isinstance(value, Mapping):
        raise SpaceError(f"a board cannot be {shown(value)}. Give a name, or {_EXAMPLE}.")
    for key in value:
        if key not in _KEYS:
            raise SpaceError(f"a board has no {shown(key)}. {way_out(str(key), _KEYS)}")
    name = str(value.get("name", "custom")).strip()
    known = BOARDS.get(name.lower())
    if not known and set(value) == {"name"}:
        raise SpaceError(
            f"there is no board {shown(name)}. {way_out(name.lower(), BOARDS)} "
            f"Describe your own as {_EXAMPLE}."
        )
    values = {**(vars(known) if known else {}), **value}
    if missing := [key for key in _KEYS[1:] if key not in values]:
        raise SpaceError(f"the board lacks its {', '.join(missing)}. Describe it as {_EXAMPLE}.")
    try:
        mhz = float(str(values["mhz"]))
    except ValueError:
        raise SpaceError(
            f"a clock cannot be {shown(values['mhz'])}. Give megahertz, as in mhz=80."
        ) from None
    core = re.sub(r"^cortex-?|(?<=m0)(\+|plus)$|(?<=m4)f$", "", str(values["core"]).strip().lower())
    flash, ram = parse_bytes(values["flash"]), parse_bytes(values["ram"])
    return Board(known.name if known else name, core, mhz, flash, ram)


def parse_bytes(value: int | str) -> int:
    """A size such as `5120`, `5kB`, `5KiB` or `1.5MB`. A kB is 1,024 bytes."""
    text = value if isinstance(value, str) else shown(value)
    number = r"\d{1,3}(?:,\d{3}){1,4}|\d[\d_]{0,16}(?:\.\d{1,9})?"
    if match := re.fullmatch(rf"\s*({number})\s*(?:([kmg])(?:i?b)?|b|bytes)?\s*", text.lower()):
        size = float(re.sub("[,_]", "", match[1])) * KB ** " kmg".index(match[2] or " ")
        if 1 <= size <= MAX_BYTES and (match[2] or size.is_integer()):
            return int(size)
    raise SpaceError(f"{shown(value)} is not a size. Give bytes, as in 5120, 5kB or 2MB.")


def format_bytes(size: int) -> str:
    """The shortest exact text for `parse_bytes`."""
    for unit, scale in ("MB", KB**2), ("kB", KB):
        if size % scale == 0:
            return f"{size // scale}{unit}"
    return str(size)


def _pairs(text: str) -> dict[str, str]:
    pairs: dict[str, str] = {}
    for part in re.split(r",(?!\d{3}\b)", text):
        key, equals, value = part.rpartition("=")
        key = key.strip().lower() if equals else "name"
        if key in pairs:
            raise SpaceError(f"{shown(text)} gives the {key} twice. Write it as {_EXAMPLE}.")
        pairs[key] = value
    return pairs
