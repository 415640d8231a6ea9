"""Score predicted tags, batch by batch."""

from typing import Any

import numpy as np

from nearbayes.auto.metrics.evaluator import wilson_interval
from nearbayes.errors import InputError
from nearbayes.tagging.results import TagEvaluation, TagScore

_EPSILON = 1e-7


class TagEvaluator:
    """Counts hits for a model's tags and for any that follow them, which it never predicts."""

    def __init__(self, thresholds: np.ndarray, base_rates: np.ndarray) -> None:
        self._thresholds, self._rates = thresholds, base_rates
        self._by_tag = np.zeros((4, len(thresholds)))  # rows; weights of hits, true and predicted
        self._by_row: list[np.ndarray] = []  # weight, twice the hits, true plus predicted tags
        self._loss = 0.0

    def add(self, truth: Any, probabilities: np.ndarray, weights: np.ndarray | None = None) -> None:
        """`truth` is a CSR matrix, which may have more tags than the last one had."""
        weights, n_known = (
            np.ones(len(probabilities)) if weights is None else weights,
            len(self._rates),
        )
        has, chosen = truth[:, :n_known].astype(bool).toarray(), probabilities >= self._thresholds
        hits, width = has & chosen, truth.shape[1]
        self._by_tag = np.pad(self._by_tag, ((0, 0), (0, width - self._by_tag.shape[1])))
        self._by_tag[0] += np.bincount(truth.indices, minlength=width)
        self._by_tag[1, :n_known] += np.einsum("i,ij->j", weights, hits)
        self._by_tag[2] += weights @ truth
        self._by_tag[3, :n_known] += np.einsum("i,ij->j", weights, chosen)
        counts = np.diff(truth.indptr) + chosen.sum(axis=1)
        self._by_row.append(np.array([weights, 2 * hits.sum(axis=1), counts]))
        right = np.maximum(np.where(has, probabilities, 1 - probabilities), _EPSILON)
        self._loss -= float(weights @ np.log(right).mean(axis=1))

    def evaluation(self, tags: np.ndarray, units: np.ndarray | None = None) -> TagEvaluation:
        """Rows of one unit are not independent, which widens the interval."""
        if not self._by_row:
            raise InputError("There are no rows to evaluate. Give at least one.")
        weights, twice_hits, counts = np.hstack(self._by_row)
        rows, hits, actual, predicted = self._by_tag
        f1 = _ratio(2 * hits, actual + predicted)
        micro = float(_ratio(2 * hits.sum(), weights @ counts))
        # The variance of a ratio of sums, by the delta method, as a binomial's number of trials.
        residuals = weights * (twice_hits - micro * counts)
        residuals = residuals if units is None else np.bincount(units, residuals)
        variance = float(_ratio(residuals @ residuals, (weights @ counts) ** 2))
        size = micro * (1 - micro) / variance if variance > 1e-18 else len(residuals)
        shares = actual[: len(self._rates)] / weights.sum()
        base_loss = -shares * np.log(self._rates) - (1 - shares) * np.log1p(-self._rates)
        thresholds = [*self._thresholds.tolist(), *[None] * (len(tags) - len(self._rates))]
        columns = tags, rows.astype(int), _ratio(hits, predicted), _ratio(hits, actual), f1
        return TagEvaluation(
            rows=len(weights),
            micro_f1=micro,
            interval=wilson_interval(micro, size),
            macro_f1=float(f1.mean()),
            precision=float(_ratio(hits.sum(), predicted.sum())),
            recall=float(_ratio(hits.sum(), actual.sum())),
            exact_match=float(np.average(twice_hits == counts, weights=weights)),
            log_loss=self._loss / float(weights.sum()),
            base_log_loss=float(base_loss.mean()),
            tags=list(map(TagScore, *(column.tolist() for column in columns), thresholds)),
        )


def _ratio(part: Any, whole: Any) -> Any:
    return part / np.where(whole > 0, whole, 1)
