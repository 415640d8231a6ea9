"""Numeric columns as categories: where to cut them, and whether to cut them at all."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Self

import numpy as np

from nearbayes.bayes.leave_out import LeaveOutPlan
from nearbayes.bayes.likelihoods.categorical import Categorical
from nearbayes.bayes.likelihoods.gaussian import Gaussian
from nearbayes.bayes.tuning import left_out_losses, spaced_rows
from nearbayes.features.runs import starts_of
from nearbayes.runtime.arrays import read_only
from nearbayes.runtime.blas import one_blas_thread
from nearbayes.runtime.compile import inline, vector_kernel
from nearbayes.runtime.threads import map_blocks

BIN_COUNTS = (2, 4, 8, 16, 32, 64, 128, 256)
_MAX_ROWS = 20_000  # that set the edges and fill the bins
_MAX_VALIDATION_ROWS = 3000


@dataclass(frozen=True, eq=False)
class SortedColumns:
    """The distinct values of some columns, without NaN, one column after another."""

    values: np.ndarray  # ascending in each column
    totals: np.ndarray  # the weight of each value
    starts: np.ndarray  # of each column, and last the end

    @classmethod
    def of(cls, columns: np.ndarray, weights: np.ndarray | None = None) -> Self:
        """`columns` has the shape (columns, rows). Rows of weight 0 are left out."""
        if weights is None or (weights == 1).all():  # a sort is several times faster than argsort
            ordered, weights = np.sort(columns), None
        else:
            columns, weights = columns[:, weights > 0], weights[weights > 0]
            order = columns.argsort()
            ordered, weights = np.take_along_axis(columns, order, axis=1), weights[order]
        opens = (known := ordered == ordered).copy()
        opens[:, 1:] &= ordered[:, 1:] != ordered[:, :-1]
        firsts = np.flatnonzero(opens[known])
        if weights is None:
            totals = np.diff(firsts, append=np.count_nonzero(known))
        else:
            totals = np.add.reduceat(weights[known], firsts)
        return cls(ordered[opens].astype(float), totals.astype(float), starts_of(opens.sum(axis=1)))

    def bins(self, count: int, max_values: int = 0) -> np.ndarray:
        """The index of each bin's first value, and last the end.

        A column has at most `count` bins of about equal weight, or a bin for each value if it has
        up to `count` or `max_values`. A value's weight is capped at that of one bin, so that a
        column of mostly zeros still has bins for its other values.
        """
        sizes, capped = np.diff(self.starts), self.totals
        starts, sizes = self.starts[:-1][sizes > 0], sizes[sizes > 0]
        opens = np.append((few := sizes <= max(count, max_values)).repeat(sizes), True)
        if not few.all():
            shares = np.add.reduceat(capped, starts) / count
            if (heavy := ~few & (np.maximum.reduceat(capped, starts) > shares)).any():
                for _ in range(8):
                    capped = np.minimum(self.totals, np.where(heavy, shares, np.inf).repeat(sizes))
                    shares = np.add.reduceat(capped, starts) / count
            below = capped.cumsum() - capped
            ends = below[starts, None] + shares[:, None] * (np.arange(1, count) - 1e-9)
            opens[(below + capped / 2).searchsorted(ends)] = opens[starts] = True
        return np.flatnonzero(opens)

    def edges_before(self, indices: np.ndarray) -> np.ndarray:
        """Midway between each of these values and the one before it."""
        lower, upper = self.values[indices - 1], self.values[indices]
        middles = lower / 2 + upper / 2
        return np.where(middles < upper, middles, lower)


def bin_edges(
    column: np.ndarray, bin_counts: Sequence[int], weights: np.ndarray | None = None
) -> list[np.ndarray]:
    """For each count, the inner edges of at most that many bins of about equal weight."""
    found = SortedColumns.of(column[None], weights)
    return [found.edges_before(found.bins(count)[1:-1]) for count in bin_counts]


def bin_codes(X: np.ndarray, edges: Sequence[np.ndarray]) -> np.ndarray:
    """Each value's bin, from 0 to the number of its column's edges, and -1 for NaN."""
    codes = np.empty(X.shape[::-1], np.int32)
    for j, cuts in enumerate(edges):
        _find_bins(read_only(cuts, float), read_only(X[:, j], float), codes[j])
    return np.ascontiguousarray(codes.T)


@inline
def find_bin(edges: np.ndarray, value: float) -> int:
    """How many of the ascending edges lie below a finite value, or -1 for NaN.

    This binary search takes each step from the sign bit of a difference. LLVM would compile a
    comparison to an unpredictable branch, which is four times slower.
    """
    below, span = 0, len(edges) + 1
    while span > 1:
        half = span // 2
        difference = np.float64(edges[np.uint64(below + half - 1)] - value + 0.0)  # never -0.0
        below += half & int(difference.view(np.int64) >> 63)
        span -= half
    return below if value == value else -1


@vector_kernel
def _find_bins(edges: np.ndarray, values: np.ndarray, codes: np.ndarray) -> None:
    for row in range(len(values)):
        codes[row] = find_bin(edges, values[row])


@one_blas_thread()
def choose_bins(
    X: np.ndarray,
    labels: np.ndarray,
    n_classes: int,
    weights: np.ndarray | None = None,
    smoothing: float | None = 1e-3,
) -> list[np.ndarray | None]:
    """For each column the edges with the lowest left-out log loss, or None if a Gaussian wins.

    `smoothing` is the Gaussian's, and None rules it out. A row of weight 3 is three rows, of which
    one is left out.
    """
    kept = spaced_rows(len(X), _MAX_ROWS)
    X, labels = X[kept], labels[kept]
    weights = np.ones(len(X)) if weights is None else weights[kept]
    affordable = 20_000_000 // (X.shape[1] * n_classes * len(BIN_COUNTS))
    rows = spaced_rows(len(X), min(max(affordable, 1000), _MAX_VALIDATION_ROWS))
    plan = LeaveOutPlan.of(labels, np.minimum(weights, 1), None, rows)
    # Require 4 rows a bin. On a weak column, empty bins give no evidence and so would win.
    bin_counts = [count for count in BIN_COUNTS if count <= max(weights.sum() / 4, 8)]
    sizes = plan.remaining(np.bincount(labels, weights, n_classes))
    usable = weights[rows] * (sizes[np.arange(len(rows)), labels[rows]] > 0)
    prior = np.log(np.maximum(sizes, 1e-300)).astype(np.float32)

    def losses(scores: np.ndarray) -> np.ndarray:
        return left_out_losses(scores, prior, labels[rows], usable)

    def choose(j: int) -> np.ndarray | None:
        column = np.ascontiguousarray(X[:, j, None], float)
        options = list({len(e): e for e in bin_edges(column[:, 0], bin_counts, weights)}.values())
        codes = bin_codes(np.broadcast_to(column, (len(X), len(options))), options)
        bins = [len(edges) + 1 for edges in options]
        binned = Categorical.count(codes, labels, n_classes, weights, bins)
        # Of choices that the data cannot tell apart, the one with the fewest parameters wins.
        scores = binned.left_out_by_column(codes, plan, 1.0, bins).transpose(1, 0, 2)
        costs = losses(scores) + np.log(bins)
        if smoothing is not None:
            normal = Gaussian.count(column, labels, n_classes, weights)
            if losses(normal.left_out(column, plan, [smoothing]))[0] <= costs.min():
                return None
        return options[costs.argmin()]

    blocks = map_blocks(lambda *ends: list(map(choose, range(*ends))), X.shape[1], 100 * len(X))
    return list(chain(*blocks))
