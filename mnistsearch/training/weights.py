"""A network's trainable weights: their shapes, their first values, and their folding."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import keras
import numpy as np
from keras import ops

from mnistsearch.training import keras_model
from mnistsearch.training.backend import Tensor
from mnistsearch.training.forms import EPSILON
from searchspace import Architecture, Task
from searchspace import layers as spec

#: Weights up to this size share one vector, so that one operation updates them all.
PACKED = 4096


@dataclass(frozen=True)
class Weight:
    """A matrix of (inputs, outputs), or a column of one number for each channel."""

    name: str
    shape: tuple[int, int]

    @property
    def size(self) -> int:
        return self.shape[0] * self.shape[1]

    @property
    def is_matrix(self) -> bool:
        return self.name.endswith(("kernel", "depthwise", "embeddings"))


class Layout:
    """The stock model's weights, plus those of the normalisations that delivery folds away."""

    def __init__(self, architecture: Architecture, task: Task):
        self.architecture, self.task = architecture, task
        self.blocks = architecture.blocks(task)
        model = keras_model.filled(architecture, task, None)
        weights = [
            Weight(name, _matrix_shape(name, variable))
            for name, variable in keras_model.named(model).items()
            if variable.trainable
        ]
        for index, (step, _) in enumerate(self.blocks):
            names = ["gain"] if architecture.norm_of(step.layer) == "before" else []
            if architecture.norm == "before" and isinstance(
                step.layer, spec.GlobalPool | spec.Grid
            ):
                # This one folds into the next dense layer.
                names = ["head/gain", "head/shift"]
            weights += [Weight(f"block{index}_{name}", (step.output.channels, 1)) for name in names]
        self.packed = [weight for weight in weights if weight.size <= PACKED]
        self.alone = [weight for weight in weights if weight.size > PACKED]
        #: The gains of the batch normalisations, in the order in which their moments are kept.
        kept = {f"block{i}_norm/gamma" for i, b in enumerate(self.blocks) if self._kept(b[0].layer)}
        self.norms = [w for w in weights if w.name.endswith("gain") or w.name in kept]
        self.channels = sum(norm.size for norm in self.norms)

    def _kept(self, layer: spec.Layer) -> bool:
        return self.architecture.norm_of(layer) == "after"

    @property
    def weights(self) -> list[Weight]:
        return [*self.packed, *self.alone]

    def pack(self, values: Mapping[str, np.ndarray]) -> list[np.ndarray]:
        """The packed vector, then each large weight."""
        packed = [values[weight.name].ravel() for weight in self.packed]
        groups = [np.concatenate(packed or [np.zeros(1)]), *(values[w.name] for w in self.alone)]
        return [group.astype("float32") for group in groups]

    def unpack(self, groups: list[Tensor]) -> dict[str, Tensor]:
        parts = {w.name: group for w, group in zip(self.alone, groups[1:], strict=True)}
        library = np if isinstance(groups[0], np.ndarray) else ops
        ends = np.cumsum([weight.size for weight in self.packed])[:-1].tolist()
        pieces = library.split(groups[0], ends) if ends else groups[:1]
        for weight, part in zip(self.packed, pieces, strict=False):
            parts[weight.name] = library.reshape(part, weight.shape)
        return parts

    def by_norm(self, statistics: Tensor) -> dict[str, Tensor]:
        """Split the second axis, of all normalised channels, by the names of the gains."""
        library = np if isinstance(statistics, np.ndarray) else ops
        ends = np.cumsum([norm.size for norm in self.norms])[:-1].tolist()
        parts = library.split(statistics, ends, axis=1) if ends else [statistics]
        return {norm.name: part for norm, part in zip(self.norms, parts, strict=False)}

    def folded(self, groups: list[np.ndarray], statistics: np.ndarray) -> dict[str, np.ndarray]:
        """The stock model's weights. `statistics` holds means, then variances."""
        values = {name: value.astype("float64") for name, value in self.unpack(groups).items()}
        # Backwards, so that a head's normalisation folds into a dense layer that is final.
        for name, (mean, variance) in reversed(self.by_norm(statistics).items()):
            block, _, role = name.partition("_")
            gain = values[name][:, 0] / np.sqrt(variance + EPSILON)
            if role == "norm/gamma":
                values[f"{block}_norm/moving_mean"] = mean[:, None]
                values[f"{block}_norm/moving_variance"] = variance[:, None]
            elif role == "gain":
                values[f"{block}_kernel"] *= np.abs(gain)
                values[f"{block}_bias"] -= (mean * np.abs(gain))[:, None]
            else:
                dense = [isinstance(step.layer, spec.Dense) for step, _ in self.blocks].index(True)
                shift = values[f"{block}_head/shift"][:, 0] - mean * gain
                values[f"block{dense}_bias"] += (shift @ values[f"block{dense}_kernel"])[:, None]
                values[f"block{dense}_kernel"] *= gain[:, None]
        return values

    def draw(self, weight: Weight, init: str, rng: np.random.Generator) -> np.ndarray:
        """A weight's first value."""
        rows, columns = weight.shape
        if weight.name.endswith("embeddings"):
            return rng.normal(0, 0.1, weight.shape)
        if weight.name.endswith("recurrent_kernel"):
            return np.linalg.qr(rng.normal(size=(columns, rows)))[0].T
        if weight.is_matrix:
            variance = {"lecun": 1 / rows, "he": 2 / rows, "glorot": 2 / (rows + columns)}[init]
            return rng.normal(0, math.sqrt(variance), weight.shape)
        values = np.full(weight.shape, float(weight.name.endswith(("gain", "gamma"))))
        layer = self.blocks[int(weight.name.partition("_")[0].removeprefix("block"))][0].layer
        if isinstance(layer, spec.Lstm):
            values[layer.width : 2 * layer.width] = 1  # it starts out remembering
        return values


def _matrix_shape(name: str, variable: keras.Variable) -> tuple[int, int]:
    shape, size = variable.shape, math.prod(variable.shape)
    if not Weight(name, (0, 0)).is_matrix:
        return size, 1
    if name.endswith(("query/kernel", "key/kernel", "value/kernel")):
        return shape[0], size // shape[0]
    if name.endswith("depthwise") or "_dw/" in variable.path:
        return size // shape[2], shape[2]
    return size // shape[-1], shape[-1]
