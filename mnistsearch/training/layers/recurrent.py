"""LSTM and GRU layers."""

from collections.abc import Callable

from keras import layers, ops

from mnistsearch.training import backend
from mnistsearch.training.backend import Tensor
from mnistsearch.training.forms import (
    KerasBlock,
    TrainingBlock,
    delivered,
    training,
)
from searchspace import layers as spec


@delivered.register
def _(layer: spec.Recurrent, x: Tensor, block: KerasBlock) -> Tensor:
    kind = layers.LSTM if isinstance(layer, spec.Lstm) else layers.GRU
    x = layers.Reshape(layer.sequence(block.step.input), name=f"{block.name}_sequence")(x)
    return kind(layer.width, name=f"{block.name}_{layer.word}")(x)


@training.register
def _(layer: spec.Recurrent, x: Tensor, block: TrainingBlock) -> Tensor:
    x = ops.reshape(ops.transpose(x, (1, 2, 0, 3)), (*layer.sequence(block.step.input), -1))
    biases = ops.reshape(block.weights["bias"], (layer.biases, -1, 1))
    return recur(
        lstm if isinstance(layer, spec.Lstm) else gru,
        x,
        block.weights["kernel"],
        block.weights["recurrent_kernel"],
        ops.pad(biases, [(0, 2 - layer.biases), (0, 0), (0, 0)]),
    )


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


def _sigmoid(x: Tensor) -> Tensor:
    return 0.5 * ops.tanh(0.5 * x) + 0.5
