"""`export` and `predict`, as users run them."""

import hashlib
import io
import json
import subprocess
import sys
import warnings
from contextlib import redirect_stdout
from dataclasses import replace

import keras
import numpy as np
import onnxruntime
import pytest
from click.testing import CliRunner
from PIL import Image

from mnistsearch import export_model, training
from mnistsearch.cli import cli
from mnistsearch.core.errors import MnistsearchError
from mnistsearch.core.settings import Settings
from mnistsearch.core.trials import Candidate, Result
from mnistsearch.datasets import Split
from mnistsearch.export import flatbuffer, folder, forms, host, isolated, pruning
from mnistsearch.export.litert import Runner
from mnistsearch.export.options import Options
from mnistsearch.store import Store
from mnistsearch.store.queue import record
from mnistsearch.training import keras_model
from searchspace import MNIST, Architecture, Recipe, ram
from searchspace.boards import BOARDS
from searchspace.costs import measure, worded

TRAINED, UNTRAINED, GELU, LSTM = range(4)


def invoke(*words, status=0):
    result = CliRunner().invoke(cli, list(map(str, words)), catch_exceptions=False)
    assert result.exit_code == status, result.output
    if status:
        return result.stderr.splitlines()[-1]
    return json.loads(result.stdout) if "json" in words else result


@pytest.fixture(scope="module")
def export(tmp_path_factory, digits, trained, best_shape):
    """Runs `export` on a study whose untrained models claim more than they can keep."""
    url = f"sqlite:///{tmp_path_factory.mktemp('store')}/store.db"
    study = Store(url).create(Settings.of(budget=2000), digits)
    saved = training.save(trained.model)
    record(study, Candidate(best_shape, Recipe(), 0), trained.result, saved)
    for text, claim in ("conv2:s3 gap", 0.6), ("conv3:s3 gap act=gelu", 0.7), ("lstm2", 0.75):
        architecture = Architecture.parse(text)
        saved = training.save(keras_model.build(architecture, MNIST))
        record(study, Candidate(architecture, Recipe(), 0), Result(Recipe(), claim, 1.0), saved)

    def run(out, *words, status=0, form="json"):
        words = ("--storage", url, "--out", out, "--format", form, *words)
        return invoke("export", *words, status=status)

    return run


@pytest.fixture(scope="module")
def exported(export, tmp_path_factory):
    """One folder with a Keras export, and then a TFLite one."""
    out = tmp_path_factory.mktemp("exported")
    return out, export(out, "--as", "keras"), export(out, "--as", "tflite", "--force")


@pytest.fixture
def seven(digits, trained, tmp_path):
    """The model's clearest seven, as a scanner would give it: large, and dark on white."""
    sevens = digits.train.images[digits.train.labels == 7]
    logits = training.logits(trained.model, sevens)
    clearest = sevens[(logits[:, 7] - np.delete(logits, 7, axis=1).max(axis=1)).argmax()]
    path = tmp_path / "seven.png"
    Image.fromarray(255 - clearest[..., 0]).resize((84, 84)).save(path)
    return path


def accuracy(scores, split):
    return np.mean(np.argmax(scores, axis=1) == split.labels)


def test_plain_keras_finds_the_size_and_accuracy_of_the_front(exported, trained, digits):
    out, figures, _ = exported
    model = keras.saving.load_model(out / "model.keras")
    assert all(type(layer).__module__.startswith("keras.") for layer in model.layers)
    assert (figures["trial"], figures["params"], model.count_params()) == (TRAINED, 994, 994)
    measured = accuracy(model(digits.validation.images / 255), digits.validation)
    assert measured == figures["val_accuracy"] == trained.result.val_accuracy
    assert accuracy(model(digits.test.images / 255), digits.test) == figures["test_accuracy"]


def test_tflite_is_int8_and_its_figures_are_the_files(exported, digits):
    out, _, figures = exported
    data = (out / "model.tflite").read_bytes()
    runner = Runner(data)
    assert json.loads((out / "model.json").read_text()) == figures
    assert runner.input["dtype"] == runner.output["dtype"] == np.int8
    assert figures["input"] == {
        "shape": [1, 28, 28, 1],
        "scale": pytest.approx(1 / 255),
        "zero_point": -128,
    }
    assert figures["file_bytes"] == len(data)
    assert figures["ops"] == [
        "CONV_2D",
        "DEPTHWISE_CONV_2D",
        "HARD_SWISH",
        "MAX_POOL_2D",
        "RESHAPE",
    ]
    assert figures["class_names"][7] == "seven"
    for key, split in ("val_accuracy", digits.validation), ("test_accuracy", digits.test):
        assert figures[key] == accuracy(runner.scores(split.images), split)
    assert figures["float_val_accuracy"] - figures["val_accuracy"] < 0.00201
    if isolated.has_micro():
        assert figures["micro"] == {"images": 64, "same_answers": 64}
        assert 26 * 26 * 8 < figures["arena_bytes"] < 16000


def test_c_is_compiled_and_checked(export, exported, tmp_path):
    words = "--as", "c", "--prefix", "digits", "--board", "pico"
    shown = export(tmp_path, *words, form="table").stdout
    figures = json.loads((tmp_path / "digits.json").read_text())
    assert {path.name for path in tmp_path.iterdir()} == {
        *("digits.c", "digits.h", "digits_test.h", "digits.json"),
        *("digits_camera.c", "digits_camera.h", "digits_unknown.h"),
    }
    assert "int digits_predict(const uint8_t *pixels);" in (tmp_path / "digits.h").read_text()
    assert figures["compiled_images"] == 1000
    assert figures["val_accuracy"] == exported[2]["device_val_accuracy"]
    assert f"{figures['ram_bytes']:,} bytes with the stack, and without the frame" in shown
    assert f"{figures['ms']:,g} ms on pico" in shown
    assert f"balanced {figures['val_balanced_accuracy']:.2%}" in shown
    (seven,) = [line.split() for line in shown.splitlines() if line.startswith("seven")]
    assert seven[1:3] == [f"{figures[key][7]:.2%}" for key in ("val_recall", "val_precision")]


def test_c_without_a_compiler_says_that_it_was_not_run(export, tmp_path, monkeypatch):
    monkeypatch.setattr(host, "compiler", lambda: None)
    words = "--as", "c", "--trial", UNTRAINED, "--no-fine-tune"
    assert "No C compiler" in export(tmp_path, *words, form="table").stderr
    assert json.loads((tmp_path / "model.json").read_text())["compiled_images"] == 0


def test_the_accuracy_asked_for_holds_in_the_form_written(export, tmp_path):
    words = "--as", "tflite", "--min-accuracy", "55%", "--no-fine-tune"
    assert "no model keeps 55.00%" in export(tmp_path, *words, "--max-params", 900, status=1)
    assert not any(tmp_path.iterdir())
    assert export(tmp_path, *words)["trial"] == TRAINED


def test_the_best_within_a_size_passes_over_what_cannot_run(export, tmp_path):
    assert export(tmp_path / "a", "--max-params", 900)["trial"] == LSTM
    result = export(tmp_path, "--max-params", 900, "--as", "c", "--no-fine-tune", form="table")
    assert f"Passing over trial {LSTM}: the C form has no recurrent layers" in result.stderr
    assert json.loads((tmp_path / "model.json").read_text())["trial"] == UNTRAINED


@pytest.mark.parametrize("cost", ["ms", "flash", "ram"])
def test_a_limit_chooses_the_best_that_meets_it(export, tmp_path, cost):
    least = measure(cost, Architecture.parse("conv2:s3 gap"), MNIST, BOARDS["pico"])
    words = "--board", "pico", f"--max-{cost}"
    refusal = export(tmp_path, *words, least / 2 if cost == "ms" else least - 1, status=2)
    assert f"trial {UNTRAINED}, has {worded(cost, least)}. Raise --max-{cost}." in refusal
    figures = export(tmp_path, *words, least)
    assert (figures["trial"], figures["board"]) == (UNTRAINED, "pico")
    assert figures[cost if cost == "ms" else f"{cost}_bytes"] == least


def test_a_balanced_study_goes_by_balanced_accuracy(trained, best_shape, digits, tmp_path):
    def uneven(split):
        rows = (split.labels < 2) | (np.arange(len(split)) % 5 == 0)
        return Split(split.images[rows], split.labels[rows])

    dataset = replace(digits, **{name: uneven(split) for name, split in digits.splits.items()})
    recipe, small = Recipe(balanced=True), Architecture.parse("conv2:s3 gap")
    with Store(f"sqlite:///{tmp_path}/store.db") as store:
        study = store.create(Settings.of(budget=2000, metric="balanced", board="pico"), dataset)
        for architecture, model, plain, balanced in (
            (small, keras_model.filled(small, MNIST, None), 0.99, 0.3),
            (best_shape, trained.model, 0.9, 0.99),
        ):
            result = Result(recipe, plain, 1.0, val_balanced_accuracy=balanced)
            record(study, Candidate(architecture, recipe, 0), result, training.save(model))
        figures = export_model(study, "keras", tmp_path / "best")
        assert (figures["trial"], figures["metric"], figures["board"]) == (1, "balanced", "pico")
        plain, balanced = figures["val_accuracy"], figures["val_balanced_accuracy"]
        assert balanced == pytest.approx(np.mean(figures["val_recall"])) and balanced < plain
        with pytest.raises(MnistsearchError, match=f"the best reaches {balanced:.2%}"):
            export_model(study, "keras", tmp_path / "none", min_accuracy=plain)


def test_fine_tuning_steps_in_where_quantising_costs_too_much(
    trained, best_shape, digits, monkeypatch
):
    def harmed(*arguments):
        network = quantise(*arguments)
        kernel = network.ops[-1].weights.kernel
        kernel[..., 3] = kernel[..., 3] // 4
        return network

    def spied(network, train, *arguments, **keywords):
        counts.extend(np.bincount(train.labels))
        return fine_tune(network, train, *arguments, **keywords)

    quantise, fine_tune, counts = forms.quantise, forms.fine_tune, []
    monkeypatch.setattr(forms, "fine_tune", spied)
    monkeypatch.setattr(forms, "quantise", harmed)
    monkeypatch.setattr(forms, "TOLERANCE", 0.01)
    rows = (digits.train.labels != 3) | (np.arange(len(digits.train)) % 4 == 0)
    train = Split(digits.train.images[rows], digits.train.labels[rows])
    uneven = replace(digits, train=train, test=None)
    made = forms.Form(trained.model, best_shape, uneven, Options("tflite", metric="balanced"))
    assert len(counts) == 10 and len(set(counts)) == 1
    assert made.figures["fine_tuned"]
    goal = made.floats["balanced_accuracy"] - 0.01 - 1e-9
    assert (
        made.figures["untuned_val_balanced_accuracy"] < goal <= made.validation["balanced_accuracy"]
    )


def test_pruning_zeroes_weights_and_keeps_the_size(export, tmp_path, monkeypatch):
    monkeypatch.setattr(pruning, "STEPS", 400)
    result = export(tmp_path, "--prune", 0.3, form="table")
    assert "makes nothing smaller: `mnistsearch refine --prune-to N`" in result.stderr
    figures = json.loads((tmp_path / "model.json").read_text())
    model = keras.saving.load_model(tmp_path / "model.keras")
    kernels = np.concatenate([each.ravel() for each in model.get_weights() if each.ndim > 1])
    assert figures["params"] == model.count_params() == 994
    assert figures["nonzero_weights"] == np.count_nonzero(kernels) == round(0.7 * len(kernels))
    assert figures["val_accuracy"] > figures["unpruned_val_accuracy"] - 0.05


@pytest.mark.parametrize(
    "text", ["grey conv8 maxpool sep8 gap", "avgpool grey conv6 sep8 gmp", "grey flatten dense8"]
)
def test_a_network_that_greys_its_image_takes_every_form(text, digits, tmp_path, monkeypatch):
    def in_this_process(saved):
        with redirect_stdout(io.StringIO()), warnings.catch_warnings(action="ignore"):
            return isolated._convert(saved)

    monkeypatch.setattr(isolated, "float_tflite", in_this_process)

    def tinted(split):
        count = len(split) // 4
        tints = np.random.default_rng(0).uniform(0.5, 1, (count, 1, 1, 3))
        return Split((split.images[:count] * tints).astype(np.uint8), split.labels[:count])

    colour = replace(digits, **{name: tinted(split) for name, split in digits.splits.items()})
    architecture, url = Architecture.parse(text), f"sqlite:///{tmp_path}/store.db"
    trained = training.train(architecture, colour, Recipe(epochs=4))
    with Store(url) as store:
        study = store.create(Settings.of(budget=10_000), colour)
        candidate = Candidate(architecture, Recipe(), 0)
        record(study, candidate, trained.result, training.save(trained.model))
    for form in "keras", "tflite --float", "onnx", "tflite", "c":
        words = "--storage", url, "--out", tmp_path / form, "--no-fine-tune", "--format", "json"
        figures = invoke("export", *words, "--as", *form.split())
        assert figures["params"] == architecture.params(colour.task)
        assert figures["val_accuracy"] == pytest.approx(trained.result.val_accuracy, abs=0.03)
    assert figures["compiled_images"] == len(colour.validation)
    assert figures["ram_bytes"] == ram(architecture, colour.task)


def test_a_recurrent_network_is_written_in_floats_on_request(export, tmp_path):
    figures = export(tmp_path, "--trial", LSTM, "--as", "tflite", "--float")
    assert figures["dtype"] == "float32"
    assert figures["val_accuracy"] == pytest.approx(figures["float_val_accuracy"], abs=0.002)
    assert figures["ops"] == flatbuffer.operators((tmp_path / "model.tflite").read_bytes())


def test_onnx_is_scored_in_onnx_runtime(export, exported, digits, tmp_path):
    figures = export(tmp_path, "--as", "onnx")
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
    (logits,) = session.run(["logits"], {"image": digits.test.images / np.float32(255)})
    assert figures["test_accuracy"] == accuracy(logits, digits.test) == exported[1]["test_accuracy"]
    sevens, answered = digits.test.labels == 7, logits.argmax(axis=1) == 7
    assert figures["test_recall"][7] == answered[sevens].mean()
    assert figures["test_precision"][7] == sevens[answered].mean()


def test_onnx_without_its_extra_names_it(export, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    assert "mnistsearch[onnx]" in export(tmp_path, "--as", "onnx", status=2)


def test_a_converter_that_aborts_leaves_an_error_and_no_file(export, tmp_path, monkeypatch):
    def aborting(command, **keywords):
        return popen([sys.executable, "-c", "import os; os.abort()"], **keywords)

    popen = subprocess.Popen
    monkeypatch.setattr(subprocess, "Popen", aborting)
    error = export(tmp_path, "--trial", GELU, "--as", "tflite", "--float", status=1)
    assert "converter failed (it died (Aborted))" in error
    assert not any(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (
            f"--trial {GELU} --as tflite",
            "has no GELU. Export it --as keras, --as onnx, or --as tflite --float",
        ),
        ("--family rnn --as c", "has no recurrent layers"),
        ("--family vit", "has no complete vit trial"),
        ("--trial 99", "has no trial 99"),
        ("--trial 0 --max-params 5", "--trial names the model"),
        ("--max-params 5", f"the nearest, trial {UNTRAINED}, has 50 parameters"),
        ("--max-ms 5", "Give --board"),
        ("--board uno", "there is no board 'uno'"),
        ("--max-ram lots", "is not a size"),
        ("--board pico --max-ms nan", "max_ms"),
        ("--board pico,ram=10 --max-flash 1kB", "hoose a larger --board"),
        (
            f"--trial {TRAINED} --max-flash 1kB",
            f"trial {TRAINED} does not fit in 1,024 bytes of flash",
        ),
        ("--family rnn --board pico", "has no C form"),
        ("--min-accuracy 100", "no model reaches 100.00%"),
        ("--prefix ../x", "is not a name in C"),
        ("--prune 1", "Give a fraction below 1"),
        ("--prune nan", "Give a fraction below 1"),
        ("--as c --float", "applies to TFLite alone"),
    ],
)
def test_a_wrong_request_is_one_line(export, tmp_path, words, message):
    assert message in export(tmp_path / "out", *words.split(), status=2)
    assert not any(tmp_path.iterdir())


@pytest.mark.parametrize("name", ["model.keras", "model.json"])
def test_nothing_is_overwritten_without_force(export, tmp_path, name):
    (tmp_path / name).write_text("mine")
    assert "--force" in export(tmp_path, status=2)
    assert "not a folder" in export(tmp_path / name / "below", "--force", status=2)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


@pytest.mark.parametrize("name", ["model.keras", "model.tflite"])
def test_predict_prepares_an_image_as_training_did(exported, seven, name):
    (answer,) = invoke("predict", exported[0] / name, seven, "--format", "json")
    assert (answer["label"], answer["index"]) == ("seven", 7)
    assert 0.5 < answer["probability"] <= 1
    assert "Inverted" in invoke("predict", exported[0] / name, seven).stderr


def test_predict_takes_a_bare_model_and_ignores_anothers_description(exported, seven, tmp_path):
    model = keras.saving.load_model(exported[0] / "model.keras")
    model.name = "another"
    model.save(tmp_path / "model.keras")
    (tmp_path / "model.json").write_bytes((exported[0] / "model.json").read_bytes())
    result = invoke("predict", tmp_path / "model.keras", seven)
    assert "taken to be for MNIST" in result.stderr
    assert result.stdout.splitlines()[1].split()[1] == "7"


@pytest.mark.parametrize("name", ["model.keras", "model.tflite", "model.c"])
def test_predict_refuses_what_is_not_a_model(seven, tmp_path, name):
    (tmp_path / name).write_text("not a model")
    assert name in invoke("predict", tmp_path / name, seven, status=2)


def test_predict_refuses_a_newer_description(exported, seven, tmp_path):
    (tmp_path / "model.tflite").write_bytes((exported[0] / "model.tflite").read_bytes())
    (tmp_path / "model.json").write_text('{"version": 99}')
    assert "Upgrade" in invoke("predict", tmp_path / "model.tflite", seven, status=2)


def test_each_form_in_a_folder_keeps_its_own_description(exported):
    out, *forms = exported
    for figures in forms:
        model = out / figures["files"][0]
        found = folder.description_of(model, model.read_bytes())
        assert (found["form"], found["confidence"]) == (figures["form"], figures["confidence"])


def test_a_description_from_the_first_release_still_opens(exported, seven, tmp_path):
    data = (exported[0] / "model.tflite").read_bytes()
    (tmp_path / "model.tflite").write_bytes(data)
    shape = {"height": 28, "width": 28, "channels": 1}
    description = {
        "version": 1,
        "class_names": list("abcdefghij"),
        "preparation": {"version": 1, **shape, "background": 0, "ink": 255},
        "sha256": {"model.keras": "0" * 64, "model.tflite": hashlib.sha256(data).hexdigest()},
    }
    (tmp_path / "model.json").write_text(json.dumps(description))
    (answer,) = invoke("predict", tmp_path / "model.tflite", seven, "--format", "json")
    assert answer["label"] == "h"
