"""Dense rows times term weights, held as (classes, terms)."""

import numpy as np

from nearbayes.bayes.scorer import TIE
from nearbayes.bayes.terms.values import read
from nearbayes.runtime.compile import inline, summing_kernel

MANY_CLASSES = 32  # above this, BLAS earns back the cost of packing its operands
_ROUNDOFF = 2.0**-24


@inline
def _load(X: np.ndarray, row: int, threshold: float, tile: np.ndarray, place: int) -> int:
    odd = 0
    for term in range(X.shape[1]):
        value = np.float64(X[np.uint64(row), term])
        odd |= not abs(value) < np.inf
        tile[place, term] = read(value, threshold)
    return odd


@summing_kernel
def load_rows(X: np.ndarray, start: int, stop: int, threshold: float, tile: np.ndarray) -> bool:
    """Copy rows as they are to be read. Returns whether they hold NaN or infinity."""
    odd = 0
    for place in range(stop - start):
        odd |= _load(X, start + place, threshold, tile, place)
    return odd != 0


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
    odd = 0
    for first in range(0, stop - start, 4):
        rows = min(4, stop - start - first)
        for place in range(rows):
            odd |= _load(X, start + first + place, threshold, tile, place)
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
    return odd != 0


@summing_kernel
def settle_best(
    X: np.ndarray,
    start: int,
    stop: int,
    threshold: float,
    rough: np.ndarray,
    peaks: np.ndarray,
    table: np.ndarray,
    offset: np.ndarray,
    exact: np.ndarray,
    out: np.ndarray,
) -> bool:
    """Find the best classes from float32 products, measuring close calls in float64.

    A float32 sum of m products, in any order, is off by under 2 (m + 4) u sum|x w| while
    m u < 1/2, and `peaks` bounds each term's |w|. Returns False if the products cannot decide.
    """
    budget = (stop - start) * (2 + len(offset) // 16)
    for i in range(stop - start):
        row = np.uint64(start + i)
        size = products = 0.0
        for t in range(X.shape[1]):
            value = abs(read(X[row, t], threshold))
            size += value * peaks[t]
            products += value > 0
        top = -np.inf
        for c in range(len(offset)):
            if rough[i, c] + offset[c] > top:
                top = rough[i, c] + offset[c]
        if not (size < 1e30 and products < 2**22):
            return False
        least = top - 4 * (products + 4) * _ROUNDOFF * size - 1e-6 * (1 + abs(top))
        rivals, first = 0, len(offset)
        for c in range(len(offset)):
            close = rough[i, c] + offset[c] >= least
            rivals += close
            first = min(first, c if close else len(offset))
        if rivals > 1:
            budget -= rivals
            if budget < 0:
                return False
            best = -np.inf
            for c in range(len(offset)):
                exact[c] = -np.inf
                if rough[i, c] + offset[c] >= least:
                    total = 0.0
                    for t in range(X.shape[1]):
                        total += read(X[row, t], threshold) * table[c, t]
                    exact[c] = total + offset[c]
                    best = max(best, exact[c])
            while exact[first] < best - TIE * abs(best):
                first += 1
        out[i] = min(first, len(offset) - 1)
    return True
