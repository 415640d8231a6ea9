"""What training found."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from nearbayes.auto.results.shown import Section, Shown
from nearbayes.auto.view import Curve
from nearbayes.files.stored import Stored


@dataclass(frozen=True)
class Contender(Stored):
    """A line of the head-to-head table, or one view. The figures are left-out ones."""

    family: str  # majority, knn, bayes or pool
    name: str
    accuracy: float | None  # None when no row could be left out
    log_loss: float | None  # after calibration
    settings: dict[str, Any]
    weight: float = 0.0  # in the saved pool; 0 if it was dropped
    cost: float = 0.0  # a rough forecast of microseconds per row, not a measurement


@dataclass(frozen=True)
class Threshold(Stored):
    """`positive` is predicted when its probability is at least `probability`."""

    positive: Any
    probability: float
    precision: float  # left-out, as is the recall
    recall: float


@dataclass(frozen=True)
class Summary(Shown, Stored):
    rows: int
    accuracy: float | None  # the left-out estimate for the saved model
    interval: tuple[float, float]  # 95%, for the accuracy
    log_loss: float | None
    calibration_error: float | None
    balanced_accuracy: float | None
    scored_rows: int  # how many left-out rows the estimates rest on
    classes: list[Any]
    class_rows: list[int]
    class_recall: list[float | None]
    left_out_by: str  # row, copies or group
    copies: int  # rows whose values repeat another row's
    near_copies: float  # the share of rows that nearly do
    give_aways: dict[str, float]  # columns that alone nearly decide the label, with their accuracy
    calibration: str  # temperature, platt, isotonic or none
    threshold: Threshold | None
    head_to_head: list[Contender]  # the majority class, the best of each family, the pool
    views: list[Contender]  # every view that was tried
    curves: list[Curve]  # those of each family's best view come first
    notes: list[str]

    def _sections(self) -> Iterator[Section]:
        yield (
            f"Left-out scores on {self.scored_rows:,} of {self.rows:,} rows",
            ("Family", "Model", "Accuracy", "Log loss", "Settings"),
            [(c.family, c.name, c.accuracy, c.log_loss, c.settings) for c in self.head_to_head],
        )
        yield "", ("Notes",), [(note,) for note in self.notes]


@dataclass(frozen=True)
class LeftOut:
    """Training rows scored as if unseen: all of them, or a sample. Not kept in model files.

    Of rows that agree in values and label only the first appears.
    """

    rows: np.ndarray  # places in the X given to `fit`
    labels: np.ndarray  # places in `classes_`
    weights: np.ndarray
    probabilities: np.ndarray  # (rows, classes), of the saved model
    uncalibrated: dict[str, np.ndarray]  # the same from each family's best view, as it comes
    calibrated: dict[str, np.ndarray]  # and from that view, calibrated alone
    nearest_labels: np.ndarray | None  # of each row's nearest other row (-1: none), if KNN ran
