"""How two models differ on the same labelled rows."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np

from nearbayes.io.spelling import as_written
from nearbayes.io.values import KnownValues

_MAX_ROWS = 1000


@dataclass(frozen=True)
class ClassChange:
    """The rows of one label that only one of two models gets right.

    Attributes
    ----------
    label : label
        The true class.
    gained, lost : int
        How many only this model gets right, and how many only the other does.
    """

    label: Any
    gained: int
    lost: int


@dataclass(frozen=True)
class ChangedRow:
    """A row that two models predict differently.

    Attributes
    ----------
    row : int
        Its number, from 1.
    label : label
        Its true class.
    prediction, other_prediction : label or None
        What each model predicts. None if it withholds its prediction.
    """

    row: int
    label: Any
    prediction: Any
    other_prediction: Any


@dataclass(frozen=True)
class CostChange:
    """What the mistakes of two models cost on the same rows; `Comparison.cost`.

    Attributes
    ----------
    difference : float
        This model's cost for each row minus the other's, so below 0 is better.
    interval : tuple of float
        The 95% paired t interval of that difference.
    p_value : float
        Of the two-sided, paired t test that the models cost the same.
    mean_cost, other_mean_cost : float
        Each model's cost for each row.
    """

    difference: float
    interval: tuple[float, float]
    p_value: float
    mean_cost: float
    other_mean_cost: float


@dataclass(frozen=True)
class Comparison:
    """A model against another on the same rows; `Evaluation.against`.

    Attributes
    ----------
    cost : CostChange or None
        If either model has `costs` or is `balanced`. Both are charged this model's costs, or the
        other's if this one has none.
    difference : float
        This model's accuracy minus the other's.
    interval : tuple of float
        The 95% interval of that paired difference, by the method of Bonett and Price.
    p_value : float
        Of McNemar's exact, two-sided test that the models are equally accurate.
    other_accuracy : float
        The other model's accuracy.
    changed : int
        How many rows the models predict differently.
    gained, lost : int
        How many of those only this model gets right, and how many only the other does.
    classes : list of ClassChange
        Those two counts by label, with the largest net loss first.
    rows : list of ChangedRow
        The first 1,000 changed rows.
    """

    cost: CostChange | None
    difference: float
    interval: tuple[float, float]
    p_value: float
    other_accuracy: float
    changed: int
    gained: int
    lost: int
    classes: list[ClassChange]
    rows: list[ChangedRow]

    @property
    def verdict(self) -> str:
        """What the test says at the 5% level, as a sentence: of the cost, if there is one."""
        if self.cost:
            if self.cost.p_value >= 0.05:
                return "These rows do not show which model's mistakes cost less."
            return f"This model's mistakes cost {'more' if self.cost.difference > 0 else 'less'}."
        if self.p_value >= 0.05:
            return "These rows do not show which model is more accurate."
        return f"This model is {'more' if self.difference > 0 else 'less'} accurate."


class Comparer:
    """Running totals, from which `comparison` reads every figure."""

    def __init__(
        self, classes: np.ndarray, other_classes: np.ndarray, costs: dict[Any, float] | None = None
    ) -> None:
        """`costs` are those of missing a row, by label. Other labels cost 1."""
        self._costs = costs
        # An index of -1 stands for a withheld prediction.
        self._labels, self._other_labels = (
            [*classes.tolist(), None],
            [*other_classes.tolist(), None],
        )
        known = KnownValues(list(map(as_written, classes)))
        indices = [known.find(as_written(label)) for label in other_classes]
        self._as_ours = np.array([*(-2 if index is None else index for index in indices), -1])
        self._rows = self._changed = 0
        self._other_missed: Counter[Any] = Counter()
        self._gained: Counter[Any] = Counter()
        self._lost: Counter[Any] = Counter()
        self._listed: list[ChangedRow] = []

    def add(
        self,
        numbers: np.ndarray,
        labels: np.ndarray,
        ours: tuple[np.ndarray, np.ndarray],
        others: tuple[np.ndarray, np.ndarray],
    ) -> None:
        """For each model, the indices of its predictions and whether they were right."""
        (predictions, hits), (other_predictions, other_hits) = ours, others
        self._rows += len(labels)
        self._other_missed.update(labels[~other_hits].tolist())
        self._gained.update(labels[hits & ~other_hits].tolist())
        self._lost.update(labels[other_hits & ~hits].tolist())
        changed = np.flatnonzero(predictions != self._as_ours[other_predictions])
        self._changed += len(changed)
        rows = changed[: _MAX_ROWS - len(self._listed)]
        columns = (column[rows].tolist() for column in (numbers, labels, ours[0], others[0]))
        self._listed += [
            ChangedRow(number, label, self._labels[one], self._other_labels[other])
            for number, label, one, other in zip(*columns, strict=True)
        ]

    def comparison(self) -> Comparison:
        from scipy.special import bdtr

        gained, lost, rows = self._gained.total(), self._lost.total(), self._rows
        # Bonett and Price add one row to each kind of disagreement before Wald's formula.
        centre, disagreement = (gained - lost) / (rows + 2), (gained + lost + 2) / (rows + 2)
        half_width = 1.96 * ((disagreement - centre**2) / (rows + 2)) ** 0.5
        labels = self._gained | self._lost
        classes = [ClassChange(label, self._gained[label], self._lost[label]) for label in labels]
        return Comparison(
            cost=self._cost_change(self._costs) if self._costs else None,
            difference=(gained - lost) / rows,
            interval=(max(centre - half_width, -1.0), min(centre + half_width, 1.0)),
            p_value=min(2 * float(bdtr(min(gained, lost), gained + lost, 0.5)), 1.0),
            other_accuracy=(rows - self._other_missed.total()) / rows,
            changed=self._changed,
            gained=gained,
            lost=lost,
            classes=sorted(classes, key=lambda one: (one.gained - one.lost, str(one.label))),
            rows=list(self._listed),
        )

    def _cost_change(self, costs: dict[Any, float]) -> CostChange:
        from scipy.special import stdtr, stdtrit

        known, values = KnownValues(list(map(as_written, costs))), list(costs.values())

        def mean(counts: Counter[Any], power: int = 1) -> float:
            found = ((known.find(as_written(label)), rows) for label, rows in counts.items())
            total = sum(rows * (1 if at is None else values[at]) ** power for at, rows in found)
            return total / self._rows

        difference, other = mean(self._lost) - mean(self._gained), mean(self._other_missed)
        square, freedom = mean(self._lost + self._gained, 2), self._rows - 1
        if freedom and (variance := square - difference**2) > 1e-12 * square:
            error = (variance / freedom) ** 0.5
            half_width = float(stdtrit(freedom, 0.975)) * error
            p_value = 2 * float(stdtr(freedom, -abs(difference) / error))
        else:  # every row changed by the same amount, so only a sign test is possible
            p_value = 0.5**freedom if difference else 1.0
            half_width = 0.0 if p_value < 0.05 else 2 * abs(difference)
        interval = difference - half_width, difference + half_width
        return CostChange(difference, interval, p_value, max(other + difference, 0.0), other)
