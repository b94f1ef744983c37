"""`evaluate` and `predict` on each form, with the 369-parameter record model."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner
from PIL import Image

import mnistsearch
from mnistsearch import InputError, training
from mnistsearch.cli import cli
from mnistsearch.datasets import Split
from mnistsearch.export import folder, host
from mnistsearch.export.forms import Form
from mnistsearch.export.options import Options
from searchspace import Architecture

RECORD = Path(__file__).parents[2] / "studies/results/mnist-369.keras"
SHAPE = "conv6 maxpool sep6 sep6:shared sep6:shared sep7:shared gap act=hswish"


def run(*words, status=0):
    result = CliRunner().invoke(cli, list(map(str, words)), catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


@pytest.fixture(scope="module")
def few(digits):
    splits = {
        name: Split(each.images[:200], each.labels[:200]) for name, each in digits.splits.items()
    }
    return replace(digits, **splits)


@pytest.fixture(scope="module")
def exports(few, tmp_path_factory):
    """A folder for each form. The TFLite file is the one that the library's C comes from."""
    root, model = tmp_path_factory.mktemp("exports"), training.load(RECORD.read_bytes())
    for name in "keras", "onnx", "arduino":
        form = Form(model, Architecture.parse(SHAPE), few, Options(name, fine_tune=False))
        files, figures = form.finish()
        folder.write(root / name, files, "model.json", figures, False)
    folder.write(root / "tflite", {"model.tflite": form.data}, "model.json", figures, False)
    return root


@pytest.fixture
def model(exports):
    return exports / "tflite/model.tflite"


@pytest.fixture
def pictures(few, tmp_path):
    """Three sevens and two ones, off-centre on white pages; one seven is filed with the ones."""
    for name, digit, count in ("seven", 7, 3), ("one", 1, 2):
        (tmp_path / "new" / name).mkdir(parents=True)
        for number, image in enumerate(few.test.images[few.test.labels == digit][:count]):
            page = np.pad(255 - image[..., 0], ((4, 40), (30, 9)), constant_values=255)
            Image.fromarray(page).save(tmp_path / "new" / name / f"{number}.png")
    (tmp_path / "new/seven/2.png").rename(tmp_path / "new/one/misfiled.png")
    return tmp_path / "new"


@pytest.mark.parametrize("form", ["keras", "onnx", "arduino"])
def test_each_form_scores_what_export_reported(exports, few, form):
    reported = json.loads((exports / form / "model.json").read_text())
    found = mnistsearch.evaluate(exports / form, few, split="validation")
    for key in "accuracy", "balanced_accuracy", "recall", "precision":
        assert found[key] == reported[f"val_{key}"]
    assert 1 - found["unknown"] == pytest.approx(reported["confidence"]["val_passed"])
    assert found["images"] == np.sum(found["confusion"]) == 200


def test_classes_are_matched_by_name_and_mistakes_are_named(model, pictures):
    found = json.loads(run("evaluate", model, pictures, "--format", "json").stdout)
    assert (found["images"], found["accuracy"]) == (5, 0.8)
    assert found["balanced_accuracy"] == pytest.approx(5 / 6)
    assert found["recall"] == [None, 2 / 3, *[None] * 5, 1, None, None]
    assert found["confusion"][1] == [0, 2, 0, 0, 0, 0, 0, 1, 0, 0]
    lines = [line.split() for line in run("evaluate", model, pictures).stdout.splitlines()]
    assert ["seven", "2", "100.00%", "66.67%"] in lines
    assert lines[-1][:3] == [str(pictures / "one/misfiled.png"), "one", "seven"]


def test_many_classes_are_shown_by_their_worst(model, pictures, monkeypatch):
    for module in "evaluate", "classes":
        monkeypatch.setattr(f"mnistsearch.cli.{module}.MOST_CLASSES", 1)
    printed = run("evaluate", model, pictures, "--mistakes", 0).stdout.split("\n\n")
    assert [part.splitlines()[1:] for part in printed[1:]] == [
        ["one         3  66.67%    100.00%"],
        ["one    seven           1"],
    ]


def test_a_class_that_the_model_lacks_is_refused_or_counted_apart(model, pictures):
    (pictures / "page").mkdir()
    Image.new("L", (50, 50), 255).save(pictures / "page/blank.png")
    assert "no class called page" in run("evaluate", model, pictures, status=2).stderr
    found = mnistsearch.evaluate(model, pictures, others=True)
    assert (found["images"], found["other_images"], found["others_unknown"]) == (5, 1, 1)
    assert "no test split" in run("evaluate", model, pictures, "--split", "test", status=2).stderr


def test_arrays_with_numbers_for_labels_and_dark_ink_are_scored(model, few):
    said = []
    images, labels = few.test.images[:50], few.test.labels[:50]
    found = mnistsearch.evaluate(model, (255 - images, labels), say=said.append)
    assert found == mnistsearch.evaluate(model, (images, labels))
    assert found["accuracy"] > 0.9
    assert all(words in " ".join(said) for words in ("Inverted", "the model's order"))


def test_predict_takes_a_folder_and_goes_on_past_a_damaged_file(exports, pictures):
    (pictures / "cut.png").write_bytes(b"\x89PNG")
    Image.new("L", (50, 50), 255).save(pictures / "blank.png")
    result = run("predict", exports / "arduino/src/model.h", pictures)
    blank, *rows = (line.split() for line in result.stdout.splitlines()[1:])
    assert blank[-1] == "unknown"
    assert [row[1] for row in rows] == ["one", "one", "seven", "seven", "seven"]
    assert "cut.png" in result.stderr
    assert "and 4 more: Cropped" in result.stderr
    assert "cut.png" in run("predict", exports / "tflite", pictures / "cut.png", status=2).stderr


def test_predict_takes_arrays_and_pillow_images(model, few):
    def logits(images):
        return [each.logits for each in mnistsearch.predict(model, images)]

    batch = few.test.images[:3]
    greys, expected = batch[..., 0], logits(batch)
    many = greys, greys / 255, batch.reshape(3, -1), list(batch), map(Image.fromarray, greys)
    assert [logits(each) for each in many] == [expected] * 5
    single = batch[0], greys[0], greys[:1], greys[0].ravel(), batch[0].repeat(3, axis=2)
    assert [logits(each) for each in single] == [expected[:1]] * 5
    with pytest.raises(InputError, match="type NoneType"):
        logits([None])


def described(model, tmp_path, change):
    shutil.copy(model, tmp_path)
    description = json.loads(model.with_suffix(".json").read_text())
    change(description)
    (tmp_path / "model.json").write_text(json.dumps(description))
    return tmp_path / model.name


def test_the_stored_pixel_scale_is_used(model, few, tmp_path):
    scale = {"black": [0.0], "white": [4080.0]}
    deep = described(model, tmp_path, lambda each: each["preparation"].update(encoding=scale))
    images, labels = few.test.images[:20], few.test.labels[:20]
    Image.fromarray(16 * images[0, ..., 0].astype(np.uint16)).save(tmp_path / "frame.png")
    (answer,) = mnistsearch.predict(deep, tmp_path / "frame.png")
    assert answer.logits == mnistsearch.predict(model, images[0])[0].logits
    found = mnistsearch.evaluate(deep, (16 * images.astype(np.uint16), labels))
    assert found["confusion"] == mnistsearch.evaluate(model, (images, labels))["confusion"]


def test_a_model_of_the_first_format_runs_as_before(model, few, tmp_path):
    def first_format(description):
        del description["confidence"], description["preparation"]["frame"]
        description["version"] = description["preparation"]["version"] = 1

    said, images = (
        [],
        [255 - few.test.images[few.test.labels == 7][0], np.zeros((28, 28), np.uint8)],
    )
    old = described(model, tmp_path, first_format)
    digit, blank = mnistsearch.predict(old, images, say=said.append)
    assert (digit.label, digit.unknown, blank.unknown) == ("seven", False, True)
    assert digit.probability == pytest.approx(np.exp(digit.logits[7]) / np.exp(digit.logits).sum())
    assert "no stored test" in said[0]


def test_what_cannot_be_run_is_refused(exports, pictures, tmp_path, monkeypatch):
    assert "holds no model" in run("predict", pictures, pictures, status=2).stderr
    assert "no image files" in run("predict", exports / "tflite", exports, status=2).stderr
    for form in "tflite", "onnx":
        shutil.copy(exports / form / f"model.{form}", tmp_path)
    assert "model.onnx, model.tflite" in run("predict", tmp_path, pictures, status=2).stderr
    monkeypatch.setattr(host, "compiler", lambda: None)
    assert "C compiler" in run("evaluate", exports / "arduino", pictures, status=1).stderr
