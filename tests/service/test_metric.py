"""Studies whose classes are uneven."""

import numpy as np
import optuna
import pytest
from service.rig import experiment, invoke, invoke_json

import mnistsearch
from mnistsearch.core.errors import InputError
from mnistsearch.core.trials import Candidate, Result
from mnistsearch.store import queue
from searchspace import Architecture, Recipe

UNEVEN = np.random.default_rng(0).integers(0, 256, (240, 12, 12), "uint8"), np.arange(240) % 20 == 0


def test_a_model_that_misses_the_rare_class_does_not_lead(rig):
    study = mnistsearch.create_study(dataset=UNEVEN, budget=500)
    recipe = Recipe.from_dict(study.settings.recipe)
    for text, plain, balanced in ("conv2 gap", 0.95, 0.5), ("conv4 gap", 0.85, 0.8):
        result = Result(recipe, plain, 0.5, val_balanced_accuracy=balanced)
        queue.record(study, Candidate(Architecture.parse(text), recipe, 0), result, b"model")
    best = invoke_json("front", "--min-accuracy", 0.6)
    assert [(p["val_accuracy"], p["val_balanced_accuracy"]) for p in best] == [(0.85, 0.8)]
    shown = invoke("front")
    assert {"80.00%", "85.00%"} <= set(shown.stdout.split()) and "balanced" in shown.stderr
    theirs = optuna.load_study(study_name=study.name, storage=study.store.optuna_storage())
    assert [trial.values[1] for trial in theirs.trials] == [0.5, 0.8]
    # Two rare images make the interval that of about eight.
    assert study.effective_count("validation") == pytest.approx(7.6)


@pytest.mark.parametrize(("metric", "balanced"), [(None, True), ("accuracy", False)])
def test_every_trial_trains_for_the_studys_metric(rig, metric, balanced):
    settings = {"budget": 500, "trials": 3, "experiments": [experiment(1)], "metric": metric}
    study = mnistsearch.run_search(dataset=UNEVEN, workers=1, **settings)
    mnistsearch.enqueue(study, architecture="conv2 gap")
    assert [trial.candidate.recipe.balanced for trial in study.trials()] == [balanced] * 5
    assert mnistsearch.create_study(from_study=study).metric == study.metric
    with pytest.raises(InputError, match="for its metric"):
        mnistsearch.enqueue(study, architecture="conv2 gap", recipe={"balanced": not balanced})
