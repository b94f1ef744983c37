import itertools
import random
from dataclasses import replace

import pytest
from service.rig import create, experiment, record, tiny_dataset

from mnistsearch.core.errors import InputError
from mnistsearch.core.fronts import pareto
from mnistsearch.core.settings import Settings
from mnistsearch.core.trials import Candidate, Delivery, Result
from mnistsearch.store import Store, StoreError, StudyGone, images, queue, schema
from mnistsearch.store.optuna_tables import Record
from searchspace import Architecture, Recipe

CANDIDATE = Candidate(Architecture.parse("conv4:k5 gap act=hswish"), Recipe(rate=0.0123), 7)
RESULT = Result(Recipe(epochs=2), 0.9, 0.3, ({"epoch": 1, "loss": 0.1},), (0.4, 0.3), 1, 2, 3, 4, 5)


def lease(token="token"):
    return queue.Lease(token, "host", "cpu")


def start(study, token="token", candidate=CANDIDATE, known=0):
    return queue.add(study, lease(token), candidate, Record(0, params={"depth": 2}), known=known)


def count(store, table):
    with store.database.reading() as connection:
        return len(connection.execute(table.select()).all())


def test_everything_stored_comes_back(store, url, monkeypatch):
    monkeypatch.setattr(images, "PART_BYTES", 1000)
    name = "<b>'; DROP TABLE é--"
    settings = Settings.of(name=name, budget=500, family=["conv", "mlp"], recipe={"shift": 1})
    study = store.create(settings, tiny_dataset())
    start(study)
    queue.complete(study, "token", 0, Delivery(CANDIDATE, RESULT, b"\0model\xff"))
    with Store(url) as other:
        found = other.study(name)
        [trial] = found.trials()
        assert (found.settings, found.task) == (settings.ranked_by("accuracy"), tiny_dataset().task)
        assert found.dataset().to_bytes() == tiny_dataset().to_bytes()
        assert (trial.candidate, trial.result, trial.choices) == (CANDIDATE, RESULT, {"depth": 2})
        assert (trial.params, trial.host, trial.device) == (119, "host", "cpu")
        assert found.history() == [replace(trial, result=replace(RESULT, curve=()))]
        assert found.model(0) == b"\0model\xff"


def test_history_follows_changes_and_reads_each_once(store):
    study = create(store, budget=500)
    record(study, "conv2 gap", 0.5)
    start(study)
    before = study.history()
    queue.prune(study, "token", 1, "diverged")
    after = study.history()
    assert [trial.state for trial in before + after] == [
        "complete",
        "running",
        "complete",
        "pruned",
    ]
    assert after[0] is before[0]


def test_models_are_kept_for_the_fronts_and_for_named_runs_alone(store):
    study, rng = create(store, budget=5000), random.Random(0)
    for _ in range(40):
        text = rng.choice(["conv{} gap", "conv{}:k5:s2 gap", "flatten dense{}"]).format(
            rng.randint(1, 6)
        )
        origin = rng.choice(["sampled"] * 8 + ["experiment", "refine"])
        record(study, text, rng.randint(1, 20) / 20, origin)
        trials = study.history()
        kept = {trial.number for trial in trials if trial.candidate.origin != "sampled"}
        for family, by in itertools.product(["conv", "mlp"], study.sizes):
            front = pareto((t for t in trials if t.candidate.architecture.family == family), by)
            assert [t.number for t in study.front(family, by)] == [t.number for t in front]
            kept |= {trial.number for trial in front}
        assert count(store, schema.models) == len(kept)
    assert all(study.model(number) for number in kept)
    assert [t.number for t in study.front()] == [t.number for t in pareto(trials)]
    with pytest.raises(InputError, match="train --study=tiny-5000 --trial"):
        study.model(min(set(range(40)) - kept))


def test_a_call_repeated_after_a_lost_answer_changes_nothing(store):
    study = create(store, budget=500, trials=2)
    assert start(study) == start(study) == queue.take(study, lease())
    assert queue.complete(study, "token", 0, Delivery(CANDIDATE, RESULT, b"first"))
    assert not queue.complete(study, "token", 0, Delivery(CANDIDATE, RESULT, b"second"))
    assert not queue.lose(study, "token", "late")
    assert ([trial.state for trial in study.trials()], study.model(0)) == (["complete"], b"first")


def test_rival_proposals_neither_repeat_nor_overfill(store):
    study = create(store, budget=500, trials=2)
    other, third = (replace(CANDIDATE, recipe=Recipe(batch=batch)) for batch in (8, 16))
    assert start(study, "a")
    assert start(study, "b", replace(CANDIDATE, seed=8)) is None
    assert start(study, "b", other)
    assert start(study, "c", third) is None


def test_resume_adds_to_the_limits_and_lifts_a_spent_one(store):
    study = create(store, budget=500, trials=1)
    record(study, "conv2 gap", 0.5)
    with pytest.raises(InputError, match="--trials or --minutes"):
        study.resume()
    study.resume(trials=2)
    assert (study.status().state, study.status().trial_limit) == ("running", 3)
    record(study, "conv3 gap", 0.5)
    record(study, "conv4 gap", 0.5)
    study.resume(minutes=2)
    assert (study.status().trial_limit, study.status().minute_limit) == (None, 2)
    with study.writing() as transaction:
        transaction.progress.seconds = 130
    assert study.status().state == "finished"
    study.resume(trials=4)
    assert (study.status().trial_limit, study.status().minute_limit) == (7, None)


def test_a_data_set_is_stored_once_and_goes_with_its_last_study(store):
    first, second = create(store, budget=500), create(store, experiments=[experiment(2)])
    record(second, "conv2 gap", 0.5)
    assert count(store, schema.datasets) == 1
    first.delete()
    assert second.dataset().digest == second.digest
    second.delete()
    assert [count(store, t) for t in (schema.datasets, schema.queue, schema.models)] == [0, 0, 0]
    create(store, name=second.name, budget=500)
    with pytest.raises(StudyGone):
        second.trials()


def test_names_are_made_up_but_never_reused(store):
    assert [create(store, budget=500).name for _ in range(2)] == ["tiny-500", "tiny-500-2"]
    with pytest.raises(InputError, match="already"):
        create(store, budget=900, name="tiny-500")
    with pytest.raises(InputError, match="Did you mean 'tiny-500'"):
        store.study("tiny500")
    assert store.study().name == "tiny-500-2"


def test_a_newer_format_is_refused_by_name(store, url):
    with store.database.writing() as connection:
        connection.execute(schema.version.update().values(version=99))
    with pytest.raises(StoreError, match="format 99"):
        Store(url)
    with pytest.raises(StoreError, match="format 99"):
        store.studies()


def test_a_model_over_a_limit_is_kept_but_neither_on_the_front_nor_evicts_one(store):
    study = create(store, budget=500, max_macs=5000)
    fits = record(study, "conv4 gap", 0.6)
    over = [
        record(study, text, 0.9, "experiment")
        for text in ("conv64 gap", "conv1 conv1:k5:same conv1:k5:same conv1:k3:same gap")
    ]
    assert study.trial(over[1]).params < study.trial(fits).params + 30
    assert [trial.number for trial in study.front()] == [fits]
    assert all(study.model(number) for number in (fits, *over))


def test_the_same_pixels_under_a_second_name_keep_that_name(store):
    create(store, budget=500)
    renamed = replace(tiny_dataset(), name="second", notes=("Its own note.",))
    dataset = store.create(Settings.of(budget=500), renamed).dataset()
    assert (dataset.name, dataset.notes) == ("second", ("Its own note.",))
    assert count(store, schema.datasets) == 1


def test_a_study_stops_however_its_tenth_trial_is_pruned(store):
    study = create(store, budget=500)
    for number in range(queue.HOPELESS + 2):
        start(study, str(number), replace(CANDIDATE, recipe=Recipe(batch=2 + number)))
    for number in range(queue.HOPELESS - 1):
        queue.prune(study, str(number), number, "diverged")
    study.cancel([queue.HOPELESS - 1])
    assert study.status().state == "running"
    queue.prune(study, str(queue.HOPELESS), queue.HOPELESS, "diverged")
    assert "all pruned" in study.status().fault


def test_choices_of_zero_and_one_stay_apart_from_false_and_true(store):
    study, choices = (
        create(store, budget=500, space={"depth": [0, 1]}),
        {"depth": 1, "quarter_turns": True},
    )
    queue.add(study, lease(), CANDIDATE, Record(0, params=choices), known=0)
    assert {name: type(value) for name, value in study.trial(0).choices.items()} == {
        "depth": int,
        "quarter_turns": bool,
    }
