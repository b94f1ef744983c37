import numpy as np
import pytest

from mnistsearch.datasets import Split
from mnistsearch.views.report.diagnosis import diagnose, robustness
from mnistsearch.views.report.distortions import distortions

BY_NAME = {each.name: each for each in distortions(28, 28)}


def test_mistakes_are_counted_and_ranked_by_confidence():
    images = np.arange(5, dtype=np.uint8).reshape(5, 1, 1, 1)
    chances = [
        [0.8, 0.1, 0.1],
        [0.3, 0.6, 0.1],
        [0.05, 0.9, 0.05],
        [0.7, 0.2, 0.1],
        [0.1, 0.8, 0.1],
    ]
    found = diagnose(lambda _: np.log(chances) + 1000, Split(images, np.array([0, 0, 0, 1, 1])))
    assert found.confusion.tolist() == [[1, 2, 0], [1, 1, 0], [0, 0, 0]]
    assert (found.accuracy, found.balanced_accuracy) == pytest.approx((0.4, 5 / 12))
    assert (found.recall, found.precision) == ([1 / 3, 0.5, None], [0.5, 1 / 3, None])
    assert [found.usual_mistake(truth) for truth in range(3)] == [1, 0, None]
    assert found.commonest_mistakes() == [(0, 1, 2), (1, 0, 1)]
    assert [(m.image.item(), m.truth, m.answer, round(m.confidence, 6)) for m in found.misread] == [
        (2, 0, 1, 0.9),
        (3, 1, 0, 0.7),
        (1, 0, 1, 0.6),
    ]


@pytest.mark.parametrize("shape", [(28, 28, 1), (8, 8, 1), (40, 96, 3)])
def test_each_strength_spoils_more_and_repeats(shape):
    images = np.full((20, *shape), 40, np.uint8)
    images[:, shape[0] // 4 : -shape[0] // 4, shape[1] // 4 : -shape[1] // 3] = 220
    original = images.copy()
    for distortion in distortions(*shape[:2]):
        spoiled = [distortion.apply(images, strength) for strength in distortion.strengths]
        assert all(each.shape == images.shape and each.dtype == np.uint8 for each in spoiled)
        weak, middling, strong = (np.abs(each - images.astype(int)).sum() for each in spoiled)
        assert 0 < weak < middling < strong, distortion.name
        assert np.array_equal(spoiled[-1], distortion.apply(images, distortion.strengths[-1]))
    assert np.array_equal(images, original)


@pytest.mark.parametrize("name", ["Blur", "Tilt", "Shift", "Occlusion"])
def test_white_paper_stays_white(name):
    paper = np.full((3, 28, 28, 3), (255, 250, 240), np.uint8)
    assert np.array_equal(BY_NAME[name].apply(paper, BY_NAME[name].strengths[-1]), paper)


def test_strengths_mean_what_their_labels_say():
    dots = np.zeros((30, 29, 29, 1), np.uint8)
    dots[:, 14, 24] = 255

    def places(images):
        return {tuple(np.argwhere(image == image.max())[0, :2].tolist()) for image in images}

    assert places(BY_NAME["Shift"].apply(dots, 2)) == {(12, 24), (16, 24), (14, 22), (14, 26)}
    assert places(BY_NAME["Tilt"].apply(dots, 30)) == {(9, 23), (19, 23)}
    grey = np.full_like(dots, 128)
    assert BY_NAME["Noise"].apply(grey, 0.1).std() == pytest.approx(25.5, rel=0.03)


def test_robustness_keeps_images_and_labels_together():
    labels = np.random.default_rng(0).integers(2, size=1200)
    images = np.zeros((1200, 8, 8, 1), np.uint8) + (255 * labels).astype("u1")[:, None, None, None]

    def by_brightness(shown):
        return np.eye(2)[(shown.mean(axis=(1, 2, 3)) > 127).astype(int)]

    found = robustness([by_brightness, lambda shown: -by_brightness(shown)], Split(images, labels))
    assert [each.distortion.name for each in found] == list(BY_NAME)
    assert all(each.accuracies == [[1] * 4, [0] * 4] for each in found)


def test_balanced_robustness_counts_a_rare_class_as_much_as_a_common_one(monkeypatch):
    monkeypatch.setattr("mnistsearch.views.report.diagnosis.ROBUSTNESS_IMAGES", 10)
    split = Split(np.zeros((500, 8, 8, 1), np.uint8), (np.arange(500) == 7).astype(int))
    found = robustness([lambda shown: np.tile([1, 0], (len(shown), 1))], split, balanced=True)
    assert found[0].accuracies == [pytest.approx([0.5] * 4)]
