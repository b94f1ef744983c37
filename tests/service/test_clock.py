"""A study's time limit, with training replaced by a sleep."""

import time

import pytest
from service.rig import create, experiment, invoke, record

import mnistsearch
from mnistsearch import InputError, MnistsearchError, Store
from mnistsearch.api import studies
from mnistsearch.store import progress, queue


def search(**options):
    return mnistsearch.run_search(dataset="tiny.npz", workers=1, device="cpu", **options)


def slow_loading(monkeypatch, seconds):
    """Make reading the images seem to take that long."""
    load, clock, skipped = studies.checked_images, time.monotonic, [0]

    def slowly(settings):
        skipped[0] = seconds
        return load(settings)

    monkeypatch.setattr(studies, "checked_images", slowly)
    monkeypatch.setattr(time, "monotonic", lambda: clock() + skipped[0])


def test_reading_the_images_counts(rig, monkeypatch):
    slow_loading(monkeypatch, 100)
    assert search(budget=500, minutes=10, trials=1).status().minutes > 100 / 60


def test_a_limit_that_reading_has_used_up_is_refused_with_the_time_needed(rig, monkeypatch):
    slow_loading(monkeypatch, 100)
    with pytest.raises(InputError, match=r"about 1\d\d seconds. Give --minutes \d"):
        search(budget=500, minutes=1)
    assert mnistsearch.list_studies() == []


def test_a_trial_past_the_deadline_is_taken_back(rig, monkeypatch):
    monkeypatch.setattr(progress, "OVERRUN", 0.5)
    study = create(Store(), budget=500, minutes=0.05, experiments=[experiment(1)])
    record(study, "conv2 gap", 0.5)
    queue.take(study, queue.Lease("of a worker that is then killed", "host", "cpu"))
    rig.set("hold")
    mnistsearch.work(workers=1, until_idle=True)
    assert [trial.state for trial in study.history()] == ["waiting", "complete", "waiting"]
    assert study.status().state == "finished"


def test_work_that_needs_more_time_waits_for_it(rig):
    rig.set("slow")
    with pytest.raises(MnistsearchError, match="resume with --minutes 12"):
        search(budget=500, minutes=1)
    assert len(rig.calls()) == progress.TOO_SLOW
    with pytest.raises(InputError, match="needs --minutes 12"):
        mnistsearch.resume_search(minutes=1)
    study = Store().study()
    study.resume(minutes=12, trials=3)
    mnistsearch.work(workers=1, until_idle=True)
    assert [trial.state for trial in study.history()] == ["complete"] * 3


def test_experiments_that_time_left_out_or_cut_short_are_named_and_not_tabulated(rig):
    rig.set("cut", 1)
    rig.set("slow", 2)
    tables = (
        f'[[experiment]]\nname = "e{n}"\narchitecture = "conv4 gap"\nseeds = [{n}]'
        for n in range(3)
    )
    (rig.folder / "s.toml").write_text("\n".join(tables))
    said = invoke("search", "--file", "s.toml", "--dataset", "tiny.npz", "--minutes", 5).stderr
    assert "in full: e1 (1 of 1 seeds), e2 (1 of 1 seeds)." in said
    assert [len(each["runs"]) for each in mnistsearch.experiments(test=False)] == [1, 0, 0]
    assert "e1 (1 of 1" in invoke("study", "experiments", "--no-test").stderr

    assert "in full" not in invoke("search", "--resume", "--minutes", 20).stderr
    assert [len(each["runs"]) for each in mnistsearch.experiments(test=False)] == [1, 1, 1]
