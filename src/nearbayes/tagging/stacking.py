"""From the views' scores to a calibrated probability and a threshold for each tag.

Each tag has a logistic regression on the left-out scores. Its coefficients are shrunk toward
those that fit all tags together, so a rare tag borrows the others' calibration.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import expit

# The inputs, in order: the parts of the linear score below and above _KNOT, the wide and the
# narrow vote, the highest linear score among the other tags, the log-odds of the base rate, and 1.
_DEFAULTS = np.array([4.0, 4.0, 0.2, 0.2, 0.0, 0.0, 0.0])
_SHARED_PENALTIES = np.array([0.2, 0.5, 4.0, 4.0, 1.0, 4.0, 1.0])
_TAG_PENALTIES = np.array([1.0, 1.0, 15.0, 15.0, 2.0, 1000.0, 3.0])
N_INPUTS = len(_DEFAULTS)
_N_VIEWS = 4  # the first inputs, whose coefficients may not be negative
_KNOT = -0.25  # an uncentred score; where labels are noisy, the log-odds rise more slowly past it
_MAX_PAIRS, _HARD_ROWS = 300_000, 100  # pairs of a row and a tag; see `_Pairs.sample`
_PRIOR_COUNT = 10.0  # true and predicted tags, which shrink an F1 score


def logistic_loss(log_odds: np.ndarray, truth: np.ndarray, weights: np.ndarray) -> float:
    return float(weights @ (np.logaddexp(0, log_odds) - truth * log_odds))


def fit_logistic(
    inputs: np.ndarray,
    truth: np.ndarray,
    weights: np.ndarray,
    centre: np.ndarray,
    penalties: np.ndarray,
    offsets: np.ndarray | float = 0.0,
    n_positive: int = 1,
) -> np.ndarray:
    """Minimise the log loss + sum of penalty x (coefficient - centre)^2 / 2 by projected Newton
    steps. The first `n_positive` coefficients may not be negative."""
    lowest = np.where(np.arange(len(centre)) < n_positive, 0, -np.inf)

    def objective(point: np.ndarray) -> float:
        loss = logistic_loss(offsets + inputs @ point, truth, weights)
        return loss + float(penalties @ (point - centre) ** 2) / 2

    point, value = centre, objective(centre)
    for _ in range(50):
        chances = expit(offsets + inputs @ point)
        gradient = (weights * (chances - truth)) @ inputs + penalties * (point - centre)
        hessian = (inputs.T * (weights * chances * (1 - chances))) @ inputs + np.diag(penalties)
        free, step = (point > lowest) | (gradient < 0), np.zeros(len(point))
        step[free] = np.linalg.solve(hessian[free][:, free], gradient[free])
        if gradient @ step < 1e-3:
            break
        for size in 0.5 ** np.arange(20):
            trial = np.maximum(point - size * step, lowest)
            if (found := objective(trial)) < value:
                break
        else:
            break
        point, value = trial, found
    return point


@dataclass(frozen=True)
class Inputs:
    """What the logistic regressions read of some rows."""

    scores: list[np.ndarray]  # the first five inputs, each of the shape (rows, tags)
    prior: np.ndarray  # the log-odds of the base rates
    familiarity: np.ndarray  # of each row; at 0 it gets the base rates

    @classmethod
    def of(
        cls, views: list[np.ndarray], means: np.ndarray, prior: np.ndarray, familiarity: np.ndarray
    ) -> Self:
        """`means` undo the centring of the linear scores, so that tags can be compared."""
        raw = views[0] + means.astype(views[0].dtype)
        rivals = np.zeros_like(raw)
        if len(means) > 1:
            second, first = np.hsplit(np.partition(raw, -2, axis=1)[:, -2:], 2)
            rivals = np.where(raw == first, second, first)
        knots = (_KNOT - means).astype(raw.dtype)
        below = np.minimum(views[0], knots) - np.minimum(knots, 0)
        return cls([below, views[0] - below, *views[1:], rivals], prior, familiarity)

    @classmethod
    def join(cls, parts: list[Self], prior: np.ndarray) -> Self:
        scores = list(map(np.concatenate, zip(*(part.scores for part in parts), strict=True)))
        return cls(scores, prior, np.concatenate([part.familiarity for part in parts]))

    def log_odds(self, coefficients: np.ndarray) -> np.ndarray:
        """`coefficients` have the shape (inputs, tags)."""
        total = self.scores[0] * coefficients[0] + (
            self.prior * coefficients[-2] + coefficients[-1]
        )
        for scores, factors in zip(self.scores[1:], coefficients[1:], strict=False):
            total += scores * factors
        total *= self.familiarity[:, None]
        return np.add(total, self.prior, out=total)


@dataclass(frozen=True)
class _Pairs:
    """Pairs of a validation row and a tag."""

    rows: np.ndarray
    inputs: np.ndarray
    truth: np.ndarray
    weights: np.ndarray
    offsets: np.ndarray

    @classmethod
    def sample(
        cls, inputs: Inputs, truth: np.ndarray, weights: np.ndarray, order: np.ndarray, tag: int
    ) -> Self:
        """The rows that have the tag or score highest, and a weighted sample of the rest."""
        has, stride = truth[:, tag], truth.size // _MAX_PAIRS + 1
        count = min(_HARD_ROWS + int(has.sum()), len(has))
        score = inputs.scores[0][:, tag] + inputs.scores[1][:, tag] + inputs.scores[2][:, tag] / 10
        factors = np.zeros(len(has))
        factors[order[tag % stride :: stride]] = stride
        factors[has | (score >= np.partition(score, -count)[-count])] = 1
        rows = np.flatnonzero(factors)
        prior = np.full(len(rows), inputs.prior[tag])
        columns = [*(scores[rows, tag] for scores in inputs.scores), prior, np.ones(len(rows))]
        values = np.column_stack(columns) * inputs.familiarity[rows, None]
        return cls(rows, values, has[rows], (weights * factors)[rows], prior)

    def fit(self, centre: np.ndarray, penalties: np.ndarray, mask: np.ndarray) -> np.ndarray:
        at = mask[self.rows]
        data = self.inputs[at], self.truth[at], self.weights[at]
        return fit_logistic(*data, centre, penalties, self.offsets[at], _N_VIEWS)


def fit_coefficients(
    inputs: Inputs, truth: np.ndarray, weights: np.ndarray, order: np.ndarray, halves: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The coefficients, and left-out probabilities. For those, each tag's own coefficients come
    from the other half of the rows. `order` is a shuffle of the rows."""
    if not len(truth):
        return _DEFAULTS[:, None].repeat(truth.shape[1], axis=1), np.zeros(truth.shape)
    by_tag = [_Pairs.sample(inputs, truth, weights, order, tag) for tag in range(truth.shape[1])]
    together = _Pairs(*map(np.concatenate, zip(*(vars(p).values() for p in by_tag), strict=True)))
    every_row = np.ones(len(truth), bool)
    shared = together.fit(_DEFAULTS, _SHARED_PENALTIES, every_row)

    def fit(mask: np.ndarray) -> np.ndarray:
        return np.column_stack([pairs.fit(shared, _TAG_PENALTIES, mask) for pairs in by_tag])

    probabilities = np.empty(truth.shape, np.float32)
    for half in (halves, ~halves):
        part = Inputs([s[half] for s in inputs.scores], inputs.prior, inputs.familiarity[half])
        probabilities[half] = expit(part.log_odds(fit(~half)))
    return fit(every_row), probabilities


def tune_thresholds(
    probabilities: np.ndarray, truth: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """The thresholds that maximise the sum of micro and macro F1, if probabilities are calibrated.

    Predicting a tag raises an F1 score if its probability is over half of that score, by an
    amount that is inverse to the score's count of true and predicted tags. So each threshold is a
    weighted mean of half the micro F1 and half the tag's own F1. Iteration finds the fixed point.
    """
    n_tags, actual = truth.shape[1], np.einsum("i,ij->j", weights, truth)
    rows, tags = np.nonzero(probabilities > 0.01)
    chances, has, weights = probabilities[rows, tags], truth[rows, tags], weights[rows]
    thresholds = np.full(n_tags, 0.5)
    for _ in range(10):
        chosen = weights * (chances >= thresholds[tags])
        hits = 2 * np.bincount(tags, chosen * has, n_tags)
        counts = actual + np.bincount(tags, chosen, n_tags) + _PRIOR_COUNT
        total = counts.sum() - (n_tags - 1) * _PRIOR_COUNT
        micro = (hits.sum() + _PRIOR_COUNT) / total
        own, share = (hits + _PRIOR_COUNT * micro) / counts, total / (total + n_tags * counts)
        thresholds = np.maximum((share * own + (1 - share) * micro) / 2, 0.01)
    return thresholds
