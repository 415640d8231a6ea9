"""Decide which cells of a table say nothing, before any view sees them.

A cell is *unknown* if it is blank, holds a category that training never saw, or holds a wild
number or a placeholder. Views marginalise unknown cells. The one exception is a blank in a column
whose training blanks clearly went with some labels: that blank is a value like any other.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from nearbayes.auto.rows.cache import FeatureCache
from nearbayes.auto.rows.outliers import (
    beyond_range,
    is_informative,
    is_placeholder,
    ordinary_limits,
)
from nearbayes.auto.rows.sampling import stratified_sample
from nearbayes.cells.spellings import listed
from nearbayes.errors import warn_of_data
from nearbayes.features.columns import Batch, Schema
from nearbayes.features.columns.column import MISSING_CODE, UNSEEN_CODE
from nearbayes.runtime.forks import cached_property
from nearbayes.storage.stored import Stored, require

_SAMPLE_ROWS = 2000
_BLOCK_COLUMNS, _BLOCK_VALUES = 128, 1 << 17  # the arrays of a block stay in the cache
_FAR, _FAR_IF_SUSPECT = 1.3, 0.9  # times `max_deviation`
_MIN_DEVIATION = 1.3  # that training rows are assumed to reach
_MANY_OUTSIDE = 3  # cells out of range, which show that a wild one is not the only fault
_MAX_MARGIN = 100  # a normal column reaches about 3 standard deviations, and gets a margin of 1
_WARNING_SHARE = 0.2  # of a column's cells


@dataclass(frozen=True, eq=False)
class CellScreen(Stored, tag="cell_screen"):
    """Columns are in the order of `Levels`: numbers, then categories."""

    limits: np.ndarray  # (2, numbers): the training range, without its placeholders
    deciles: np.ndarray  # (3, numbers): the 10th, 50th and 90th percentile
    max_deviation: float  # of 95% of each class's training rows; see `_deviations`
    informative_blanks: np.ndarray  # a mask of the columns in which a blank is evidence

    @classmethod
    def fit(
        cls, batch: Batch, labels: np.ndarray, row_hashes: np.ndarray
    ) -> tuple[Self, np.ndarray]:
        """The screen, and each column's range without the outlying codes that carry meaning."""
        rows, _ = stratified_sample(row_hashes, labels, _SAMPLE_ROWS)
        sample = batch.numbers[rows]
        (ordinary, limits), deciles = (
            np.empty((2, 2, sample.shape[1])),
            np.empty((3, sample.shape[1])),
        )
        for block in (
            slice(at, at + _BLOCK_COLUMNS) for at in range(0, sample.shape[1], _BLOCK_COLUMNS)
        ):
            some = sample[:, block]
            ordinary[:, block], limits[:, block] = ordinary_limits(
                batch.numbers[:, block], some, labels
            )
            some[(some < limits[0, block]) | (some > limits[1, block])] = np.nan
            deciles[:, block] = _quantiles(some.T.copy(), [0.1, 0.5, 0.9])
        blanks = _blanks(batch)
        informative = np.array(blanks.any(axis=0))
        for column in np.flatnonzero(informative):
            informative[column] = is_informative(blanks[:, column], labels)
        screen = cls(limits.copy(), deciles, _MIN_DEVIATION, informative)
        return screen._widened(sample, labels[rows]), ordinary

    def apply(self, batch: Batch) -> FeatureCache:
        """The batch with its wild numbers blanked, and a mask of its unknown cells."""
        wild, blanks = self.wild_cells(batch.numbers), _blanks(batch)
        unknown = blanks & ~self.informative_blanks
        # Where most cells are blank for no known reason, the other blanks mean nothing either.
        emptied = 2 * unknown.sum(axis=1) > np.count_nonzero(~self.informative_blanks)
        unknown[emptied] = blanks[emptied]
        unknown |= np.hstack([wild, batch.categories == UNSEEN_CODE])
        screened = (
            replace(batch, numbers=np.where(wild, np.nan, batch.numbers)) if wild.any() else batch
        )
        return FeatureCache(screened, unknown=unknown if unknown.any() else None, original=batch)

    def without_outliers(self, batch: Batch) -> Batch:
        """Training rows with their placeholders and typing errors blanked."""
        outside = self._outside(batch.numbers)
        return (
            replace(batch, numbers=np.where(outside, np.nan, batch.numbers))
            if outside.any()
            else batch
        )

    def wild_cells(self, numbers: np.ndarray) -> np.ndarray:
        """Placeholders, numbers far outside the training range, and all the
        numbers of a row that lies far from the training rows in many columns."""
        if len(numbers) > 1 and numbers.size > _BLOCK_VALUES:
            return np.concatenate(list(map(self.wild_cells, np.array_split(numbers, 2))))
        wild = self._outside(numbers)
        if len(rows := np.flatnonzero(wild.any(axis=1))):
            some, n_outside = numbers[rows], wild[rows].sum(axis=1)
            placeholders = is_placeholder(some, self.limits)
            found = placeholders | (beyond_range(some, self.limits) > self._margins(some))
            deviations = self._deviations(np.where(placeholders, np.nan, some)) / self.max_deviation
            suspect = (n_outside >= _MANY_OUTSIDE) & (found & ~placeholders).any(axis=1)
            # A few columns that have moved on, such as a year and a counter, make no row far.
            inside = np.where(wild[rows], np.nan, some)
            judged = ~suspect & (np.count_nonzero(~np.isnan(inside), axis=1) > 1)
            by_inside = self._deviations(inside[judged]) / self.max_deviation
            deviations[judged] = np.minimum(deviations[judged], by_inside)
            far = deviations > np.where(suspect, _FAR_IF_SUSPECT, _FAR)
            far &= (n_outside > 1) & (n_outside > found.sum(axis=1))
            wild[rows] = found | (far[:, None] & ~np.isnan(some))
        return wild

    def extended(self, batch: Batch, labels: np.ndarray) -> Self:
        """The screen after training on these rows too. Their placeholders stay placeholders."""
        numbers = np.where(is_placeholder(batch.numbers, self.limits), np.nan, batch.numbers)
        seen = np.vstack([self.limits, numbers])
        limits = np.array([np.fmin.reduce(seen), np.fmax.reduce(seen)])
        outside = self._outside(numbers).any(axis=1)
        return replace(self, limits=limits)._widened(numbers[outside], labels[outside])

    def warn(self, schema: Schema, batch: Batch, n_training_rows: int) -> None:
        """Name the columns in use that have far more wild or unseen cells than chance gives."""
        wild, unseen = self.wild_cells(batch.numbers), batch.categories == UNSEEN_CODE
        problems = (
            (wild, schema.numbers, "numbers far outside their training range"),
            (unseen, schema.categories, "values that training never saw"),
        )
        found = []
        for cells, columns, problem in problems:
            names, counts = [], cells.sum(axis=0)
            for index in np.flatnonzero(counts > _WARNING_SHARE * len(batch)):
                column, share = columns[index], counts[index] / len(batch)
                # A column with many distinct values keeps producing new ones.
                expected = max(len(column.values), 1) / n_training_rows
                surprising = share > 2 * expected and counts[index] * np.log(share / expected) > 4
                names += [column.name] * bool(surprising and column.name not in schema.optional)
            found += [f"{listed(names)} has {problem}"] * bool(names)
        if found:
            message = f"In these rows, {' and '.join(found)}. Those cells were read as blank."
            warn_of_data(message)

    def _margins(self, numbers: np.ndarray) -> np.ndarray:
        """How many ranges beyond its limit a number may lie: one, or more in a long tail."""
        with np.errstate(all="ignore"):
            tails = np.abs(self.limits / 2 - self.deciles[1] / 2) / self._spreads / 1.5
        low, high = np.fmin(np.fmax(tails, 1) ** 2, _MAX_MARGIN)
        return np.where(numbers < self.limits[0], low, high)

    def _outside(self, numbers: np.ndarray) -> np.ndarray:
        return (numbers < self.limits[0]) | (numbers > self.limits[1])

    def _deviations(self, numbers: np.ndarray) -> np.ndarray:
        """For each row, the median over its cells of the distance from the column's median.

        The unit is a robust standard deviation, measured on each side of the median.
        """
        if len(numbers) > 1 and numbers.size > _BLOCK_VALUES:
            return np.concatenate(list(map(self._deviations, np.array_split(numbers, 2))))
        with np.errstate(all="ignore"):
            gaps = numbers - self.deciles[1]
            sizes = np.where(gaps == 0, 0, np.abs(gaps) / np.where(gaps < 0, *self._spreads))
        return _quantiles(sizes, [0.5])[0]

    def _widened(self, numbers: np.ndarray, labels: np.ndarray) -> Self:
        deviations = np.nan_to_num(self._deviations(numbers))
        sizes = np.unique(labels, return_counts=True)[1]
        by_class = deviations[np.lexsort((deviations, labels))][sizes.cumsum() - 1 - sizes // 20]
        return replace(self, max_deviation=float(by_class.max(initial=self.max_deviation)))

    @cached_property
    def _spreads(self) -> np.ndarray:
        spreads = np.abs(self.deciles[::2] / 2 - self.deciles[1] / 2) / 0.64
        return np.where(spreads > 0, spreads, self.limits[1] / 2 - self.limits[0] / 2)

    def check(self, schema: Schema) -> None:
        count, blanks = len(schema.numbers), self.informative_blanks
        require(self.limits.shape == (2, count) and self.deciles.shape == (3, count), "ranges")
        require(
            blanks.shape == (count + len(schema.categories),) and blanks.dtype == bool, "blanks"
        )


def _blanks(batch: Batch) -> np.ndarray:
    return np.hstack([np.isnan(batch.numbers), batch.categories == MISSING_CODE])


def _quantiles(rows: np.ndarray, shares: list[float]) -> np.ndarray:
    """(shares, rows): the lower quantiles of each row's known values, or NaN if it has none."""
    if not rows.size:
        return np.full((len(shares), len(rows)), np.nan)
    last = np.maximum(np.count_nonzero(~np.isnan(rows), axis=1) - 1, 0)
    return np.take_along_axis(np.sort(rows), np.outer(last, shares).astype(int), axis=1).T
