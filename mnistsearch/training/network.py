"""The training form of a network: a pure function of its weights, with the batch last."""

from collections.abc import Callable

import numpy as np
from keras import ops

import mnistsearch.training.layers  # noqa: F401
from mnistsearch.training import kernels
from mnistsearch.training.backend import Tensor, with_gradient
from mnistsearch.training.forms import EPSILON, TrainingBlock, training
from searchspace import Architecture, Task
from searchspace import layers as spec


def _hard_swish(x: Tensor) -> Tensor:
    def backward(x: Tensor, upstream: Tensor) -> tuple[Tensor]:
        return (ops.where(x < -3, 0.0, ops.where(x > 3, upstream, upstream * (x / 3 + 0.5))),)

    return with_gradient(lambda x: (x * ops.clip(x * (1 / 6) + 0.5, 0.0, 1.0), x), backward, x)


ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "relu": ops.relu,
    "hswish": _hard_swish,
    "gelu": lambda x: ops.gelu(x, approximate=False),
    "tanh": ops.tanh,
}


class Pass:
    """One forward pass. Weights are named as `weights.Layout` names them."""

    def __init__(
        self,
        architecture: Architecture,
        weights: dict[str, Tensor],
        noise: Tensor,
        known: tuple[Tensor, dict[str, Tensor]] | None = None,
    ):
        self.architecture = architecture
        self.activate = ACTIVATIONS[architecture.activation]
        self.weights = weights
        #: Seeds dropout; zero turns it off.
        self.noise, self.drops = noise, ops.not_equal(noise, 0)
        #: Whether to normalise as the delivered model does, and its statistics for that.
        self.known = known
        #: The moments that each batch normalisation saw, by the name of its gain.
        self.moments: dict[str, Tensor] = {}

    def logits(self, task: Task, x: Tensor) -> Tensor:
        """From (channels, height, width, batch) to (classes, batch)."""
        first, lent = True, dict[str, Tensor]()
        for index, (step, pool) in enumerate(self.architecture.blocks(task)):
            name = f"block{index}_"
            own = {k.removeprefix(name): v for k, v in self.weights.items() if k.startswith(name)}
            side = pool.layer.size if pool and isinstance(pool.layer, spec.Pool) else 1
            block = TrainingBlock(step, own, self.activate, self.drop, first, side, lent)
            x = training(step.layer, x, block)
            if block.pool > 1:
                x = kernels.max_pool(x, block.pool)
            if isinstance(step.layer, spec.Hidden):
                x = self._finish(step.layer, x, name)
            elif "head/gain" in own:
                x = self._normalise(x, name, "head/gain", "head/shift")
            first = first and not own
        return x

    def _finish(self, layer: spec.Hidden, x: Tensor, block: str) -> Tensor:
        """Add a layer's bias, normalisation and activation."""
        norm = self.architecture.norm_of(layer)
        if norm == "before":
            x = self._normalise(x, block, "gain", "bias")
        else:
            x = ops.reshape(kernels.flat(x) + self.weights[block + "bias"], x.shape)
        if not layer.linear:
            x = self.activate(x)
        return self._normalise(x, block, "norm/gamma", "norm/beta") if norm == "after" else x

    def _normalise(self, x: Tensor, block: str, gain: str, shift: str) -> Tensor:
        name = block + gain
        # Only a positive gain folds through a max-pool.
        scale = ops.abs(self.weights[name]) if gain == "gain" else self.weights[name]
        self.moments[name] = kernels.moments(x)
        mean, square = ops.unstack(self.moments[name])
        statistics = ops.stack([mean, ops.maximum(square - mean * mean, 0.0)])
        if self.known:
            statistics = ops.where(self.known[0], self.known[1][name], statistics)
        return kernels.normalise(x, scale, self.weights[block + shift], statistics, EPSILON)

    def drop(self, x: Tensor, rate: float) -> Tensor:
        """Dropout by an integer hash, which fuses with its neighbours as a generator does not."""
        if not rate:
            return x
        self.noise = _scrambled(self.noise + 1)
        places = ops.reshape(ops.arange(int(np.prod(x.shape)), dtype="int32"), x.shape)
        dropped = _scrambled(places + self.noise) < int(rate * 2**32) - 2**31
        return x * ops.where(self.drops, ops.where(dropped, 0.0, 1 / (1 - rate)), 1.0)


def _scrambled(x: Tensor) -> Tensor:
    for factor in 0x45D9F3B, 0x2C1B3C6D, 0x297A2D39:
        x = (x ^ (ops.right_shift(x, 16) & np.int32(0xFFFF))) * np.int32(factor)
    return x
