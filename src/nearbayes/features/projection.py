"""Principal components, and Fisher's discriminant axes."""

import numpy as np
from scipy import sparse

_MAX_GRAM_ROWS = 1500  # its eigenvectors take cubic time


def principal_axes(rows: np.ndarray, count: int) -> np.ndarray:
    """Up to `count` orthonormal columns that hold most of the variance, the largest first."""
    if len(rows) < rows.shape[1] and len(rows) <= min(8 * count, _MAX_GRAM_ROWS):
        # With few rows, the eigenvectors of their Gram matrix give the axes exactly, and sooner.
        centred = rows - rows.mean(axis=0, dtype=float)
        squares, vectors = np.linalg.eigh(centred @ centred.T)
        if len(kept := np.flatnonzero(squares > 1e-6 * squares[-1])[::-1][:count]):
            return centred.T @ (vectors[:, kept] / np.sqrt(squares[kept]))
    from sklearn.utils.extmath import randomized_svd

    centred = rows - rows.mean(axis=0)
    axes = randomized_svd(centred, min(count, *rows.shape), n_iter=2, random_state=0)[2]
    return np.linalg.qr(axes.T.astype(float))[0]  # orthonormal to float64, whatever the dtype


def class_sums(
    rows: np.ndarray, labels: np.ndarray, classes: int, weights: np.ndarray
) -> np.ndarray:
    """The weighted sum of each class's rows, (classes, columns)."""
    members = weights.astype(rows.dtype), labels, np.arange(len(rows) + 1)
    return sparse.csc_array(members, (classes, len(rows))) @ rows


def discriminant_axes(
    rows: np.ndarray,
    labels: np.ndarray,
    weights: np.ndarray,
    count: int,
    shrinkage: float = 0.1,
    floor: float = 0.05,
) -> np.ndarray:
    """Up to `count` axes for measuring distance, those that best separate the classes first.

    They are Fisher's: along each, a class has variance 1, once its covariance is shrunk toward
    the identity. Each is then scaled by sqrt(floor + share of its variance that lies between
    classes). The floor keeps axes along which classes differ in shape but not in mean.
    """
    from scipy.linalg import eigh

    weights = weights / weights.sum()
    prior = np.bincount(labels, weights)
    centred = rows - weights @ rows
    means = class_sums(centred, labels, len(prior), weights) / np.maximum(prior, 1e-300)[:, None]
    between = (means.T * prior) @ means
    total = (centred.T * weights) @ centred
    within = total - between
    mean_variance = (np.trace(within) + 1e-3 * np.trace(total)) / len(within) or 1.0
    ratios, axes = eigh(
        between, (1 - shrinkage) * within + shrinkage * mean_variance * np.eye(len(within))
    )
    ratios = np.maximum(ratios, 0)
    return (axes * np.sqrt(floor + ratios / (1 + ratios)))[:, ::-1][:, :count]
