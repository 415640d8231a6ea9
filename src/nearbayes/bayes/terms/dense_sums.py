"""Dense rows times term weights, held as (classes, terms)."""

import numpy as np

from nearbayes.bayes.terms.values import term_value
from nearbayes.runtime.compile import inline, summing_kernel

MANY_CLASSES = 32  # above this, BLAS is faster than `sum_rows`


@inline
def _load(X: np.ndarray, row: int, threshold: float, tile: np.ndarray, tile_row: int) -> int:
    not_finite = 0
    for term in range(X.shape[1]):
        value = np.float64(X[np.uint64(row), term])
        not_finite |= not abs(value) < np.inf
        tile[tile_row, term] = term_value(value, threshold)
    return not_finite


@summing_kernel
def load_rows(X: np.ndarray, start: int, stop: int, threshold: float, tile: np.ndarray) -> bool:
    """Copy rows into `tile`, binarised if asked. Returns whether they hold NaN or infinity."""
    not_finite = 0
    for tile_row in range(stop - start):
        not_finite |= _load(X, start + tile_row, threshold, tile, tile_row)
    return not_finite != 0


@summing_kernel
def sum_rows(
    X: np.ndarray,
    start: int,
    stop: int,
    threshold: float,
    table: np.ndarray,
    bias: np.ndarray,
    tile: np.ndarray,
    out: np.ndarray,
) -> bool:
    """Four rows by two classes at a time: eight sums share six loads."""
    not_finite = 0
    for first in range(0, stop - start, 4):
        rows = min(4, stop - start - first)
        for tile_row in range(rows):
            not_finite |= _load(X, start + first + tile_row, threshold, tile, tile_row)
        r1, r2, r3 = np.uint64(min(1, rows - 1)), np.uint64(min(2, rows - 1)), np.uint64(rows - 1)
        for pair in range((len(bias) + 1) // 2):
            a, b = np.uint64(2 * pair), np.uint64(min(2 * pair + 1, len(bias) - 1))
            a0 = a1 = a2 = a3 = b0 = b1 = b2 = b3 = 0.0
            for t in range(X.shape[1]):
                x0, x1, x2, x3 = tile[0, t], tile[r1, t], tile[r2, t], tile[r3, t]
                u, v = table[a, t], table[b, t]
                a0, a1, a2, a3 = a0 + x0 * u, a1 + x1 * u, a2 + x2 * u, a3 + x3 * u
                b0, b1, b2, b3 = b0 + x0 * v, b1 + x1 * v, b2 + x2 * v, b3 + x3 * v
            top = np.uint64(first)
            out[top, a], out[top, b] = a0 + bias[a], b0 + bias[b]
            out[top + r1, a], out[top + r1, b] = a1 + bias[a], b1 + bias[b]
            out[top + r2, a], out[top + r2, b] = a2 + bias[a], b2 + bias[b]
            out[top + r3, a], out[top + r3, b] = a3 + bias[a], b3 + bias[b]
    return not_finite != 0
