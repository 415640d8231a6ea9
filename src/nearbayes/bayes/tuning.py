"""Comparing settings by the log loss of left-out rows."""

from typing import Any

import numpy as np

from nearbayes.bayes.absence import Absence
from nearbayes.bayes.posterior import Posterior
from nearbayes.bayes.smoothing import left
from nearbayes.calibration import Temperature
from nearbayes.simd.blas import one_blas_thread

ALPHAS = (0.001, 0.003, 0.01, 0.03, 0.1, 0.2, 0.5, 1.0, 2.0, 5.0, 10.0, 30.0)
_UNTEMPERED = Temperature(reach=1e300, temperature=1.0)
_PULL = 0.1  # toward alpha = 1, where few rows cannot tell the others apart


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


@one_blas_thread()
def choose_alpha(
    posterior: Posterior, X: Any, labels: np.ndarray, weights: np.ndarray | None
) -> float:
    """The alpha whose left-out scores have the least log loss at their best temperature.

    Raw log loss would favour whichever alpha best blurs the overconfidence of Naive Bayes, at a
    cost in accuracy, so it only settles close calls. A row of weight 3 is three rows, of which
    one is left out.
    """
    likelihood = posterior.likelihood
    n_classes = len(likelihood.class_count)
    weights = np.ones(len(labels)) if weights is None else weights
    leaving = np.minimum(weights, 1)
    stays = left(likelihood.class_count[labels], leaving) > 0  # else the row's class vanishes
    rows = np.flatnonzero(stays & (weights > 0))
    rows = rows[spaced_rows(len(rows), min(max(500_000 // n_classes, 500), 10_000))]
    if not len(rows) or n_classes < 2:
        return 1.0
    absence = Absence.of(labels, leaving, None, rows)
    labels, weights = labels[rows], weights[rows] / leaving[rows].max()
    costs = _PULL * np.log(ALPHAS) ** 2
    for place, scores in enumerate(posterior.left_out(likelihood.read(X), absence, ALPHAS)):
        tempered = Temperature.fit(scores, labels, weights)
        best, raw = (weights @ m.losses(scores, labels) for m in (tempered, _UNTEMPERED))
        costs[place] += best**0.9 * raw**0.1
    return ALPHAS[costs.argmin()]
