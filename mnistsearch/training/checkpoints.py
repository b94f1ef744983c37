"""A run's trainable weights, normalisations unfolded, for another run to start from."""

import difflib
import io
from dataclasses import dataclass, replace

import numpy as np

from searchspace import Architecture, Step, Task
from searchspace.channels import channels_of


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
        matcher = difflib.SequenceMatcher(None, list(map(_kind, old)), list(map(_kind, new)))
        for first, second, count in matcher.get_matching_blocks():
            for one, other in zip(
                range(first, first + count), range(second, len(new)), strict=False
            ):
                for name, value in self.weights.items():
                    block, _, role = name.partition("_")
                    target = weights.get(f"block{other}_{role}")
                    if block == f"block{one}" and target is not None:
                        _copy(value, old[one], target, new[other], role)


def _kind(step: Step) -> object:
    return replace(step.layer, width=1) if hasattr(step.layer, "width") else step.layer  # type: ignore[call-arg]


def _copy(value: np.ndarray, old: Step, target: np.ndarray, new: Step, role: str) -> None:
    inputs = old.input.channels, new.input.channels
    if role == "kernel" and not len(value) % inputs[0] and not len(target) % inputs[1]:
        # A kernel's rows repeat the input's channels for each position.
        value = value.reshape(-1, inputs[0], value.shape[1])
        target = target.reshape(-1, inputs[1], target.shape[1])
    common = tuple(map(slice, np.minimum(value.shape, target.shape)))
    target[common] = value[common]
