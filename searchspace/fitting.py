"""Scale a sketch's widths until the network just fits."""

import bisect
from collections.abc import Callable
from dataclasses import dataclass, field, replace

from searchspace.architecture import Architecture
from searchspace.layers import Layer

MAX_WIDTH = 4096


@dataclass
class Sketch:
    """An architecture whose widths are known only relative to each other."""

    activation: str = "relu"
    norm: str = "before"
    layers: list[Layer] = field(default_factory=list)
    #: By a layer's place, which width it takes. Layers that must be equally wide take the same.
    slots: dict[int, int] = field(default_factory=dict)
    shares: list[float] = field(default_factory=list)

    def add(self, layer: Layer, share: float | None = None, *, tied: bool = False) -> None:
        """Append a layer, with its relative width or `tied` to the last width."""
        if share is not None:
            if not tied:
                self.shares.append(share)
            self.slots[len(self.layers)] = len(self.shares) - 1
        self.layers.append(layer)

    def built(self, widths: list[int]) -> Architecture:
        layers = list(self.layers)
        for place, slot in self.slots.items():
            layers[place] = replace(layers[place], width=widths[slot])  # type: ignore[call-arg]
        return Architecture(tuple(layers), self.activation, self.norm)

    def narrowest(self, width: int) -> Architecture:
        return self.built([width] * len(self.shares))

    def fitted(self, fits: Callable[[Architecture], bool], floor: int) -> Architecture:
        """The widest network in these proportions that `fits`, as the one of width `floor` must."""
        top = max(self.shares, default=1)

        def scaled(widest: int) -> list[int]:
            return [max(floor, int(widest * share / top)) for share in self.shares]

        sizes = range(floor, MAX_WIDTH + 1)
        too_wide = bisect.bisect(sizes, False, key=lambda size: not fits(self.built(scaled(size))))
        widths = scaled(sizes[too_wide - 1])
        # Spend what is left a channel at a time, on the widths furthest below their share.
        order = sorted(range(len(widths)), key=lambda slot: widths[slot] / self.shares[slot])
        for slot in order * 2:
            wider = [width + (index == slot) for index, width in enumerate(widths)]
            if fits(self.built(wider)):
                widths = wider
        return self.built(widths)
