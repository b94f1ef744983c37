"""Optuna's own tools on a store, and what they may do to it."""

import json
import subprocess
import sys
from datetime import datetime, timedelta
from pathlib import Path

import optuna
import pytest
from optuna.trial import TrialState
from service.rig import create, experiment, record
from sqlalchemy import inspect

import mnistsearch
from mnistsearch.store import Store, StudyGone, optuna_tables, queue, schema


@pytest.fixture
def stock_url(url):
    return url.replace("postgresql:", "postgresql+psycopg2:")


def load(study, stock_url):
    return optuna.load_study(study_name=study.name, storage=stock_url)


def work(url):
    mnistsearch.work(storage=url, workers=1, until_idle=True)


def test_stock_tools_read_a_search(rig, store, url, stock_url):
    over = {"architecture": "flatten dense64", "seeds": 6}
    study = create(store, budget=500, trials=12, sampler="evolution", experiments=[over])
    work(url)
    theirs = load(study, stock_url)
    assert theirs.metric_names == ["parameters", "validation accuracy"]
    assert {tuple(t.values) for t in theirs.best_trials} == {
        (t.params, t.result.val_accuracy) for t in study.front()
    }
    for ours, trial in zip(study.trials(), theirs.trials, strict=True):
        assert (trial.number, trial.params) == (ours.number, ours.choices)
        assert trial.user_attrs["architecture"] == str(ours.candidate.architecture)
        assert timedelta(0) <= trial.duration < timedelta(minutes=5)
    for plot in optuna.visualization.plot_pareto_front, optuna.visualization.plot_timeline:
        assert plot(theirs).data
    command = [Path(sys.executable).with_name("optuna"), "best-trials", "--format", "json"]
    printed = subprocess.check_output(
        [*command, "--study-name", study.name, "--storage", stock_url]
    )
    assert [each["number"] for each in json.loads(printed)] == [
        t.number for t in theirs.best_trials
    ]


def test_our_sql_reads_and_writes_what_rdb_storage_does(store):
    """This fails if a release of Optuna changes the tables that `optuna_tables` names."""
    study, storage = create(store, budget=500), store.optuna_storage()
    ranges = {
        "head": optuna.distributions.CategoricalDistribution(("gap", "gmp")),
        "size": optuna.distributions.FloatDistribution(0, 1),
    }
    made = optuna.trial.create_trial(
        params={"head": "gmp", "size": 0.25},
        distributions=ranges,
        values=[30, 0.5],
        user_attrs={"é": [1, None]},
        system_attrs={optuna_tables.CONSTRAINT.format("ram"): 2.0},
    )
    made.datetime_start = made.datetime_complete = datetime.fromtimestamp(1.7e9)
    storage.create_new_trial(study.id, made)
    with store.database.writing() as connection:
        copy = optuna_tables.read(connection, study.id, [0])[0]
        copy.number = optuna_tables.next_number(connection, study.id)
        copy.distributions, copy.values, copy.started, copy.ended = (
            ranges,
            made.values,
            1.7e9,
            1.7e9,
        )
        optuna_tables.insert(connection, study.id, [copy])
    first, second = storage.get_all_trials(study.id)
    for name in (
        "state",
        "params",
        "distributions",
        "values",
        "user_attrs",
        "constraints",
        "datetime_start",
        "datetime_complete",
    ):
        assert getattr(first, name) == getattr(second, name) == getattr(made, name), name
    assert (second.number, second.constraints) == (1, {"ram": 2.0})

    study.delete()
    with store.database.reading() as connection:
        for table in set(inspect(connection).get_table_names()) - VERSION_TABLES:
            assert not connection.exec_driver_sql(f"SELECT * FROM {table}").all(), table


VERSION_TABLES = {"alembic_version", "version_info", "mnistsearch_format"}


def test_trials_queued_through_optuna_are_trained_or_failed_with_a_reason(
    rig, store, url, stock_url
):
    study = create(store, budget=2000, trials=3)
    theirs = load(study, stock_url)
    theirs.enqueue_trial({"head": "no such head"})
    theirs.enqueue_trial({"head": "gmp", "depth": 1, "size": 1.0}, user_attrs={"by": "me"})
    work(url)
    wrong, right, *rest = theirs.trials
    assert (wrong.state, "no such head" in wrong.user_attrs["reason"]) == (TrialState.FAIL, True)
    assert (right.state, right.params["depth"], right.user_attrs["by"]) == (
        TrialState.COMPLETE,
        1,
        "me",
    )
    assert " gmp" in str(study.trial(1).candidate.architecture)
    assert len(rest) == 2


def test_other_processes_trials_break_neither_workers_nor_the_front(rig, store, url, stock_url):
    study = create(store, budget=500, trials=3, sampler="tpe", experiments=[experiment(1)])
    theirs = load(study, stock_url)
    assert theirs.ask().user_attrs["experiment"] == "fixed"
    theirs.ask().suggest_int("depth", 0, 99)
    theirs.add_trial(optuna.trial.create_trial(values=[1, 1.0]))
    work(url)
    assert [(t.number, t.candidate.origin, t.state) for t in study.history()] == [
        (3, "experiment", "complete"),
        *((number, "sampled", "complete") for number in (4, 5, 6)),
    ]
    assert all(study.model(trial.number) for trial in study.front())


def test_a_trial_that_someone_else_has_ended_is_let_go(store, stock_url):
    study = create(store, experiments=[experiment(1)])
    queue.take(study, queue.Lease("token", "host", "cpu"))
    assert len(study.history()) == 1
    load(study, stock_url).tell(0, state=TrialState.FAIL)
    assert not queue.prune(study, "token", 0, "diverged")
    assert (study.history(), study.status().state) == ([], "finished")


def test_a_study_is_renamed_and_deleted_through_optuna(store, url, stock_url):
    study = create(store, budget=500)
    record(study, "conv2 gap", 0.5)
    optuna.create_study(study_name="unrelated", storage=stock_url)
    optuna.copy_study(
        from_study_name=study.name,
        from_storage=stock_url,
        to_storage=stock_url,
        to_study_name="new",
    )
    assert [each.name for each in store.studies()] == [study.name]
    optuna.delete_study(study_name=study.name, storage=stock_url)
    record(study, "conv3 gap", 0.6)
    assert [store.study("new").model(t.number) for t in store.study("new").front()] == [
        b"0.5",
        b"0.6",
    ]

    optuna.delete_study(study_name="new", storage=stock_url)
    assert Store(url).studies() == []
    with pytest.raises(StudyGone):
        study.front()
    create(store, budget=500).delete()
    with store.database.reading() as connection:
        assert not connection.execute(schema.models.select()).all()
