"""ONNX Runtime and Keras agree, on every kind of layer."""

import json

import numpy as np
import onnx
import pytest

from mnistsearch.export import onnx_form, onnx_graph
from mnistsearch.training import keras_model
from searchspace import Architecture, Task
from searchspace.layers import LAYERS

NETWORKS = [
    ("centre conv3:k4:same:s2 maxpool dw:k5:same:d3 gap norm=after act=hswish", (17, 12, 1)),
    ("grey avgpool sep1:same sep4:same:shared grid2 dense5 dropout0.2 act=gelu", (11, 14, 3)),
    ("conv3:s3 sep4:k2:linear gmp dense4 norm=after", (13, 9, 2)),
    ("maxpool3 flatten dense6 act=tanh", (7, 10, 3)),
    ("lstm3", (5, 4, 3)),
    ("gru4:pixels", (3, 2, 3)),
    ("patches6:p4 encoder5:h2:drop0.1 encoder4:h3 token act=gelu", (8, 12, 3)),
]


@pytest.mark.parametrize(("text", "shape"), NETWORKS)
def test_onnx_gives_the_logits_of_keras(text, shape):
    rng, task = np.random.default_rng(0), Task(shape, 3)
    model = keras_model.filled(Architecture.parse(text), task, None)
    for weight in model.weights:
        values = rng.normal(0, 0.5, weight.shape)
        weight.assign(values**2 + 0.1 if "variance" in weight.name else values)
    data = onnx_graph.write(model, ["a", "b", "猫"])
    file = onnx.load_from_string(data)
    onnx.checker.check_model(file, full_check=True)
    assert json.loads(file.metadata_props[0].value) == ["a", "b", "猫"]
    images = rng.integers(0, 256, (5, *shape), np.uint8)
    found, logits = onnx_form.runner(data)
    assert found == task
    np.testing.assert_allclose(logits(images), model(images / 255), atol=1e-4)


def test_those_networks_have_every_kind_of_layer():
    kinds = {type(layer) for text, _ in NETWORKS for layer in Architecture.parse(text).layers}
    assert kinds >= set(LAYERS.values())
