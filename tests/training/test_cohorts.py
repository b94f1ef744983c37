"""Networks that train together end as they would have alone."""

import time
from dataclasses import replace

import numpy as np
import pytest

from mnistsearch import training
from mnistsearch.core.deadlines import Deadline, Speed
from mnistsearch.core.errors import CandidateError, InputError
from mnistsearch.training import Member, runtime
from searchspace import MNIST, Architecture, Recipe

runtime.start()

from mnistsearch.training import backend, room, trainer  # noqa: E402
from mnistsearch.training.cohort import Cohort  # noqa: E402

parse = Architecture.parse
FRAME = parse("conv6 maxpool sep8:same dropout0.1 flatten act=tanh")
MLP = parse("avgpool flatten dense8")
SHORT = Recipe(epochs=4, rate=0.01)
AUGMENTED = replace(SHORT, shift=1, bend=0.5, flip="horizontal", colour=0.3, cutout=0.2, plain=0.2)


def alone(member, dataset, **options):
    given = member.architecture, dataset, member.recipe, member.seed
    return training.train(*given, parent=member.parent, **options)


def assert_alike(one, other):
    assert one.checkpoint.architecture == other.checkpoint.architecture
    assert one.result.recipe == other.result.recipe
    assert one.result.val_loss == pytest.approx(other.result.val_loss, abs=2e-3)
    for name, value in one.checkpoint.weights.items():
        np.testing.assert_allclose(value, other.checkpoint.weights[name], atol=2e-3, err_msg=name)


def seeds(count, network=MLP, recipe=SHORT):
    return [Member(network, recipe, seed) for seed in range(count)]


def test_each_member_ends_as_it_would_alone(stripes):
    narrow = parse("conv3 maxpool sep8:same dropout0.1 flatten act=tanh")
    other = parse("conv6 maxpool sep5:same dropout0.1 flatten act=tanh")
    parent = training.train(narrow, stripes, SHORT, frame=FRAME).checkpoint
    members = [
        Member(narrow, replace(AUGMENTED, init="he"), 1),
        Member(other, replace(SHORT, rate=0.02, decay=0.3, focus=0.7), 2, parent),
        Member(other, replace(SHORT, prune_to=450, turn=10), 3),
    ]
    cohort = training.train_cohort(members, stripes)
    assert cohort[2].model.count_params() <= 450 < other.params(stripes.task)
    for member, trained in zip(members, cohort, strict=True):
        assert_alike(trained, alone(member, stripes, frame=FRAME))
        accuracy, loss = training.score(trained.model, stripes.validation)
        assert accuracy == trained.result.val_accuracy
        assert loss == pytest.approx(trained.result.val_loss, abs=1e-5)


@pytest.mark.parametrize("text", ["avgpool5 gru4", "grey conv3:s2 conv3:same maxpool gmp"])
def test_other_layers_and_a_teacher_suit_a_cohort(stripes, text):
    teacher = training.train(MLP, stripes, SHORT).model
    members = seeds(2, parse(text), replace(SHORT, optimizer="adamw", teacher=str(MLP)))
    together = training.train_cohort(members, stripes, teacher=teacher)[1]
    assert_alike(together, alone(members[1], stripes, teacher=teacher))


def test_a_member_that_diverges_leaves_the_others_as_they_were(stripes):
    members, heard = seeds(3, recipe=Recipe(epochs=6, schedule="constant", focus=0.5)), []
    sound = training.train_cohort(members, stripes)
    members[0] = Member(MLP, replace(members[0].recipe, rate=1000, decay=1, prune_to=400), 0)
    failed, *others = training.train_cohort(members, stripes, on_epoch=lambda *x: heard.append(x))
    assert isinstance(failed, CandidateError) and "diverged" in str(failed)
    for one, other in zip(others, sound[1:], strict=True):
        np.testing.assert_equal(one.checkpoint.weights, other.checkpoint.weights)
    assert len(heard) == 6 and heard[-1] == (others[0].result.curve[-1], 6)


def test_a_deadline_cuts_all_members_alike(stripes, monkeypatch):
    monkeypatch.setattr(Cohort, "_measured_speed", lambda *_: Speed(0, 100, 0, 0))
    members = seeds(3, recipe=replace(SHORT, epochs=50))
    cohort = training.train_cohort(members, stripes, deadline=Deadline(time.monotonic() + 2500))
    assert [trained.result.recipe.steps for trained in cohort] == [22] * 3
    assert_alike(cohort[2], training.train(MLP, stripes, cohort[2].result.recipe, 2))


def test_a_cohort_is_halved_until_it_fits_in_memory(stripes, monkeypatch):
    sizes, most = [], 1

    def cramped(members, *others):
        sizes.append(len(members))
        if len(members) > most:
            raise MemoryError
        return Cohort(members, *others)

    whole = training.train_cohort(seeds(3), stripes)
    monkeypatch.setattr(trainer, "Cohort", cramped)
    for one, other in zip(training.train_cohort(seeds(3), stripes), whole, strict=True):
        assert_alike(one, other)
    assert sizes == [3, 2, 1, 1, 1]
    most = 0
    assert ["memory" in str(each) for each in training.train_cohort(seeds(2), stripes)] == [
        True
    ] * 2


@pytest.mark.parametrize(
    ("other", "message"),
    [
        (Member(FRAME, SHORT, 1), "more than widths"),
        (Member(MLP, replace(SHORT, batch=32), 1), "differ in batch"),
        (Member(MLP, replace(SHORT, stop_after=2), 1), "alone"),
    ],
)
def test_members_that_cannot_share_a_loop_are_refused(stripes, other, message):
    with pytest.raises(InputError, match=message):
        training.train_cohort([*seeds(1), other], stripes)


def test_room_follows_the_free_memory(monkeypatch):
    network = parse("conv8 maxpool sep10 sep10 sep10 sep12 gap")
    assert training.cohort_room(network, MNIST, 64) == 1
    monkeypatch.setattr(backend, "on_gpu", lambda: True)
    rooms = []
    for gigabytes in 0, 2, 8, 800:
        monkeypatch.setattr(room, "free_memory", lambda size=gigabytes: size << 30)
        rooms.append(training.cohort_room(network, MNIST, 64))
    assert rooms == [1, 16, 64, 256]
