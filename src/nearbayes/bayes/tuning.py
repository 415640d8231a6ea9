"""Comparing settings by the log loss of left-out rows."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from nearbayes.bayes.leave_out import LeaveOutPlan
from nearbayes.bayes.posterior import Posterior
from nearbayes.bayes.smoothing import subtract
from nearbayes.calibration import Temperature
from nearbayes.runtime.blas import one_blas_thread

ALPHAS = (0.001, 0.003, 0.01, 0.03, 0.1, 0.2, 0.5, 1.0, 2.0, 5.0, 10.0, 30.0)
_UNIT_TEMPERATURE = Temperature(linear_limit=1e300, temperature=1.0)
_PENALTY = 0.1  # total log loss that alpha must save to differ from its default by a factor of e


def spaced_rows(count: int, limit: int) -> np.ndarray:
    """Up to `limit` indices. Golden-ratio steps avoid aliasing with periodic row orders."""
    if count <= limit:
        return np.arange(count)
    return np.unique((np.arange(limit) * (np.sqrt(5) - 1) / 2 % 1 * count).astype(np.int64))


def left_out_losses(
    scores: np.ndarray, prior: np.ndarray, labels: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """The total log loss of each candidate in `scores`, which is (candidates, rows, classes)."""
    losses = np.empty(len(scores))
    for candidate, likelihoods in enumerate(scores):
        logits = np.add(likelihoods.T, prior.T, order="C")  # short rows are slow to reduce
        logits -= logits.max(axis=0)
        own = logits[labels, np.arange(len(labels))]
        row_losses = np.log(np.exp(logits, out=logits).sum(axis=0)) - own
        losses[candidate] = weights @ np.where(weights > 0, row_losses, 0.0)
    return losses


class AlphaSearch(NamedTuple):
    best: int  # an index into the alphas
    errors: list[float]
    losses: list[float]  # mean log loss, each at its best temperature


def search_alpha(
    scores: np.ndarray,
    labels: np.ndarray,
    weights: np.ndarray,
    alphas: Sequence[float],
    default: float,
) -> AlphaSearch:
    """Compare alphas by left-out log-scores, which have the shape (alphas, rows, classes).

    Raw log loss would favour whichever alpha best hides the overconfidence of Naive Bayes, at a
    cost in accuracy. So each alpha is scored at its best temperature, and the raw loss only
    breaks near-ties.
    """
    maps = [Temperature.fit(one, labels, weights) for one in scores]
    tempered = np.array([weights @ m.losses(s, labels) for m, s in zip(maps, scores, strict=True)])
    costs = (
        tempered**0.9
        * np.array([weights @ _UNIT_TEMPERATURE.losses(s, labels) for s in scores]) ** 0.1
    )
    if len(alphas) > 1:
        costs += _PENALTY * np.log(np.divide(alphas, default)) ** 2
    errors = np.average(scores.argmax(axis=2) != labels, axis=1, weights=weights)
    return AlphaSearch(int(costs.argmin()), errors.tolist(), (tempered / weights.sum()).tolist())


@one_blas_thread()
def choose_alpha(
    posterior: Posterior, X: Any, labels: np.ndarray, weights: np.ndarray | None
) -> float:
    """The value of `alpha="auto"`. A row of weight 3 is three rows, of which one is left out."""
    likelihood = posterior.likelihood
    n_classes = len(likelihood.class_count)
    weights = np.ones(len(labels)) if weights is None else weights
    removed = np.minimum(weights, 1)
    stays = subtract(likelihood.class_count[labels], removed) > 0  # else the row's class vanishes
    rows = np.flatnonzero(stays & (weights > 0))
    rows = rows[spaced_rows(len(rows), min(max(500_000 // n_classes, 500), 10_000))]
    if not len(rows) or n_classes < 2:
        return 1.0
    plan = LeaveOutPlan.of(labels, removed, None, rows)
    scores = posterior.left_out(likelihood.read(X), plan, ALPHAS)
    weights = weights[rows] / removed[rows].max()
    return ALPHAS[search_alpha(scores, labels[rows], weights, ALPHAS, default=1.0).best]
