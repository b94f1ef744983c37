"""Training throughput on one core, against stock `model.fit` at its best.

    python benchmarks/throughput.py [reference] [colour] [sampled] [families] [ARCHITECTURE ...]

stock.py describes the stock side. Ours runs its default recipe at the better of the same two
batches. Compiling is left out on both sides, and the two take turns on the same core.
"""

import multiprocessing
import os
import queue
import statistics
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import click
import stock

from mnistsearch.core.settings import Settings
from mnistsearch.core.trials import Counts
from mnistsearch.search.context import Context
from mnistsearch.search.proposals import propose
from mnistsearch.system.resources import affinity
from searchspace import MNIST, Architecture, Recipe, Shape, Task

REFERENCE = "conv8 maxpool sep10 sep10 sep10 sep12 gap"
FAMILIES = (
    "avgpool3 flatten dense10",
    "flatten dense256 dropout0.3 dense128 dropout0.3",
    "gru8",
    "lstm56",
    "patches8 encoder8:h2 token",
    "patches32 encoder64:h4 encoder64:h4 token act=gelu",
    "conv32 maxpool conv64 maxpool flatten dense128 dropout0.3",
)
#: With the side of their images.
COLOUR = {
    "conv22:same maxpool sep36:same maxpool sep52:same sep52:same sep60:same gap": 32,
    "conv16:s2 maxpool sep32 sep48 maxpool sep96 sep128 gap": 96,
}
#: One measurement of one network can be off by a third.
REPEATS = 5


def sampled(count: int, seed: int) -> list[str]:
    """As a search with no shapes draws them."""
    settings = Settings.of(budget=1000, seed=seed, shapes=False, recipe={"epochs": 1})
    space, counts = settings.search_space(MNIST), Counts.independent(50_000, 10_000)
    draws = (propose(Context(settings, space, MNIST, counts, number)) for number in range(count))
    return [str(draw.candidate.architecture) for draw in draws if draw]


def task_of(text: str) -> Task:
    return Task(Shape(side, side, 3), 10) if (side := COLOUR.get(text)) else MNIST


def ours(text: str, device: str) -> float:
    from mnistsearch.training import runtime

    runtime.configure(device)
    from mnistsearch import training

    architecture, side = Architecture.parse(text), COLOUR.get(text)
    count = 2560 * max(2, min(19, 4_000_000 // architecture.macs(task_of(text))))
    data = stock.images(side, count)
    return max(
        training.train(architecture, data, Recipe(epochs=1, batch=batch)).result.images_per_second
        for batch in stock.BATCHES
    )


@click.command(help=__doc__)
@click.argument("what", nargs=-1)
@click.option("--device", default="cpu", help="cpu or gpu:N.")
@click.option("--seed", default=2027, help="Of the sampled architectures.")
@click.option("--count", default=20, help="How many are sampled.")
@click.option("--cores", default=1, help="Measures this many architectures at once, a core each.")
def main(what: tuple[str, ...], device: str, seed: int, count: int, cores: int) -> None:
    groups = {
        "reference": [REFERENCE] * REPEATS,
        "colour": COLOUR,
        "sampled": sampled(count, seed),
        "families": FAMILIES,
    }
    spawn, benches = multiprocessing.get_context("spawn"), queue.SimpleQueue()
    for core in affinity()[:cores]:
        pinned = (os.sched_setaffinity, (0, {core})) if device == "cpu" else ()
        benches.put([ProcessPoolExecutor(1, spawn, *pinned) for _ in range(2)])

    def compare(text: str) -> float:
        theirs, mine = bench = benches.get()
        try:
            base, how = theirs.submit(stock.speed, text, COLOUR.get(text), device).result()
            speed = mine.submit(ours, text, device).result()
        finally:
            benches.put(bench)
        click.echo(
            f"{speed / base:5.1f}x {speed:9,.0f} against {base:7,.0f} images/s "
            f"({how}) {Architecture.parse(text).params(task_of(text)):,}: {text}"
        )
        return speed / base

    with ThreadPoolExecutor(cores) as threads:
        ratios = {name: threads.map(compare, groups.get(name, [name])) for name in what or groups}
    for name, each in ratios.items():
        if len(each := list(each)) > 1:
            mean = statistics.geometric_mean(each)
            click.echo(f"{name}: geometric mean {mean:.1f}x, lowest {min(each):.1f}x")


if __name__ == "__main__":
    main()
