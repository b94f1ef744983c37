"""The report's page in Chromium, with a classifier that needs no training."""

import re

import numpy as np
import pytest
from views.support import MARKUP, add, bars

from mnistsearch.core.settings import Settings
from mnistsearch.core.trials import Candidate
from mnistsearch.store import Store
from mnistsearch.views.overview import Overview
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
        view = Overview(study)
        view.picks = [pick for pick in view.picks if pick[0].number == number]
        file = tmp_path / "report.html"
        text = page(view, [never_the_second_class(study.task.classes)])
        file.write_text(text, encoding="utf-8")
        requests, complaints = [], []
        tab.on("request", lambda request: requests.append(request.url))
        tab.on("console", lambda message: complaints.append(message.text))
        tab.goto(file.as_uri())
        assert (requests, complaints) == ([file.as_uri()], [])
        assert tab.evaluate("[...document.images].every(image => image.naturalWidth)")

    return show


def create(tmp_path, dataset, name=None, **more):
    return Store(f"sqlite:///{tmp_path}/s.db").create(
        Settings.of(budget=5000, name=name, **more), dataset
    )


@pytest.fixture
def study(tmp_path):
    study = create(tmp_path, bars((MARKUP, LONG, "ج")), MARKUP)
    add(study, "conv2 gap", 0.6)
    add(study, "conv6:k5:same sep9:k5:same:d2 sep9:same sep9:same:shared gap act=hswish", 0.9)
    add(study, "conv96 gap", 0.55)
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
    assert "Running These results are not final." in header
    assert "33.33%" in header
    assert "95%: 79.85\u201395.34%" in tab.locator("#picks").inner_text()

    assert [row[:3] for row in rows(tab, "#front")] == [
        ["6", "29", "65.00%"],
        ["1", "660", "90.00%"],
        ["4", "1,187", "80.00%"],
    ]
    for series, dots, error_bars in ("convolutional front", 1, 1), ("other trials", 1, 0):
        drawn = tab.locator(f'#front [data-series="{series}"]').first
        assert (drawn.locator(".point").count(), drawn.locator(".bar").count()) == (
            dots,
            error_bars,
        )
    shown = tab.locator("#front .chart:visible")
    assert "parameters (log scale)" in shown.text_content()
    tab.locator("#front label").get_by_text("multiply-adds").click()
    assert "multiply-adds (log scale)" in shown.text_content()

    done, waiting = rows(tab, "#experiments")
    assert done[:7] == [MARKUP, "1,187", "3", "75.00% ±\xa05.00", "70.00%", "80.00%", "12.3 s"]
    assert waiting[2:4] == ["0 of 1", "waiting"]
    assert rows(tab, "#refinements")[0][:4] == ["trial 0", "29", "1", "65.00%"]

    facts = tab.locator("#trial-1 dd").all_inner_texts()
    assert [fact.splitlines()[0] for fact in facts[:3]] == ["90.00%", "66.67%", "660"]
    assert "12.3 s" in facts[-1] and "800 MB" in facts[-1]
    assert [row[2] for row in rows(tab, ".layers")] == ["156", "213", "171", "90", "0", "30"]
    assert tab.locator(".curves .chart").count() == 2
    assert rows(tab, ".classes") == [
        [f"1 {MARKUP}", "20", "100.00%", "50.00%", ""],
        [f"2 {LONG}", "20", "0.00%", "\u2013", f"{MARKUP} (20)"],
        ["3 ج", "20", "100.00%", "100.00%", ""],
    ]
    assert rows(tab, ".confusion") == [
        [f"1 {MARKUP}", "20", "", ""],
        [f"2 {LONG}", "20", "", ""],
        ["3 ج", "", "", "20"],
    ]
    assert tab.locator(".confusion th").evaluate_all(
        "cells => cells.every(cell => cell.scrollWidth <= cell.clientWidth)"
    )
    assert [row[0] for row in rows(tab, ".spoiled")][3] == "Noise"
    assert set(tab.locator(".gallery b").all_inner_texts()) == {MARKUP}
    headings = tab.locator("#robustness h3").all_inner_texts()
    assert [text.split()[0] for text in headings] == ["Blur", "Tilt", "Shift", "Noise", "Occlusion"]
    assert {row[1] for row in rows(tab, "#robustness")} == {"66.7%"}


def test_nothing_runs_off_a_phone_or_a_sheet_and_paper_stays_white(tab, show, study):
    show(study, 1)
    for media, width in ("screen", 320), ("screen", 768), ("print", 688):
        tab.set_viewport_size({"width": width, "height": 700})
        tab.emulate_media(media=media, color_scheme="dark")
        assert tab.evaluate("document.documentElement.scrollWidth") == width
        assert tab.locator("#front .chart:visible").bounding_box()["width"] > 0.85 * width
        paper = tab.evaluate("getComputedStyle(document.documentElement).backgroundColor")
        assert (paper == "rgb(255, 255, 255)") == (media == "print")


def test_a_model_of_ten_classes_prints_on_one_sheet(tab, show, tmp_path):
    study = create(tmp_path, bars("0123456789", (32, 32, 1), 200))
    add(study, "conv8 maxpool sep10 sep10 sep10 sep12 gap", 0.9)
    show(study, 0)
    for paper in "Letter", "A4":  # the front, the model, and the spoiled images
        assert len(re.findall(rb"/Type /Page\b", tab.pdf(format=paper))) == 3


def test_one_trial_on_a_hundred_balanced_classes_in_colour_for_a_board(tab, show, tmp_path):
    study = create(
        tmp_path,
        bars([f"kind {n}" for n in range(100)], (8, 20, 3)),
        metric="balanced",
        board="pico",
    )
    add(study, "conv2 gap", 1.0)
    show(study, 0)
    assert tab.locator("#front .point:visible").count() == 1
    assert [row[0] for row in rows(tab, ".classes")] == [f"{n + 1} kind {n}" for n in range(100)]
    assert tab.locator(".heat text").all_text_contents()[::2] == [str(n) for n in range(1, 100, 2)]
    assert tab.locator(".heat title").nth(1).text_content() == "kind 1 as kind 0: 1"
    assert tab.locator("#experiments, #refinements").count() == 0
    facts = tab.locator("#trial-0 dt").all_inner_texts()
    assert {"test balanced accuracy", "ms, estimated", "flash, bytes"} <= set(facts)
