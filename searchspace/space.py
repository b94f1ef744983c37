"""The limits within which architectures are sampled."""

from dataclasses import dataclass

from searchspace.architecture import FAMILIES
from searchspace.shapes import Task


@dataclass(frozen=True)
class Space:
    budget: int
    families: tuple[str, ...] = FAMILIES[:1]
    #: Sampled sizes start here. None stands for the smallest network that exists.
    min_params: int | None = None
    max_macs: int | None = None
    max_ram: int | None = None

    def check(self, task: Task) -> None:
        """Raise SpaceError, naming the smallest limits that work, if a family has no network."""
