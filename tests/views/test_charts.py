import random

import pytest

from mnistsearch.views.charts import accuracy_axis, linear_axis, log_axis
from mnistsearch.views.figures import CURVE_POINTS, curve_charts


def test_the_size_axis_is_logarithmic():
    axis = log_axis("size", [100, 1_000_000])
    assert [axis.place(size) for size in (100, 10_000, 1_000_000)] == [5, 50, 95]
    assert list(axis.ticks.values())[::2] == ["100", "1k", "10k", "100k", "1M"]


def test_halving_the_errors_is_one_step_at_any_accuracy():
    axis = accuracy_axis("accuracy", [0.5, 1], images=100_000)
    step = axis.place(0.9) - axis.place(0.8)
    assert axis.place(0.99) - axis.place(0.98) == pytest.approx(step, abs=0.05)
    assert axis.place(1) == 95


def test_every_axis_holds_its_values_and_has_distinct_ticks():
    rng = random.Random(0)
    for _ in range(500):
        images, size = rng.choice([2, 12, 300, 10_000]), int(10 ** rng.uniform(1, 6.5))
        right = rng.randint(0, images)
        accuracies = [right / images, min(images, right + rng.choice([0, 1, 9, 5000])) / images]
        sizes = [size, int(size * rng.choice([1, 1.01, 1.5, 3.1, 1000]))]
        losses = [rng.random(), rng.random() * rng.choice([1e-3, 1, 50])]
        epochs = rng.choice([1, 2, 3, 7, 2000])
        for axis, values in [
            (accuracy_axis("", accuracies, images), accuracies),
            (log_axis("", sizes), sizes),
            (linear_axis("", losses), losses),
            (linear_axis("", [0, epochs]), [0, epochs]),
        ]:
            assert all(0 <= axis.place(value) <= 100 for value in [*values, *axis.ticks])
            assert len(set(axis.ticks.values())) == len(axis.ticks) >= len(set(values)), values


def test_a_long_curve_is_thinned_and_keeps_its_end():
    curve = [{"epoch": epoch, "loss": 1 / epoch} for epoch in range(1, 5001)]
    curve[-1]["val_loss"] = 0.5
    [chart] = curve_charts(curve, images=100)
    training, validation = chart.series
    assert CURVE_POINTS / 2 < len(training.points) <= CURVE_POINTS
    assert training.points[-1][:2] == (5000, 1 / 5000)
    assert [point[:2] for point in validation.points] == [(5000, 0.5)]


def test_a_curve_leaves_out_what_is_not_a_number():
    curve = [{"epoch": 1, "loss": float("inf")}, {"epoch": 2, "loss": 1.0, "val_loss": None}]
    [chart] = curve_charts(curve, images=100)
    assert [[point[:2] for point in each.points] for each in chart.series] == [[(2, 1.0)]]


def test_a_run_that_ends_within_an_epoch_is_drawn_from_its_glances():
    glances = [{"at": 0.2, "val_loss": 0.9}, {"at": 0.4, "val_loss": 0.7}]
    [chart] = curve_charts([{"epoch": 1, "val_loss": 0.6, "glances": glances}], 100, epochs=0.6)
    assert [point[:2] for point in chart.series[0].points] == [(0.2, 0.9), (0.4, 0.7), (0.6, 0.6)]
