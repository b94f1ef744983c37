"""Inherited weights, pruned trials, cohorts and `--from`, with training replaced by a sleep."""

from dataclasses import replace

import optuna
import pytest
from service.rig import create, experiment, invoke, invoke_json, wait_for

import mnistsearch
from mnistsearch import InputError, Store
from mnistsearch.store import lineage, queue
from mnistsearch.store.schema import checkpoints


def search(**options):
    return mnistsearch.run_search(
        **{"dataset": "tiny.npz", "workers": 1, "device": "cpu"} | options
    )


def test_a_pruned_trial_has_its_parents_weights_and_is_stored_as_it_ended(rig, url):
    study = search(budget=900, trials=10, storage=url)
    trials = study.trials()
    theirs = optuna.load_study(study_name=study.name, storage=study.store.optuna_storage()).trials
    steps = [trial for trial in trials if trial.candidate.unpruned]
    assert len(steps) == 3
    for step in steps:
        parent, record = trials[step.candidate.parent], theirs[step.number]
        assert rig.calls()[step.number]["checkpoint"] == f"weights {parent.result.val_accuracy}"
        assert step.params == step.candidate.architecture.params(study.task) < parent.params
        assert (record.values[0], record.user_attrs["macs"]) == (step.params, step.macs)
        assert record.user_attrs["architecture"] == str(step.candidate.architecture)
        assert record.params["size"] < theirs[parent.number].params["size"]


def test_a_lost_or_damaged_checkpoint_is_made_again_from_the_lineage(rig):
    study = search(budget=900, trials=10)
    with study.database.writing() as connection:
        kept = connection.execute(checkpoints.update().values(data=b"damaged")).rowcount
    assert kept == len(study.front())
    trials = study.trials()
    found = lineage.ancestry(study, trials[-1].candidate)
    assert found.checkpoint is None
    assert [each.stage.kind for each in found.runs] == ["probe", "long", "pruning", "pruning"]
    assert found.runs[-1].architecture == trials[-2].candidate.unpruned


def test_refine_goes_on_from_pruned_weights_and_prunes_on_request(rig):
    study = search(budget=900, trials=10)
    probe, step = study.trial(0), study.trial(9)
    for trial, inherits in (probe, False), (step, True):
        mnistsearch.refine(trials=[trial.number], seeds=1, test=False)
        again = study.trials()[-1].candidate
        assert (bool(again.inherited_epochs), again.recipe.prune_to) == (inherits, None)
    [record] = invoke_json("refine", "--trial", 0, "--prune-to", 400, "--no-test")
    assert record["params"] <= 400 < probe.params and len(record["runs"]) == 3
    with pytest.raises(InputError, match="Raise prune_to"):
        mnistsearch.refine(trials=[0], recipe={"prune_to": 5})


def test_an_experiment_that_is_pruned_into_the_budget_joins_the_front(rig):
    wide = {"architecture": "conv40 gap", "recipe": {"prune_to": 100}}
    study = search(budget=100, trials=1, experiments=[wide], max_macs=10**6)
    theirs = optuna.load_study(study_name=study.name, storage=study.store.optuna_storage())
    assert study.trial(0).params <= 100 and not theirs.trials[0].constraints


def test_from_keeps_the_images_and_settings_and_brings_the_evidence(rig):
    first = search(budget=900, trials=10, name="first", space={"head": ["gmp"]})
    (rig.folder / "tiny.npz").unlink()
    printed = invoke("search", "--from", "first", "--budget", 500, "--trials", 4).stderr
    second = Store().study()
    assert (second.digest, second.settings.budget) == (first.digest, 500)
    assert (second.settings.from_study, second.space.ranges["head"]) == ("first", ("gmp",))
    assert [each.choices for each in second.learnt] == [t.choices for t in first.trials()[:6]]
    assert "is finished" in printed
    assert "Did you mean 'first'?" in invoke("search", "--from", "frist", status=2).stderr


@pytest.fixture
def gpu(rig):
    rig.set("gpus")
    rig.set("room", 8)
    return {"device": "gpu:0", "workers": 1}


def test_a_gpu_trains_cohorts_and_the_count_of_trials_stays_exact(rig, gpu, url):
    study = search(budget=900, trials=21, storage=url, **gpu)
    assert [trial.state for trial in study.trials()] == ["complete"] * 21
    assert len(rig.calls()) == 21 and max(call["cohort"] for call in rig.calls()) == 8
    assert any(trial.candidate.stage.kind == "long" for trial in study.trials())


def test_seeds_are_one_cohort_and_one_that_diverges_is_pruned_alone(rig, gpu):
    rig.set("diverge", 1)
    study = search(experiments=[experiment(3), experiment(1, "longer", epochs=9)], **gpu)
    assert [trial.state for trial in study.trials()] == ["complete", "pruned", *["complete"] * 2]
    mnistsearch.refine(seeds=5, test=False, **gpu)
    assert [call["cohort"] for call in rig.calls()] == [3, 3, 3, 1, *[5] * 5]


def test_a_cohort_is_handed_back_whole_and_its_poison_is_found_out(rig, gpu):
    study = create(Store(), experiments=[experiment(4)])
    rig.set("hold")
    worker = rig.start("worker", "--device", "gpu:0")
    rig.wait_for_calls(4)
    worker.terminate()
    wait_for(lambda: study.status().trials["waiting"] == 4)
    rig.clear("hold")
    rig.set("die", 2)
    mnistsearch.work(until_idle=True, **gpu)
    last = {trial.candidate.seed: trial.state for trial in study.trials()}
    assert last == {0: "complete", 1: "complete", 2: "pruned", 3: "complete"}


def test_refine_does_not_take_the_low_rate_of_a_last_continuation(rig):
    study = search(budget=900, trials=1)
    [long] = study.trials()
    recipe, stage = (
        replace(long.result.recipe, rate=1e-5),
        replace(long.candidate.stage, kind="continued"),
    )
    last = replace(long.candidate, recipe=recipe, stage=stage, parent=0, inherited_epochs=9.0)
    number = queue.record(study, last, replace(long.result, recipe=recipe), b"0.9")
    mnistsearch.refine(trials=[number], seeds=1, test=False)
    assert study.trials()[-1].candidate.recipe.rate == long.candidate.recipe.rate
