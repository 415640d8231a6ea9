"""What training found."""

from collections.abc import Iterator
from dataclasses import astuple, dataclass, field
from typing import Any, Self

import numpy as np

from nearbayes.auto.results.evaluation import ConfusedPair, Coverage, Evaluation
from nearbayes.auto.results.forward import Forward
from nearbayes.auto.results.result import Result, Section
from nearbayes.storage.stored import Stored

# In the order of the head-to-head table.
_TITLES = {
    "majority": "Majority class",
    "textbook knn": "Textbook KNN",
    "knn": "Tuned KNN",
    "textbook bayes": "Textbook Naive Bayes",
    "bayes": "Tuned Naive Bayes",
    "pool": "Pool",
}


@dataclass(frozen=True)
class ModelScore(Stored, tag="model_score"):
    """The left-out figures of one view, or of one line of the head-to-head table.

    Attributes
    ----------
    family : str
        "majority", "knn", "bayes", "pool", "textbook knn" or "textbook bayes".
    name : str
        The view's name, such as "word pairs, multinomial".
    accuracy, log_loss : float or None
        None if no row could be left out. A tuned view's log loss is after calibration.
    settings : dict
        What tuning chose. For the pool, these are the weights of its views.
    weight : float
        The view's weight in the pool, which is 0 if it was dropped.
    cost : float
        A rough forecast of the microseconds that one row takes. It is not a measurement.
    roc_auc, average_precision, f1 : float or None
        As in `Summary`. Only the lines of the head-to-head table have them.
    threshold : Threshold or None
        The line's own threshold for the precision that was asked for.
    """

    family: str
    name: str
    accuracy: float | None
    log_loss: float | None
    settings: dict[str, Any]
    weight: float = 0.0
    cost: float = 0.0
    roc_auc: float | None = None
    average_precision: float | None = None
    f1: float | None = None
    threshold: "Threshold | None" = None

    @classmethod
    def of_pool(
        cls, views: list[Self], scored: Evaluation | None, threshold: "Threshold | None" = None
    ) -> Self:
        """The pool's line, from its views and its left-out evaluation."""
        kept = sorted((view for view in views if view.weight), key=lambda view: -view.weight)
        weights = {f"{view._method}, {view.name}": round(view.weight, 3) for view in kept}
        accuracy, loss = (scored.accuracy, scored.log_loss) if scored else (None, None)
        ranking = (scored.roc_auc, scored.average_precision, scored.f1) if scored else (None,) * 3
        cost = sum(view.cost for view in kept)
        return cls("pool", "pool", accuracy, loss, weights, 1.0, cost, *ranking, threshold)

    @property
    def title(self) -> str:
        """The kind of model, as the head-to-head table shows it."""
        return "Linear classifier" if self._method == "Linear" else _TITLES[self.family]

    @property
    def _method(self) -> str:
        if self.settings.get("variant") == "margin":
            return "Linear"
        return "KNN" if self.family == "knn" else "Bayes"


@dataclass(frozen=True)
class TuningCurve(Stored, tag="tuning_curve"):
    """Left-out error and log loss along one setting, with the others at their best.

    Attributes
    ----------
    view : str
        The name of the view.
    setting : str
        "k" or "alpha".
    values, error, log_loss : list of float
        The values that were tried, and the figures at each.
    chosen : float
        The value in use.
    """

    view: str
    setting: str
    values: list[float]
    error: list[float]
    log_loss: list[float]
    chosen: float


@dataclass(frozen=True)
class Threshold(Stored, tag="threshold"):
    """The decision rule that `positive` and `precision` asked for.

    Attributes
    ----------
    positive : label
        The class that is predicted when its probability is at least `probability`.
    probability : float
        The threshold.
    precision, recall : float
        The left-out figures of that class at the threshold.
    """

    positive: Any
    probability: float
    precision: float
    recall: float


@dataclass(frozen=True)
class Guarantee(Stored, tag="guarantee"):
    """The rule for withholding predictions that `max_error` asked for.

    Attributes
    ----------
    max_error : float
        The error among answered rows is under this, with 95% confidence.
    min_confidence : float
        A row is answered if its confidence is at least this. It is infinite if the rows of an
        update showed that no confidence is enough.
    coverage : float
        The share of the left-out rows that is answered.
    error : float or None
        The error among those rows. None if there are none.
    """

    max_error: float
    min_confidence: float
    coverage: float
    error: float | None


@dataclass(frozen=True, kw_only=True)
class Summary(Result, Stored, tag="summary"):
    """What training found; `AutoClassifier.summary_`.

    Attributes
    ----------
    rows : int
        The number of training rows.
    accuracy, log_loss, calibration_error, balanced_accuracy : float or None
        Left-out estimates for new rows. They are None if no row could be left out.
    interval : tuple of float
        The 95% interval of the accuracy.
    scored_rows : int
        How many left-out rows the estimates rest on.
    classes, class_rows, class_recall : list
        The labels, and each one's number of rows and left-out recall.
    left_out_by : str
        What was left out together: "row", "copies" (a row with its duplicates) or "group".
    copies : int
        How many rows repeat the values of another row.
    near_copies : float
        The share of the rows that nearly repeat another row.
    give_aways : dict
        The columns that alone nearly decide the label, each with its accuracy.
    calibration : str
        "temperature", "platt", "isotonic" or "none".
    threshold : Threshold or None
        The decision rule, if a precision was asked for.
    costs : dict
        The costs that were given, by class.
    balanced : bool
        Whether each class's cost is also divided by its share of the training rows.
    guarantee : Guarantee or None
        When predictions are withheld, if `max_error` was given. The other estimates are those of
        answering every row.
    positive : label or None
        The parameter `positive`, or else the rarer of two classes.
    roc_auc, average_precision, f1 : float or None
        Left-out figures: with two classes those of `positive`, and with more the classes' means.
    mean_cost : float or None
        The left-out cost of the mistakes for each row, if costs were given.
    coverage : list of Coverage
        Left-out accuracy against the share of the rows that are answered.
    confused : list of ConfusedPair
        The 10 commonest kinds of mistake among the left-out rows.
    head_to_head : list of ModelScore
        The majority class, the best view of each family, and the pool.
    textbook : list of ModelScore
        Untuned KNN and Naive Bayes, scored on up to 1,000 of the left-out rows.
    views : list of ModelScore
        Every view that was tried.
    curves : list of TuningCurve
        Those of each family's best view come first.
    notes : list of str
        What the user should know.
    forward : Forward or None
        The periods, if the estimates come from rows that were scored from earlier rows only.
    """

    rows: int
    accuracy: float | None = None
    interval: tuple[float, float] = (0.0, 1.0)
    log_loss: float | None = None
    calibration_error: float | None = None
    balanced_accuracy: float | None = None
    scored_rows: int = 0
    classes: list[Any]
    class_rows: list[int]
    class_recall: list[float | None] = field(default_factory=list)
    left_out_by: str
    copies: int
    near_copies: float
    give_aways: dict[str, float]
    calibration: str = "none"
    threshold: Threshold | None = None
    costs: dict[Any, float] = field(default_factory=dict)
    balanced: bool = False
    guarantee: Guarantee | None = None
    positive: Any = None
    roc_auc: float | None = None
    average_precision: float | None = None
    f1: float | None = None
    mean_cost: float | None = None
    coverage: list[Coverage] = field(default_factory=list)
    confused: list[ConfusedPair] = field(default_factory=list)
    head_to_head: list[ModelScore]
    textbook: list[ModelScore]
    views: list[ModelScore]
    curves: list[TuningCurve]
    notes: list[str] = field(default_factory=list)
    forward: Forward | None = None

    @property
    def comparison(self) -> list[ModelScore]:
        """The lines of `head_to_head`, with each textbook model before its tuned one."""
        order = list(_TITLES)
        return sorted(self.head_to_head + self.textbook, key=lambda line: order.index(line.family))

    @property
    def views_in_use(self) -> list[int]:
        """The positions in `views` of those that have weight, the heaviest first."""
        used = [index for index, view in enumerate(self.views) if view.weight]
        return sorted(used, key=lambda index: -self.views[index].weight)

    @property
    def has_rare_class(self) -> bool:
        """Whether one class has four times the rows of another, so that accuracy may mislead."""
        return max(self.class_rows) >= 4 * min(self.class_rows)

    def _sections(self) -> Iterator[Section]:
        if self.forward is not None:
            yield self.forward.section()
        yield (
            f"Left-out scores on {self.scored_rows:,} of {self.rows:,} rows",
            (
                "Model",
                "View",
                "Accuracy",
                "Log loss",
                "ROC AUC",
                "Average precision",
                "F1",
                "Settings",
            ),
            [
                (
                    c.title,
                    c.name,
                    c.accuracy,
                    c.log_loss,
                    c.roc_auc,
                    c.average_precision,
                    c.f1,
                    c.settings,
                )
                for c in self.comparison
            ],
        )
        yield (
            "Guarantee",
            ("Most error", "Least confidence", "Coverage", "Left-out error"),
            [astuple(self.guarantee)] if self.guarantee else [],
        )
        yield "", ("Notes",), [(note,) for note in self.notes]


@dataclass(frozen=True)
class LeftOut:
    """Training rows scored as if unseen; `AutoClassifier.left_out_`. Model files do not keep it.

    On large data these are a sample. Of rows that agree in values and label, only the first
    appears. Rows that were picked for being hard do not.

    Attributes
    ----------
    rows : ndarray
        The rows' indices in the X given to `fit`.
    labels : ndarray
        Their labels, as indices into `classes_`.
    weights : ndarray
        Their weights, about 1 for an ordinary row.
    probabilities : ndarray of shape (n_rows, n_classes)
        The model's left-out probabilities.
    uncalibrated, calibrated : dict
        By family, the same from its best view alone, before and after calibration.
    nearest_labels : ndarray or None
        The label of each row's nearest other row, or -1. None if there is no KNN view.
    """

    rows: np.ndarray
    labels: np.ndarray
    weights: np.ndarray
    probabilities: np.ndarray
    uncalibrated: dict[str, np.ndarray]
    calibrated: dict[str, np.ndarray]
    nearest_labels: np.ndarray | None
