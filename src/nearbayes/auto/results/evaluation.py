"""How good a model's probabilities are on labelled rows."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from nearbayes.auto.results.result import Result, Section


@dataclass(frozen=True)
class ClassScore:
    """The figures of one class.

    Attributes
    ----------
    label : label
        The class.
    rows : int
        How many rows have this label.
    recall : float or None
        The share of those that were predicted as such. None if there are none.
    precision : float or None
        The share of its predictions that were right. None if it was never predicted.
    """

    label: Any
    rows: int
    recall: float | None
    precision: float | None


@dataclass(frozen=True)
class ReliabilityBin:
    """One point of the reliability diagram.

    Attributes
    ----------
    rows : int
        How many rows have a confidence in this bin.
    confidence, accuracy : float
        Their mean confidence, and the share of them that were right.
    """

    rows: int
    confidence: float
    accuracy: float


@dataclass(frozen=True)
class Coverage:
    """What remains when unsure predictions are withheld.

    Attributes
    ----------
    min_confidence : float
        The confidence below which a prediction is withheld.
    coverage : float
        The share of the rows that are still answered.
    accuracy : float or None
        The accuracy on those rows. None if there are none.
    """

    min_confidence: float
    coverage: float
    accuracy: float | None


@dataclass(frozen=True)
class Mistake:
    """A row that was predicted wrongly.

    Attributes
    ----------
    row : int
        Its index, from 0, counted through all batches.
    label, prediction : label
        Its true and its predicted class.
    confidence : float
        The probability of the prediction.
    """

    row: int
    label: Any
    prediction: Any
    confidence: float


@dataclass(frozen=True)
class Evaluation(Result):
    """The result of `AutoClassifier.evaluate`.

    Attributes
    ----------
    rows : int
        How many rows were scored.
    accuracy, log_loss : float
        The share of right predictions, and the mean of -log P(true label).
    interval : tuple of float
        The 95% Wilson interval of the accuracy.
    balanced_accuracy : float
        The mean of the classes' recalls.
    calibration_error : float
        The mean gap between confidence and accuracy, over 15 bins of equal width.
    classes : list of ClassScore
        Recall and precision by class.
    confusion : ndarray of shape (n_classes, n_classes)
        Rows counted by label and prediction, in the order of `classes`.
    reliability : list of ReliabilityBin
        Accuracy against confidence.
    coverage : list of Coverage
        Accuracy against the share of rows that are answered.
    mistakes : list of Mistake
        The 20 most confident mistakes, worst first.
    unseen_labels : dict
        The labels that training never saw, with their numbers of rows. Those rows count as errors.
    notes : list of str
        What the user should know.
    """

    rows: int
    accuracy: float
    interval: tuple[float, float]
    log_loss: float
    balanced_accuracy: float
    calibration_error: float
    classes: list[ClassScore]
    confusion: np.ndarray
    reliability: list[ReliabilityBin]
    coverage: list[Coverage]
    mistakes: list[Mistake]
    unseen_labels: dict[str, int]
    notes: list[str]

    def _sections(self) -> Iterator[Section]:
        yield (
            f"{self.rows:,} rows",
            ("Accuracy", "Balanced accuracy", "Log loss", "Calibration error"),
            [(self.accuracy, self.balanced_accuracy, self.log_loss, self.calibration_error)],
        )
        yield (
            "By class",
            ("Class", "Rows", "Recall", "Precision"),
            [(str(c.label), c.rows, c.recall, c.precision) for c in self.classes],
        )
        yield (
            "Accuracy against coverage",
            ("Least confidence", "Coverage", "Accuracy"),
            [(c.min_confidence, c.coverage, c.accuracy) for c in self.coverage],
        )
        yield "", ("Notes",), [(note,) for note in self.notes]
