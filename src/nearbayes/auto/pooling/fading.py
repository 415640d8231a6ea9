"""How much each view counts for a row with unknown cells.

The pool's weights were fitted on rows as complete as the training rows. With cells missing, views
become too sure where the columns only work together, and too unsure where they repeat one another.
So each view's weight is multiplied by a curve over the row's *known share*: the share of the
columns' importance that lies in its known cells. The curves are fitted on blanked training rows.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from nearbayes.auto.pooling.pool import DEFAULT_CURVE, KNOTS, NEARLY_COMPLETE, Pool
from nearbayes.auto.rows.cache import FeatureCache
from nearbayes.auto.rows.examples import Examples
from nearbayes.auto.validation.weights import fit_weights
from nearbayes.calibration.scores import log_softmax
from nearbayes.features.columns import Batch
from nearbayes.features.columns.column import UNSEEN_CODE
from nearbayes.features.hashing import combined

_FITTED = slice(1, 5)
_MAX_FACTOR = 2.0
_MATCHING_FACTORS = (1.0, 0.9, 1.1, 0.8, 1.2, 0.7, 0.6, 0.5, 0.4)
_PATTERNS = 96  # of blank cells
_MIN_ROWS, _MAX_ROWS, _MAX_COMPARISONS = 500, 2000, 1.5e9


def fit_fading(
    pool: Pool,
    examples: Examples,
    indexed_rows: np.ndarray,
    hashes: np.ndarray,
    features: Callable[[Batch], FeatureCache],
) -> np.ndarray:
    """(views, knots). Each example has a row in the KNN views' indexes, and a hash."""
    curves, used = np.tile(DEFAULT_CURVE, (len(pool.views), 1)), np.flatnonzero(pool.weights)
    # A view of texts would recognise its training rows, and hide what the blanks cost.
    if not len(used) or not all(pool.views[view].reads_table for view in used):
        return curves
    count = int(np.clip(_MAX_COMPARISONS / examples.batch.size / 3, _MIN_ROWS, _MAX_ROWS))
    order = combined(hashes, examples.labels).argsort(kind="stable")
    chosen = np.resize(order[:count], min(count, 8 * len(order)))
    cache = _blanked(features, examples.batch.take(chosen), pool)
    cache.left_out = indexed_rows[chosen]

    known = pool.known_share(cache)[:, 0]
    (partial,) = ((known > 0) & (known < NEARLY_COMPLETE)).nonzero()
    hats = np.array([np.interp(known[partial], KNOTS[:5], one) for one in np.eye(5)[_FITTED]])
    parts = []
    for view, weight in ((pool.views[at], pool.weights[at]) for at in used):
        familiarity = view.familiarity(cache)
        evidence = view.evidence(cache) * (
            weight if familiarity is None else weight * familiarity[:, None]
        )
        evidence += pool.bias * weight / pool.weights.sum()
        parts += [hat[:, None] * evidence[partial] for hat in hats]
    if len(partial):
        evidence = np.array(parts, np.float32)
        labels, weights = examples.labels[chosen[partial]], examples.weights[chosen[partial]]
        default = curves[used, _FITTED].ravel()
        fit = fit_weights(evidence, labels, weights, pool.log_prior, default, bias=False)
        factors = np.minimum(fit.weights, _MAX_FACTOR).reshape(len(used), -1)
        for knot, hat in enumerate(hats):
            scores = np.tensordot(factors.ravel().astype(np.float32), evidence, 1)
            factors[:, knot] *= _matching_factor(scores, pool.log_prior, labels, weights * hat)
        curves[used, _FITTED] = factors
    return curves


def _matching_factor(
    evidence: np.ndarray, log_prior: np.ndarray, labels: np.ndarray, weights: np.ndarray
) -> float:
    """The factor nearest 1 that brings mean confidence within a standard error of the accuracy.

    The least log loss does not ensure that, if a missing cell could have ruled a class out.
    """
    if not weights.any():
        return 1.0
    gaps = []
    for factor in _MATCHING_FACTORS:
        logs = log_softmax(factor * evidence + log_prior)
        gaps.append(np.exp(logs.max(axis=1)) - (logs.argmax(axis=1) == labels))
    error = np.sqrt(np.sum((weights * gaps[0]) ** 2)) / weights.sum()
    sizes = np.maximum(np.abs(np.average(gaps, axis=1, weights=weights)), error)
    return float(_MATCHING_FACTORS[sizes.argmin()])


def _blanked(features: Callable[[Batch], FeatureCache], batch: Batch, pool: Pool) -> FeatureCache:
    """The rows with 10% to 85% of their cells unknown. Few patterns are quick to marginalise."""
    n_numbers, width = batch.numbers.shape[1], batch.numbers.shape[1] + batch.categories.shape[1]
    draws = np.random.default_rng(0).random((_PATTERNS, width))
    draws = draws[:, pool.importance(width).round(6).argsort(kind="stable").argsort()]
    patterns = draws < np.linspace(0.1, 0.85, _PATTERNS)[:, None]
    blanks = patterns[np.arange(len(batch)) % _PATTERNS]
    numbers = np.where(blanks[:, :n_numbers], np.nan, batch.numbers)
    categories = np.where(blanks[:, n_numbers:], np.int32(UNSEEN_CODE), batch.categories)
    cache = features(replace(batch, numbers=numbers, categories=categories))
    cache.unknown = blanks if cache.unknown is None else blanks | cache.unknown
    return cache
