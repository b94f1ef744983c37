"""The C form's sources as an Arduino library, with two sketches."""

from collections.abc import Mapping

from mnistsearch.export.c_text import render
from mnistsearch.export.options import LIBRARY
from searchspace import Architecture, Task


def library(
    sources: Mapping[str, bytes], prefix: str, architecture: Architecture, task: Task
) -> dict[str, bytes]:
    own_format = {1: "GREY", 3: "RGB888"}.get(task.shape.channels, "BYTES")
    values = {"architecture": architecture, "task": task, "format": own_format}
    fast = render("arduino/fast.c", prefix).encode()
    sources = {**sources, f"{prefix}.c": fast + sources[f"{prefix}.c"]}
    return {
        **{
            path: render(f"arduino/{path.rpartition('/')[2]}", prefix, **values).encode()
            for path in LIBRARY
        },
        **{f"src/{name}": data for name, data in sources.items()},
    }
