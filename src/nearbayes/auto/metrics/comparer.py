"""Compare two models on the same rows, batch by batch."""

from collections import Counter
from typing import Any

import numpy as np

from nearbayes.auto.results.comparison import ChangedRow, ClassChange, Comparison, CostChange
from nearbayes.cells.spellings import as_written
from nearbayes.cells.values import KnownValues

_MAX_ROWS = 1000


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
