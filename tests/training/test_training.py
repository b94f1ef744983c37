"""Real training on a slice of MNIST."""

import subprocess
import sys
import time
from dataclasses import replace

import numpy as np
import pytest

import mnistsearch
from mnistsearch import datasets, training
from mnistsearch.core.deadlines import Deadline, Speed
from mnistsearch.core.errors import CandidateError, OutOfTime
from mnistsearch.core.metrics import class_figures
from mnistsearch.datasets.dataset import Split
from mnistsearch.training import runtime
from mnistsearch.training.focus import Focus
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


def test_a_loop_without_gradients_gives_the_delivered_models_scores_too(data, monkeypatch):
    usual = training.train(LINEAR, data, Recipe(epochs=1))
    monkeypatch.setattr("mnistsearch.training.validation.LARGE_CHECK", 0)
    other = training.train(LINEAR, data, Recipe(epochs=1))
    for result in usual.result, other.result:
        scores = result.val_accuracy, result.val_loss
        assert scores == pytest.approx(training.score(other.model, data.validation), abs=1e-5)


def test_early_stopping_restores_the_best_epoch(data):
    recipe = Recipe(epochs=60, optimizer="adam", rate=0.3, schedule="plateau", stop_after=2)
    trained = training.train(LINEAR, data, recipe)
    losses = [epoch["val_loss"] for epoch in trained.result.curve]
    assert len(losses) < 60 and np.argmin(losses) == len(losses) - 3
    assert training.score(trained.model, data.validation)[1] == pytest.approx(min(losses), 1e-5)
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


def test_focus_draws_hard_images_more_and_weighs_them_back():
    rng, focus = np.random.default_rng(0), Focus(1000, 0.8)
    assert sorted(focus.draw(rng)) == list(range(1000))
    focus.note(np.arange(1000), np.where(np.arange(1000) < 100, 0.9, 0.0))
    drawn = np.concatenate([focus.draw(rng) for _ in range(200)])
    assert np.mean(drawn < 100) == pytest.approx(0.82, abs=0.02)
    np.testing.assert_allclose(np.bincount(drawn) * focus.weights / 200, 1, atol=0.4)
    assert np.mean(focus.weights[drawn] * (drawn < 100)) == pytest.approx(0.1, abs=0.005)


def test_the_jax_back_end_passes_the_same_checks(monkeypatch):
    monkeypatch.setenv("KERAS_BACKEND", "jax")
    gradients = "written and (maxpool or lstm) and not (k1 or grey or none or after)"
    chosen = f"a_seed_repeats or as_it_would_alone or ({gradients})"
    folder = __file__.removesuffix("test_training.py")
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", folder, "-k", chosen]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout


def test_a_balanced_recipe_finds_a_rare_class(data):
    def rare(split):
        kept = (split.labels != 8) | (np.arange(len(split)) % 8 == 0)
        return Split(split.images[kept], split.labels[kept])

    uneven, held = replace(data, train=rare(data.train)), data.validation
    recalls = []
    for recipe in Recipe(epochs=3), Recipe(epochs=3, balanced=True, focus=0.5):
        trained = training.train(LINEAR, uneven, recipe)
        answers = training.logits(trained.model, held.images).argmax(axis=1)
        figures = class_figures(held.labels, answers, 10)
        assert trained.result.val_accuracy == figures["accuracy"]
        assert trained.result.val_balanced_accuracy == pytest.approx(
            figures["balanced_accuracy"], abs=1e-5
        )
        recalls.append(figures["recall"][8])
    assert recalls[1] > recalls[0] + 0.1


def test_a_saved_model_keeps_its_pixel_scale(data, tmp_path):
    images, labels = 30_000 + 4 * data.train.images.astype("uint16"), data.train.labels
    mnistsearch.train(LINEAR, dataset=(images, labels), epochs=3, out=tmp_path / "m.keras")
    answers = [each.index for each in mnistsearch.predict(tmp_path / "m.keras", list(images[:50]))]
    assert np.mean(answers == labels[:50]) > 0.7


def test_a_network_that_is_one_matrix_trains(data):
    assert (
        training.train(Architecture.parse("flatten"), data, Recipe(epochs=3)).result.val_accuracy
        > 0.7
    )


def test_divergence_that_first_shows_in_the_optimizer_is_the_candidates_fault(data):
    network = Architecture.parse("conv2 conv2 avgpool6 flatten dense4 norm=none")
    with pytest.raises(CandidateError, match="diverged"):
        training.train(network, data, Recipe(epochs=60, rate=1000, decay=1, batch=1500))


class Scripted:
    """A deadline whose time left is given: once for each look, and then the last for good."""

    may_cut, must_deliver = True, False

    def __init__(self, *seconds):
        self.seconds = list(seconds)

    @property
    def left(self):
        return self.seconds.pop(0) if len(self.seconds) > 1 else self.seconds[0]


@pytest.fixture
def a_step_a_second(monkeypatch):
    runtime.start()
    from mnistsearch.training.cohort import Cohort

    monkeypatch.setattr(Cohort, "_measured_speed", lambda *_: Speed(0, 1, 5, 46))


@pytest.mark.parametrize(
    ("schedule", "seconds", "steps", "max_steps"),
    [
        ("linear", [10_000], None, None),
        ("linear", [100], 77, None),
        ("linear", [100] * 5 + [0], 77, 24),
        ("plateau", [100] * 7 + [0], None, 70),
    ],
)
def test_a_run_is_cut_to_its_deadline_and_its_recipe_repeats_it(
    data, a_step_a_second, schedule, seconds, steps, max_steps
):
    recipe = Recipe(epochs=5, shift=1, focus=0.5, schedule=schedule)
    cut = training.train(SMALL, data, recipe, deadline=Scripted(*seconds))
    assert (cut.result.recipe.steps, cut.result.recipe.max_steps) == (steps, max_steps)
    assert bool(cut.result.uncut_seconds) == bool(steps or max_steps)
    assert same_weights(cut, training.train(SMALL, data, cut.result.recipe))


def test_a_far_deadline_changes_nothing_whether_or_not_the_speed_is_known(data):
    recipe, far = Recipe(epochs=2, batch=50, shift=1, focus=0.5), Deadline(time.monotonic() + 1e6)
    runs = [training.train(LINEAR, data, recipe, deadline=each) for each in (far, far, None)]
    for run in runs[1:]:
        assert same_weights(run, runs[0]) and run.result.curve == runs[0].result.curve


def test_a_run_that_cannot_fit_says_what_it_needs(data, a_step_a_second):
    with pytest.raises(OutOfTime) as caught:
        training.train(SMALL, data, Recipe(epochs=5), deadline=Scripted(15))
    assert caught.value.args[0] > 20 + 5
    with pytest.raises(OutOfTime):  # before any of its 80 million weights is made
        training.train(Architecture.parse("conv999 conv9000 gap"), data, deadline=Scripted(60))
    with pytest.raises(OutOfTime):
        training.train_teacher(
            Recipe(teacher=str(SMALL)), data, 0, Deadline(time.monotonic() + 999)
        )
