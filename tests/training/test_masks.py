"""Networks as masks on a wider frame: training so, pruning, and inheriting weights."""

from dataclasses import replace

import numpy as np
import pytest

from mnistsearch import training
from mnistsearch.core.errors import InputError
from mnistsearch.core.trials import Candidate
from mnistsearch.training import Checkpoint, runtime
from mnistsearch.workers.runs import afresh
from searchspace import MNIST, Architecture, Recipe
from searchspace.channels import channels_of

runtime.start()

from mnistsearch.training.masks import Mask  # noqa: E402
from mnistsearch.training.weights import Layout  # noqa: E402

parse = Architecture.parse
FRAME = parse("conv8 maxpool sep8 flatten")
NARROW = parse("conv3 maxpool sep5 flatten")
FRAMES = [
    str(FRAME),
    "conv9:s2 dw:same sep9:same sep9:same:shared grid2",
    "conv8:s2 conv8:k2 flatten dense8 norm=after",
    "avgpool flatten dense12 dropout0.1 dense12 norm=none",
]


def test_a_masked_network_trains_as_it_does_without_a_frame(stripes):
    recipe = Recipe(epochs=3, rate=0.01)
    masked, alone = (training.train(NARROW, stripes, recipe, frame=f) for f in (FRAME, None))
    assert masked.checkpoint.architecture == NARROW
    for one, other in zip(masked.model.get_weights(), alone.model.get_weights(), strict=True):
        np.testing.assert_allclose(one, other, atol=2e-3)


@pytest.mark.parametrize("text", FRAMES)
def test_pruning_delivers_a_smaller_model_that_has_its_score(stripes, text):
    network = parse(text)
    target = network.params(stripes.task) * 6 // 10
    trained = training.train(network, stripes, Recipe(epochs=30, prune_to=target))
    model = training.load(training.save(trained.model))
    assert 0.8 * target < model.count_params() <= target
    assert model.count_params() == trained.checkpoint.architecture.params(stripes.task)
    accuracy, loss = training.score(model, stripes.validation)
    assert accuracy == trained.result.val_accuracy > 0.8
    assert loss == pytest.approx(trained.result.val_loss, abs=1e-5)


@pytest.mark.parametrize("text", [*FRAMES, "sep4:same sep4:same sep6:same gmp dense5"])
def test_a_mask_counts_the_delivered_parameters_down_to_one_channel_a_layer(stripes, text):
    network, task, rng = parse(text), stripes.task, np.random.default_rng(0)
    mask, narrowest = Mask(layout := Layout(network, task), network), channels_of(network).narrowest
    for most in np.linspace(mask.params, narrowest.params(task), 6)[1:]:
        if mask.params > most:
            mask.prune({weight.name: rng.random(weight.shape) for weight in layout.weights}, most)
        assert mask.params == mask.architecture.params(task) <= most
    assert mask.architecture == narrowest
    assert mask.shapes() == {w.name: w.shape for w in Layout(narrowest, task).weights}


def test_pruning_drops_the_channel_that_the_next_layer_can_best_do_without(stripes):
    mask = Mask(layout := Layout(FRAME, stripes.task), FRAME)
    harm = {weight.name: np.ones(weight.shape) for weight in layout.weights}
    harm["block1_kernel"][5] = 0.01
    mask.prune(harm, mask.params - 1)
    assert [np.flatnonzero(~used).tolist() for used in mask.used] == [[5], []]


def test_gradual_pruning_spares_a_channel_that_the_final_size_has_room_for():
    wide, final = (parse(f"conv{n} sep{n} sep{n}:shared sep6:shared gap") for n in (6, 5))
    mask = Mask(layout := Layout(wide, MNIST), wide)
    harm = {weight.name: np.ones(weight.shape) for weight in layout.weights}
    harm["block5_kernel"][0] = 0.01  # the classifier's first feature is the weakest channel
    harm["block1_kernel"][0] = harm["block2_kernel"][0] = harm["block3_kernel"][0] = 0.05
    mask.prune(harm, mask.params - 1, final.params(MNIST))
    assert mask.architecture == final


def test_a_run_that_is_stopped_early_is_still_pruned(stripes):
    recipe = Recipe(epochs=500, max_steps=7, prune_to=200)
    assert training.train(FRAME, stripes, recipe).model.count_params() <= 200


def test_sizes_and_frames_that_cannot_be_are_refused(stripes):
    with pytest.raises(InputError, match="Raise prune_to"):
        training.train(FRAME, stripes, Recipe(prune_to=20))
    with pytest.raises(InputError, match="too narrow"):
        training.train(FRAME, stripes, frame=NARROW)
    with pytest.raises(InputError, match="more than widths"):
        training.train(NARROW, stripes, frame=replace(FRAME, activation="tanh"))


@pytest.fixture(scope="module")
def parent(stripes):
    return training.train(FRAME, stripes, Recipe(epochs=30, prune_to=300))


def test_a_checkpoint_survives_its_bytes(parent):
    again = Checkpoint.from_bytes(parent.checkpoint.to_bytes())
    assert again.architecture == parent.checkpoint.architecture
    np.testing.assert_equal(again.weights, parent.checkpoint.weights)


def test_a_child_goes_on_from_its_parent(stripes, parent):
    network, barely = parent.checkpoint.architecture, Recipe(epochs=1, rate=1e-7)
    child, orphan = (
        training.train(network, stripes, barely, 9, parent=each, frame=FRAME)
        for each in (parent.checkpoint, None)
    )
    assert child.result.val_loss == pytest.approx(parent.result.val_loss, abs=1e-3)
    assert orphan.result.val_accuracy < 0.5 < child.result.val_accuracy


def inherited(task, parent, child):
    """A parent's random weights, and what a child of zeros has after inheriting them."""
    rng, (parent, child) = np.random.default_rng(0), map(parse, (parent, child))
    old = {w.name: rng.uniform(1, 2, w.shape) for w in Layout(parent, task).weights}
    new = {w.name: np.zeros(w.shape) for w in Layout(child, task).weights}
    Checkpoint(parent, old).pass_on(child, task, new)
    return old, new


def test_a_wider_child_inherits_the_first_channels_at_every_position(stripes):
    old, new = inherited(stripes.task, "conv3 dw conv2 flatten", "conv9 dw conv4 flatten")
    np.testing.assert_equal(new["block1_kernel"][:, :3], old["block1_kernel"])
    np.testing.assert_equal(
        new["block2_kernel"].reshape(9, 9, 4)[:, :3, :2], old["block2_kernel"].reshape(9, 3, 2)
    )
    np.testing.assert_equal(
        new["block4_kernel"].reshape(16, 4, 4)[:, :2], old["block4_kernel"].reshape(16, 2, 4)
    )
    assert sum(map(np.count_nonzero, new.values())) == sum(value.size for value in old.values())


def test_a_child_with_another_layer_inherits_around_it(stripes):
    old, new = inherited(stripes.task, "conv3 sep4 gap", "conv3 dw sep4 gap")
    assert not new["block1_kernel"].any()
    for before, after in ("block0", "block0"), ("block1", "block2"), ("block3", "block4"):
        np.testing.assert_equal(new[f"{after}_kernel"], old[f"{before}_kernel"])


def test_a_lineage_on_other_images_follows_the_widths_that_pruning_leaves(stripes):
    wide, stale = map(Architecture.parse, ["flatten dense8", "flatten dense7"])
    runs = (
        Candidate(wide, Recipe(epochs=8, prune_to=1300), 0),
        Candidate(stale, Recipe(epochs=1), 0),
    )
    last = afresh(runs, stripes)
    assert last.model.count_params() <= 1300 and last.result.val_accuracy > 0.6
