"""Numeric columns as categories: where to cut them, and whether to cut them at all."""

from collections.abc import Sequence
from itertools import chain

import numpy as np

from nearbayes.bayes.leave_out import LeaveOutPlan
from nearbayes.bayes.likelihoods.categorical import Categorical
from nearbayes.bayes.likelihoods.gaussian import Gaussian
from nearbayes.bayes.tuning import left_out_losses, spaced_rows
from nearbayes.features.scaling import weighted_values
from nearbayes.runtime.arrays import read_only
from nearbayes.runtime.blas import one_blas_thread
from nearbayes.runtime.compile import inline, vector_kernel
from nearbayes.runtime.threads import map_blocks

BIN_COUNTS = (2, 4, 8, 16, 32, 64, 128, 256)
_MAX_ROWS = 20_000  # that set the edges and fill the bins
_MAX_VALIDATION_ROWS = 3000


def bin_edges(
    column: np.ndarray, bin_counts: Sequence[int], weights: np.ndarray | None = None
) -> list[np.ndarray]:
    """For each count, the inner edges of at most that many bins of about equal weight.

    Edges lie midway between values. A value's weight is capped at that of one bin, so that a column
    of mostly zeros still has bins for its other values.
    """
    values, totals = weighted_values(column, weights)
    middles = values[:-1] / 2 + values[1:] / 2
    middles = np.where(middles < values[1:], middles, values[:-1])
    edges, total, plain_centres = [], totals.sum(), totals.cumsum() - totals / 2
    for count in bin_counts:
        if len(values) <= count:
            edges.append(middles)
            continue
        capped, centres = totals, plain_centres
        if totals.max() > total / count:
            for _ in range(8):
                capped = np.minimum(totals, capped.sum() / count)
            centres = capped.cumsum() - capped / 2
        starts = centres.searchsorted((np.arange(1, count) - 1e-9) * (capped.sum() / count))
        edges.append(middles[np.unique(starts[(starts > 0) & (starts < len(values))]) - 1])
    return edges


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
