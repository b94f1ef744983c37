"""The RAM that a network's C form needs."""

from searchspace.architecture import Architecture
from searchspace.shapes import Task


def ram(architecture: Architecture, task: Task) -> int | None:
    """Bytes of RAM, or None for a family that has no C form."""
    if architecture.family not in ("conv", "mlp"):
        return None
    sizes = [0] + [(pool or step).output.size for step, pool in architecture.blocks(task)]
    return max(a + b for a, b in zip(sizes, sizes[1:], strict=False))
