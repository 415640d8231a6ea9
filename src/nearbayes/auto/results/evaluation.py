"""How good a model's probabilities are on labelled rows."""

from collections.abc import Iterator
from dataclasses import astuple, dataclass
from typing import Any

import numpy as np

from nearbayes.auto.results.comparison import Comparison
from nearbayes.auto.results.result import Result, Section
from nearbayes.storage.stored import Stored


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
    f1 : float or None
        The harmonic mean of the two. None if the class neither occurs nor is predicted.
    roc_auc, average_precision : float or None
        How well its probability ranks its rows above all others. None if it has no rows.
    """

    label: Any
    rows: int
    recall: float | None
    precision: float | None
    f1: float | None
    roc_auc: float | None
    average_precision: float | None


@dataclass(frozen=True)
class CurvePoint:
    """What flagging the rows with the highest probabilities of a class achieves.

    Attributes
    ----------
    recall, precision : float
        The share of the class that is flagged, and the share of the flagged rows that is of it.
    flagged : float
        The share of all rows that is flagged.
    lift : float
        The precision divided by that of flagging rows at random.
    """

    recall: float
    precision: float
    flagged: float
    lift: float


@dataclass(frozen=True)
class ConfusedPair(Stored, tag="confused_pair"):
    """One kind of mistake.

    Attributes
    ----------
    label, prediction : label
        The true and the predicted class.
    rows : int
        How often it was made.
    share : float
        Those rows' share of the true class.
    """

    label: Any
    prediction: Any
    rows: int
    share: float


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
class Coverage(Stored, tag="coverage"):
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
    positive : label or None
        The parameter `positive`, or else the rarer of two classes in training.
    roc_auc, average_precision, f1 : float or None
        With two classes, those of `positive`. With more, the means over the classes. Beyond 4
        million probabilities (rows times classes), the first two rank them in narrow bins.
    mean_cost : float or None
        The cost of the mistakes for each row, if the model has `costs`.
    answered : Coverage or None
        The share of the rows that were answered and their accuracy, if the model withholds any.
    against : Comparison or None
        The comparison with another model, if one was given.
    classes : list of ClassScore
        The figures of each class.
    confused : list of ConfusedPair
        The 10 commonest kinds of mistake, commonest first.
    curve : list of CurvePoint
        The precision-recall and lift curves of `positive`, or else their means over the classes.
    confusion : ndarray of shape (n_classes, n_classes)
        Rows counted by label and prediction, in the order of `classes`. Above 5,000 classes it
        is a SciPy CSR array, and JSON has its shape and its cells as [row, column, count].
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
    positive: Any
    roc_auc: float | None
    average_precision: float | None
    f1: float | None
    mean_cost: float | None
    answered: Coverage | None
    against: Comparison | None
    classes: list[ClassScore]
    confused: list[ConfusedPair]
    curve: list[CurvePoint]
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
            ("Class", "Rows", "Recall", "Precision", "F1", "ROC AUC", "Average precision"),
            [(str(c.label), *astuple(c)[1:]) for c in self.classes],
        )
        yield (
            "Cost for each row, against the other model",
            ("This model", "Other model", "Difference", "From", "To", "p-value"),
            [
                (c.mean_cost, c.other_mean_cost, c.difference, *c.interval, c.p_value)
                for c in [self.against and self.against.cost]
                if c
            ],
        )
        yield (
            "Against the other model",
            ("Difference in accuracy", "From", "To", "p-value", "Rows gained", "Rows lost"),
            [(c.difference, *c.interval, c.p_value, c.gained, c.lost) for c in [self.against] if c],
        )
        yield (
            "Accuracy against coverage",
            ("Least confidence", "Coverage", "Accuracy"),
            [astuple(level) for level in (self.answered, *self.coverage) if level],
        )
        yield "", ("Notes",), [(note,) for note in self.notes]
