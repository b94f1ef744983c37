"""Keras, the float chain, LiteRT, TFLite Micro and the compiled C all agree."""

from dataclasses import replace

import numpy as np
import pytest
from int8_cases import CORNERS, STRICT, random_architecture
from random_networks import random_model

from mnistsearch import training
from mnistsearch.core.errors import MnistsearchError
from mnistsearch.export import c_source, flatbuffer, host, isolated, rescaling
from mnistsearch.export.litert import Runner
from mnistsearch.export.lowering import lower, run
from mnistsearch.export.network import Coding, Network, Op, Weights
from mnistsearch.export.quantising import quantise
from mnistsearch.export.tuning import fine_tune
from searchspace import MNIST, Architecture, Shape, Task


@pytest.fixture(scope="module")
def network(trained, digits):
    return quantise(lower(trained.model), digits.train.images[:1000])


@pytest.mark.parametrize(("text", "shape"), [*CORNERS, *map(random_architecture, range(24))])
def test_every_form_computes_the_same_function(require, text, shape):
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
    build = [*STRICT, "-DBY_ROWS"] if shape[0] % 2 else STRICT
    np.testing.assert_array_equal(host.scores(sources, "model", images, build), expected)


@pytest.mark.parametrize("gain", [1e-4, 0.02, 30, 3000])
def test_hard_swish_is_exact_at_any_scale(require, gain):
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


@pytest.mark.parametrize(("text", "shape"), [("gap", (160, 160, 3)), ("flatten", (96, 96, 3))])
def test_long_sums_keep_their_precision_and_fit_32_bits(text, shape):
    rng = np.random.default_rng(0)
    model = random_model(Architecture.parse(text), Task(shape, 4), rng)
    images = (rng.integers(128, 256, (16, *shape)) * rng.random((16, 1, 1, 3))).astype(np.uint8)
    quantised = quantise(lower(model), images)
    coding = quantised.ops[-1].coding
    ends = (coding.scale * (end - coding.zero) for end in (-128, 127))
    logits = training.logits(model, images).clip(*ends)
    error = Runner(flatbuffer.write(quantised), reference=True).logits(images) - logits
    assert np.abs(error).mean() < 0.6 * coding.scale
    assert rescaling.suits(quantised)


def test_the_short_rescaling_is_tflites_for_every_sum_that_does_not_saturate():
    rng = np.random.default_rng(0)
    for m in [1, 2, 3, 64, 127, 128, 2**13, 15_000, *rng.integers(1, 2000, 60)]:
        before, after = (
            Coding(float(np.float32(s)), 0) for s in rng.choice([0.25, *rng.random(3)], 2)
        )
        [scale] = rescaling.scales([(m - 0.5) / 2**15 * after.scale / before.scale], before, after)
        weights = Weights(np.ones((1, 1, 1, 1), np.int8), np.zeros(1, np.int32), np.array([scale]))
        op = Op("conv", Shape(1, 1, 1), weights, coding=after)
        [found] = rescaling.multipliers(op, before)
        assert m <= found <= m + 1
        # The sums on either side of each step of the output.
        edges = (np.arange(-255, 255) + 0.5) * 2**15 / found
        sums = edges.astype(np.int64)[:, None] + np.arange(-3, 4)
        fraction, exponent = rescaling.fixed_point(op.multipliers(before)[0])
        once = (sums * fraction + 2**30) >> 31
        twice = np.sign(once) * ((abs(once) + 2 ** (-exponent - 1)) >> -exponent)
        highest = 2 ** (found.bit_length() - 1)
        short = (sums * found + 2**14 + np.where(sums < 0, -highest - 1, highest)) >> 15
        np.testing.assert_array_equal(short.clip(-255, 255), twice.clip(-255, 255))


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


def test_a_network_whose_sums_could_overflow_gets_no_c(network, best_shape):
    *body, last = network.ops
    loud = replace(last, weights=replace(last.weights, bias=last.weights.bias + 2**30))
    tflite = flatbuffer.write(Network(network.input, (*body, loud)))
    with pytest.raises(MnistsearchError, match="32 bits"):
        c_source.model_files(tflite, best_shape, tuple("abcdefghij"), "model")
