"""Searches against a made-up loss, on a made-up clock."""

import heapq
import math
import random
from dataclasses import replace

from sampling import pruned

from mnistsearch.core.lengths import epochs_of
from mnistsearch.core.settings import Settings
from mnistsearch.core.trials import Counts, Result, Trial
from mnistsearch.search.context import Context
from mnistsearch.search.proposals import NotYet, propose
from mnistsearch.search.speed import work
from searchspace import MNIST
from searchspace.costs import Costs

IMAGES = 50_000


def context(task=MNIST, validation=10_000, **settings):
    settings = Settings.of(**settings)
    limits = settings.trials, settings.minutes and 60 * settings.minutes
    return Context(
        *(settings, settings.search_space(task), task, Counts.independent(IMAGES, validation)),
        trials_left=limits[0],
        seconds_left=limits[1],
        limits=limits,
        learns=settings.sampler == "evolution",
    )


def finished(
    number, proposal, task=MNIST, flaws=lambda choices: 0, speed=12e9, noise=0.03, compiling=2
):
    """The trial, and the seconds that it took apart from compiling."""
    candidate, recipe = proposal.candidate, proposal.candidate.recipe
    final = candidate.trained_into(pruned(candidate.architecture, recipe.prune_to, task))
    params, epochs = final.architecture.params(task), epochs_of(recipe, IMAGES)
    chance = random.Random(f"{candidate.seed} {recipe}").gauss(0, noise)
    odds = 4 * params**-0.6 * (epochs + candidate.inherited_epochs) ** -0.3
    odds *= math.exp(flaws(proposal.choices) + chance)
    loss = odds / (1 + odds)
    rate = speed / work(candidate.frame or candidate.architecture, recipe, task)
    result = Result(
        recipe,
        1 - loss / 2,
        loss * math.log(task.classes),
        train_seconds=epochs * IMAGES / rate,
        compile_seconds=compiling,
        images_per_second=rate,
        validate_seconds=0.2,
    )
    own = Costs(final.architecture, task, None)
    trial = Trial(number, "complete", final, params, own, proposal.choices, result)
    return trial, epochs * IMAGES / rate + 0.55


def search(first, workers=1, **world):
    """The trials of a search from this context, and the seconds at which the last one ended."""
    history, free = list(first.history), [(0.0, worker, None, None) for worker in range(workers)]
    while free:
        now, worker, done, compiled = heapq.heappop(free)
        if done:
            history[done.number] = done
        seconds = first.seconds_left and first.seconds_left - now
        trials = first.trials_left and first.trials_left + len(first.history) - len(history)
        if trials == 0 or (seconds is not None and seconds < 5):
            continue
        left = {"seconds_left": seconds, "trials_left": trials, "compiled": compiled}
        known = {"number": len(history), "history": list(history), "workers": workers}
        try:
            proposal = propose(replace(first, **known, **left))
        except NotYet:
            heapq.heappush(free, (now + 1, worker, None, compiled))
            continue
        if proposal:
            trial, took = finished(len(history), proposal, first.task, **world)
            queued = proposal.candidate
            size, frame = (
                queued.architecture.params(first.task),
                queued.frame or queued.architecture,
            )
            history.append(
                replace(trial, state="running", candidate=queued, params=size, result=None)
            )
            heapq.heappush(
                free,
                (
                    now + took + world.get("compiling", 2) * (frame != compiled),
                    worker,
                    trial,
                    frame,
                ),
            )
    return history, now
