"""A view's evidence, split among the words and values of many rows at once."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from nearbayes.features.text.ragged import Ragged

# From some rows and an item of each, to two arrays of objects: the columns' names, and the values.
Naming = Callable[[np.ndarray, np.ndarray], tuple[np.ndarray, np.ndarray]]


class Contrast(NamedTuple):
    """For each row, the two classes whose log-odds are split. Both arrays are int64."""

    toward: np.ndarray
    against: np.ndarray

    @classmethod
    def with_runner_up(cls, scores: np.ndarray, toward: np.ndarray) -> Self:
        """Each row's class against the likeliest other one."""
        others = scores.copy()
        others[np.arange(len(toward)), toward] = -np.inf
        return cls(toward.astype(np.int64), others.argmax(axis=1))

    def take(self, rows: Any) -> Self:
        return type(self)(self.toward[rows], self.against[rows])

    def of(self, by_class: np.ndarray) -> np.ndarray:
        """For each row, the difference between its two classes' entries."""
        return by_class.take(self.toward, axis=0) - by_class.take(self.against, axis=0)


@dataclass(frozen=True, eq=False)
class Attribution:
    """The log-odds that a view gives each item of each row: a word, a cell or a vector's entry.

    Attributions to one batch that agree in `column` and `is_dense` have the same items, so their
    log-odds add. If `column` is None, each row has one item for every number column and then every
    category column, in the schema's order.
    """

    column: str | None
    items: Ragged  # an item may occur in a row more than once
    log_odds: np.ndarray  # one for each occurrence
    name: Naming
    is_dense: bool = False  # whether every row has all the items

    @classmethod
    def dense(cls, column: str | None, log_odds: np.ndarray, name: Naming) -> Self:
        """From (rows, items)."""
        rows, width = log_odds.shape
        items = Ragged(np.arange(rows + 1) * width, np.tile(np.arange(width, dtype=np.int32), rows))
        return cls(column, items, log_odds.ravel(), name, is_dense=True)

    @classmethod
    def whole(cls, column: str, name: str, log_odds: np.ndarray) -> Self:
        """One dimension of a vector means nothing to people, so all are shown as one item."""
        return cls.dense(column, log_odds.sum(axis=1)[:, None], named_by(column, lambda _: [name]))

    def listed(self) -> list[tuple[str, str, float]]:
        """For a batch of one row: the column, value and log-odds of each item that has any."""
        used = self.log_odds != 0
        columns, values = self.name(np.zeros(used.sum(), int), self.items.items[used])
        return list(zip(columns, map(str, values), self.log_odds[used].tolist(), strict=True))


def named_by(column: str, names: Callable[[np.ndarray], list[str]]) -> Naming:
    """The naming of items that mean the same in every row. Each is written only once."""

    def name(rows: np.ndarray, items: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        distinct, inverse = np.unique(items, return_inverse=True)
        return np.array([column], object).repeat(len(rows)), np.array(names(distinct), object)[
            inverse
        ]

    return name
