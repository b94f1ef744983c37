import numpy as np
from views.support import bars

from mnistsearch import training
from mnistsearch.training import length
from searchspace import Architecture, Recipe


def test_glances_give_a_short_run_a_validation_curve_and_change_nothing_else(monkeypatch):
    data, network = bars(count=2000), Architecture.parse("conv2 flatten")
    recipe = Recipe(steps=190, batch=10, rate=0.002)
    plain = training.train(network, data, recipe)
    monkeypatch.setattr(length, "GLANCE_SHARE", 0.5)
    glanced = training.train(network, data, recipe)

    [epoch] = glanced.result.curve
    glances = epoch.pop("glances")
    assert [each["at"] for each in glances] == [0.4, 0.6, 0.8]
    assert glances[0]["val_loss"] > glances[-1]["val_loss"] > epoch["val_loss"] / 2
    assert abs(glances[-1]["val_accuracy"] - epoch["val_accuracy"]) < 0.05
    assert (epoch,) == plain.result.curve
    np.testing.assert_equal(plain.model.get_weights(), glanced.model.get_weights())
