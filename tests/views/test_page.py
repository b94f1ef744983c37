"""The report's page in Chromium, with a classifier that needs no training."""

import numpy as np
import pytest
from views.support import MARKUP, add, bars

from mnistsearch.core.settings import Settings
from mnistsearch.core.trials import Candidate
from mnistsearch.store import Store
from mnistsearch.views.report.page import page
from searchspace import Architecture, Recipe

LONG = "a_class_name_with_no_place_to_break_" * 3


def never_the_second_class(classes):
    """Finds the bright row of `bars`, but answers the first class for the second."""

    def classify(images):
        rows = images.mean(axis=(2, 3))
        answers = rows[:, (2 + 3 * np.arange(classes)) % rows.shape[1]].argmax(axis=1)
        return 3 * np.eye(classes)[np.where(answers == 1, 0, answers)]

    return classify


@pytest.fixture
def show(tab, tmp_path):
    """Opens a study's page, and checks that it asks for nothing more."""

    def show(study, number):
        models = [(study.trial(number), never_the_second_class(study.task.classes))]
        file = tmp_path / "report.html"
        text = page(study, study.fronts(), models)
        file.write_text(text, encoding="utf-8")
        requests, complaints = [], []
        tab.on("request", lambda request: requests.append(request.url))
        tab.on("console", lambda message: complaints.append(message.text))
        tab.goto(file.as_uri())
        assert (requests, complaints) == ([file.as_uri()], [])
        assert tab.evaluate("[...document.images].every(image => image.naturalWidth)")

    return show


def create(tmp_path, dataset, name=None):
    return Store(f"sqlite:///{tmp_path}/s.db").create(Settings.of(budget=5000, name=name), dataset)


@pytest.fixture
def study(tmp_path):
    study = create(tmp_path, bars((MARKUP, LONG, "ج")), MARKUP)
    add(study, "conv2 gap", 0.6)
    add(study, "conv6:k5:same sep9:k5:same:d2 sep9:same sep9:same:shared gap act=hswish", 0.9)
    add(study, "conv96 gap", 0.8)
    for seed, accuracy in enumerate([0.7, 0.8, 0.75]):
        add(study, "flatten dense8", accuracy, seed=seed, origin="experiment", label=MARKUP)
    add(study, "conv2 gap", 0.65, origin="refine", parent=0)
    study.enqueue([Candidate(Architecture.parse("gru4"), Recipe(), 0, "experiment", LONG[:60])])
    return study


def rows(tab, table):
    return tab.locator(f"{table} tbody tr").evaluate_all(
        "rows => rows.map(row => [...row.cells].map(cell => cell.innerText.trim()))"
    )


def test_the_page_shows_the_study(tab, show, study):
    show(study, 1)
    assert tab.locator("#injected").count() == 0
    assert tab.locator("h1").inner_text() == MARKUP
    assert tab.title().startswith(MARKUP)
    header = tab.locator("header").inner_text()
    assert f"Classes: {MARKUP}, {LONG}, ج." in header
    assert "33.33%" in header
    assert "95%: 79.85\u201395.34%" in header

    assert [row[:3] for row in rows(tab, "#front")] == [
        ["6", "29", "65.00%"],
        ["1", "660", "90.00%"],
        ["4", "1,187", "80.00%"],
    ]
    for series, dots, error_bars in (
        ("convolutional front", 2, 2),
        ("MLP front", 1, 1),
        ("other trials", 4, 0),
    ):
        drawn = tab.locator(f'#front [data-series="{series}"]')
        assert (drawn.locator("circle").count(), drawn.locator(".bar").count()) == (
            dots,
            error_bars,
        )

    done, waiting = rows(tab, "#experiments")
    assert done[:7] == [MARKUP, "1,187", "3", "75.00% ±\xa05.00", "70.00%", "80.00%", "12.3 s"]
    assert waiting[2:4] == ["0 of 1", "waiting"]
    assert rows(tab, "#refinements")[0][:4] == ["trial 0", "29", "1", "65.00%"]

    facts = tab.locator("#trial-1 dd").all_inner_texts()
    assert [fact.splitlines()[0] for fact in facts] == ["90.00%", "66.67%", "12.3 s", "800 MB"]
    assert [row[2] for row in rows(tab, ".layers")] == ["156", "213", "171", "90", "0", "30"]
    assert tab.locator(".curves .chart").count() == 2
    assert rows(tab, ".confusion") == [
        [MARKUP, "20", "", ""],
        [LONG, "20", "", ""],
        ["ج", "", "", "20"],
    ]
    assert set(tab.locator(".gallery b").all_inner_texts()) == {MARKUP}
    headings = tab.locator("#robustness h3").all_inner_texts()
    assert [text.split()[0] for text in headings] == ["Blur", "Tilt", "Shift", "Noise", "Occlusion"]
    assert {row[1] for row in rows(tab, "#robustness")} == {"66.7%"}


@pytest.mark.parametrize(("media", "width"), [("screen", 320), ("screen", 768), ("print", 688)])
def test_nothing_runs_off_a_phone_or_a_sheet_of_a4(tab, show, study, media, width):
    tab.set_viewport_size({"width": width, "height": 700})
    tab.emulate_media(media=media)
    show(study, 1)
    assert tab.evaluate("document.documentElement.scrollWidth") == width
    assert tab.locator("#front .chart").bounding_box()["width"] > 0.85 * width


def test_one_trial_on_a_hundred_classes_in_colour(tab, show, tmp_path):
    study = create(tmp_path, bars([f"kind {n}" for n in range(100)], (8, 20, 3)))
    add(study, "conv2 gap", 1.0)
    show(study, 0)
    assert tab.locator("#front circle").count() == 1
    assert tab.locator(".heat").evaluate("image => image.naturalWidth") == 100
    assert "Commonest mistakes: kind 1 as kind 0 (1)" in tab.locator("#trial-0").inner_text()
    assert tab.locator("#experiments, #refinements").count() == 0
