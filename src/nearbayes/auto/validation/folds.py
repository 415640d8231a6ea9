"""Cross-validation folds, for whatever a view learns from labels and cannot simply subtract."""

from dataclasses import dataclass
from typing import Self

import numpy as np

N_FOLDS = 12  # divides evenly into 2, 3, 4 or 6 splits
LARGE = 5000  # rows; from here on, training on half of them is about as good as on all


@dataclass(frozen=True, eq=False)
class Split:
    """Train on `training_rows`, then score the rows `validation_rows[positions]`."""

    held_out: np.ndarray  # a mask of the folds whose labels this split may not see
    training_rows: np.ndarray  # shuffled, so that any first few are a fair sample
    positions: np.ndarray


@dataclass(frozen=True, eq=False)
class Folds:
    """Stratified folds that keep units whole and ignore the order of the rows."""

    of_row: np.ndarray
    shuffled: np.ndarray  # all rows: one of each unit first, then a second of each, and so on
    validation_rows: np.ndarray

    @classmethod
    def stratified(
        cls, labels: np.ndarray, unit_hashes: np.ndarray, validation_rows: np.ndarray
    ) -> Self:
        order = np.lexsort((labels, unit_hashes))
        _, first, sizes = np.unique(unit_hashes[order], return_index=True, return_counts=True)
        ranks = np.empty(len(first), np.int64)
        ranks[np.argsort(labels[order[first]], kind="stable")] = np.arange(len(first))
        of_row = np.empty(len(order), np.int64)
        of_row[order] = (ranks % N_FOLDS).repeat(sizes)
        within_unit = np.arange(len(order)) - first.repeat(sizes)
        return cls(of_row, order[np.argsort(within_unit, kind="stable")], validation_rows)

    def splits(self, count: int | None = None) -> list[Split]:
        """Splits that between them score each validation row once."""
        count = count or (2 if len(self.of_row) >= LARGE else 3)
        training, validating = self.of_row[self.shuffled], self.of_row[self.validation_rows]
        masks = (np.arange(N_FOLDS) % count == split for split in range(count))
        return [Split(m, self.shuffled[~m[training]], np.flatnonzero(m[validating])) for m in masks]

    def refit_splits(self) -> list[Split]:
        """Splits for a view that is refitted whole in each, and so must see most of the rows."""
        n_rows = len(self.of_row)
        count = 6 if n_rows < LARGE else 4 if n_rows < 100_000 else 2
        return [split for split in self.splits(count) if len(split.positions)]

    def tuning_positions(self, count: int) -> np.ndarray:
        """Up to `count` positions among the validation rows, from as many units as possible."""
        positions = np.full(len(self.of_row), -1)
        positions[self.validation_rows] = np.arange(len(self.validation_rows))
        positions = positions[self.shuffled]
        return positions[positions >= 0][:count]
