"""Training throughput on one core, against stock `model.fit` at its best.

    python benchmarks/throughput.py [reference] [sampled] [families] [ARCHITECTURE ...]

Stock Keras gets the same network with batch normalisation, AdamW and float arrays, in a process
of its own with none of our compiler flags, and the best of batch 64 or 128, `jit_compile` on or
off, and `steps_per_execution` 1 or 32. Ours runs its default recipe at the better of the same
two batches. Compiling is left out on both sides, and the two take turns on the same core.
"""

import itertools
import multiprocessing
import os
import queue
import statistics
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from dataclasses import replace

import click

from mnistsearch import datasets
from mnistsearch.core.settings import Settings
from mnistsearch.datasets.dataset import Split
from mnistsearch.search.context import Context
from mnistsearch.search.proposals import propose
from mnistsearch.system.resources import affinity
from searchspace import MNIST, Architecture, Recipe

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
BATCHES = (64, 128)
#: One measurement of one network can be off by a third.
REPEATS = 5
#: Each setting is timed for at least this long, or else for an epoch.
SECONDS = 1.0


def sampled(count: int, seed: int) -> list[str]:
    """As a search with no shapes draws them."""
    settings = Settings.of(budget=1000, seed=seed, shapes=False)
    space = settings.search_space(MNIST)
    draws = (propose(Context(settings, space, MNIST, number)) for number in range(count))
    return [str(draw.candidate.architecture) for draw in draws if draw]


def stock(text: str, device: str) -> tuple[float, str]:
    os.environ.update(TF_NUM_INTRAOP_THREADS="1", TF_NUM_INTEROP_THREADS="1", OMP_NUM_THREADS="1")
    os.environ.update(TF_CPP_MIN_LOG_LEVEL="3", XLA_PYTHON_CLIENT_PREALLOCATE="false")
    os.environ["CUDA_VISIBLE_DEVICES"] = device.partition(":")[2] or "-1"
    import keras

    from mnistsearch.training.keras_model import build

    class Clock(keras.callbacks.Callback):
        """Starts when the first execution, which compiles, has ended."""

        first = None

        def on_train_batch_end(self, batch: int, logs: object = None) -> None:
            self.first = self.first or (batch, time.perf_counter())
            self.steps, self.seconds = batch - self.first[0], time.perf_counter() - self.first[1]
            self.model.stop_training = self.seconds > SECONDS

    architecture, train = Architecture.parse(text), datasets.load("mnist").train
    count = 12 * 32 * max(BATCHES)
    images, labels = train.images[:count].astype("float32") / 255, train.labels[:count]
    speeds = {}
    # JAX without compilation is far slower than with it.
    jits = (False, True) if keras.backend.backend() == "tensorflow" else (True,)
    for jit in jits:
        for steps, batch in itertools.product((32, 1), BATCHES[::-1]):
            model = build(architecture, MNIST, unfolded=True)
            loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
            model.compile("adamw", loss, jit_compile=jit, steps_per_execution=steps)
            model.fit(images, labels, batch, verbose=0, callbacks=[clock := Clock()])
            speed = batch * clock.steps / clock.seconds
            speeds[f"batch {batch}, jit {jit}, steps {steps}"] = speed
            if speed < max(speeds.values()) / 2.5:
                break  # no batch or step count makes up for this
    best = max(speeds, key=speeds.__getitem__)
    return speeds[best], best


def ours(text: str, device: str) -> float:
    from mnistsearch.training import runtime

    runtime.configure(device)
    from mnistsearch import training

    architecture, data = Architecture.parse(text), datasets.load("mnist")
    count = 2560 * max(2, min(19, 4_000_000 // architecture.macs(MNIST)))
    train, validation = data.train, data.validation
    data = replace(
        data,
        train=Split(train.images[:count], train.labels[:count]),
        validation=Split(validation.images[:100], validation.labels[:100]),
    )
    return max(
        training.train(architecture, data, Recipe(epochs=1, batch=batch)).result.images_per_second
        for batch in BATCHES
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
            base, how = theirs.submit(stock, text, device).result()
            speed = mine.submit(ours, text, device).result()
        finally:
            benches.put(bench)
        click.echo(
            f"{speed / base:5.1f}x {speed:9,.0f} against {base:7,.0f} images/s "
            f"({how}) {Architecture.parse(text).params(MNIST):,}: {text}"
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
