"""A vision transformer's layers: patches, encoders and the class token."""

from keras import layers, ops

from mnistsearch.training import backend, kernels
from mnistsearch.training.backend import Tensor
from mnistsearch.training.forms import (
    EPSILON,
    KerasBlock,
    TrainingBlock,
    delivered,
    geometry,
    training,
)
from mnistsearch.training.kernels import flat, mix, total
from searchspace import layers as spec


@delivered.register
def _(layer: spec.Patches, x: Tensor, block: KerasBlock) -> Tensor:
    name, tokens = block.name, block.step.output.width
    x = layers.Conv2D(layer.width, name=f"{name}_embed", **geometry(layer.embedding))(x)
    x = layers.Reshape((tokens - 1, layer.width), name=f"{name}_sequence")(x)
    # Stock layers can hold a learned constant only as an embedding, looked up by constant indices.
    zero = ops.zeros_like(x[:, :1, 0], dtype="int32")
    x = ops.concatenate([layers.Embedding(1, layer.width, name=f"{name}_token")(zero), x], axis=1)
    places = ops.cumsum(ops.ones_like(x[:, :, 0], dtype="int32"), axis=1) - 1
    return x + layers.Embedding(tokens, layer.width, name=f"{name}_positions")(places)


@training.register
def _(layer: spec.Patches, x: Tensor, block: TrainingBlock) -> Tensor:
    weights, batch = block.weights, x.shape[-1]
    x = kernels.convolve(x, weights["embed/kernel"], layer.embedding, first=False)
    x = ops.reshape(x, (layer.width, -1, batch)) + weights["embed/bias"][..., None]
    token = ops.reshape(weights["embeddings"], (-1, 1, 1))
    x = ops.concatenate([ops.broadcast_to(token, (layer.width, 1, batch)), x], axis=1)
    return x + ops.transpose(weights["positions/embeddings"])[..., None]


@delivered.register
def _(layer: spec.Encoder, x: Tensor, block: KerasBlock) -> Tensor:
    name, shape = block.name, block.step.input

    def added(x: Tensor, branch: Tensor, part: str) -> Tensor:
        if layer.dropout:
            branch = layers.Dropout(layer.dropout, name=f"{name}_{part}_dropout")(branch)
        return layers.LayerNormalization(epsilon=EPSILON, name=f"{name}_{part}_norm")(x + branch)

    attention = layers.MultiHeadAttention(
        layer.heads, layer.head_width(shape), name=f"{name}_attention"
    )
    x = added(x, attention(x, x), "attention")
    wide = layers.Dense(layer.width, block.activation, name=f"{name}_expand")(x)
    return added(x, layers.Dense(shape.channels, name=f"{name}_project")(wide), "project")


@training.register
def _(layer: spec.Encoder, x: Tensor, block: TrainingBlock) -> Tensor:
    def dense(x: Tensor, name: str) -> Tensor:
        mixed = mix(flat(x), block.weights[f"{name}/kernel"]) + block.weights[f"{name}/bias"]
        return ops.reshape(mixed, (-1, *x.shape[1:]))

    query, key, value = (dense(x, f"attention/{name}") for name in ("query", "key", "value"))
    branch = dense(attend(query, key, value, layer.heads), "attention/attention_output")
    x = _layer_norm(x + block.drop(branch, layer.dropout), block, "attention_norm")
    branch = dense(block.activate(dense(x, "expand")), "project")
    return _layer_norm(x + block.drop(branch, layer.dropout), block, "project_norm")


@delivered.register
def _(layer: spec.ClassToken, x: Tensor, block: KerasBlock) -> Tensor:
    return layers.LayerNormalization(epsilon=EPSILON, name=f"{block.name}_norm")(x[:, 0])


@training.register
def _(layer: spec.ClassToken, x: Tensor, block: TrainingBlock) -> Tensor:
    return _layer_norm(x[:, 0], block, "norm")


def attend(query: Tensor, key: Tensor, value: Tensor, heads: int) -> Tensor:
    """Scaled dot-product attention over (features, tokens, batch)."""
    features, tokens, batch = query.shape
    scale = (features / heads) ** -0.5

    # The axes are (head, feature, key, query, batch), each of length one where a tensor lacks it.
    def by_key(x: Tensor) -> Tensor:
        return ops.reshape(x, (heads, -1, tokens, 1, batch))

    def by_query(x: Tensor) -> Tensor:
        return ops.reshape(x, (heads, -1, 1, tokens, batch))

    def joined(x: Tensor) -> Tensor:
        return ops.reshape(x, (features, tokens, batch))

    def forward(query: Tensor, key: Tensor, value: Tensor) -> tuple[Tensor, tuple[Tensor, ...]]:
        scores = _contract(by_key(key), by_query(query), 1) * scale
        shares = ops.exp(scores - ops.max(scores, axis=2, keepdims=True))
        shares = backend.barrier(shares / ops.sum(shares, axis=2, keepdims=True))
        return joined(_contract(shares, by_key(value), 2)), (query, key, value, shares)

    def backward(saved: tuple[Tensor, ...], upstream: Tensor) -> tuple[Tensor, ...]:
        query, key, value, shares = saved
        by_shares = _contract(by_key(value), by_query(upstream), 1)
        by_scores = backend.barrier(shares * (by_shares - _contract(shares, by_shares, 2)) * scale)
        return (
            joined(_contract(by_scores, by_key(key), 2)),
            joined(_contract(by_scores, by_query(query), 3)),
            joined(_contract(shares, by_query(upstream), 3)),
        )

    return backend.with_gradient(forward, backward, query, key, value)


def _contract(one: Tensor, other: Tensor, axis: int) -> Tensor:
    """The sum of products along an axis. Written out, a short one is a single vectorised pass."""
    one, other, length = backend.barrier(one), backend.barrier(other), one.shape[axis]
    if not 1 < length <= 32:
        return ops.sum(one * other, axis=axis, keepdims=True)
    pairs = zip(ops.split(one, length, axis), ops.split(other, length, axis), strict=True)
    return backend.barrier(total(a * b for a, b in pairs))


def _layer_norm(x: Tensor, block: TrainingBlock, name: str) -> Tensor:
    gain, shift = block.weights[f"{name}/gamma"], block.weights[f"{name}/beta"]
    centred = flat(x) - ops.mean(flat(x), axis=0, keepdims=True)
    scale = ops.rsqrt(ops.mean(centred * centred, axis=0, keepdims=True) + EPSILON)
    return ops.reshape(centred * scale * gain + shift, x.shape)
