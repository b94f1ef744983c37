"""The training form of a network: a pure function of its weights, with the batch last."""

from collections.abc import Callable

import numpy as np
from keras import ops

from mnistsearch.training import kernels, sequences
from mnistsearch.training.backend import Tensor, with_gradient
from mnistsearch.training.sequences import dense
from mnistsearch.training.stock import EPSILON
from searchspace import Architecture, Step, Task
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

    def __init__(self, architecture: Architecture, weights: dict[str, Tensor], noise: Tensor):
        self.architecture = architecture
        self.activate = ACTIVATIONS[architecture.activation]
        self.weights = weights
        #: Seeds dropout; zero turns it off.
        self.noise, self.drops = noise, ops.not_equal(noise, 0)
        #: The moments that each batch normalisation saw, by the name of its gain.
        self.moments: dict[str, Tensor] = {}
        self._block = ""
        self._shared: Tensor = None

    def logits(self, task: Task, x: Tensor) -> Tensor:
        """From (channels, height, width, batch) to (classes, batch)."""
        first = True
        for index, (step, pool) in enumerate(self.architecture.blocks(task)):
            self._block = f"block{index}_"
            if isinstance(step.layer, spec.Hidden):
                x = self._finish(step.layer, self._weigh(step.layer, pool, x, first))
                first = False
            else:
                x = self._apply(step, x)
                if self._block + "head/gain" in self.weights:
                    x = self._normalise(x, "head/gain", "head/shift")
        return x

    def _weight(self, name: str) -> Tensor:
        return self.weights[self._block + name]

    def _weigh(self, layer: spec.Hidden, pool: Step | None, x: Tensor, first: bool) -> Tensor:
        side = pool.layer.size if pool and isinstance(pool.layer, spec.Pool) else 1
        match layer:
            case spec.Conv(stride=1, dilation=1) if first and side == 2:
                return kernels.pooled_stem(x, self._weight("kernel"), layer)
            case spec.Conv():
                x = kernels.convolve(x, self._weight("kernel"), layer, first=first)
            case spec.Separable():
                if not layer.shared:
                    self._shared = self._weight("depthwise")
                x = kernels.mix(kernels.depthwise(x, self._shared, layer), self._weight("kernel"))
            case spec.Depthwise():
                x = kernels.depthwise(x, self._weight("kernel"), layer)
            case _:
                x = kernels.mix(x, self._weight("kernel"))
        return kernels.max_pool(x, side) if side > 1 else x

    def _finish(self, layer: spec.Hidden, x: Tensor) -> Tensor:
        norm = self.architecture.norm_of(layer)
        if norm == "before":
            x = self._normalise(x, "gain", "bias")
        else:
            x = ops.reshape(kernels.flat(x) + self._weight("bias"), x.shape)
        if not layer.linear:
            x = self.activate(x)
        return self._normalise(x, "norm/gamma", "norm/beta") if norm == "after" else x

    def _normalise(self, x: Tensor, gain: str, shift: str) -> Tensor:
        # Only a positive gain folds through a max-pool.
        scale = ops.abs(self._weight(gain)) if gain == "gain" else self._weight(gain)
        x, self.moments[self._block + gain] = kernels.normalise(
            x, scale, self._weight(shift), EPSILON
        )
        return x

    def _apply(self, step: Step, x: Tensor) -> Tensor:
        batch = x.shape[-1]
        match layer := step.layer:
            case spec.MaxPool():
                return kernels.max_pool(x, layer.size)
            case spec.AvgPool():
                return kernels.average_pool(x, layer.size)
            case spec.Centre():
                return 2 * x - 1
            case spec.GlobalAverage():
                return kernels.global_average(x)
            case spec.GlobalMax():
                return ops.max(ops.reshape(x, (x.shape[0], -1, batch)), axis=1)
            case spec.Grid():
                cells = np.kron(_cells(layer, step.input.height), _cells(layer, step.input.width))
                x = ops.einsum("kp,cpb->kcb", cells, ops.reshape(x, (x.shape[0], -1, batch)))
                return ops.reshape(x, (-1, batch))
            case spec.Flatten():
                return ops.reshape(ops.transpose(x, (1, 2, 0, 3)), (-1, batch))
            case spec.Dropout():
                return self._drop(x, layer.rate)
            case spec.Recurrent():
                x = ops.transpose(x, (1, 2, 0, 3))
                return self._recur(layer, ops.reshape(x, (*layer.sequence(step.input), batch)))
            case spec.Patches():
                x = kernels.convolve(x, self._weight("embed/kernel"), layer.embedding, first=False)
                x = ops.reshape(x, (layer.width, -1, batch)) + self._weight("embed/bias")[..., None]
                token = ops.reshape(self._weight("token/embeddings"), (-1, 1, 1))
                x = ops.concatenate([ops.broadcast_to(token, (layer.width, 1, batch)), x], axis=1)
                return x + ops.transpose(self._weight("positions/embeddings"))[..., None]
            case spec.Encoder():
                return self._encode(layer, x)
            case spec.ClassToken():
                return self._layer_norm(x[:, 0], "norm")
        raise NotImplementedError(layer)

    def _recur(self, layer: spec.Recurrent, x: Tensor) -> Tensor:
        biases = ops.reshape(self._weight("bias"), (layer.biases, -1, 1))
        return sequences.recur(
            sequences.lstm if isinstance(layer, spec.Lstm) else sequences.gru,
            x,
            self._weight("kernel"),
            self._weight("recurrent_kernel"),
            ops.pad(biases, [(0, 2 - layer.biases), (0, 0), (0, 0)]),
        )

    def _encode(self, layer: spec.Encoder, x: Tensor) -> Tensor:
        def through(x: Tensor, name: str) -> Tensor:
            return dense(x, self._weight(f"{name}/kernel"), self._weight(f"{name}/bias"))

        query, key, value = (through(x, f"attention/{name}") for name in ("query", "key", "value"))
        attended = sequences.attend(query, key, value, layer.heads)
        branch = through(attended, "attention/attention_output")
        x = self._layer_norm(x + self._drop(branch, layer.dropout), "attention_norm")
        branch = through(self.activate(through(x, "expand")), "project")
        return self._layer_norm(x + self._drop(branch, layer.dropout), "project_norm")

    def _layer_norm(self, x: Tensor, name: str) -> Tensor:
        gain, shift = self._weight(f"{name}/gamma"), self._weight(f"{name}/beta")
        return sequences.layer_norm(x, gain, shift, EPSILON)

    def _drop(self, x: Tensor, rate: float) -> Tensor:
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


def _cells(grid: spec.Grid, length: int) -> np.ndarray:
    """The matrix that averages an axis down to the grid's cells."""
    size, stride = grid.window(length)
    offset = np.arange(length) - stride * np.arange(grid.cells)[:, None]
    return (((offset >= 0) & (offset < size)) / size).astype("float32")
