"""Searches and refinements through the Python functions, with training replaced by a sleep."""

import statistics

import pytest
from service.rig import create, experiment, record, wait_for

import mnistsearch
from mnistsearch import InputError, MnistsearchError, Store
from mnistsearch.core.lengths import epochs_of
from mnistsearch.core.metrics import accuracy_interval, mean_interval
from mnistsearch.search import proposals
from mnistsearch.store import StoreUnavailable, queue
from mnistsearch.workers import processes


def search(**options):
    return mnistsearch.run_search(
        **{"dataset": "tiny.npz", "workers": 1, "device": "cpu"} | options
    )


def outcomes(study):
    return [(trial.candidate, trial.choices, trial.result) for trial in study.trials()]


def test_a_seed_repeats_a_search_and_resuming_begins_another_plan(rig):
    whole = search(budget=800, trials=20, seed=3)
    assert len(outcomes(whole)) == 20
    assert outcomes(whole) == outcomes(search(budget=800, trials=20, seed=3))
    assert outcomes(search(budget=800, trials=20, seed=4)) != outcomes(whole)
    more = mnistsearch.resume_search(whole, trials=5, workers=1).trials()[20:]
    assert [t.candidate.stage.kind for t in more] == [*["probe"] * 3, "long", "pruning"]


def test_settings_reach_the_sampler_and_the_trainer(rig):
    limits = {"min_params": 100, "max_macs": 8000, "max_ram": 600, "max_epochs": 7}
    study = search(budget=900, trials=8, recipe={"batch": 16}, shapes=False, **limits)
    for trial in study.trials():
        assert 70 <= trial.params <= 900
        assert (trial.macs <= 8000, trial.ram <= 600) == (True, True)
        assert (trial.candidate.recipe.batch, trial.device) == (16, "cpu")
        assert trial.host
        assert epochs_of(trial.candidate.recipe, study.summary["counts"]["train"]) <= 7


def test_each_family_has_its_own_front_with_models(rig):
    study = search(budget=3000, trials=12, family=["conv", "mlp"])
    assert list(study.fronts()) == ["conv", "mlp"]
    for point in mnistsearch.front(study):
        assert float(study.model(point["trial"])) == point["val_accuracy"]


def test_a_study_ends_when_its_space_is_exhausted(rig, monkeypatch):
    real = proposals.propose
    monkeypatch.setattr(
        proposals,
        "propose",
        lambda c, ask, **options: real(c, ask, **options) if c.number < 2 else None,
    )
    status = search(budget=500).status()
    assert (status.state, status.exhausted, status.sampled) == ("finished", True, 2)


def test_a_fault_in_one_studys_sampling_spares_the_others(rig, monkeypatch):
    monkeypatch.setattr(proposals, "propose", lambda *_, **__: 1 / 0)
    broken = create(Store(), budget=500)
    sound = create(Store(), experiments=[experiment(2)])
    mnistsearch.work(workers=1, until_idle=True)
    assert (broken.status().state, sound.status().state) == ("stopped", "finished")
    assert "ZeroDivisionError" in broken.status().fault


def test_a_claim_whose_answer_was_lost_is_taken_up_again(rig, monkeypatch):
    studies = [create(Store(), experiments=[experiment(1)]) for _ in range(2)]
    real = queue.take

    def take_and_lose_the_answer(*arguments, **keywords):
        monkeypatch.setattr(queue, "take", real)
        real(*arguments, **keywords)
        raise StoreUnavailable("the connection broke")

    monkeypatch.setattr(queue, "take", take_and_lose_the_answer)
    mnistsearch.work(workers=1, until_idle=True)
    assert [trial.state for study in studies for trial in study.history()] == ["complete"] * 2


def test_a_search_in_which_everything_diverges_stops_early_with_the_cause(rig):
    rig.set("diverge")
    with pytest.raises(MnistsearchError, match="training diverged"):
        search(budget=500, trials=100)
    assert len(rig.calls()) == queue.HOPELESS


def test_a_process_is_replaced_when_its_memory_has_grown(rig, monkeypatch):
    monkeypatch.setattr(processes, "GROWTH", 30 << 20)
    rig.set("grow")
    study = search(experiments=[experiment(7)])
    pids = [call["pid"] for call in rig.calls()]
    assert [pids.count(pid) for pid in dict.fromkeys(pids)] == [3, 3, 1]
    assert study.status().trials["failed"] == 0


def test_the_teacher_is_trained_once_and_shared(rig, postgres_url):
    with Store(postgres_url) as store:
        study = create(store, experiments=[experiment(5, teacher="conv8 gap")])
        for worker in [rig.worker(postgres_url, "--until-idle", workers=2) for _ in range(2)]:
            rig.finish(worker)
        assert len(rig.calls("teach")) == 1
        assert [call["teacher"] for call in rig.calls()] == ["teacher conv8 gap"] * 5
        assert study.status().state == "finished"


def test_another_worker_trains_the_teacher_if_the_first_leaves(rig):
    study = create(Store(), experiments=[experiment(2, teacher="conv8 gap")])
    rig.set("hold")
    first = rig.worker(None)
    rig.wait_for_calls(1, "teach")
    second = rig.worker(None, "--until-idle")
    wait_for(lambda: study.status().trials["running"] == 2)
    first.terminate()
    rig.wait_for_calls(2, "teach")
    rig.clear("hold")
    rig.finish(second)
    assert study.status().trials["complete"] == 2


def test_experiments_keep_their_models_and_are_tabulated(rig):
    rig.set("diverge", 9)
    study = search(experiments=[experiment(3, "three", epochs=5), experiment([9], "lost")])
    three, lost = mnistsearch.experiments(study, ensemble=True)
    accuracies = [float(study.model(number)) for number in range(3)]
    assert three["val_mean"] == pytest.approx(statistics.mean(accuracies))
    assert three["val_std"] == pytest.approx(statistics.stdev(accuracies))
    assert three["test_mean"] == pytest.approx(1.5 - three["val_mean"])
    assert three["ensemble"]["params"] == 3 * three["params"]
    assert (lost["name"], lost["runs"], lost["pruned"][0]["trial"]) == ("lost", [], 3)

    scored = len(rig.calls("score"))
    assert "test_mean" not in mnistsearch.experiments(study, test=False)[0]
    assert len(rig.calls("score")) == scored


@pytest.fixture
def searched(rig):
    study = create(Store(), budget=500, trials=5)
    record(study, "conv2 gap", 0.3)
    record(study, "conv4 gap", 0.4)
    return study


def test_refine_picks_by_validation_and_stays_outside_the_limits(rig, searched):
    [refined] = mnistsearch.refine(seeds=4, recipe={"shift": 1})
    runs = searched.trials()[2:]
    assert [(t.candidate.origin, t.candidate.parent) for t in runs] == [("refine", 1)] * 4
    assert {(t.result.recipe.epochs, t.result.recipe.shift) for t in runs} == {(12, 1)}
    best = max(runs, key=lambda trial: trial.result.val_accuracy)
    assert refined["trial"] == best.number == searched.front()[-1].number
    assert refined["test_accuracy"] == min(run["test_accuracy"] for run in refined["runs"])
    low, high = refined["test_interval"]
    assert low < refined["test_mean"] < high
    assert all(searched.model(trial.number) for trial in runs)
    assert searched.status().sampled == 2

    mnistsearch.refine(trials=[1], seeds=5, recipe={"shift": 1}, test=False)
    assert len(rig.calls()) == 5


def test_refine_uses_a_stopped_studys_living_workers(rig, searched, monkeypatch):
    searched.stop()
    rig.worker(None)
    wait_for(lambda: searched.status().workers)
    monkeypatch.setattr(processes, "JOBS", "no.local.training")
    records = mnistsearch.refine(max_params=[30, 500], seeds=2, test=False)
    assert [(each["parent"], len(each["runs"])) for each in records] == [(0, 2), (1, 2)]
    assert searched.status().state == "stopped"


def test_an_interrupted_refinement_is_cancelled(rig, searched):
    def interrupt(_study, jobs):
        if jobs:
            raise KeyboardInterrupt

    rig.set("hold")
    with pytest.raises(KeyboardInterrupt):
        mnistsearch.refine(watch=interrupt)
    assert [trial.reason for trial in searched.trials()[2:]] == ["cancelled"] * 3


@pytest.mark.parametrize(
    "wrong", [{"seeds": 0}, {"longer": 0}, {"trials": [9]}, {"max_params": 5}, {"family": "rnn"}]
)
def test_refine_refuses_before_it_queues(searched, wrong):
    with pytest.raises(InputError):
        mnistsearch.refine(**wrong)
    assert len(searched.trials()) == 2


def test_the_interval_covers_the_images_and_the_seeds():
    assert mean_interval([0.99], 10_000) == pytest.approx((0.98785, 0.99177), abs=1e-5)
    # With endless images only the seeds count: four more join their four, and t is 2.306.
    half = 2.306 * statistics.stdev(five := [0.88, 0.89, 0.9, 0.91, 0.92]) / 10**0.5
    assert mean_interval(five, 10**12) == pytest.approx((0.9 - half, 0.9 + half), abs=2e-5)
    low, high = mean_interval([0.8, 0.93], 30)  # by Student's t alone, from 0.02 to 1
    assert 0.6 < low < accuracy_interval(0.865, 30)[0] < accuracy_interval(0.865, 30)[1] < high


def test_every_public_name_resolves():
    assert all(callable(getattr(mnistsearch, name)) for name in mnistsearch.__all__)
