"""Which of a network's widths can be changed alone, as pruning and width masks need to know."""

import functools
from collections.abc import Sequence
from dataclasses import replace

from searchspace.architecture import Architecture
from searchspace.layers import Conv, Dense, Separable


class Channels:
    """The groups of channels of a convolutional network or an MLP; other families have none.

    A group is the output of a layer that has a width, or of several that must be equally wide
    because they feed one shared depthwise kernel.
    """

    def __init__(self, architecture: Architecture) -> None:
        self.architecture = architecture
        makers: list[int | None] = [None]
        lender = None
        for index, layer in enumerate(architecture.layers):
            if isinstance(layer, Separable) and layer.shared and (tied := makers[-1]) is not None:
                makers = [lender if maker == tied else maker for maker in makers]
            if isinstance(layer, Separable):
                lender = makers[-1]
            has_width = isinstance(layer, Conv | Separable | Dense)
            makers.append(index if has_width else makers[-1])
        if architecture.family not in ("conv", "mlp"):
            makers = [None] * len(makers)
        firsts = sorted({maker for maker in makers if maker is not None})
        #: The group that enters each layer, the classifier included; None where the width is fixed.
        self.inputs = [None if maker is None else firsts.index(maker) for maker in makers]
        self.outputs = [*self.inputs[1:], None]
        self.widths: list[int] = [architecture.layers[i].width for i in firsts]  # type: ignore[attr-defined]

    def resized(self, widths: Sequence[int]) -> Architecture:
        """The same layers with these widths, one for each group."""
        layers = [
            replace(layer, width=int(widths[group]))
            if group is not None and isinstance(layer, Conv | Separable | Dense)
            else layer
            for layer, group in zip(self.architecture.layers, self.outputs, strict=False)
        ]
        return replace(self.architecture, layers=tuple(layers))

    @functools.cached_property
    def narrowest(self) -> Architecture:
        """Networks that differ only in their widths have this in common."""
        return self.resized([1] * len(self.widths))


channels_of = functools.lru_cache(maxsize=1024)(Channels)


def widest(architectures: Sequence[Architecture]) -> Architecture:
    """The narrowest network that holds each of these, which differ only in their widths."""
    widths = zip(*(channels_of(each).widths for each in architectures), strict=True)
    return channels_of(architectures[0]).resized(list(map(max, widths)))
