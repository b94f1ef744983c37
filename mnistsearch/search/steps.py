"""How much a lineage's next pruning step removes, and how long it trains."""

import math
from typing import NamedTuple

from mnistsearch.core.lengths import standard_epochs
from mnistsearch.core.trials import Stage, Trial
from mnistsearch.search.context import Context
from mnistsearch.search.schedule import pruning_steps
from mnistsearch.search.speed import timing
from searchspace import Architecture
from searchspace.channels import channels_of

#: A step trains for at least this many times its overhead.
OVERHEADS = 2.0
#: It should have this many standard epochs. To that end steps may be up to twice as large.
EPOCHS = 2.8
#: Compiling without the masked channels pays back over this many steps.
PAYBACK = 3
#: The last step must start with this many seconds left, and end with this many.
LAST_START, LAST_END = 6.5, 1.0


class Step(NamedTuple):
    params: int
    #: Endless if there is no clock.
    epochs: float
    #: The compiled network on which it runs as a mask, if it does.
    frame: Architecture | None


def frame_of(trial: Trial) -> Architecture:
    """The network that was compiled for a trial."""
    return trial.candidate.frame or trial.candidate.as_queued.architecture


def next_step(tip: Trial, stage: Stage, most: float, context: Context) -> Step:
    """The first of at most so many equal steps, from a lineage's latest trial to its floor."""
    candidate, task, left = tip.candidate, context.task, context.seconds_left
    distance, steps = math.log(tip.params / stage.floor), pruning_steps(tip.params, stage.floor)
    fewest, narrowest = math.ceil(steps / 2), channels_of(candidate.architecture).narrowest
    if candidate.unpruned:  # a tiny network loses whole channels, and so more than is asked
        last = math.log(candidate.unpruned.params(task) / tip.params)
        steps = min(steps, max(round(distance / last), fewest))

    def size_after(steps: float) -> int:
        size = int(tip.params * (stage.floor / tip.params) ** (1 / max(min(steps, most), 1)))
        return max(size, narrowest.params(task))

    if left is None:
        return Step(size_after(steps), math.inf, None)

    own, framed = (
        timing(network, candidate.recipe, task, context.history)
        for network in (candidate.architecture, frame_of(tip))
    )
    images, least = context.counts.train, OVERHEADS * own.overhead
    spare = left - max(stage.until, LAST_END)
    thorough = int(standard_epochs(spare / own.image / images, images) / EPOCHS)
    steps = max(int(min(steps, most, spare / (own.overhead + least), max(thorough, fewest))), 1)
    # The others must be over in time for the last one to start.
    before_last = (left - LAST_START - LAST_END) / (steps - 1) if steps > 1 else math.inf
    seconds = max(min(spare / steps, before_last) - own.overhead, least)

    wasted = seconds * (1 - own.image / framed.image) * min(steps, PAYBACK)
    masked = frame_of(tip) == context.compiled and wasted < own.compiling
    compiling = 0 if masked else own.compiling
    seconds = max(seconds - compiling / min(steps, PAYBACK), seconds / 2)
    if left - own.overhead - compiling - seconds < LAST_START:  # no further step could start
        steps, seconds = 1, max(spare - own.overhead - compiling, seconds / 2)
    epochs = seconds / (framed if masked else own).image / images
    return Step(size_after(steps), epochs, frame_of(tip) if masked else None)
