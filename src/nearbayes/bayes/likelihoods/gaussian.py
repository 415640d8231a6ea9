"""Each column is normal within each class."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from operator import add
from typing import Any, Self

import numpy as np

from nearbayes.bayes.leave_out import LeaveOutPlan
from nearbayes.bayes.likelihood import (
    Likelihood,
    class_counts,
    count_in_blocks,
    expand_axis,
    require_counts,
)
from nearbayes.bayes.likelihoods.gaussian_sums import MAX_Z, add_moments, add_sums, sum_normals
from nearbayes.bayes.likelihoods.gaussian_variances import (
    MIN_RELATIVE_DEVIATION,
    leave_values_out,
    smooth_columns,
)
from nearbayes.bayes.scorer import Scorer
from nearbayes.features.inputs import check_finite
from nearbayes.runtime.arrays import dense_block, dense_rows, read_only, row_weights
from nearbayes.runtime.forks import cached_property
from nearbayes.storage.stored import require

_TILE_ROWS = 96  # a multiple of the vector width; a power of two would cause cache conflicts


@dataclass(frozen=True, eq=False)
class Gaussian(Likelihood, tag="gaussian_likelihood"):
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

        def count_block(start: int, stop: int) -> Any:
            block, rows = dense_block(X, start, stop), slice(start, stop)
            # The first pass finds rough means, and units in which squares cannot overflow.
            counts, sums, largest = np.zeros(shape), np.zeros(shape), np.zeros(shape[1])
            add_sums(*block, labels[rows], by_row[rows], counts, sums, largest)
            if np.isinf(largest).any():
                check_finite(X, allow_nan=True)
            units = np.ldexp(0.5, np.frexp(largest)[1].clip(-1000))
            rough = np.nan_to_num(_ratio(sums, counts))
            sums, squares = np.zeros(shape), np.zeros(shape)
            add_moments(*block, labels[rows], by_row[rows], rough, 1 / units, sums, squares)
            shift = _ratio(sums, counts)
            deviations = np.sqrt(np.maximum(_ratio(squares, counts) - shift**2, 0)) * units
            sizes = class_counts(labels[rows], n_classes, None if weights is None else by_row[rows])
            return cls(sizes, counts, rough + shift * units, deviations)

        first, *others = count_in_blocks(count_block, len(X), X.size, 16 * n_classes * X.shape[1])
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

    def with_classes(self, indices: np.ndarray, n_classes: int) -> Self:
        arrays = self.class_count, self.counts, self.means, self.deviations
        return type(self)(*(expand_axis(array, indices, n_classes) for array in arrays))

    @cached_property
    def overall(self) -> tuple[np.ndarray, np.ndarray]:
        """Each column's mean and deviation over all classes; the latter is 0 if it is constant."""
        shares = _ratio(self.counts, self.counts.sum(axis=0))
        anchor = np.take_along_axis(self.means, self.counts.argmax(axis=0)[None], 0)[0]
        centre = anchor + (shares * (self.means - anchor)).sum(axis=0)
        parts = np.sqrt(shares) * np.stack([self.deviations, self.means - centre])
        peak = np.abs(parts).max(axis=(0, 1))
        unit = peak * np.sqrt((_ratio(parts, peak) ** 2).sum(axis=(0, 1)))
        return centre, np.where(unit > MIN_RELATIVE_DEVIATION * np.abs(centre), unit, 0.0)

    @cached_property
    def _standard(self) -> np.ndarray:
        """(columns, 3, classes): counts, then means and variances in units of `overall`."""
        centre, unit = self.overall
        means = np.where(self.counts > 0, _ratio(self.means - centre, unit), 0.0)
        moments = np.stack([self.counts, means, _ratio(self.deviations, unit) ** 2])
        return read_only(moments.transpose(2, 0, 1))

    def scorer(self, smoothing: float = 1e-9, *, tied: bool = False) -> "NormalScorer":
        variances = np.empty(self.counts.shape[::-1])
        smooth_columns(self._standard, float(smoothing), bool(tied), variances)
        centre, unit = self.overall
        return NormalScorer(centre, unit, self._standard[:, 1].T.copy(), variances.T.copy())

    def left_out(
        self, X: Any, plan: LeaveOutPlan, smoothings: Sequence[float], *, tied: bool = False
    ) -> np.ndarray:
        X = X if isinstance(X, np.ndarray) else X.tocsc()
        return np.stack([self._left_out(X, plan, s, tied) for s in smoothings])

    def _left_out(self, X: Any, plan: LeaveOutPlan, smoothing: float, tied: bool) -> np.ndarray:
        scores = np.zeros((len(plan.rows), len(self.class_count)))
        variances, (centres, units) = np.empty_like(scores), self.overall
        for j in np.flatnonzero(units):
            column = X[:, j] if isinstance(X, np.ndarray) else X[:, [j]].toarray()[:, 0]
            members, queries = (
                ((column[rows].astype(float) - centres[j]) / units[j]).clip(-MAX_Z, MAX_Z)
                for rows in (plan.members, plan.rows)
            )
            leave_values_out(
                (members, plan.weights, plan.member_starts),
                plan.group_arrays,
                queries,
                self._standard[j],
                (float(smoothing), bool(tied), np.log(2 * np.pi) + 2 * np.log(units[j])),
                (self._standard[j].copy(), np.empty(len(self.class_count))),
                scores,
                variances,
            )
            scores += np.log(variances, out=variances)
        return -0.5 * scores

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


class NormalScorer(Scorer):
    """`means` and `variances` are those of (x - centre) / unit. A unit of 0 drops its column."""

    def __init__(
        self, centre: np.ndarray, unit: np.ndarray, means: np.ndarray, variances: np.ndarray
    ) -> None:
        self.centre, self.unit, self.means, self.variances = centre, unit, means, variances
        self.n_classes = len(means)
        varies = unit > 0
        log_peaks = -0.5 * np.log(2 * np.pi * variances) - np.log(np.where(varies, unit, 1))
        self._columns = read_only(np.stack([centre, _ratio(np.ones_like(unit), unit)]))
        self._normals = read_only(np.stack([means, varies * 0.5 / variances, varies * log_peaks]))

    def cost(self, X: np.ndarray) -> float:
        return X.shape[1] * (0.5 + self.n_classes / 8)

    def block_rows(self, X: Any) -> int:
        most = super().block_rows(X)
        return most if isinstance(X, np.ndarray) else min(most, dense_rows(X))

    def fill(self, X: np.ndarray, start: int, stop: int, out: np.ndarray) -> None:
        tile = np.empty((X.shape[1] + 1, min(stop - start, _TILE_ROWS)))
        if sum_normals(*dense_block(X, start, stop), self._columns, self._normals, tile, out):
            check_finite(X, allow_nan=True)

    def by_column(self, X: np.ndarray, labels: np.ndarray) -> np.ndarray:
        """(rows, columns): each cell's log-likelihood under one class for each row."""
        z = ((X - self._columns[0]) * self._columns[1]).clip(-MAX_Z, MAX_Z)
        means, half_precisions, log_peaks = self._normals.take(labels, axis=1)
        return np.where(z == z, log_peaks - half_precisions * (z - means) ** 2, 0.0)

    def information(self, prior: np.ndarray) -> np.ndarray:
        """For each column, the entropy of one normal for all rows, less that within a class."""
        means, half_precisions, _ = self._normals
        variances = 0.5 / np.maximum(half_precisions, 1e-100)
        return (
            np.log(prior @ (variances + (means - prior @ means) ** 2)) - prior @ np.log(variances)
        ) / 2
