"""What a classifier gets wrong, on images as they are and spoiled."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mnistsearch.datasets.dataset import Split
from mnistsearch.views.report.distortions import Distortion, Images, distortions

#: From images to logits.
Classifier = Callable[[Images], NDArray[np.floating]]

MISREAD_SHOWN = 18
#: Every distortion scores this many images at each strength.
ROBUSTNESS_IMAGES = 1000


class Misread(NamedTuple):
    image: Images
    truth: int
    answer: int
    confidence: float


@dataclass(frozen=True)
class Diagnosis:
    #: Counts, with a row for each true class and a column for each answer.
    confusion: NDArray[np.int64]
    #: The surest wrong answers first.
    misread: list[Misread]

    @property
    def accuracy(self) -> float:
        return float(self.confusion.trace() / self.confusion.sum())

    @property
    def shares(self) -> NDArray[np.float64]:
        """The confusion matrix, each count as a share of its row."""
        return self.confusion / np.maximum(1, self.confusion.sum(axis=1, keepdims=True))

    def commonest_mistakes(self, count: int = 5) -> list[tuple[int, int, int]]:
        """The true class, the answer, and how often it was given."""
        wrong = self.confusion - np.diag(self.confusion.diagonal())
        worst = np.argsort(-wrong, axis=None, kind="stable")[:count]
        return [(*divmod(int(i), len(wrong)), int(wrong.flat[i])) for i in worst if wrong.flat[i]]


@dataclass(frozen=True)
class Robustness:
    distortion: Distortion
    #: One image, clean and then at each strength.
    examples: list[Images]
    #: For each classifier, its accuracy on clean images and then at each strength.
    accuracies: list[list[float]]


def diagnose(classify: Classifier, split: Split) -> Diagnosis:
    logits = np.asarray(classify(split.images), np.float64)
    answers = logits.argmax(axis=1)
    confusion = np.zeros((logits.shape[1],) * 2, np.int64)
    np.add.at(confusion, (split.labels, answers), 1)
    confidence = 1 / np.exp(logits - logits.max(axis=1, keepdims=True)).sum(axis=1)
    wrong = np.flatnonzero(answers != split.labels)
    surest = wrong[np.argsort(-confidence[wrong], kind="stable")[:MISREAD_SHOWN]]
    misread = [
        Misread(split.images[i], int(split.labels[i]), int(answers[i]), float(confidence[i]))
        for i in surest
    ]
    return Diagnosis(confusion, misread)


def robustness(classifiers: list[Classifier], split: Split) -> list[Robustness]:
    sample = np.random.default_rng(0).permutation(len(split))[:ROBUSTNESS_IMAGES]
    images, labels = split.images[sample], split.labels[sample]

    def scores(shown: Images) -> list[float]:
        return [float(np.mean(each(shown).argmax(axis=1) == labels)) for each in classifiers]

    clean, found = scores(images), []
    for distortion in distortions(*images.shape[1:3]):
        examples, columns = [images[0]], [clean]
        for strength in distortion.strengths:
            spoiled = distortion.apply(images, strength)
            examples.append(spoiled[0].copy())
            columns.append(scores(spoiled))
        found.append(Robustness(distortion, examples, np.transpose(columns).tolist()))
    return found
