"""A network as a mask over a wider one, its frame. Networks of one frame share a compiled loop."""

import bisect
from collections.abc import Mapping

import numpy as np

from mnistsearch.training.weights import Layout
from searchspace import Architecture
from searchspace.channels import channels_of
from searchspace.layers import Depthwise

Values = Mapping[str, np.ndarray]


class Mask:
    """Which channels of the frame are in use. It starts with the first ones of each group."""

    def __init__(self, layout: Layout, architecture: Architecture) -> None:
        self.layout, self._channels = layout, channels_of(layout.architecture)
        sizes = zip(self._channels.widths, channels_of(architecture).widths, strict=True)
        self.used = [np.arange(wide) < own for wide, own in sizes]
        #: For each block, the groups of channels that enter and leave it.
        self._groups, place = {}, 0
        for index, (_, pool) in enumerate(layout.blocks):
            ends = self._channels.inputs[place], self._channels.outputs[place]
            self._groups[f"block{index}"], place = ends, place + 1 + bool(pool)
        self._depthwise_blocks = {
            f"block{index}"
            for index, (step, _) in enumerate(layout.blocks)
            if isinstance(step.layer, Depthwise)
        }

    @property
    def architecture(self) -> Architecture:
        return self._channels.resized([int(used.sum()) for used in self.used])

    def places(self, name: str, shape: tuple[int, ...]) -> tuple[np.ndarray, ...]:
        """The rows and the columns of a frame's weight that are in use, as an index."""
        axes = (
            np.ones(length, bool) if group is None else np.resize(self.used[group], length)
            for group, length in zip(self._axes(name), shape, strict=True)
        )
        return np.ix_(*axes)

    def narrowed(self, values: Values) -> dict[str, np.ndarray]:
        """From the frame's weights to the network's own."""
        return {name: value[self.places(name, value.shape)] for name, value in values.items()}

    def widened(self, values: Values) -> list[np.ndarray]:
        """From the network's own weights to the frame's, packed, with zeros elsewhere."""
        wide = {weight.name: np.zeros(weight.shape) for weight in self.layout.weights}
        for name, value in wide.items():
            value[self.places(name, value.shape)] = values[name]
        return self.layout.pack(wide)

    def kept(self) -> list[np.ndarray]:
        """For the optimizer: one for each weight that is in use."""
        return self.widened({weight.name: np.ones(()) for weight in self.layout.weights})

    def prune(self, harm: Values, most: int) -> None:
        """Drop the channels that do least for their parameters, until `most` parameters are left.

        `harm` is the loss that zeroing each weight would add. A channel's is that of the weights
        that read it, since a normalisation hides the scale of those that write it.
        """
        harms = [np.zeros(len(used)) for used in self.used]
        for name, value in harm.items():
            if name.endswith("_kernel") and (group := self._axes(name)[0]) is not None:
                harms[group] += value.sum(axis=1).reshape(-1, len(harms[group])).sum(axis=0)
        widths = np.array([used.sum() for used in self.used])

        def size(fewer: np.ndarray) -> int:
            return self._channels.resized(list(widths - fewer)).params(self.layout.task)

        def counted(dropped: list[tuple[float, int, int]]) -> np.ndarray:
            return np.bincount([group for _, group, _ in dropped], minlength=len(widths))

        whole, order = size(0 * widths), list[tuple[float, int, int]]()
        for group in np.flatnonzero(widths > 1).tolist():
            freed = whole - size(np.arange(len(widths)) == group)
            weakest = sorted(np.flatnonzero(self.used[group]), key=harms[group].__getitem__)
            # The fewer channels a layer is left with, the more each of them has to carry.
            order += [
                (harms[group][at] * widths[group] / (widths[group] - gone) / freed, group, at)
                for gone, at in enumerate(weakest[:-1])
            ]
        order.sort()
        counts = range(len(order))
        dropped = order[
            : bisect.bisect(counts, False, key=lambda n: size(counted(order[:n])) <= most)
        ]
        for entry in dropped[-2:-10:-1]:  # the last one may have freed enough to spare others
            if size(counted(rest := [each for each in dropped if each != entry])) <= most:
                dropped = rest
        for _, group, at in dropped:
            self.used[group][at] = False

    def _axes(self, name: str) -> tuple[int | None, int | None]:
        """The groups along a weight's rows and columns. Rows repeat a group for each position."""
        block, _, role = name.partition("_")
        entering, leaving = self._groups[block]
        if role not in ("kernel", "depthwise"):
            return leaving, None
        per_channel = role == "depthwise" or block in self._depthwise_blocks
        return (None, entering) if per_channel else (entering, leaving)
