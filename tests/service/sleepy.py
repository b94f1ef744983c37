"""Stands in for `mnistsearch.workers.jobs`: training becomes a short sleep.

Files in the folder $SLEEPY steer it. `hold` keeps trials running for as long as it exists.
`die`, `raise`, `diverge`, `slow`, `cut` and `grow` hold the seeds that they hit, or `all`.
"""

import json
import os
import random
import signal
import time
from dataclasses import replace
from pathlib import Path

from sampling import pruned

from mnistsearch.core.errors import CandidateError, MnistsearchError, OutOfTime
from mnistsearch.core.trials import Delivery, Result
from mnistsearch.datasets import Dataset

ballast, _tasks = [], {}


def _folder():
    return Path(os.environ["SLEEPY"])


def _hits(fault, seed):
    file = _folder() / fault
    return file.exists() and bool({"all", str(seed)} & set(file.read_text().split()))


def _note(**facts):
    with (_folder() / "calls").open("a") as file:
        file.write(json.dumps({"pid": os.getpid(), **facts}) + "\n")


def _hold():
    while (_folder() / "hold").exists():
        sum(range(20_000))  # a process that uses no processor time counts as hung
        time.sleep(0.02)


def prepare(device):
    if device != "cpu" and not (_folder() / "gpus").exists():
        raise MnistsearchError(f"{device} is missing")


def room(digest, candidate, *, fetch):
    file = _folder() / "room"
    return int(file.read_text()) if file.exists() else 1


def run(digest, candidates, options, *, fetch, on_epoch):
    teacher, deadline = options["teacher"], options["deadline"]
    for candidate, ancestry in candidates:
        _note(
            call="run",
            seed=candidate.seed,
            cores=sorted(os.sched_getaffinity(0)),
            teacher=teacher and teacher.decode(errors="replace"),
            seconds_left=deadline and deadline.left,
            checkpoint=ancestry.checkpoint and ancestry.checkpoint.decode(errors="replace"),
            cohort=len(candidates),
        )
    on_epoch({"epoch": 1}, 2)
    time.sleep(0.02)
    _hold()
    return [_trained(digest, candidate, deadline, fetch) for candidate, _ in candidates]


def _trained(digest, candidate, deadline, fetch):
    seed = candidate.seed
    if _hits("die", seed):
        os.kill(os.getpid(), signal.SIGKILL)
    if _hits("raise", seed):
        raise RuntimeError("the back end is broken")
    if _hits("diverge", seed):
        return CandidateError("training diverged")
    if _hits("slow", seed) and deadline and deadline.left < 600:
        raise OutOfTime(600.0)
    if _hits("grow", seed):
        ballast.append(b"x" * (20 << 20))
    recipe = replace(candidate.recipe, epochs=candidate.recipe.epochs or 2)
    accuracy = round(random.Random(f"{candidate.architecture} {seed}").uniform(0.5, 1), 4)
    curve = ({"epoch": 1, "loss": 1.0}, {"epoch": 2, "loss": 0.5, "val_accuracy": accuracy})
    _note(call="done", seed=seed)
    uncut = 600.0 if _hits("cut", seed) and deadline and deadline.left < 600 else None
    result = Result(recipe, accuracy, 1 - accuracy, curve, uncut_seconds=uncut)
    if recipe.prune_to:
        task = _tasks.get(digest) or _tasks.setdefault(
            digest, Dataset.from_bytes(fetch(), digest).task
        )
        candidate = candidate.trained_into(pruned(candidate.architecture, recipe.prune_to, task))
    return Delivery(candidate, result, str(accuracy).encode(), f"weights {accuracy}".encode())


def teach(digest, recipe, seed, deadline, *, fetch):
    _note(call="teach")
    time.sleep(0.5)
    _hold()
    return f"teacher {recipe.teacher}".encode()


def score(digest, models, split, *, fetch):
    """On the test split the order is reversed, so a pick made there would show."""
    _note(call="score", split=split)
    scores = [1.5 - float(model) if split == "test" else float(model) for model in models]
    return [{"accuracy": each, "balanced_accuracy": each - 0.1} for each in [*scores, 0.75]]
