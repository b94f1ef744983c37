"""A run's trainable weights, normalisations unfolded, for another run to start from."""

import difflib
import io
from dataclasses import dataclass, replace

import numpy as np

from searchspace import Architecture, Step, Task
from searchspace.channels import channels_of
from searchspace.layers import Depthwise, Flatten, Grid


@dataclass(frozen=True)
class Checkpoint:
    architecture: Architecture
    #: Matrices and columns, named as `weights.Layout` names them.
    weights: dict[str, np.ndarray]

    def to_bytes(self) -> bytes:
        file = io.BytesIO()
        np.savez(file, architecture=str(self.architecture), allow_pickle=False, **self.weights)
        return file.getvalue()

    @classmethod
    def from_bytes(cls, saved: bytes) -> "Checkpoint":
        arrays = dict(np.load(io.BytesIO(saved)))
        return cls(Architecture.parse(str(arrays.pop("architecture"))), arrays)

    def pass_on(self, child: Architecture, task: Task, weights: dict[str, np.ndarray]) -> None:
        """Copy over a child's fresh weights all that it has in common with this network.

        Blocks are matched in order, by their kind. Where widths differ, the first channels are.
        """
        if child == self.architecture:
            weights.update(self.weights)
            return
        if not channels_of(child).widths or child.norm != self.architecture.norm:
            return
        old, new = ([step for step, _ in net.blocks(task)] for net in (self.architecture, child))
        before, after = _channels(old), _channels(new)
        matcher = difflib.SequenceMatcher(None, list(map(_kind, old)), list(map(_kind, new)))
        for first, second, count in matcher.get_matching_blocks():
            for one, other in zip(
                range(first, first + count), range(second, len(new)), strict=False
            ):
                for name, value in self.weights.items():
                    block, _, role = name.partition("_")
                    target = weights.get(f"block{other}_{role}")
                    if block == f"block{one}" and target is not None:
                        channels = (before[one], after[other]) if role == "kernel" else (1, 1)
                        _copy(value, target, channels)


def _kind(step: Step) -> object:
    return replace(step.layer, width=1) if hasattr(step.layer, "width") else step.layer  # type: ignore[call-arg]


def _channels(steps: list[Step]) -> list[int]:
    """For each block, the channels that its kernel's rows repeat for each position."""
    counts, channels = [], steps[0].input.channels
    for step in steps:
        counts.append(1 if isinstance(step.layer, Depthwise) else channels)
        if step.layer.gives and not isinstance(step.layer, Flatten | Grid):
            channels = step.output.channels
    return counts


def _copy(value: np.ndarray, target: np.ndarray, channels: tuple[int, int]) -> None:
    value = value.reshape(-1, channels[0], value.shape[1])
    target = target.reshape(-1, channels[1], target.shape[1])
    common = tuple(map(slice, np.minimum(value.shape, target.shape)))
    target[common] = value[common]
