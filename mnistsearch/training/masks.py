"""A network as a mask over a wider one, its frame. Networks of one frame share a compiled loop."""

import functools
from collections.abc import Mapping

import numpy as np

from mnistsearch.training.weights import Layout
from searchspace import Architecture
from searchspace.channels import channels_of
from searchspace.layers import Depthwise

Values = Mapping[str, np.ndarray]

#: A channel's harm is divided by this power of the width that it leaves. Gradients show only the
#: effect of small changes, and alone would strip a narrow layer to one channel.
NARROWNESS = 1.5


class Frame:
    """Which group of channels lies along each axis of each weight."""

    def __init__(self, layout: Layout) -> None:
        self.channels = channels = channels_of(layout.architecture)
        #: For each block, the groups along the rows and columns of its kernel, and of its output.
        self._blocks, place = {}, 0
        for index, (step, pool) in enumerate(layout.blocks):
            entering, leaving = channels.inputs[place], channels.outputs[place]
            self._blocks[f"block{index}"] = entering, leaving, isinstance(step.layer, Depthwise)
            place += 1 + bool(pool)
        # The size is a quadratic form in the widths, with a one put after them.
        widths = [*channels.widths, 1]
        self._form = np.zeros((len(widths), len(widths)), "int64")
        for weight in layout.weights:
            if not weight.name.endswith(("_gain", "_head/gain", "_head/shift")):  # these fold away
                row, column = (-1 if group is None else group for group in self.axes(weight.name))
                statistics = 2 * (weight in layout.norms)
                share = weight.size // (widths[row] * widths[column])
                self._form[row, column] += share * (1 + statistics)

    def axes(self, name: str) -> tuple[int | None, int | None]:
        """The groups along a weight's rows and columns. Rows repeat a group for each position."""
        block, _, role = name.partition("_")
        entering, leaving, per_channel = self._blocks[block]
        if role not in ("kernel", "depthwise"):
            return leaving, None
        return (None, entering) if per_channel or role == "depthwise" else (entering, leaving)

    def params(self, widths: np.ndarray) -> np.ndarray:
        """The delivered model's size, for each row of widths."""
        terms = np.concatenate([widths, np.ones((*widths.shape[:-1], 1), "int64")], axis=-1)
        return (terms @ self._form * terms).sum(axis=-1)


_frame_of = functools.lru_cache(maxsize=2)(Frame)


class Mask:
    """Which channels of the frame are in use. It starts with the first ones of each group."""

    def __init__(self, layout: Layout, architecture: Architecture) -> None:
        self.layout, self._frame = layout, _frame_of(layout)
        sizes = zip(self._frame.channels.widths, channels_of(architecture).widths, strict=True)
        self.used = [np.arange(wide) < own for wide, own in sizes]
        #: The delivered model's size.
        self.params = architecture.params(layout.task)

    @property
    def architecture(self) -> Architecture:
        return self._frame.channels.resized(self._widths().tolist())

    def shapes(self) -> dict[str, tuple[int, int]]:
        """The shapes of the network's own weights."""
        places = {w.name: self._places(w.name, w.shape) for w in self.layout.weights}
        return {name: (int(a.sum()), int(b.sum())) for name, (a, b) in places.items()}

    def narrowed(self, values: Values) -> dict[str, np.ndarray]:
        """From the frame's weights to the network's own."""
        places = {name: self._places(name, value.shape) for name, value in values.items()}
        return {name: values[name][a].compress(b, axis=1) for name, (a, b) in places.items()}

    def widened(self, values: Values) -> list[np.ndarray]:
        """From the network's own weights to the frame's, packed, with zeros elsewhere."""
        wide = {weight.name: np.zeros(weight.shape, "float32") for weight in self.layout.weights}
        for name, used in self._in_use().items():
            wide[name][used] = values[name].ravel()
        return self.layout.pack(wide)

    def kept(self) -> list[np.ndarray]:
        """For the optimizer: one for each weight that is in use."""
        return self.layout.pack(self._in_use())

    def prune(self, harm: Values, most: int, final: int | None = None) -> None:
        """Drop the channels that do least for their parameters, until `most` parameters are left.

        `harm` is the loss that zeroing each weight would add. A channel's is that of the weights
        that read it, since a normalisation hides the scale of those that write it.

        On the way to a `final` size it drops only channels that would go for that size, so that
        little of it is wasted.
        """
        widths, size = self._widths(), self._frame.params
        groups, channels = self._weakest_first(harm)
        removals = np.eye(len(widths), dtype="int64")[groups]

        def needed(places: list[int], most: int) -> list[int]:
            sizes = size(widths - removals[places].cumsum(axis=0))
            return places[: np.sum(sizes > most) + 1]

        going = needed(list(range(len(groups))), final := final or most)
        left = widths - removals[going].sum(axis=0)
        for place in going[-2:-10:-1]:  # the last one may have freed enough to spare others
            if size(left + removals[place]) <= final:
                going.remove(place)
                left += removals[place]
        for place in needed(going, most):
            self.used[groups[place]][channels[place]] = False
        self.params = int(size(self._widths()))

    def _weakest_first(self, harm: Values) -> tuple[np.ndarray, np.ndarray]:
        """The group and the place of every channel in use, but for the best of each group."""
        harms = [np.zeros(len(used)) for used in self.used]
        for name, value in harm.items():
            if name.endswith("_kernel") and (group := self._frame.axes(name)[0]) is not None:
                harms[group] += value.sum(axis=1).reshape(-1, len(harms[group])).sum(axis=0)
        widths, size = self._widths(), self._frame.params
        freed = size(widths) - size(widths - np.eye(len(widths), dtype="int64"))
        costs, channels = [], []
        for used, own, width, saving in zip(self.used, harms, widths, freed, strict=True):
            weakest = np.flatnonzero(used)[np.argsort(own[used], kind="stable")][:-1]
            left = np.arange(width - 1, 0, -1)
            costs.append(own[weakest] * width / (left + 1) / left**NARROWNESS / saving)
            channels.append(weakest)
        order = np.argsort(np.concatenate(costs), kind="stable")
        return np.arange(len(widths)).repeat(widths - 1)[order], np.concatenate(channels)[order]

    def _widths(self) -> np.ndarray:
        return np.array([np.count_nonzero(used) for used in self.used], "int64")

    def _in_use(self) -> dict[str, np.ndarray]:
        places = {w.name: self._places(w.name, w.shape) for w in self.layout.weights}
        return {name: rows[:, None] & columns for name, (rows, columns) in places.items()}

    def _places(self, name: str, shape: tuple[int, ...]) -> list[np.ndarray]:
        """Whether each row, and each column, of a frame's weight is in use."""
        places = []
        for group, length in zip(self._frame.axes(name), shape, strict=True):
            used = np.ones(length, bool) if group is None else self.used[group]
            places.append(used if len(used) == length else np.tile(used, length // len(used)))
        return places
