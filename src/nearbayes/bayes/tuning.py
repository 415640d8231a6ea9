"""Comparing settings by the log loss of left-out rows."""

import numpy as np


def spaced_rows(count: int, most: int) -> np.ndarray:
    """All rows, or `most` of them spread by the golden ratio, which no period in a file follows."""
    if count <= most:
        return np.arange(count)
    return np.unique((np.arange(most) * (np.sqrt(5) - 1) / 2 % 1 * count).astype(np.int64))


def left_out_losses(
    scores: np.ndarray, prior: np.ndarray, labels: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """The total log loss of each candidate in `scores`, which is (candidates, rows, classes)."""
    losses = np.empty(len(scores))
    for candidate, likelihoods in enumerate(scores):
        logits = np.add(likelihoods.T, prior.T, order="C")  # classes first: few are slow to reduce
        logits -= logits.max(axis=0)
        own = logits[labels, np.arange(len(labels))]
        lost = np.log(np.exp(logits, out=logits).sum(axis=0)) - own
        losses[candidate] = weights @ np.where(weights > 0, lost, 0.0)
    return losses
