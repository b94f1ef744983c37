"""C source that prepares a camera's frames as `datasets.prepare_image` prepares a picture."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

from mnistsearch.datasets import framing
from mnistsearch.datasets.preparation import FAR, NEAR
from mnistsearch.export.c_text import render

MAX_SIDE = 8192
#: Framing sees the whole frame, then up to three windows, and the whole again if they were empty.
FRAMING_PASSES = 5
#: Bytes of RAM for the camera's counters and stack, which a test holds against a Cortex-M0 build.
STACK = 512
#: The types that a sensor's readings may have, and their sizes.
READINGS = {"UINT8": 1, "INT8": 1, "UINT16": 2, "INT16": 2, "FLOAT": 4}


class Format(NamedTuple):
    #: Of a pixel: its size in the frame, and how many values it is resized as.
    bytes: int
    planes: int
    note: str


def formats(preparation: Mapping[str, Any]) -> dict[str, Format]:
    """The frames that a model takes. Those of finished pictures come first."""
    channels, black = preparation["channels"], preparation.get("encoding", {}).get("black", [])
    if channels in (1, 3):
        found = {
            "RGB565": Format(2, 3, "the low byte first, as a uint16_t lies on most cores"),
            "RGB565_SWAPPED": Format(2, 3, "the high byte first, as most cameras send it"),
            "RGB888": Format(3, 3, "red, green, blue"),
            "GREY": Format(1, 1, "a byte for each pixel"),
            "YUV422": Format(2, channels, "Y U Y V, from 0 to 255 as in JPEG"),
            "YUV422_SWAPPED": Format(2, channels, "U Y V Y"),
        }
    else:
        found = {"BYTES": Format(channels, channels, f"{channels} for each pixel, from 0 to 255")}
    if black:
        planes = max(channels, len(black))
        note = f"readings on the stored scale, {planes} for each pixel"
        found |= {name: Format(size * planes, planes, note) for name, size in READINGS.items()}
    return found


def files(preparation: Mapping[str, Any], prefix: str, *, runs: bool) -> dict[str, str]:
    """If it `runs` the C form, it gives the answer as well as the prepared image."""
    values = _values(preparation) | {"runs": runs}
    return {
        f"{prefix}_camera.{end}": render(f"model_camera.{end}", prefix, **values) for end in "ch"
    }


def figures(preparation: Mapping[str, Any]) -> dict[str, int]:
    """The RAM that it adds to the model's, and the most `passes` that it makes over a frame."""
    values = _values(preparation)
    line, pixels = values["width"] * values["planes"], values["height"] * values["width"]
    buffers = line + max(8 * line, pixels if values["frame"] else 0)
    buffers += 2 * values["border"] * (values["background"] is not None)
    buffers += pixels * values["channels"] * bool(values["frame"])
    stack = STACK + 16 * values["planes"]
    return {"ram_bytes": buffers + stack, "passes": values["passes"]}


def _values(preparation: Mapping[str, Any]) -> dict[str, Any]:
    height, width, frame = preparation["height"], preparation["width"], preparation.get("frame")
    known = formats(preparation)
    # A pixel's weights add up to about twice the old side squared over the new, within 24 bits.
    side = min(height, width) * (frame["extent"] if frame else 1)
    return {
        "frame": None,
        "encoding": {},
        **preparation,
        "formats": known,
        "planes": max(each.planes for each in known.values()),
        "max_side": min(MAX_SIDE, math.isqrt(int(side * 2**22))),
        "passes": FRAMING_PASSES if frame else 1 if preparation["background"] is None else 2,
        "border": height * width - max(height - 2, 0) * max(width - 2, 0),
        "near": NEAR,
        "far": FAR,
        "visible": framing.VISIBLE,
        "plain": framing.PLAIN,
        "thin": framing.THIN,
    }
