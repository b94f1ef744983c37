"""Recurrent cells and attention, with the batch last."""

from collections.abc import Callable

from keras import ops

from mnistsearch.training import backend
from mnistsearch.training.backend import Tensor
from mnistsearch.training.kernels import flat, mix, total

#: From the gates' sums over the input and over the output, and the state, to the next state.
#: A state's first entry is the layer's output.
Cell = Callable[[Tensor, Tensor, list[Tensor]], list[Tensor]]


def lstm(fed: Tensor, recalled: Tensor, state: list[Tensor]) -> list[Tensor]:
    write, keep, news, read = ops.split(fed + recalled, 4)
    memory = _sigmoid(keep) * state[1] + _sigmoid(write) * ops.tanh(news)
    return [_sigmoid(read) * ops.tanh(memory), memory]


def gru(fed: Tensor, recalled: Tensor, state: list[Tensor]) -> list[Tensor]:
    new, old = ops.split(fed, 3), ops.split(recalled, 3)
    news = ops.tanh(new[2] + _sigmoid(new[1] + old[1]) * old[2])
    return [news + _sigmoid(new[0] + old[0]) * (state[0] - news)]


def recur(cell: Cell, inputs: Tensor, kernel: Tensor, recurrent: Tensor, biases: Tensor) -> Tensor:
    """The last output for `inputs` of (steps, features, batch). `biases` is (2, gates, 1).

    The backward loop keeps only each step's state and gate sums, where an automatic one would
    keep every intermediate.
    """
    steps, _, batch = inputs.shape
    width, gates = recurrent.shape
    blank = [ops.zeros((width, batch))] * (2 if cell is lstm else 1)

    def forward(*given: Tensor) -> tuple[Tensor, tuple[Tensor, ...]]:
        inputs, kernel, recurrent, biases = given
        kernel_t, recurrent_t = ops.transpose(kernel), ops.transpose(recurrent)

        def step(at: Tensor, carried: list[list[Tensor]]) -> list[list[Tensor]]:
            state, history = carried
            fed = kernel_t @ backend.row(inputs, at) + biases[0]
            recalled = recurrent_t @ state[0] + biases[1]
            kept = [recalled, *state]
            history = [backend.with_row(h, at, k) for h, k in zip(history, kept, strict=True)]
            return [cell(fed, recalled, state), history]

        history = [ops.zeros((steps, rows, batch)) for rows in (gates, *[width] * len(blank))]
        state, history = backend.repeat(steps, step, [blank, history])
        return state[0], (*given, *history)

    def backward(saved: tuple[Tensor, ...], upstream: Tensor) -> list[Tensor]:
        inputs, kernel, recurrent, biases, *history = saved
        kernel_t = ops.transpose(kernel)

        def step(back: Tensor, carried: list[list[Tensor]]) -> list[list[Tensor]]:
            later, (by_inputs, by_kernel, by_recurrent, by_biases) = carried
            at = steps - 1 - back
            x, recalled, *state = (backend.row(kept, at) for kept in (inputs, *history))

            def pulled(given: list[Tensor]) -> tuple[Tensor, None]:
                after = cell(given[0], given[1], given[2:])
                return sum(ops.sum(a * g) for a, g in zip(after, later, strict=True)), None

            (by_fed, by_recalled, *earlier), _ = backend.gradients(
                pulled, [kernel_t @ x + biases[0], recalled, *state]
            )
            earlier[0] += recurrent @ by_recalled
            return [
                earlier,
                [
                    backend.with_row(by_inputs, at, kernel @ by_fed),
                    by_kernel + x @ ops.transpose(by_fed),
                    by_recurrent + state[0] @ ops.transpose(by_recalled),
                    by_biases + ops.stack([ops.sum(g, 1)[:, None] for g in (by_fed, by_recalled)]),
                ],
            ]

        sums = [ops.zeros(given.shape) for given in saved[:4]]
        return list(backend.repeat(steps, step, [[upstream, *blank[1:]], sums])[1])

    return backend.with_gradient(forward, backward, inputs, kernel, recurrent, biases)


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
        shares = backend.stored(shares / ops.sum(shares, axis=2, keepdims=True))
        return joined(_contract(shares, by_key(value), 2)), (query, key, value, shares)

    def backward(saved: tuple[Tensor, ...], upstream: Tensor) -> tuple[Tensor, ...]:
        query, key, value, shares = saved
        by_shares = _contract(by_key(value), by_query(upstream), 1)
        by_scores = backend.stored(shares * (by_shares - _contract(shares, by_shares, 2)) * scale)
        return (
            joined(_contract(by_scores, by_key(key), 2)),
            joined(_contract(by_scores, by_query(query), 3)),
            joined(_contract(shares, by_query(upstream), 3)),
        )

    return backend.with_gradient(forward, backward, query, key, value)


def _contract(one: Tensor, other: Tensor, axis: int) -> Tensor:
    """The sum of products along an axis. Written out, a short one is a single vectorised pass."""
    one, other, length = backend.stored(one), backend.stored(other), one.shape[axis]
    if not 1 < length <= 32:
        return ops.sum(one * other, axis=axis, keepdims=True)
    pairs = zip(ops.split(one, length, axis), ops.split(other, length, axis), strict=True)
    return backend.stored(total(a * b for a, b in pairs))


def layer_norm(x: Tensor, gain: Tensor, shift: Tensor, epsilon: float) -> Tensor:
    centred = flat(x) - ops.mean(flat(x), axis=0, keepdims=True)
    scale = ops.rsqrt(ops.mean(centred * centred, axis=0, keepdims=True) + epsilon)
    return ops.reshape(centred * scale * gain + shift, x.shape)


def dense(x: Tensor, kernel: Tensor, bias: Tensor) -> Tensor:
    return ops.reshape(mix(flat(x), kernel) + bias, (-1, *x.shape[1:]))


def _sigmoid(x: Tensor) -> Tensor:
    return 0.5 * ops.tanh(0.5 * x) + 0.5
