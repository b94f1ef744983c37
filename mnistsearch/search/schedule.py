"""How a plan shares out its time or its trials: between probes, and between bands of sizes."""

import math
import random
from dataclasses import dataclass

import numpy as np

from mnistsearch.core.deadlines import LEAST_STEPS
from mnistsearch.core.lengths import epochs_for, epochs_of
from mnistsearch.search.context import Context
from mnistsearch.search.effects import TINY
from mnistsearch.search.speed import ASSUMED_WORK, work
from searchspace import Architecture, Recipe
from searchspace.choices import WIDTH_CHOICES, kind_of
from searchspace.space import Given
from searchspace.starts import starting_choices

#: Probes get this share of a plan's time, or at least this share of its trials.
PROBING_TIME, PROBING_TRIALS = 0.25, 0.6
#: A probe trains for this share of the plan's time, but for no less than so many seconds.
PROBE_SHARE, PROBE_SECONDS = 0.004, 1.0
#: A probe should see this many images. Where it cannot, a smaller network stands in.
PROBE_IMAGES = 30_000
#: Epochs of 50,000 images: the most for a probe and for any run, and a probe's without a clock.
LONGEST_PROBE, LONGEST_RUN, UNTIMED_PROBE = 16, 1000, 4
#: Probes double in length once a family has had this many, and again at twice as many.
MANY_PROBES = 60
#: With no `min_params`, the sizes that count reach down to this share of the budget. One more
#: band below them spans this factor, for this weight.
MAIN_RANGE, LOW_RANGE, LOW_WEIGHT = 0.2, 10, 0.3
#: The factor that one lineage spans: of tiny networks, of larger ones, and without pruning.
TINY_BAND, BAND, UNPRUNED_BAND = 2.3, 5.1, 1.7
#: The log of the factor between pruning steps: of tiny networks, and of larger ones.
TINY_STEP, STEP = 0.06, 0.1
#: A lineage is worth starting with this many seconds, or this many trials.
LINEAGE_SECONDS, LINEAGE_TRIALS = 22, 3
#: The weight of the band at the budget, whose model most users ship.
TOP_WEIGHT = 1.4
GOLDEN = (math.sqrt(5) - 1) / 2


@dataclass(frozen=True)
class Band:
    """The sizes of one lineage: its long run's, and that to which it is pruned."""

    family: str
    top: int
    floor: int
    #: Its share of the time, against the other bands'.
    weight: float = 1.0


def pruning_steps(top: float, floor: float) -> int:
    step = TINY_STEP if math.sqrt(top * floor) < TINY else STEP
    return math.ceil(math.log(top / floor) / step - 0.2) if top > 1.02 * floor else 0


class Schedule:
    """A function of the plan and the history, so that every worker comes to the same one."""

    def __init__(self, context: Context) -> None:
        self.context, self.plan = context, context.plan
        recipe = context.settings.recipe
        #: Where the study's recipe sets the length of every run, all its trials are probes.
        self.fixed_epochs = 0.0
        if recipe.get("epochs") or recipe.get("steps"):
            self.fixed_epochs = epochs_of(Recipe.from_dict(recipe), context.counts.train)
        self._starts: dict[tuple[str, int, float], Architecture] = {}
        self._bands: list[Band] = []

    @property
    def probing(self) -> bool:
        context, plan = self.context, self.plan
        if self.fixed_epochs:
            return True
        if plan.trials is not None and context.trials_left is not None:
            wanted = sum(1 + pruning_steps(band.top, band.floor) for band in self.bands)
            if context.trials_left <= min(self._reserved(plan.trials), wanted):
                return False
        if plan.seconds is None or context.seconds_left is None:
            return True
        kept = max((1 - PROBING_TIME) * plan.seconds, LINEAGE_SECONDS)
        return context.seconds_left > kept

    @property
    def bands(self) -> list[Band]:
        """One for each lineage, in the order of starting. With many workers, they repeat."""
        if self._bands:
            return self._bands
        context, plan, families = self.context, self.plan, self.context.space.families
        room, workers = math.inf, 1
        if plan.seconds is not None:
            workers = max(context.workers, 1)
            room = workers * max((1 - PROBING_TIME) * plan.seconds // LINEAGE_SECONDS, 1)
        if plan.trials is not None:
            room = min(room, self._reserved(plan.trials) // LINEAGE_TRIALS)
        each = [
            self._family_bands(family, max(room / len(families), 1), workers // len(families))
            for family in families
        ]
        bands = [own[place] for place in range(max(map(len, each))) for own in each if own[place:]]
        main = [band for band in bands if band.weight >= 1]
        repeats = max(int(min(workers, room)) - len(main), 0)
        main += [main[place % len(main)] for place in range(repeats)]
        self._bands = main + [band for band in bands if band.weight < 1]
        return self._bands

    def probe_size(self, family: str) -> int:
        """The size of the family's next probe. Half of them serve its largest band."""
        context = self.context
        turn = len(context.probes(family))
        if self.fixed_epochs:
            spread = (random.Random(context.settings.seed).random() + GOLDEN * turn) % 1
            low = context.space.size_at(0, family, context.task)
            share = 1 - (spread if context.space.min_params else spread**2) * bool(turn % 6)
            return round(low * (context.space.budget / low) ** share)
        top, *lower = self.probe_sizes(family)
        return lower[turn // 8 % len(lower)] if lower and turn // 4 % 2 else top

    def probe_sizes(self, family: str) -> list[int]:
        main = (band for band in self.bands if band.family == family and band.weight >= 1)
        return list(dict.fromkeys(min(band.top, self._largest_probe(family)) for band in main))

    def probe_epochs(self, family: str) -> float:
        """The same for all of a family's probes, so that like is compared with like."""
        context, images = self.context, self.context.counts.train
        size = self._largest_probe(family)
        # Large networks learn more in an epoch, and take longer over it.
        epochs: float = epochs_for(images, UNTIMED_PROBE * min(1, (5000 / size) ** 0.35))
        if self.plan.seconds is not None:
            timed = self._probe_images(self._start(family, size)) / images
            doublings = min(len(context.probes(family)) // MANY_PROBES, 2)
            longest = epochs if self.plan.trials else epochs_for(images, LONGEST_PROBE)
            epochs = min(timed * 2**doublings, longest)
        return self.capped(epochs)

    def untimed_epochs(self) -> float:
        """The most epochs of a long run. With a limit on trials, more of them earn a longer one."""
        trials = self.plan.trials
        usual = LONGEST_RUN if trials is None else min(max(1.5 * trials, 16), 256)
        return epochs_for(self.context.counts.train, usual)

    def capped(self, epochs: float) -> float:
        batch = self.context.settings.recipe.get("batch", Recipe.batch)
        least = LEAST_STEPS / max(self.context.counts.train // batch, 1)
        return min(max(epochs, least), self.context.settings.max_epochs or math.inf)

    def _reserved(self, trials: int) -> int:
        """The most of a plan's trials that are no probes."""
        families = len(self.context.space.families)
        return max(round((1 - PROBING_TRIALS) * trials), min(families, trials // 2), 1)

    def _family_bands(self, family: str, room: float, workers: int) -> list[Band]:
        context, space = self.context, self.context.space
        least = space.size_at(0, family, context.task)
        reached = self._start(family, space.budget, context.max_macs).params(context.task)
        top = space.budget if reached > 0.8 * space.budget else max(reached, least)
        low = least if space.min_params else max(round(MAIN_RANGE * top), least)
        prunes = self.prunes(family)
        span = (TINY_BAND if low * top < TINY**2 else BAND) if prunes else UNPRUNED_BAND
        count = max(math.ceil(math.log(top / low) / math.log(span)), 1) + (not prunes and top > low)
        if workers > 1 and top > 1.5 * low:
            count = min(math.ceil(count / workers) * workers, 3 * count)
        count = int(min(count, room))
        edges = np.geomspace(top, low, count + prunes).round().astype(int).tolist()
        # A lineage stops a step above the next one's long run.
        floors = [round(1.07 * edge) for edge in edges[1:-1]] + edges[-1:] if prunes else edges
        bands = [Band(family, *sizes) for sizes in zip(edges, floors, strict=False)]
        bands[0] = Band(family, space.budget, bands[0].floor, TOP_WEIGHT)
        if count + 1 <= room and (below := round(0.75 * low)) > least and not space.min_params:
            floor = min(max(below // LOW_RANGE, 2 * least), below) if prunes else below
            bands.append(Band(family, below, floor, LOW_WEIGHT))
        return bands

    def prunes(self, family: str) -> bool:
        """Pruning finds its own widths, so a space that narrows them forbids it."""
        narrowed = {kind_of(name) for name in self.context.settings.space}
        return family in ("conv", "mlp") and narrowed.isdisjoint(WIDTH_CHOICES)

    def _largest_probe(self, family: str) -> int:
        space, task = self.context.space, self.context.task
        if self.plan.seconds is None:
            return space.budget
        top = self._start(family, space.budget)
        size, share = top.params(task), self._probe_images(top) / PROBE_IMAGES
        if share >= 1:
            return space.budget
        least = space.size_at(0, family, task)
        return max(round(size * max(share, min(0.4, 10_000 / size))), least)

    def _probe_images(self, architecture: Architecture) -> float:
        seconds = max(PROBE_SHARE * (self.plan.seconds or 0), PROBE_SECONDS)
        speed = ASSUMED_WORK / work(architecture, Recipe(), self.context.task)
        # Up to half as long again, where that is needed to see enough.
        return min(max(seconds * speed, PROBE_IMAGES), 1.5 * seconds * speed)

    def _start(self, family: str, size: int, max_macs: float = math.inf) -> Architecture:
        if (key := (family, size, max_macs)) not in self._starts:
            space, task = self.context.space, self.context.task
            aim = {"family": family, "size": space.position_of(size, family, task)}
            given = Given(starting_choices(family, size)[0] | aim)
            self._starts[key] = space.sample(given, task, max_macs=max_macs).architecture
        return self._starts[key]
