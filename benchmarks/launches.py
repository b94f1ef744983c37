"""A training step's kernel launches and memory traffic on an H100, by compiling with no card.

    python benchmarks/launches.py [MEMBERS ...]

It needs the `jax-cuda` extra. Nothing runs, so these are counts and not times. The traffic is each
kernel's inputs and outputs taken once, as if no cache held them.
"""

import math
import os
import re
from collections import Counter
from dataclasses import replace
from unittest import mock

import click

os.environ.update(KERAS_BACKEND="jax", JAX_PLATFORMS="cpu")

import stock
from gpu import NETWORKS, SIZES, cohort_of

from mnistsearch.training import runtime
from searchspace import Architecture, Recipe

#: NVIDIA's figures for the H100 SXM, in XLA's words.
H100 = """
platform_name: "CUDA" device_description_str: "NVIDIA H100 80GB HBM3"
dnn_version_info { major: 9 minor: 22 } runtime_version { major: 13 }
gpu_device_info {
  cuda_compute_capability { major: 9 } core_count: 132 fpus_per_core: 128 clock_rate_ghz: 1.98
  device_memory_size: 85000000000 memory_bandwidth: 3350000000000 l2_cache_size: 52428800
  threads_per_warp: 32 threads_per_block_limit: 1024 threads_per_core_limit: 2048
  registers_per_block_limit: 65536 registers_per_core_limit: 65536
  shared_memory_per_block: 49152 shared_memory_per_block_optin: 232448
  shared_memory_per_core: 233472
  block_dim_limit_x: 2147483647 block_dim_limit_y: 65535 block_dim_limit_z: 65535
}"""
INSTRUCTION = re.compile(r"^\s+(?:ROOT )?(%\S+) = (.*?) ([\w-]+)\((.*?)\)", re.MULTILINE)


def compiled(text: str, size: int) -> str:
    """One step of a cohort, as the optimised program's text."""
    import jax
    import numpy as np
    from jax.experimental import topologies

    from mnistsearch.core.lengths import resolved
    from mnistsearch.training import backend
    from mnistsearch.training.cohort import Cohort

    class Uncompiled(Cohort):
        def _compile(self) -> None:
            pass

    data, [member] = stock.images(NETWORKS[text], Recipe.batch), cohort_of(text, 1, 1)
    member = replace(member, recipe=resolved(member.recipe, 1000, Recipe.batch))
    cohort = Uncompiled([member], data, member.architecture, None)
    feed, loop = cohort.feeds.rehearsal(), cohort.loop
    run = jax.tree.map(lambda x: x[0], feed.run._replace(pixels=cohort.batches.pixels(feed.images)))
    known = [np.zeros(1, bool), np.zeros((1, 2, loop.layout.channels), "f")]
    card = topologies.get_topology_desc("h100", "cuda", target_config=H100, topology="1x1x1")
    place = jax.sharding.make_single_device_sharding(card.devices[0])
    shapes = jax.tree.map(
        lambda x: jax.ShapeDtypeStruct((size, *x.shape[1:]), x.dtype, sharding=place),
        (cohort.state, run, known),
    )
    step = jax.jit(lambda *arguments: loop._mapped(loop._step, *arguments))
    options = {"xla_gpu_autotune_level": 0, "xla_gpu_enable_triton_gemm": False}
    with mock.patch.object(backend, "on_gpu", lambda: True):
        return step.lower(*shapes).compile(options).as_text()


def kernels(program: str) -> Counter[str]:
    """The bytes that each launch reads and writes."""
    sizes, moved = {}, Counter[str]()
    for name, shape, kind, operands in INSTRUCTION.findall(program.partition("\nENTRY")[2]):
        arrays = re.findall(r"[fsu]32\[([\d,]+)\]", shape)
        sizes[name] = sum(4 * math.prod(map(int, each.split(","))) for each in arrays)
        if kind in ("fusion", "custom-call", "copy"):
            moved[name] = sizes[name] + sum(
                sizes[each] for each in set(re.findall(r"%[\w.-]+", operands))
            )
    return moved


@click.command(help=__doc__)
@click.argument("sizes", nargs=-1, type=int)
def main(sizes: tuple[int, ...]) -> None:
    runtime.start()
    click.echo("| parameters | members | launches a step | for each member | kB an image |")
    click.echo("|--:" * 5 + "|")
    for text, side in NETWORKS.items():
        params = Architecture.parse(text).params(stock.images(side, 64).task)
        for size in sizes or SIZES:
            moved = kernels(compiled(text, size))
            each = moved.total() / size / Recipe.batch / 1024
            click.echo(
                f"| {params:,} | {size} | {len(moved)} | {len(moved) / size:.2f} | {each:,.0f} |"
            )


if __name__ == "__main__":
    main()
