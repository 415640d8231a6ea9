"""Log-scores in the forms that the maps work on. None passes through a probability, in which
the scores of Naive Bayes would round to 0 or 1 and lose their order."""

import numpy as np

LOG_ZERO = -750.0  # a finite stand-in for log 0; its exponential is exactly 0

_LARGEST = 1e300


def gaps(scores: np.ndarray) -> np.ndarray:
    """Each score less the best of its row, and finite."""
    scores = np.clip(
        scores, -_LARGEST, _LARGEST, dtype=float, order="F" if scores.shape[1] < 16 else "C"
    )
    return scores - scores.max(axis=1, keepdims=True)


def log_odds(scores: np.ndarray) -> np.ndarray:
    """log(p / (1 - p)) for each class, where p is the softmax of the scores."""
    shifted = gaps(scores)
    if shifted.shape[1] <= 2:
        return shifted - shifted[:, ::-1]
    best = np.arange(len(shifted)), shifted.argmax(axis=1)
    shifted[best] = -np.inf
    second = shifted.max(axis=1, keepdims=True)
    rivals = np.exp(shifted - second)
    total = rivals.sum(axis=1, keepdims=True)
    odds = shifted - np.log1p((total - rivals) * np.exp(second))
    odds[best] = -(second + np.log(total))[:, 0]
    return odds


def log_softmax(scores: np.ndarray) -> np.ndarray:
    """Reductions along short rows are slow, so few classes are laid out column by column."""
    scores = np.asfortranarray(scores) if scores.shape[1] < 16 else scores
    shifted = scores - scores.max(axis=1, keepdims=True)
    return np.subtract(shifted, np.log(np.exp(shifted).sum(axis=1, keepdims=True)), order="C")


def find_linear_limit(scores: np.ndarray, weights: np.ndarray) -> float:
    """A size that ordinary log-odds stay under: ten times the median lead of the best class."""
    leads = -np.sort(gaps(scores), axis=1)[:, -min(2, scores.shape[1])]
    usable = (leads > 0) & (leads < _LARGEST / 2)
    if not usable.any():
        return 100.0
    median = np.quantile(leads[usable], 0.5, weights=weights[usable], method="inverted_cdf")
    return max(10 * float(median), 100.0)


def tamed(values: np.ndarray, linear_limit: float) -> np.ndarray:
    """Values past the linear_limit grow only as their logarithm, and keep their order.

    A veto, or a class of nearly no variance, gives scores of 1e9 and more. One such row would
    otherwise decide the whole fit.
    """
    sizes = np.abs(values) / linear_limit
    if sizes.max(initial=0) <= 1:
        return values
    return np.where(
        sizes > 1, np.sign(values) * linear_limit * (1 + np.log(sizes.clip(1, 1e12))), values
    )
