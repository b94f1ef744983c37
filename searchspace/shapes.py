"""What flows between layers, and what a network is asked to do."""

from dataclasses import dataclass
from typing import NamedTuple


class SpaceError(ValueError):
    """An architecture, recipe or space that cannot be; the message names the way out."""


class Shape(NamedTuple):
    """One image's activations. A vector is 1 x 1 x n, and n tokens are 1 x n x width."""

    height: int
    width: int
    channels: int

    @property
    def size(self) -> int:
        return self.height * self.width * self.channels

    def __str__(self) -> str:
        return f"{self.height}x{self.width}x{self.channels}"


def vector(length: int) -> Shape:
    return Shape(1, 1, length)


@dataclass(frozen=True)
class Task:
    """Sort images of one shape into a number of classes."""

    shape: Shape
    classes: int

    def __post_init__(self) -> None:
        object.__setattr__(self, "shape", Shape(*self.shape))
        if min(self.shape) < 1 or self.classes < 2:
            raise SpaceError(
                f"cannot sort {self.shape} images into {self.classes} classes. "
                "Give images of at least one pixel, and at least two classes."
            )


MNIST = Task(Shape(28, 28, 1), 10)
