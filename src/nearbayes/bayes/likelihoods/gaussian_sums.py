"""The loops of the Gaussian likelihood. All of them skip NaN."""

import numpy as np

from nearbayes.runtime.compile import kernel

MAX_Z = 1e100  # the square of a larger z-score could overflow


@kernel
def add_sums(
    X: np.ndarray,
    start: int,
    stop: int,
    labels: np.ndarray,
    weights: np.ndarray,
    counts: np.ndarray,
    sums: np.ndarray,
    largest: np.ndarray,
) -> None:
    """Counts and sums by class and column, and each column's largest absolute value."""
    for i in range(stop - start):
        row, label = np.uint64(start + i), np.uint64(labels[i])
        weight = weights[i] if len(weights) else 1.0
        for j in range(X.shape[1] if weight > 0 else 0):
            value = np.float64(X[row, j])
            known = value == value
            counts[label, j] += weight if known else 0.0
            sums[label, j] += weight * value if known else 0.0
            largest[j] = abs(value) if abs(value) > largest[j] else largest[j]


@kernel
def add_moments(
    X: np.ndarray,
    start: int,
    stop: int,
    labels: np.ndarray,
    weights: np.ndarray,
    means: np.ndarray,
    scales: np.ndarray,
    sums: np.ndarray,
    squares: np.ndarray,
) -> None:
    """Sums of scaled residuals from the rough means, and of their squares."""
    for i in range(stop - start):
        row, label = np.uint64(start + i), np.uint64(labels[i])
        weight = weights[i] if len(weights) else 1.0
        for j in range(X.shape[1] if weight > 0 else 0):
            residual = (X[row, j] - means[label, j]) * scales[j]
            residual = residual if residual == residual else 0.0
            sums[label, j] += weight * residual
            squares[label, j] += weight * residual * residual


@kernel
def sum_normals(
    X: np.ndarray,
    start: int,
    stop: int,
    columns: np.ndarray,
    normals: np.ndarray,
    tile: np.ndarray,
    out: np.ndarray,
) -> bool:
    """Write the log densities into `out`, and return whether a value was infinite.

    Rows are turned into the columns of `tile`, whose last row holds their sums. So the vectors
    are full however few the columns or classes, and every row is summed in the same order.
    """
    infinite, width = False, np.uint64(X.shape[1])
    for first in range(0, stop - start, tile.shape[1]):
        rows = min(tile.shape[1], stop - start - first)
        for j in range(width):
            centre, scale = columns[0, j], columns[1, j]
            for r in range(rows):
                value = np.float64(X[np.uint64(start + first + r), j])
                infinite |= abs(value) == np.inf
                z = (value - centre) * scale
                tile[j, r] = MAX_Z if z > MAX_Z else (-MAX_Z if z < -MAX_Z else z)
        for c in range(out.shape[1]):
            for r in range(rows):
                tile[width, r] = 0.0
            for j in range(width):
                mean, half_precision = normals[0, c, j], normals[1, c, j]
                log_peak = normals[2, c, j]
                for r in range(rows):
                    d = tile[j, r] - mean
                    tile[width, r] += log_peak - half_precision * d * d if d == d else 0.0
            for r in range(rows):
                out[np.uint64(first + r), c] = tile[width, r]
    return infinite
