"""Architectures as plain data: layers, cost, notation, and sampling under a budget."""

from searchspace.architecture import FAMILIES, Architecture, Step
from searchspace.costs import COSTS
from searchspace.memory import ram
from searchspace.notation import way_out
from searchspace.recipe import Recipe
from searchspace.shapes import MNIST, Shape, SpaceError, Task
from searchspace.space import Space

__all__ = [
    "COSTS",
    "FAMILIES",
    "MNIST",
    "Architecture",
    "Recipe",
    "Shape",
    "Space",
    "SpaceError",
    "Step",
    "Task",
    "ram",
    "way_out",
]
