"""Real training on a slice of MNIST."""

import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

from mnistsearch import datasets, training
from mnistsearch.core.errors import CandidateError
from mnistsearch.core.trials import Candidate
from mnistsearch.datasets.dataset import Split
from mnistsearch.training import runtime
from mnistsearch.training.focus import Focus
from mnistsearch.workers import runs as ladder
from searchspace import Architecture, Recipe

SMALL = Architecture.parse("conv6:s2 maxpool sep12 flatten act=hswish")
LINEAR = Architecture.parse("avgpool flatten dropout0.1")


@pytest.fixture(scope="module")
def data():
    full = datasets.load("mnist")
    train, validation = full.train, full.validation
    return replace(
        full,
        train=Split(train.images[:3000], train.labels[:3000]),
        validation=Split(validation.images[:500], validation.labels[:500]),
        test=None,  # so that training cannot read it
    )


def same_weights(one, other):
    return all(map(np.array_equal, one.model.get_weights(), other.model.get_weights(), strict=True))


def test_a_seed_repeats_a_run_and_the_saved_model_has_its_score(data):
    recipe = Recipe(epochs=4, shift=1, turn=5, bend=0.5, focus=0.8)
    first, again, other = (training.train(SMALL, data, recipe, seed) for seed in (1, 1, 2))
    assert first.result.val_accuracy > 0.88
    assert first.result.curve == again.result.curve
    assert same_weights(first, again) and not same_weights(first, other)
    loaded = training.load(training.save(first.model))
    assert training.score(loaded, data.validation)[0] == first.result.val_accuracy


@pytest.mark.parametrize(
    "text", ["avgpool gru12", "patches12 encoder12:h2:drop0.1 token", "grid7 dense20 norm=after"]
)
def test_each_family_learns(data, text):
    trained = training.train(Architecture.parse(text), data, Recipe(epochs=10))
    assert trained.result.val_accuracy > 0.7


def test_early_stopping_restores_the_best_epoch(data):
    recipe = Recipe(epochs=60, optimizer="adam", rate=0.3, schedule="plateau", stop_after=2)
    trained = training.train(LINEAR, data, recipe)
    losses = [epoch["val_loss"] for epoch in trained.result.curve]
    assert len(losses) < 60 and np.argmin(losses) == len(losses) - 3
    assert training.score(trained.model, data.validation)[1] == pytest.approx(min(losses))
    assert trained.result.val_loss == min(losses)


def test_a_student_learns_from_its_teacher_alone(data):
    teacher = training.train(LINEAR, data, Recipe(epochs=5)).model
    unlabelled = replace(data, train=Split(data.train.images, np.zeros_like(data.train.labels)))
    recipe = Recipe(epochs=5, teacher=str(LINEAR), distill=1)
    assert training.train(LINEAR, unlabelled, recipe, teacher=teacher).result.val_accuracy > 0.8


def test_divergence_is_a_candidate_error(data):
    recipe = Recipe(epochs=3, rate=1000, decay=1, schedule="constant")
    with pytest.raises(CandidateError, match="diverged"):
        training.train(LINEAR, data, recipe)


def test_a_set_smaller_than_a_batch_trains(data):
    few = replace(data, train=Split(data.train.images[-45:], data.train.labels[-45:]))
    assert training.train(LINEAR, few, Recipe(epochs=60, shift=1)).result.val_accuracy > 0.45


def test_warps_move_pixels_as_their_matrices_say():
    runtime.start()
    from mnistsearch.training.batches import Batches

    images = np.random.default_rng(0).integers(0, 256, (32, 7, 7, 3), "uint8")
    batches = Batches(Split(images, np.zeros(32, "int32")), 32)
    plain = batches.pixels(np.arange(32, dtype="int32")[None], None, None)
    wanted = images.transpose(3, 1, 2, 0) / 255
    np.testing.assert_allclose(plain[0], wanted, atol=1e-6)
    warps = np.array([[[[1, 0, 0], [0, 1, 0.5]], [[0, 1, 0], [1, 0, 0]]]], "float32")
    warps = np.pad(warps, [(0, 0)] * 3 + [(0, 3)])
    shifted, mirrored = np.split(np.asarray(batches.warp(plain, warps))[0], 2, axis=-1)
    between = (wanted[:, :, :-1, :16] + wanted[:, :, 1:, :16]) / 2
    np.testing.assert_allclose(shifted[:, :, :-1], between, atol=3e-3)
    np.testing.assert_allclose(mirrored, wanted[..., 16:].swapaxes(1, 2), atol=3e-3)


def test_a_candidate_trains_longer_only_while_it_clears_its_bars(data):
    candidate = Candidate(LINEAR, Recipe(), 3)
    short, _ = ladder.run(candidate, data, (0.0, 9.0), max_epochs=40)
    hurried, _ = ladder.run(candidate, data, (9.0,), seconds_left=0)
    long, model = ladder.run(candidate, data, (9.0, 9.0), max_epochs=40)
    assert (len(short.rungs), len(hurried.rungs), len(long.rungs)) == (1, 1, 2)
    assert long.rungs[0] == short.rungs[0] and long.val_accuracy >= short.val_accuracy
    repeated = training.train(LINEAR, data, long.recipe, candidate.seed).model
    np.testing.assert_equal(repeated.get_weights(), training.load(model).get_weights())


def test_an_encore_starts_at_the_next_length_and_short_runs_augment_less(data):
    candidate = Candidate(LINEAR, Recipe(turn=10), 3)
    short, _ = ladder.run(candidate, data, (), ease=True)
    again, _ = ladder.run(candidate, data, (0.0,), earlier=short, max_epochs=30)
    assert (short.recipe.epochs, again.recipe.epochs) == (16, 30)
    assert 2 < short.recipe.turn < 4 and again.recipe.turn == 10
    assert again.rungs == (short.val_loss, again.val_loss)


def test_focus_draws_hard_images_more_and_weighs_them_back():
    rng, focus = np.random.default_rng(0), Focus(1000, 0.8)
    assert sorted(focus.draw(rng)) == list(range(1000))
    focus.note(np.arange(1000), np.where(np.arange(1000) < 100, 0.9, 0.0))
    drawn = np.concatenate([focus.draw(rng) for _ in range(200)])
    assert np.mean(drawn < 100) == pytest.approx(0.82, abs=0.02)
    np.testing.assert_allclose(np.bincount(drawn) * focus.weights / 200, 1, atol=0.4)
    assert np.mean(focus.weights[drawn] * (drawn < 100)) == pytest.approx(0.1, abs=0.005)


def test_bends_stay_within_their_size_and_spare_the_plain_share():
    runtime.start()
    from mnistsearch.training.batches import Batches

    rows = np.broadcast_to(np.arange(0, 224, 8, "uint8")[:, None, None], (64, 28, 28, 1))
    batches, rng = Batches(Split(rows.copy(), np.zeros(64, "int32")), 64), np.random.default_rng(0)
    steps = np.tile(np.arange(64, dtype="int32"), (40, 1))
    bent = np.asarray(batches.pixels(steps, Recipe(bend=1, plain=0.5), rng))
    moved = np.abs(bent * 255 / 8 - np.arange(28)[:, None, None]).max(axis=(1, 2, 3))
    assert 1.5 < moved.max() <= 3 and 0.4 < np.mean(moved < 0.01) < 0.6


def test_the_jax_back_end_passes_the_same_checks(monkeypatch):
    monkeypatch.setenv("KERAS_BACKEND", "jax")
    chosen = "a_seed_repeats or (written and (maxpool or lstm) and not k1)"
    folder = __file__.removesuffix("test_training.py")
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", folder, "-k", chosen]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout
