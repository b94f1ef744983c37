"""The check for a machine that has a GPU for ten minutes.

    PYTHONPATH=. python benchmarks/gpu.py [agreement] [speed] [search] [profile] [--device gpu:0]

It runs from source on Python 3.12, on TensorFlow or on JAX. `--device cpu` runs a small version.
Each measurement has a process of its own.
"""

import multiprocessing
import os
import statistics
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import click
import numpy as np
import stock

import mnistsearch
from mnistsearch import training
from mnistsearch.training import runtime
from searchspace import Architecture, Recipe

TINY = "conv8 maxpool sep10 sep10 sep10 sep12 gap"
#: With the side of their colour images, or None for MNIST.
NETWORKS = {
    TINY: None,
    "conv22:same maxpool sep36:same maxpool sep48:same sep48:same sep52:same gap": 32,
}
#: What a rehearsal on the CPU times and profiles.
REHEARSED = "conv4 maxpool gap"
SIZES = (1, 16, 64, 256)
#: The largest difference that is allowed, as a share of the largest value.
TOLERANCE = 2e-3


def apart(function: Callable[..., Any], *arguments: Any, **keywords: Any) -> Any:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(function, *arguments, **keywords).result()


def start(device: str) -> None:
    runtime.own_process()
    runtime.configure(device)


def gradients_and_logits(device: str, together: bool) -> list[np.ndarray]:
    """Of networks of unequal widths: at the first step, and after five."""
    start(device)
    from mnistsearch.training.cohort import Cohort

    data, found = stock.images(None, 640), []
    recipe = Recipe(epochs=1, steps=5, optimizer="adamw", rate=0.01, shift=1, turn=10)
    texts = "conv8 maxpool sep10 gap", "conv5 maxpool sep7 gap"
    members = [training.Member(Architecture.parse(t), recipe, seed) for seed, t in enumerate(texts)]
    for group in [members] if together else [[member] for member in members]:
        cohort = Cohort(group, data, group[0].architecture, None)
        feed = next(cohort.feeds.epoch(0, 100))
        run = feed.run._replace(pixels=cohort.batches.pixels(feed.images))
        # After one step, the first moment is a multiple of the gradient.
        moments = [np.asarray(each) for each in cohort.loop.run(cohort.state, run, 1).state.first]
        for at, trained in enumerate(training.train_cohort(group, data)):
            framed = cohort.loop.layout.unpack([each[at] for each in moments])
            own = cohort.learners[at].mask.narrowed(framed)
            found.append(np.concatenate([own[name].ravel() for name in sorted(own)]))
            found.append(training.logits(trained.model, data.validation.images))
    return found


def agreement(device: str, _: Path) -> None:
    pairs = zip(
        apart(gradients_and_logits, device, True),
        apart(gradients_and_logits, "cpu", False),
        strict=True,
    )
    errors = [np.abs(ours - alone).max() / np.abs(alone).max() for ours, alone in pairs]
    click.echo(
        f"A cohort on {device} differs from single networks on the CPU by at most "
        f"{max(errors[::2]):.1e} in gradients and {max(errors[1::2]):.1e} in logits.\n"
    )
    if not max(errors) < TOLERANCE:
        raise click.ClickException("that is too much.")


def cohort_of(text: str, size: int, steps: int) -> list[training.Member]:
    return [training.Member(Architecture.parse(text), Recipe(steps=steps), n) for n in range(size)]


def cohort_speeds(device: str, text: str, sizes: tuple[int, ...]) -> dict[int, tuple[float, float]]:
    """For each size that fits, the images a second over all members, and the seconds to compile."""
    start(device)
    data, speeds = stock.images(NETWORKS.get(text), 50_000 if device != "cpu" else 2560), {}
    room = training.cohort_room(Architecture.parse(text), data.task, Recipe.batch)
    for size in (size for size in sizes if size <= room or device == "cpu"):
        steps = len(data.train) // Recipe.batch
        result = training.train_cohort(cohort_of(text, size, steps), data)[0].result
        speeds[size] = size * result.images_per_second, result.compile_seconds
    return speeds


def speed(device: str, _: Path) -> None:
    click.echo("| parameters | members | images a second | against stock | compiling, s |")
    click.echo("|--:" * 5 + "|")
    small = device == "cpu"
    for text, side in [(REHEARSED, None)] if small else NETWORKS.items():
        params = Architecture.parse(text).params(stock.images(side, 64).task)
        base, how = apart(stock.speed, text, side, device, quick=small)
        click.echo(f"| {params:,} | stock: {how} | {base:,.0f} | | |")
        found = apart(cohort_speeds, device, text, (2,) if small else SIZES)
        for size, (rate, compiling) in found.items():
            click.echo(
                f"| {params:,} | {size} | {rate:,.0f} | {rate / base:.1f}x | {compiling:.0f} |"
            )
    click.echo()


def search(device: str, out: Path) -> None:
    small = {"trials": 1, "max_epochs": 1, "workers": 1} if device == "cpu" else {}
    click.echo(
        "| devices | seconds | candidates judged | of them on the GPU | best on validation |"
    )
    click.echo("|---" + "|--:" * 4 + "|")
    for devices in ["cpu"] if small else ["auto", "cpu"]:
        started, storage = time.monotonic(), f"sqlite:///{out}/{devices}-{time.time_ns()}.db"
        options = {"minutes": 2, "device": devices, "storage": storage} | small
        study = mnistsearch.run_search(budget=1000, **options)
        seconds, best = time.monotonic() - started, study.front()[-1]
        places = [trial.device for trial in study.history() if trial.result]
        click.echo(
            f"| {devices} | {seconds:.0f} | {len(places)} | {len(places) - places.count('cpu')} | "
            f"{best.result.val_accuracy:.2%} at {best.params:,} |"
        )
    click.echo()


def traced(device: str, text: str, size: int, steps: int, out: Path) -> None:
    start(device)
    import keras

    data = stock.images(NETWORKS.get(text), steps * Recipe.batch)
    training.train_cohort(cohort_of(text, size, steps), data)
    if keras.backend.backend() == "jax":
        from jax.profiler import trace
    else:
        from tensorflow.profiler.experimental import Profile as trace
    with trace(str(out)):
        training.train_cohort(cohort_of(text, size, steps), data)


def kernels(folder: Path) -> tuple[Counter[str], Counter[str]]:
    """Each GPU kernel's launches and nanoseconds in the newest profile. JAX reads either kind."""
    from jax.profiler import ProfileData

    launches, nanoseconds = Counter[str](), Counter[str]()
    for plane in ProfileData.from_file(str(max(folder.rglob("*.xplane.pb")))).planes:
        for line in plane.lines if "GPU" in plane.name else ():
            for event in line.events if "Stream" in line.name else ():
                launches[event.name] += 1
                nanoseconds[event.name] += event.duration_ns
    return launches, nanoseconds


def profile(device: str, out: Path) -> None:
    text, size, steps = (REHEARSED, 2, 4) if device == "cpu" else (TINY, 64, 160)
    apart(traced, device, text, size, steps, out)
    click.echo(f"The profile of {size} members is in {out}.")
    launches, nanoseconds = apart(kernels, out) if find_spec("jax") else ({}, Counter())
    if launches:
        # Most kernels run once a step, in training and in the check on validation.
        most = statistics.mode(launches.values())
        each = sum(launches.values()) / most
        click.echo(
            f"A step launches about {each:.0f} kernels, or {each / size:.1f} for each member."
        )
    for name, own in nanoseconds.most_common(8):
        click.echo(f"{own / nanoseconds.total():5.1%} {name[:90]}")


PARTS = {part.__name__: part for part in (agreement, speed, search, profile)}


@click.command(help=__doc__)
@click.argument("parts", nargs=-1, type=click.Choice(list(PARTS)))
@click.option("--device", default="gpu:0", help="gpu:N, or cpu for a rehearsal.")
@click.option("--out", type=Path, help="For the profile and the stores. [default: a new folder]")
def main(parts: tuple[str, ...], device: str, out: Path | None) -> None:
    out = (out or Path(tempfile.mkdtemp())).resolve()
    os.environ.setdefault("KERAS_BACKEND", "tensorflow" if find_spec("tensorflow") else "jax")
    click.echo(f"{os.environ['KERAS_BACKEND']} on Python {sys.version.split()[0]}\n")
    for part in parts or PARTS:
        PARTS[part](device, out)


if __name__ == "__main__":
    main()
