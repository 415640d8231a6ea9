"""The loops of the Gaussian likelihood. All of them pass over NaN."""

import numpy as np

from nearbayes.runtime.compile import kernel

FAR = 1e100  # in deviations: any farther, and the square could overflow


@kernel
def find_peaks(
    X: np.ndarray,
    start: int,
    stop: int,
    labels: np.ndarray,
    weights: np.ndarray,
    counts: np.ndarray,
    sums: np.ndarray,
    peaks: np.ndarray,
) -> None:
    """Counts and sums by class and column, and each column's largest size."""
    for i in range(stop - start):
        row, label = np.uint64(start + i), np.uint64(labels[i])
        weight = weights[i] if len(weights) else 1.0
        for j in range(X.shape[1] if weight > 0 else 0):
            value = np.float64(X[row, j])
            known = value == value
            counts[label, j] += weight if known else 0.0
            sums[label, j] += weight * value if known else 0.0
            peaks[j] = abs(value) if abs(value) > peaks[j] else peaks[j]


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
    """Sums of scaled gaps from the rough means, and of their squares."""
    for i in range(stop - start):
        row, label = np.uint64(start + i), np.uint64(labels[i])
        weight = weights[i] if len(weights) else 1.0
        for j in range(X.shape[1] if weight > 0 else 0):
            gap = (X[row, j] - means[label, j]) * scales[j]
            gap = gap if gap == gap else 0.0
            sums[label, j] += weight * gap
            squares[label, j] += weight * gap * gap


@kernel
def sum_normals(
    X: np.ndarray,
    start: int,
    stop: int,
    columns: np.ndarray,
    curves: np.ndarray,
    tile: np.ndarray,
    out: np.ndarray,
) -> bool:
    """Returns whether it met an infinity.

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
                tile[j, r] = FAR if z > FAR else (-FAR if z < -FAR else z)
        for c in range(out.shape[1]):
            for r in range(rows):
                tile[width, r] = 0.0
            for j in range(width):
                mean, steepness, peak = curves[0, c, j], curves[1, c, j], curves[2, c, j]
                for r in range(rows):
                    gap = tile[j, r] - mean
                    tile[width, r] += peak - steepness * gap * gap if gap == gap else 0.0
            for r in range(rows):
                out[np.uint64(first + r), c] = tile[width, r]
    return infinite
