"""From finished trials to what they show of their choices."""

import functools
import math
from collections.abc import Sequence

from mnistsearch.core.lengths import epochs_of, standard_epochs
from mnistsearch.core.trials import Counts, Observation, Trial
from searchspace import Task
from searchspace.screening import penalty

#: So many of the latest trials are observed.
MEMORY = 240

_penalty = functools.lru_cache(maxsize=4 * MEMORY)(penalty)
_text = functools.lru_cache(maxsize=4 * MEMORY)(str)


def is_probe(trial: Trial) -> bool:
    """The sampled trials of store formats 1 and 2 have no stage, and count as probes."""
    candidate = trial.candidate
    return candidate.stage.kind == "probe" if candidate.stage else candidate.origin == "sampled"


def observations(trials: Sequence[Trial], task: Task, counts: Counts) -> list[Observation]:
    """Of the latest probes. One that diverged has the loss of guessing."""
    telling = [
        trial
        for trial in trials
        if trial.choices
        and is_probe(trial)
        and (trial.result or "diverged" in (trial.reason or ""))
    ]
    found, guessing = [], math.log(task.classes)
    for trial in telling[-MEMORY:]:
        architecture, result = trial.candidate.architecture, trial.result
        epochs = epochs_of((result or trial.candidate).recipe, counts.train)
        loss = max(result.val_loss, 1 / counts.validation) if result else guessing
        found.append(
            Observation(
                trial.choices,
                _text(architecture),
                trial.params,
                images=epochs * counts.train,
                epochs=standard_epochs(epochs, counts.train),
                loss=loss / guessing,
                errors=counts.effective_validation * (1 - (result.score if result else 0)),
                capacity=trial.params / counts.effective_train / loss,
                penalty=_penalty(architecture, task, trial.params),
            )
        )
    return found
