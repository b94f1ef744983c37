"""Whether residual, inverted-bottleneck or repeated blocks beat plain separable ones.

    python benchmarks/blocks.py mnist|cifar --data FOLDER

The notation has no such blocks, so they are wired into the training form here. Each network is the
widest within the budget, and trains for the same number of epochs.
"""

from pathlib import Path
from typing import Any, NamedTuple
from unittest import mock

import click

import mnistsearch
from mnistsearch import training
from mnistsearch.training import runtime
from searchspace import Architecture, Recipe, Task


class Design(NamedTuple):
    #: `w` is the width, `e` twice that, and `s` two thirds of it.
    blocks: str
    #: By a block's place, the block whose output is added to its own.
    skips: dict[int, int]
    #: By a block's place, the block whose kernels it uses. It keeps its own bias.
    ties: dict[int, int]


PADDED = "sep{w} sep{w}:same sep{w}:same sep{w}"
INVERTED = "sep{w} conv{e}:k1 dw:same conv{w}:k1:linear conv{e}:k1 dw:same conv{w}:k1:linear sep{e}"
DESIGNS = {
    "plain": Design("sep{w} sep{w} sep{w} sep{w}", {}, {}),
    "residual": Design(PADDED, {2: 1, 3: 2}, {}),
    "inverted": Design(INVERTED, {4: 1, 7: 4}, {}),
    "repeated": Design("sep{w} sep{w} sep{w} sep{w} sep{w}", {}, {3: 2, 4: 2}),
}
SETS = {
    "mnist": (1000, Recipe(epochs=12, shift=0.6, turn=6, zoom=0.06, focus=0.8)),
    "cifar": (11_400, Recipe(epochs=6, shift=1, flip="horizontal", focus=0.8)),
}


def built(design: Design, width: int, task: Task) -> tuple[Architecture, int]:
    text = f"conv{{s}} maxpool {design.blocks} gap act=hswish"
    network = Architecture.parse(text.format(w=width, e=2 * width, s=round(width * 2 / 3)))
    return network, network.params(task) - len(design.ties) * width * (9 + width)


@click.command(help=__doc__)
@click.argument("name", type=click.Choice(list(SETS)))
@click.option("--data", type=Path, required=True, help="What development_sets.py wrote.")
def main(name: str, data: Path) -> None:
    runtime.own_process()
    runtime.configure()
    from mnistsearch.training import loop, network

    class Wired(network.Pass):
        def __init__(self, *arguments: Any) -> None:
            super().__init__(*arguments)
            self.outputs: dict[str, Any] = {}
            for place, owner in design.ties.items():
                for role in "depthwise", "kernel":
                    self.weights[f"block{place}_{role}"] = self.weights[f"block{owner}_{role}"]

        def _finish(self, layer: Any, x: Any, block: str) -> Any:
            x = super()._finish(layer, x, block)
            if (source := design.skips.get(len(self.outputs))) is not None:
                x += self.outputs[f"block{source}_"]
            self.outputs[block] = x
            return x

    dataset = mnistsearch.load_dataset(name if name == "mnist" else data / f"{name}.npz")
    budget, recipe = SETS[name]
    for kind, design in DESIGNS.items():
        sized = (built(design, width, dataset.task) for width in range(2, 100))
        architecture, params = [each for each in sized if each[1] <= budget][-1]
        with mock.patch.object(loop, "Pass", Wired):
            result = training.train(architecture, dataset, recipe).result
        click.echo(
            f"| {name} | {kind} | {params:,} | {result.val_accuracy:.2%} | {result.val_loss:.3f} | "
            f"{result.train_seconds:.0f} |"
        )


if __name__ == "__main__":
    main()
