"""How two models differ on the same labelled rows."""

from dataclasses import dataclass
from typing import Any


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
