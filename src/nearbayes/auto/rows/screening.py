"""Decide how the cells of a table are read, before any view sees them.

A cell is *unknown* if it is blank, holds a category that training never saw, or holds a
placeholder. Views marginalise unknown cells. The one exception is a blank in a column whose
training blanks clearly went with some labels: that blank is a value like any other.

A number beyond the training range is clipped to it (winsorised), and so keeps the evidence of that
end. But if many of a row's numbers are far out, the likelier cause is a fault such as other units
or shifted columns, so they are unknown.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import compress
from typing import NamedTuple, Self

import numpy as np

from nearbayes.auto.rows.cache import FeatureCache
from nearbayes.auto.rows.outliers import (
    CLEARLY_OUT,
    GROSSLY_OUT,
    beyond_range,
    is_informative,
    is_placeholder,
    ordinary_limits,
)
from nearbayes.auto.rows.sampling import stratified_sample
from nearbayes.cells.spellings import listed
from nearbayes.errors import warn_of_data
from nearbayes.features.columns import Batch, Column, Schema
from nearbayes.features.columns.column import MISSING_CODE, UNSEEN_CODE
from nearbayes.runtime.forks import cached_property
from nearbayes.storage.stored import Stored, require

_SAMPLE_ROWS = 2000
_BLOCK_COLUMNS, _BLOCK_VALUES = 128, 1 << 17  # the arrays of a block stay in the cache
_FAR_OUT = 1.0  # widths of the range
_MIN_DEVIATION = 1.0  # a row whose median number is within one standard deviation is ordinary
_MANY_COLUMNS = 3  # two may well be extreme together, like a balance and its interest
_WARNING_SHARE = 0.2  # of a column's cells

_EXTREME = "numbers far outside the training range, which were read as its nearest end"
_FAULTY = "numbers that were read as blank, as their rows are far out of range in many columns"
_PLACEHOLDERS = "placeholders such as -999, which were read as blank"
_UNSEEN = "values that training never saw, which were read as blank"


class _Findings(NamedTuple):
    """Masks of number cells. No cell is in two of them."""

    placeholders: np.ndarray
    faulty: np.ndarray  # in a row that is far out in many columns
    extreme: np.ndarray  # far out, but believed


@dataclass(frozen=True, eq=False)
class CellScreen(Stored, tag="cell_screen"):
    """Columns are in the order of `Levels`: numbers, then categories."""

    limits: np.ndarray  # (2, numbers): the training range, without its placeholders
    codes: np.ndarray  # (2, numbers): a placeholder that training had beyond each end, or NaN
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
        ordinary, limits, codes = (np.empty((2, sample.shape[1])) for _ in range(3))
        deciles = np.empty((3, sample.shape[1]))
        for block in (
            slice(at, at + _BLOCK_COLUMNS) for at in range(0, sample.shape[1], _BLOCK_COLUMNS)
        ):
            some = sample[:, block]
            ordinary[:, block], limits[:, block], codes[:, block] = ordinary_limits(
                batch.numbers[:, block], some, labels
            )
            some[(some < limits[0, block]) | (some > limits[1, block])] = np.nan
            deciles[:, block] = _quantiles(some.T.copy(), [0.1, 0.5, 0.9])
        blanks = _blanks(batch)
        informative = np.array(blanks.any(axis=0))
        for column in np.flatnonzero(informative):
            informative[column] = is_informative(blanks[:, column], labels)
        screen = cls(limits, codes, deciles, _MIN_DEVIATION, informative)
        return screen._widened(sample, labels[rows]), ordinary

    def apply(self, batch: Batch) -> FeatureCache:
        """The batch with its numbers clipped or blanked, and a mask of its unknown cells."""
        blanks = _blanks(batch)
        unknown = blanks & ~self.informative_blanks
        # Where most cells are blank for no known reason, the other blanks mean nothing either.
        emptied = 2 * unknown.sum(axis=1) > np.count_nonzero(~self.informative_blanks)
        unknown[emptied] = blanks[emptied]
        n_numbers, read = batch.numbers.shape[1], batch
        unknown[:, n_numbers:] |= batch.categories == UNSEEN_CODE
        if len(rows := np.flatnonzero(self._outside(batch.numbers).any(axis=1))):
            some = batch.numbers[rows]
            found = self._examine(some)
            blanked = found.placeholders | found.faulty
            unknown[rows, :n_numbers] |= blanked
            clipped = np.where(self._clearly_outside(some), some.clip(*self.limits), some)
            read = replace(batch, numbers=batch.numbers.copy())
            read.numbers[rows] = np.where(blanked, np.nan, clipped)
        return FeatureCache(read, unknown=unknown if unknown.any() else None, original=batch)

    def without_outliers(self, batch: Batch) -> Batch:
        """Training rows with their placeholders blanked, and their other outliers clipped.

        A typing error cannot be told from a true extreme. Clipped, the first does no more harm
        than any wrong number, and the second keeps its evidence.
        """
        outside = self._outside(batch.numbers)
        if not outside.any():
            return batch
        numbers = np.where(outside, batch.numbers.clip(*self.limits), batch.numbers)
        numbers[self._placeholders(batch.numbers)] = np.nan
        return replace(batch, numbers=numbers)

    def out_of_range(self, numbers: np.ndarray) -> np.ndarray:
        """A mask of the placeholders and the far-out numbers, whether clipped or blanked."""
        found = self._examine(numbers)
        return found.placeholders | found.faulty | found.extreme

    def extended(self, batch: Batch, labels: np.ndarray) -> Self:
        """The screen after training on these rows too. Their placeholders stay placeholders."""
        numbers = np.where(self._placeholders(batch.numbers), np.nan, batch.numbers)
        seen = np.vstack([self.limits, numbers])
        limits = np.array([np.fmin.reduce(seen), np.fmax.reduce(seen)])
        outside = self._outside(numbers).any(axis=1)
        return replace(self, limits=limits)._widened(numbers[outside], labels[outside])

    def warn(self, schema: Schema, batch: Batch, n_training_rows: int) -> None:
        """Name the columns in use that have a far-out number, or surprisingly many unknown ones."""
        numbers = batch.numbers[self._outside(batch.numbers).any(axis=1)]
        sizes = len(batch), n_training_rows
        problems: dict[str, Iterable[Column]] = {}
        if len(numbers):
            found = self._examine(numbers)
            problems[_EXTREME] = compress(schema.numbers, found.extreme.sum(axis=0))
            problems[_FAULTY] = compress(schema.numbers, found.faulty.sum(axis=0))
            problems[_PLACEHOLDERS] = _surprising(schema.numbers, found.placeholders, *sizes)
        problems[_UNSEEN] = _surprising(schema.categories, batch.categories == UNSEEN_CODE, *sizes)
        sentences = []
        for problem, columns in problems.items():
            if names := [column.name for column in columns if column.name not in schema.optional]:
                sentences.append(f"{listed(names)} {'have' if names[1:] else 'has'} {problem}.")
        if sentences:
            warn_of_data(f"In these rows, {' '.join(sentences)}")

    def _examine(self, numbers: np.ndarray) -> _Findings:
        if len(numbers) > 1 and numbers.size > _BLOCK_VALUES:
            halves = map(self._examine, np.array_split(numbers, 2))
            return _Findings(*map(np.concatenate, zip(*halves, strict=True)))
        placeholders = self._placeholders(numbers)
        numbers = np.where(placeholders, np.nan, numbers)
        outside = self._clearly_outside(numbers)
        excess = np.where(outside, beyond_range(numbers, self.limits), 0)
        far = excess > _FAR_OUT
        faulty = far & (far.sum(axis=1, keepdims=True) >= _MANY_COLUMNS)
        # Other units can leave some numbers inside their range, so a row is also judged whole.
        with np.errstate(over="ignore"):
            whole = (outside.sum(axis=1) >= _MANY_COLUMNS) & (excess.sum(axis=1) > _FAR_OUT)
        whole[whole] = self._deviations(numbers[whole]) >= self.max_deviation
        if numbers.shape[1] > 1:  # a table of two numbers can be in other units too
            whole |= (excess > GROSSLY_OUT).all(axis=1)
        faulty[whole] = ~np.isnan(numbers[whole])
        return _Findings(placeholders, faulty, far & ~faulty)

    def _placeholders(self, numbers: np.ndarray) -> np.ndarray:
        is_code = (numbers == self.codes[0]) | (numbers == self.codes[1])
        return is_code | is_placeholder(numbers, self.limits)

    def _clearly_outside(self, numbers: np.ndarray) -> np.ndarray:
        """A count that is one past its range is only just past it, however narrow that is."""
        is_next = (numbers == self.limits[0] - 1) | (numbers == self.limits[1] + 1)
        is_next &= numbers == np.trunc(numbers)
        return (beyond_range(numbers, self.limits) > CLEARLY_OUT) & ~is_next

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
        shapes = self.limits.shape, self.codes.shape, self.deciles.shape
        require(shapes == ((2, count), (2, count), (3, count)), "ranges")
        require(
            blanks.shape == (count + len(schema.categories),) and blanks.dtype == bool, "blanks"
        )


def screened(screen: CellScreen | None, batch: Batch) -> FeatureCache:
    """The rows as views see them. A model without a screen takes them as they are."""
    return FeatureCache(batch) if screen is None else screen.apply(batch)


def _blanks(batch: Batch) -> np.ndarray:
    return np.hstack([np.isnan(batch.numbers), batch.categories == MISSING_CODE])


def _surprising(
    columns: Sequence[Column], cells: np.ndarray, n_rows: int, n_training_rows: int
) -> Iterator[Column]:
    """The columns in which far more cells are marked than chance gives."""
    counts = cells.sum(axis=0)
    for index in np.flatnonzero(counts > _WARNING_SHARE * n_rows).tolist():
        # A column with many distinct values keeps producing new ones.
        expected = max(len(columns[index].values), 1) / n_training_rows
        ratio = counts[index] / n_rows / expected
        if ratio > 2 and counts[index] * np.log(ratio) > 4:
            yield columns[index]


def _quantiles(rows: np.ndarray, shares: list[float]) -> np.ndarray:
    """(shares, rows): the lower quantiles of each row's known values, or NaN if it has none."""
    if not rows.size:
        return np.full((len(shares), len(rows)), np.nan)
    last = np.maximum(np.count_nonzero(~np.isnan(rows), axis=1) - 1, 0)
    return np.take_along_axis(np.sort(rows), np.outer(last, shares).astype(int), axis=1).T
