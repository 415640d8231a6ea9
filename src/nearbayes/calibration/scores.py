"""Log-scores in the forms that the maps work on. None passes through a probability, in which
the scores of Naive Bayes would round to 0 or 1 and lose their order."""

import numpy as np

LOG_ZERO = -750.0  # a finite stand-in for log 0; its exponential is exactly 0

_MAX_SCORE = 1e300


def below_best(scores: np.ndarray) -> np.ndarray:
    """Each score minus the best of its row, clipped to stay finite."""
    scores = np.clip(
        scores, -_MAX_SCORE, _MAX_SCORE, dtype=float, order="F" if scores.shape[1] < 16 else "C"
    )
    return scores - scores.max(axis=1, keepdims=True)


def log_odds(scores: np.ndarray) -> np.ndarray:
    """log(p / (1 - p)) for each class, where p is the softmax of the scores."""
    shifted = below_best(scores)
    if shifted.shape[1] <= 2:
        return shifted - shifted[:, ::-1]
    best = np.arange(len(shifted)), shifted.argmax(axis=1)
    shifted[best] = -np.inf
    second = shifted.max(axis=1, keepdims=True)
    others = np.exp(shifted - second)
    total = others.sum(axis=1, keepdims=True)
    odds = shifted - np.log1p((total - others) * np.exp(second))
    odds[best] = -(second + np.log(total))[:, 0]
    return odds


def log_softmax(scores: np.ndarray) -> np.ndarray:
    """Reductions along short rows are slow, so few classes are laid out column by column."""
    scores = np.asfortranarray(scores) if scores.shape[1] < 16 else scores
    shifted = scores - scores.max(axis=1, keepdims=True)
    return np.subtract(shifted, np.log(np.exp(shifted).sum(axis=1, keepdims=True)), order="C")


def find_linear_limit(scores: np.ndarray, weights: np.ndarray) -> float:
    """A bound on ordinary log-odds: ten times the median margin of the best class."""
    margins = -np.sort(below_best(scores), axis=1)[:, -min(2, scores.shape[1])]
    usable = (margins > 0) & (margins < _MAX_SCORE / 2)
    if not usable.any():
        return 100.0
    median = np.quantile(margins[usable], 0.5, weights=weights[usable], method="inverted_cdf")
    return max(10 * float(median), 100.0)


def compress_tails(values: np.ndarray, linear_limit: float) -> np.ndarray:
    """Make values grow only logarithmically beyond `linear_limit`. Their order is kept.

    A zero count, or a class of nearly no variance, gives scores of 1e9 and more. One such row would
    otherwise decide the whole fit.
    """
    sizes = np.abs(values) / linear_limit
    if sizes.max(initial=0) <= 1:
        return values
    return np.where(
        sizes > 1, np.sign(values) * linear_limit * (1 + np.log(sizes.clip(1, 1e12))), values
    )
