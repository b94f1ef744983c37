"""What a classifier gets wrong, on images as they are and spoiled."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mnistsearch.core.metrics import class_figures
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
    accuracy: float
    balanced_accuracy: float
    #: For each class; None where it has no images, or is never the answer.
    recall: list[float | None]
    precision: list[float | None]

    @functools.cached_property
    def shares(self) -> NDArray[np.float64]:
        """The confusion matrix, each count as a share of its row."""
        return self.confusion / np.maximum(1, self.confusion.sum(axis=1, keepdims=True))

    @property
    def cells(self) -> list[list[int]]:
        """The true class and the answer of each count that is not zero."""
        return np.argwhere(self.confusion).tolist()

    def usual_mistake(self, truth: int) -> int | None:
        """The wrong answer that a class gets most."""
        wrong = np.where(np.arange(len(self.confusion)) == truth, 0, self.confusion[truth])
        return int(wrong.argmax()) if wrong.any() else None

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
    figures = class_figures(split.labels.tolist(), answers.tolist(), logits.shape[1])
    confidence = 1 / np.exp(logits - logits.max(axis=1, keepdims=True)).sum(axis=1)
    wrong = np.flatnonzero(answers != split.labels)
    surest = wrong[np.argsort(-confidence[wrong], kind="stable")[:MISREAD_SHOWN]]
    misread = [
        Misread(split.images[i], int(split.labels[i]), int(answers[i]), float(confidence[i]))
        for i in surest
    ]
    scores = (figures[key] for key in ("accuracy", "balanced_accuracy", "recall", "precision"))
    return Diagnosis(np.array(figures["confusion"]), misread, *scores)


def robustness(
    classifiers: list[Classifier], split: Split, balanced: bool = False
) -> list[Robustness]:
    sample = np.random.default_rng(0).permutation(len(split))
    if balanced:  # the classes take turns, so that the rare ones are all there
        order = np.argsort(split.labels[sample], kind="stable")
        ranked = split.labels[sample[order]]
        turns = np.arange(len(split)) - np.searchsorted(ranked, ranked)
        sample = sample[order[np.argsort(turns, kind="stable")]]
    sample = sample[:ROBUSTNESS_IMAGES]
    images, labels = split.images[sample], split.labels[sample]
    weights = Split(images, labels).class_weights if balanced else None

    def scores(shown: Images) -> list[float]:
        hits = (each(shown).argmax(axis=1) == labels for each in classifiers)
        return [float(np.average(each, weights=weights)) for each in hits]

    clean, found = scores(images), []
    for distortion in distortions(*images.shape[1:3]):
        examples, columns = [images[0]], [clean]
        for strength in distortion.strengths:
            spoiled = distortion.apply(images, strength)
            examples.append(spoiled[0].copy())
            columns.append(scores(spoiled))
        found.append(Robustness(distortion, examples, np.transpose(columns).tolist()))
    return found
