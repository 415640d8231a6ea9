"""Each column is normal within each class."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from operator import add
from typing import Any, Self

import numpy as np

from nearbayes.bayes.absence import Absence
from nearbayes.bayes.likelihood import (
    Likelihood,
    class_counts,
    require_counts,
    spread,
    tally_blocks,
)
from nearbayes.bayes.likelihoods.gaussian_sums import FAR, add_moments, find_peaks, sum_normals
from nearbayes.bayes.scorer import Scorer
from nearbayes.bayes.smoothing import left
from nearbayes.features.inputs import check_finite
from nearbayes.files.stored import require
from nearbayes.simd.arrays import dense_block, dense_rows, read_only, row_weights

_NOISE = 2e-15  # a column whose deviation is this small beside its mean is constant
_TILE_ROWS = 96  # whole vectors, yet no power of two, whose rows would collide in the cache
_UNVARIED = 1e-6  # of the column's variance, for a class whose values were all the same


@dataclass(frozen=True, eq=False)
class Gaussian(Likelihood):
    """variance[c, j] = the class's own (or, `tied`, their average) + `smoothing` x the column's.

    No result depends on a column's unit. Missing values and constant columns give no evidence.
    Arrays are (classes, columns). Deviations are kept since variances overflow sooner.
    """

    counts: np.ndarray
    means: np.ndarray
    deviations: np.ndarray

    @classmethod
    def count(
        cls, X: Any, labels: np.ndarray, n_classes: int, weights: np.ndarray | None = None
    ) -> Self:
        if not isinstance(X, np.ndarray):
            step = dense_rows(X)
            blocks = (slice(start, start + step) for start in range(0, X.shape[0], step))
            by_row = np.ones(len(labels)) if weights is None else weights
            return reduce(
                add, (cls.count(X[b].toarray(), labels[b], n_classes, by_row[b]) for b in blocks)
            )
        labels, by_row = read_only(labels, np.int64), row_weights(weights)
        shape = n_classes, X.shape[1]

        def tally(start: int, stop: int) -> Any:
            block, rows = dense_block(X, start, stop), slice(start, stop)
            # The first pass finds rough means, and units in which squares cannot overflow.
            counts, sums, peaks = np.zeros(shape), np.zeros(shape), np.zeros(shape[1])
            find_peaks(*block, labels[rows], by_row[rows], counts, sums, peaks)
            if np.isinf(peaks).any():
                check_finite(X, allow_nan=True)
            units = np.ldexp(0.5, np.frexp(peaks)[1].clip(-1000))
            rough = np.nan_to_num(_ratio(sums, counts))
            sums, squares = np.zeros(shape), np.zeros(shape)
            add_moments(*block, labels[rows], by_row[rows], rough, 1 / units, sums, squares)
            shift = _ratio(sums, counts)
            deviations = np.sqrt(np.maximum(_ratio(squares, counts) - shift**2, 0)) * units
            sizes = class_counts(labels[rows], n_classes, None if weights is None else by_row[rows])
            return cls(sizes, counts, rough + shift * units, deviations)

        first, *others = tally_blocks(tally, len(X), X.size, 16 * n_classes * X.shape[1])
        return sum(others, first)

    @property
    def width(self) -> int:
        return self.means.shape[1]

    def __add__(self, other: Self) -> Self:
        counts = self.counts + other.counts
        mine, theirs = _ratio(self.counts, counts), _ratio(other.counts, counts)
        gap = other.means - self.means
        means = np.where(mine >= theirs, self.means + theirs * gap, other.means - mine * gap)
        within = np.hypot(np.sqrt(mine) * self.deviations, np.sqrt(theirs) * other.deviations)
        deviations = np.hypot(within, np.sqrt(mine * theirs) * gap)
        return type(self)(self.class_count + other.class_count, counts, means, deviations)

    def placed(self, places: np.ndarray, n_classes: int) -> Self:
        arrays = self.class_count, self.counts, self.means, self.deviations
        return type(self)(*(spread(array, places, n_classes) for array in arrays))

    @cached_property
    def overall(self) -> tuple[np.ndarray, np.ndarray]:
        """Each column's mean and deviation over all classes; the latter is 0 if it is constant."""
        shares = _ratio(self.counts, self.counts.sum(axis=0))
        anchor = np.take_along_axis(self.means, self.counts.argmax(axis=0)[None], 0)[0]
        centre = anchor + (shares * (self.means - anchor)).sum(axis=0)
        parts = np.sqrt(shares) * np.stack([self.deviations, self.means - centre])
        peak = np.abs(parts).max(axis=(0, 1))
        unit = peak * np.sqrt((_ratio(parts, peak) ** 2).sum(axis=(0, 1)))
        return centre, np.where(unit > _NOISE * np.abs(centre), unit, 0.0)

    @cached_property
    def _standard(self) -> tuple[np.ndarray, np.ndarray]:
        """Means and variances, in units of each column's overall deviation."""
        centre, unit = self.overall
        means = np.where(self.counts > 0, _ratio(self.means - centre, unit), 0.0)
        return means, _ratio(self.deviations, unit) ** 2

    def scorer(self, smoothing: float = 1e-9, *, tied: bool = False) -> "NormalScorer":
        means, variances = self._standard
        variances = _smoothed(self.counts, variances, 1.0, smoothing, tied)
        return NormalScorer(*self.overall, means, variances)

    def left_out_by_column(
        self, X: np.ndarray, absence: Absence, smoothing: float = 1e-9, *, tied: bool = False
    ) -> np.ndarray:
        """(chosen rows, columns, classes)."""
        out = np.empty((len(absence.rows), X.shape[1], len(self.class_count)))
        for j in range(X.shape[1]):
            out[:, j] = self._left_out_column(X, j, absence, smoothing, tied).T
        return out

    def left_out(
        self, X: Any, absence: Absence, smoothings: Sequence[float], *, tied: bool = False
    ) -> np.ndarray:
        X = X if isinstance(X, np.ndarray) else X.tocsc()
        out = np.zeros((len(smoothings), len(self.class_count), len(absence.rows)))
        for scores, smoothing in zip(out, smoothings, strict=True):
            for j in range(X.shape[1]):
                scores += self._left_out_column(X, j, absence, smoothing, tied)
        return np.ascontiguousarray(out.transpose(0, 2, 1))

    def _left_out_column(
        self, X: Any, j: int, absence: Absence, smoothing: float, tied: bool
    ) -> np.ndarray:
        """(classes, chosen rows)."""
        centre, unit = (array[j] for array in self.overall)
        if unit == 0:
            return np.zeros((len(self.class_count), len(absence.rows)))
        moments = self.counts[:, j], *(array[:, j] for array in self._standard)
        column = X[:, j] if isinstance(X, np.ndarray) else X[:, [j]].toarray()[:, 0]
        leavers, queries = (
            ((column[rows].astype(float) - centre) / unit).clip(-FAR, FAR)
            for rows in (absence.members, absence.rows)
        )
        starts, classes = absence.member_starts, absence.part_classes
        count, mean, variance = (array[classes] for array in moments)
        parts = _without(count, mean, variance, leavers, absence.weights, starts)
        counts, means, variances = (np.repeat(a[:, None], len(queries), axis=1) for a in moments)
        for whole, part in zip((counts, means, variances), parts, strict=True):
            whole[absence.pairs[::-1]] = part[absence.pair_parts]
        starts = starts[absence.part_starts]
        centres = np.zeros(len(starts) - 1)
        rest = _without(moments[0].sum(), centres, 1.0, leavers, absence.weights, starts)
        _, mean, variance = (array[absence.row_groups] for array in rest)
        informative = (variance > 0) & (queries == queries)
        variances = _smoothed(
            counts, variances, np.where(informative, variance, 1), smoothing, tied
        )
        gaps = queries - np.where(counts > 0, means, mean)
        scores = -0.5 * (gaps**2 / variances + np.log(2 * np.pi * variances)) - np.log(unit)
        return np.where(informative, scores, 0.0)

    def _loaded(self) -> None:
        super()._loaded()
        shape = len(self.class_count), self.means.shape[-1]
        require_counts(self.counts, shape)
        require_counts(self.deviations, shape)
        require_counts(np.abs(self.means), shape)
        require(self.means.dtype == np.float64, "the means")


def _ratio(top: np.ndarray, bottom: np.ndarray) -> np.ndarray:
    """0 where there is nothing to divide by."""
    return top / np.where(bottom > 0, bottom, np.inf)


def _smoothed(
    counts: np.ndarray, variances: np.ndarray, overall: np.ndarray | float, share: float, tied: bool
) -> np.ndarray:
    """Classes lie along the first axis. One with no values takes the column's variance."""
    if tied:
        pooled = _ratio((counts * variances).sum(axis=0), counts.sum(axis=0))
        variances = np.broadcast_to(pooled, counts.shape)
    else:
        variances = np.where(counts > 0, variances, overall)
    return np.where(variances > _NOISE**2, variances, _UNVARIED * overall) + share * overall


def _without(
    count: np.ndarray,
    mean: np.ndarray,
    variance: np.ndarray | float,
    values: np.ndarray,
    weights: np.ndarray,
    starts: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each count, mean and variance once its run of `values` is taken out."""
    gaps = np.nan_to_num(values - np.repeat(mean, np.diff(starts)))
    weights = weights * (values == values)
    gone, first, second = (np.add.reduceat(weights * gaps**p, starts[:-1]) for p in range(3))
    rest = left(count, gone)
    shift = _ratio(first, rest)
    return rest, mean - shift, _ratio(left(count * variance, second + first * shift), rest)


class NormalScorer(Scorer):
    """`means` and `variances` are those of (x - centre) / unit. A unit of 0 mutes its column."""

    def __init__(
        self, centre: np.ndarray, unit: np.ndarray, means: np.ndarray, variances: np.ndarray
    ) -> None:
        self.centre, self.unit, self.means, self.variances = centre, unit, means, variances
        self.n_classes = len(means)
        live = unit > 0
        peaks = -0.5 * np.log(2 * np.pi * variances) - np.log(np.where(live, unit, 1))
        self._columns = read_only(np.stack([centre, _ratio(np.ones_like(unit), unit)]))
        self._curves = read_only(np.stack([means, live * 0.5 / variances, live * peaks]))

    def cost(self, X: np.ndarray) -> float:
        return X.shape[1] * (0.5 + self.n_classes / 8)

    def block_rows(self, X: Any) -> int:
        most = super().block_rows(X)
        return most if isinstance(X, np.ndarray) else min(most, dense_rows(X))

    def fill(self, X: np.ndarray, start: int, stop: int, out: np.ndarray) -> None:
        tile = np.empty((X.shape[1] + 1, min(stop - start, _TILE_ROWS)))
        if sum_normals(*dense_block(X, start, stop), self._columns, self._curves, tile, out):
            check_finite(X, allow_nan=True)

    def by_column(self, X: np.ndarray) -> np.ndarray:
        """(rows, columns, classes)."""
        z = ((X - self._columns[0]) * self._columns[1]).clip(-FAR, FAR)[:, :, None]
        means, steepness, peaks = self._curves.transpose(0, 2, 1)
        return np.where(z == z, peaks - steepness * (z - means) ** 2, 0.0)
