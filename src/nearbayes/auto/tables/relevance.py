"""Learn how much each column should count in a distance."""

import numpy as np

_STEPS = 32
_ANCHORS = 128
_REFERENCES = 1024
_FIRST_STEP = 0.4  # in log weight
_PULL = 1.0  # toward equal weights, in rows
_NEGLIGIBLE = 0.005  # the share of the variance that the dropped columns may hold together
_FEWEST_COLUMNS = 20  # dropping more would not speed the search


def column_weights(
    points: np.ndarray, labels: np.ndarray, units: np.ndarray, weights: np.ndarray, seed: int = 0
) -> np.ndarray:
    """Weights under which a row's near neighbours tend to share its label.

    This is neighbourhood component analysis with a diagonal metric. Each of a batch of rows
    picks a neighbour with probability proportional to exp(-distance^2), never from its own unit,
    and Adam raises the log-probability of picking the right class. Columns are judged together,
    so it finds those that matter only in combination, and turns down those that repeat others.
    """
    random = np.random.default_rng(seed)
    points = points - points.mean(axis=0)
    # At the start a typical squared distance is 16: soft enough for every column to be felt.
    start = np.sqrt(8 / max(float(points.var(axis=0).sum()), 1e-12))
    logs, drift, energy = np.zeros((3, points.shape[1]))
    for step in range(_STEPS):
        rows = random.permutation(len(points))[:_REFERENCES]
        scaled = points[rows] * (start * np.exp(logs)).astype(np.float32)
        slope = _slope(scaled, labels[rows], units[rows], weights[rows])
        slope += _PULL / len(points) * (logs - logs.mean())
        drift, energy = 0.8 * drift + 0.2 * slope, 0.9 * energy + 0.1 * slope**2
        # Half of the step's scale is common to all columns, so that noise moves less than signal.
        scale = np.sqrt((energy + energy.mean()) / 2 / (1 - 0.9 ** (step + 1))) + 1e-8
        logs -= _FIRST_STEP * (1 - step / _STEPS) * drift / (1 - 0.8 ** (step + 1)) / scale
    return np.exp(logs)


def trimmed(weights: np.ndarray, variances: np.ndarray) -> np.ndarray:
    """Weights for a total variance of 1, with zeros for the columns that hardly count."""
    held = weights**2 * variances
    ascending = np.sort(held)
    light = np.searchsorted(ascending.cumsum(), _NEGLIGIBLE * held.sum())
    kept = held >= ascending[max(min(light, len(held) - _FEWEST_COLUMNS), 0)]
    return weights * kept / (np.sqrt(held[kept].sum()) or 1.0)


def _slope(
    points: np.ndarray, labels: np.ndarray, units: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """The gradient in the log weights of -mean log(0.05 + P(an anchor picks its class))."""
    anchors = points[:_ANCHORS]
    picks = (2 * anchors) @ points.T
    picks -= np.einsum("ij,ij->i", points, points)
    picks[units[:_ANCHORS, None] == units] = -1e30
    picks -= picks.max(axis=1, keepdims=True)
    np.exp(np.maximum(picks, -40, out=picks), out=picks)
    picks /= picks.sum(axis=1, keepdims=True)
    right = picks * (labels[:_ANCHORS, None] == labels)
    success = right.sum(axis=1, keepdims=True)
    pulls = right - picks * success
    pulls *= (weights[:_ANCHORS, None] / weights[:_ANCHORS].sum() / (success + 0.05)).astype(
        np.float32
    )
    # The sum over pairs of pull x (a - b)^2; each anchor's pulls add up to zero.
    return 2 * (pulls.sum(axis=0) @ points**2 - 2 * (anchors * (pulls @ points)).sum(axis=0))
