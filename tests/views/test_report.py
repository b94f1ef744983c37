import re

import pytest
from click.testing import CliRunner
from views.support import add, bars

from mnistsearch.api.report import report
from mnistsearch.cli import cli
from mnistsearch.core.settings import Settings
from mnistsearch.datasets import Dataset, Split
from mnistsearch.store import Store, Study


@pytest.fixture(scope="module")
def dataset():
    """Half of its test labels are wrong, so the two splits cannot be mixed up unseen."""
    data = bars()
    labels = data.test.labels.copy()
    labels[:30] = (labels[:30] + 1) % 3
    return Dataset(
        "bars", data.class_names, data.train, data.validation, Split(data.test.images, labels)
    )


@pytest.fixture
def study(tmp_path, monkeypatch, dataset):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("MNISTSEARCH_STORAGE", raising=False)
    return Store().create(Settings.of(budget=5000), dataset)


def run(*arguments):
    return CliRunner().invoke(cli, ["report", *arguments])


def test_a_report_scores_the_stored_model(study, model, tmp_path):
    add(study, "flatten", 1.0, model)
    out = tmp_path / "new folder" / "page.html"
    done = run("--out", str(out))
    assert (done.exit_code, done.stdout) == (0, f"{out}\n")
    assert "bars-5000" in done.stderr
    assert "test accuracy</dt><dd>50.00%" in out.read_text(encoding="utf-8")

    assert run("bars-5000", "--out", str(out), "--split=validation", "--trial=0").exit_code == 0
    text = out.read_text(encoding="utf-8")
    assert "test accuracy" not in text
    assert "It reads every validation image correctly." in text


def test_a_model_that_leaves_the_front_meanwhile_is_replaced(study, model, monkeypatch):
    add(study, "flatten", 0.9, model)

    def overtaken(self, number):
        monkeypatch.setattr(Study, "model", stock)
        add(study, "flatten", 1.0, model, seed=1)
        return self.model(number)

    stock = Study.model
    monkeypatch.setattr(Study, "model", overtaken)
    assert re.findall(r'id="trial-(\d+)"', report().read_text(encoding="utf-8")) == ["1"]


def test_named_models_are_examined_beside_the_best_each_with_its_command(study, model, tmp_path):
    for width, accuracy in (2, 0.4), (3, 0.5), (4, 0.6), (16, 1.0):
        add(study, f"conv{width} gap", accuracy, model)
    add(study, "flatten dense64", 1.0, model, origin="experiment", label="large")
    Store().create(Settings.of(budget=100), bars())
    assert (
        run("bars-5000", "--max-params=50", "--trial=4", "--trial=3", "--out=pages/").exit_code == 0
    )
    text = (tmp_path / "pages" / "report.html").read_text(encoding="utf-8")
    found = re.findall(r"<h2>Trial (\d+) <small>([^<]+)", text)
    assert found == [("3", "most accurate"), ("1", "best within 50"), ("4", "named")]
    for number, section in zip("314", text.split('class="model"')[1:], strict=True):
        assert (
            f"mnistsearch export bars-5000 --trial {number} --as c --out trial-{number}<" in section
        )
        assert ("over the study's budget" in section) == (number == "4")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["bars-500"], "Did you mean 'bars-5000'?"),
        (["--trial=7"], "has no trial 7"),
        (["--trial=1"], "its model was dropped"),
        (["--max-params=20"], "the smallest has 29"),
        (["--out=r.pdf"], "Give --out r.html, then print that to PDF"),
        (["--out=notes.html"], "is not a report"),
    ],
)
def test_mistakes_are_named_and_write_nothing(study, tmp_path, arguments, message):
    add(study, "conv2 gap", 0.9)
    add(study, "conv3 gap", 0.8)
    (tmp_path / "notes.html").write_text("mine")
    done = run(*arguments)
    assert done.exit_code == 2
    assert message in done.stderr.splitlines()[-1]
    assert {file.name: file.read_text() for file in tmp_path.glob("[!.]*")} == {
        "notes.html": "mine"
    }


def test_force_overwrites_another_file(study, model, tmp_path):
    add(study, "flatten", 1.0, model)
    (tmp_path / "report.html").write_text("mine")
    assert run("--force", "--out=.").exit_code == 0
    assert "<h1>bars-5000</h1>" in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_a_study_with_no_result_has_no_report(study):
    done = run()
    assert done.exit_code == 2
    assert "has no complete trial yet" in done.stderr
