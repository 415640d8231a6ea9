"""Neighbourhood component analysis (NCA) with a diagonal metric: a weight for each column."""

from typing import Any

import numpy as np

from nearbayes.runtime.compile import vector_kernel
from nearbayes.runtime.lanes import LANES, greatest, lane, load, splat

_STEPS = 32
_ANCHORS = 128
_REFERENCES = 1024
MAX_DRAWN_ROWS = _STEPS * _REFERENCES  # more rows than this could not all be in a mini-batch
_FIRST_STEP = 0.4  # in log weight
_SHRINKAGE = 1.0  # toward equal weights, as strong as this many rows
_NEGLIGIBLE = 0.005  # the share of the variance that the dropped columns may hold together
_MIN_COLUMNS = 20  # dropping more would not speed the search


def nca_weights(
    points: np.ndarray, labels: np.ndarray, units: np.ndarray, weights: np.ndarray, seed: int = 0
) -> np.ndarray:
    """Weights under which a row's near neighbours tend to share its label.

    Each anchor row of a mini-batch picks a neighbour outside its unit, with a probability
    proportional to exp(-distance^2). Adam raises the log-probability of picking the right class.
    Columns are judged together, so this finds those that matter only in combination, and lowers
    the weight of those that repeat others.
    """
    random = np.random.default_rng(seed)
    points = (points - points.mean(axis=0)).astype(np.float32, copy=False)
    # At the start a typical squared distance is 16: small enough that every column has a gradient.
    start = np.sqrt(8 / max(float(points.var(axis=0).sum()), 1e-12))
    logs, momentum, squares = np.zeros((3, points.shape[1]))
    references = min(len(points), _REFERENCES)
    table = np.empty((min(references, _ANCHORS), references), np.float32)
    for step in range(_STEPS):
        rows = random.permutation(len(points))[:_REFERENCES]
        scaled = points.take(rows, axis=0)
        scaled *= (start * np.exp(logs)).astype(np.float32)
        gradient = _gradient(scaled, labels[rows], units[rows], weights[rows], table)
        gradient += _SHRINKAGE / len(points) * (logs - logs.mean())
        momentum, squares = 0.8 * momentum + 0.2 * gradient, 0.9 * squares + 0.1 * gradient**2
        # Half of Adam's scale is shared by all columns, so that noisy ones take smaller steps.
        scale = np.sqrt((squares + squares.mean()) / 2 / (1 - 0.9 ** (step + 1))) + 1e-8
        logs -= _FIRST_STEP * (1 - step / _STEPS) * momentum / (1 - 0.8 ** (step + 1)) / scale
    return np.exp(logs)


def pruned(weights: np.ndarray, variances: np.ndarray) -> np.ndarray:
    """Weights for a total variance of 1, with zeros for the columns that hardly count."""
    explained = weights**2 * variances
    ascending = np.sort(explained)
    n_light = np.searchsorted(ascending.cumsum(), _NEGLIGIBLE * explained.sum())
    kept = explained >= ascending[max(min(n_light, len(explained) - _MIN_COLUMNS), 0)]
    return weights * kept / (np.sqrt(explained[kept].sum()) or 1.0)


def _gradient(
    points: np.ndarray, labels: np.ndarray, units: np.ndarray, weights: np.ndarray, table: Any
) -> np.ndarray:
    """The gradient in the log weights of -mean log(0.05 + P(an anchor picks its class)).

    `table` is scratch space of the shape (anchors, points).
    """
    anchors, shares = points[:_ANCHORS], weights[:_ANCHORS] / weights[:_ANCHORS].sum()
    squares, totals = np.square(points), np.zeros(len(points), np.float32)
    np.matmul(2 * anchors, points.T, out=table)
    _log_odds(table, squares @ np.ones(points.shape[1], np.float32), units)
    _gradient_coefficients(np.exp(table, out=table), labels, shares, totals)
    # The sum over pairs of coefficient x (a - b)^2; each anchor's coefficients add up to zero.
    return 2 * (totals @ squares - 2 * np.einsum("ij,ij->j", anchors, table @ points))


@vector_kernel
def _log_odds(table: np.ndarray, norms: np.ndarray, units: np.ndarray) -> None:
    """From 2 a.b to minus the squared distance, less that of the anchor's nearest point."""
    for anchor in range(len(table)):
        row, best = table[anchor], splat(np.float32(-1e30))
        for i in range(np.uint64(len(row))):
            row[i] = np.float32(-1e30) if units[i] == units[anchor] else row[i] - norms[i]
        whole = len(row) - len(row) % LANES
        for at in range(0, whole, LANES):
            best = greatest(load(row, at), best)
        top = np.float32(-1e30)
        for at in range(LANES):
            top = max(top, lane(best, at), row[min(whole + at, len(row) - 1)])
        for i in range(np.uint64(len(row))):
            row[i] = max(row[i] - top, np.float32(-40))


@vector_kernel
def _gradient_coefficients(
    table: np.ndarray, labels: np.ndarray, shares: np.ndarray, totals: np.ndarray
) -> None:
    """From the odds of each pick to its coefficient in the gradient, and each point's total."""
    for anchor in range(len(table)):
        row, total, right = table[anchor], np.float32(0), np.float32(0)
        for i in range(np.uint64(len(row))):
            total += row[i]
            right += row[i] * np.float32(labels[i] == labels[anchor])
        success = right / total
        scale = np.float32(shares[anchor] / (success + 0.05) / total)
        for i in range(np.uint64(len(row))):
            row[i] *= (np.float32(labels[i] == labels[anchor]) - success) * scale
            totals[i] += row[i]
