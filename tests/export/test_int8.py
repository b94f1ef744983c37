"""Keras, the float chain, LiteRT, TFLite Micro and the compiled C all agree."""

import os
import random
import shutil
import subprocess
from dataclasses import replace

import numpy as np
import pytest

from mnistsearch import training
from mnistsearch.datasets import Split
from mnistsearch.export import c_source, flatbuffer, host, isolated
from mnistsearch.export.litert import Runner
from mnistsearch.export.lowering import lower, run
from mnistsearch.export.network import Network
from mnistsearch.export.quantising import quantise
from mnistsearch.export.tuning import fine_tune
from mnistsearch.training import keras_model
from searchspace import MNIST, Architecture, SpaceError, Task, ram

WARNINGS = ["-Wall", "-Wextra", "-pedantic", "-Werror"]
STRICT = ["gcc", "-std=c99", *WARNINGS, "-fsanitize=address,undefined", "-fno-sanitize-recover=all"]
CORNERS = [
    ("flatten", (3, 2, 1)),
    ("gmp", (5, 4, 3)),
    ("maxpool avgpool grid2 dense5 act=tanh", (16, 23, 3)),
    ("centre conv3:same maxpool maxpool gap norm=after act=hswish", (9, 12, 1)),
    ("centre flatten dense300 dropout0.3 dense7:linear dense6 norm=after", (12, 12, 3)),
    ("conv4 sep4:same sep4:same:shared sep6:same:shared maxpool flatten act=hswish", (9, 9, 1)),
    ("conv3:k1 dw:k5:same:d3 conv9:k2:same:s3 grid3 act=hswish", (17, 11, 2)),
    ("conv2:k1 conv40:k1 sep3:k7:same gmp", (32, 33, 1)),
    ("grey conv8 maxpool sep8 gap", (32, 32, 3)),
    ("avgpool grey conv6 sep8 gmp", (32, 32, 3)),
    ("grey flatten dense8", (12, 10, 3)),
    ("grey avgpool conv4:same gap act=hswish", (13, 16, 3)),
    ("centre grey maxpool sep5:same grid2 norm=after", (16, 13, 3)),
    ("maxpool grey flatten", (9, 9, 2)),
    ("grey gap", (5, 4, 3)),
    ("grey conv3 gap", (8, 8, 1)),
]


def random_architecture(seed):
    rng = random.Random(seed)
    while True:
        words = ["centre"] * (rng.random() < 0.2)
        for _ in range(rng.randint(1, 4)):
            kind = rng.choice(["conv", "sep", "sep", "dw"])
            word = f"{kind}{'' if kind == 'dw' else rng.randint(2, 9)}:k{rng.choice([1, 2, 3, 5])}"
            word += rng.choice(["", ":same"]) + rng.choice(["", "", ":s2", ":d2"])
            words.append(word + ":linear" * (rng.random() < 0.1))
            words.append(rng.choice(["", "", "", "maxpool", "avgpool", "maxpool3", "dropout0.1"]))
        words.append(rng.choice(["gap", "gmp", "flatten", "grid2"]) + rng.choice(["", " dense6"]))
        words.append(f"act={rng.choice(['relu', 'hswish', 'tanh'])}")
        words.append(f"norm={rng.choice(['before', 'before', 'after'])}")
        shape = rng.randint(8, 24), rng.randint(8, 24), rng.choice([1, 3])
        try:
            Architecture.parse(" ".join(words)).walk(Task(shape, 2))
        except SpaceError:
            continue
        return " ".join(" ".join(words).split()), shape


def random_model(architecture, task, rng):
    model = keras_model.build(architecture, task)
    for weight in model.weights:
        if "variance" in weight.name:
            weight.assign(rng.uniform(0.5, 2, weight.shape))
        else:
            inputs = np.prod(weight.shape[:-1]) if len(weight.shape) > 1 else 4
            weight.assign(rng.normal(0, 1.5 / np.sqrt(inputs), weight.shape))
    return model


def require(*tools):
    if missing := [tool for tool in tools if not shutil.which(tool)]:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {missing}")


@pytest.fixture(scope="module")
def network(trained, digits):
    return quantise(lower(trained.model), digits.train.images[:1000])


@pytest.mark.parametrize(("text", "shape"), [*CORNERS, *map(random_architecture, range(24))])
def test_every_form_computes_the_same_function(text, shape):
    require("gcc")
    rng = np.random.default_rng(0)
    architecture, task = Architecture.parse(text), Task(shape, 4)
    model = random_model(architecture, task, rng)
    images = (rng.integers(0, 256, (24, *shape)) * rng.random((24, 1, 1, 1))).astype(np.uint8)
    logits = training.logits(model, images)

    chain, x = lower(model), images / np.float32(255)
    for op in chain.ops:
        x = run(op, x)
    np.testing.assert_allclose(x[:, 0, 0], logits, rtol=1e-3, atol=1e-4)

    quantised = quantise(chain, images)
    tflite = flatbuffer.write(quantised)
    assert flatbuffer.write(flatbuffer.read(tflite)) == tflite
    coding = quantised.ops[-1].coding
    unclipped = logits.clip(*(coding.scale * (end - coding.zero) for end in (-128, 127)))
    for reference in True, False:
        error = Runner(tflite, reference=reference).logits(images) - unclipped
        assert np.abs(error).mean() < 0.02 * np.ptp(logits)

    # Images brighter than those it was calibrated on make every layer saturate somewhere.
    images = np.concatenate([images, 255 * rng.integers(0, 2, (8, *shape), np.uint8)])
    sources = c_source.model_files(tflite, architecture, tuple("abcd"), "model")
    expected = Runner(tflite, reference=True).scores(images)
    np.testing.assert_array_equal(
        host.scores(sources, "model", images, [*STRICT, "-DBY_ROWS"]), expected
    )


@pytest.mark.parametrize("gain", [1e-4, 0.02, 30, 3000])
def test_hard_swish_is_exact_at_any_scale(gain):
    require("gcc")
    rng = np.random.default_rng(0)
    architecture, task = Architecture.parse("flatten dense9 act=hswish"), Task((2, 2, 1), 9)
    model = random_model(architecture, task, rng)
    kernel, bias, *_ = model.get_weights()
    model.set_weights([kernel * gain, bias * gain, np.eye(9) / gain, np.zeros(9)])
    images = rng.integers(0, 256, (300, 2, 2, 1), np.uint8)
    tflite = flatbuffer.write(quantise(lower(model), images))
    sources = c_source.model_files(tflite, architecture, tuple("abcdefghi"), "model")
    expected = Runner(tflite, reference=True).scores(images)
    np.testing.assert_array_equal(host.scores(sources, "model", images, STRICT), expected)


@pytest.mark.parametrize("corner", [2, 3, 4, 6, 9])
def test_tflite_micro_runs_every_operator(corner):
    pytest.importorskip("tflite_micro")
    text, shape = CORNERS[corner]
    rng = np.random.default_rng(0)
    model = random_model(Architecture.parse(text), Task(shape, 4), rng)
    images = rng.integers(0, 256, (16, *shape), np.uint8)
    tflite = flatbuffer.write(quantise(lower(model), images))
    scores, arena = isolated.micro(tflite, images, 2**17)
    # The two runtimes round tanh differently.
    tolerance = 8 if "tanh" in text else 0
    expected = Runner(tflite, reference=True).scores(images)
    np.testing.assert_allclose(scores.astype(int), expected, atol=tolerance)
    assert np.prod(shape) < arena < 2**16


def test_quantising_survives_channels_of_very_different_scales(digits):
    rng = np.random.default_rng(0)
    model = random_model(Architecture.parse("conv4:s2 sep5:s2 grid2"), MNIST, rng)
    kernel, bias, depthwise, *rest = model.get_weights()
    gains = np.array([1e-3, 1, 30, 1000])
    model.set_weights([kernel * gains, bias * gains, depthwise / gains[:, None], *rest])
    images = digits.train.images[:200]
    logits = training.logits(model, images)
    quantised = quantise(lower(model), images)
    error = Runner(flatbuffer.write(quantised)).logits(images) - logits
    # Rounding the logits alone costs a quarter of a step.
    assert np.abs(error).mean() < 0.5 * quantised.ops[-1].coding.scale


def test_fine_tuning_repairs_a_network_and_can_keep_its_zeros(network, trained, digits):
    def accuracy(network):
        scores = Runner(flatbuffer.write(network)).scores(digits.validation.images)
        return np.mean(scores.argmax(axis=1) == digits.validation.labels)

    *body, last = network.ops
    kernel = np.where(abs(last.weights.kernel) < 50, 0, last.weights.kernel).astype(np.int8)
    harmed = Network(
        network.input, (*body, replace(last, weights=replace(last.weights, kernel=kernel)))
    )
    teacher = training.logits(trained.model, digits.train.images)
    tuned = next(fine_tune(harmed, digits.train, teacher, sparse=True))
    assert accuracy(tuned) - accuracy(harmed) > (accuracy(network) - accuracy(harmed)) / 2 > 0
    assert not tuned.ops[-1].weights.kernel[kernel == 0].any()


def test_cpp_can_use_two_models_and_class_names_stay_text(network, best_shape, digits, tmp_path):
    require("gcc", "g++")
    names = ('"); evil(); ("', "*/", "a\\", "??/", "line\nbreak", "猫7", "%s", "{{ x }}", "é1", "9")
    tflite = flatbuffer.write(network)
    examples = Split(digits.validation.images[:50], digits.validation.labels[:50])
    files = {"one_data.h": c_source.render("model_data.h", "one", data=tflite)}
    for prefix in "one", "two":
        files |= c_source.model_files(tflite, best_shape, names, prefix)
        files |= c_source.example_file(tflite, examples, prefix)
    files["sketch.cpp"] = """
        #include <cstdio>
        #include "one_test.h"
        #include "two_test.h"
        #include "one_data.h"
        int main() {
            for (const char *name : one_class_names) std::printf("%s|", name);
            return one_self_test() + two_self_test() + (one_data[4] != 'T');
        }
    """
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    subprocess.run(["gcc", "-std=c99", *WARNINGS, "-O2", "-c", "one.c"], cwd=tmp_path, check=True)
    build = ["g++", "-std=c++11", *WARNINGS, "one.o", "two.c", "sketch.cpp", "-o", "sketch"]
    subprocess.run(build, cwd=tmp_path, check=True)
    assert subprocess.check_output([tmp_path / "sketch"]).decode() == "|".join(names) + "|"


def test_ram_never_falls_as_a_width_grows():
    for text, shape in map(random_architecture, range(200)):
        architecture, task = Architecture.parse(text), Task(shape, 4)
        for place, layer in enumerate(architecture.layers):
            if hasattr(layer, "width"):
                layers = list(architecture.layers)
                layers[place] = replace(layer, width=layer.width + 1)
                wider = replace(architecture, layers=tuple(layers))
                assert ram(wider, task) >= ram(architecture, task)
