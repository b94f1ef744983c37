import html
import re
from dataclasses import replace

import pytest
from views.support import MARKUP, add, bars

from mnistsearch.core.settings import Settings
from mnistsearch.datasets import Split
from mnistsearch.store import Store
from mnistsearch.views.overview import Overview


@pytest.fixture
def create(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("MNISTSEARCH_STORAGE", raising=False)
    return lambda data=None, **settings: Store().create(Settings.of(**settings), data or bars())


def words(study):
    text = study._repr_html_().partition("</style>")[2]
    return " ".join(html.unescape(re.sub(r"<[^>]*>", "", text)).split())


def test_the_picks_and_what_is_drawn(create):
    study = create(bars(count=3000), budget=1000)
    for width, accuracy in (1, 0.4), (4, 0.8), (8, 0.97), (30, 0.98), (50, 0.989), (70, 0.99):
        add(study, f"conv{width} gap", accuracy)
    add(study, "gru2", 0.5)
    add(study, "flatten dense64", 1.0, origin="experiment", label="over the budget")
    view = Overview(study)
    assert [(trial.number, reason) for trial, reason in view.picks] == [
        (5, "most accurate"),
        (4, "smallest as good"),
        (2, "knee"),
        (6, "best recurrent"),
    ]
    assert (
        view.export(study.trial(6))
        == "mnistsearch export bars-1000 --trial 6 --as keras --out trial-6"
    )
    _, chart, left_out = view.charts()[0]
    assert {each.name: [point.x for point in each.points] for each in chart.series} == {
        "guessing": [55, 9475],
        "other trials": [9475],
        "convolutional front": [55, 107, 393, 653, 913],
        "recurrent front": [105],
    }
    assert (left_out, chart.limit) == (1, (1000, "budget 1,000"))


def test_a_study_says_why_it_ended(create):
    study = create(budget=100, trials=1, name=MARKUP)
    assert words(study).startswith(f"{MARKUP} Running These results are not final. No worker")
    study.stop()
    assert "Stopped By its user" in words(study)
    study.resume()
    add(study, "conv2 gap", 0.9)
    assert "Finished It reached its limit of trials." in words(study)
    assert "90.00% with 29 parameters" in words(study)
    assert "id=injected>" not in study._repr_html_()


def test_balanced_accuracy_is_only_as_sure_as_its_rarest_class(create):
    data = bars(("a", "b"), count=1000)
    uneven = Split(data.validation.images, (data.validation.images[:, 0, 0, 0] * 0).astype("i4"))
    uneven.labels[:10] = 1
    view = Overview(create(replace(data, validation=uneven), budget=100, metric="balanced"))
    assert (view.metric, view.images, view.guessing) == ("balanced accuracy", 39.6, 0.5)


def test_the_front_is_drawn_against_a_boards_time_flash_and_ram(create):
    study = create(budget=5000, board="pico", max_ms=50)
    add(study, "conv8 gap", 0.9)
    add(study, "flatten", 0.85)
    add(study, "conv9 gap", 0.8)
    add(study, "avgpool conv12 gap", 0.88)
    charts = {each.measure.name: each.chart for each in Overview(study).charts()}
    assert list(charts) == ["params", "macs", "ms", "flash", "ram"]
    for name, chart in charts.items():
        drawn = {point.x for each in chart.series if each.line for point in each.points}
        assert drawn == {t.size(name) for front in study.fronts(name).values() for t in front}
    assert [len(charts[name].series[1].points) for name in ("params", "macs")] == [1, 2]
    assert charts["flash"].limit is None
    assert "Board: pico. Budget: 5,000 parameters, 50 ms," in words(study)
