"""What every calibration map offers, and the form that Platt's and the isotonic one share."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np

from nearbayes.calibration.scores import compress_tails, find_linear_limit, log_odds, log_softmax
from nearbayes.storage.stored import Stored, require

_MIN_ROWS_FOR_OWN_CURVE = 5  # the rows that a class needs for a curve of its own
_MAX_SHARED_CURVE_SCORES = 200_000
_SMALL_LINEAR_LIMIT = 5.0
_LARGE_ODDS = 100.0


@dataclass(frozen=True, eq=False)
class CalibrationMap(Stored, ABC):
    """A map from log-scores to probabilities. Adding a constant to a row changes nothing.

    Attributes
    ----------
    method : str
        "temperature", "platt" or "isotonic".
    linear_limit : float
        Log-odds beyond this size grow only logarithmically.
    """

    method: ClassVar[str]
    linear_limit: float

    @classmethod
    @abstractmethod
    def fit(cls, scores: np.ndarray, labels: np.ndarray, weights: np.ndarray) -> Self:
        """Fit the map.

        Parameters
        ----------
        scores : ndarray of shape (n_rows, n_classes)
            Log-scores of rows that the classifier did not learn from.
        labels : ndarray of shape (n_rows,)
            Each row's class, as a column of `scores`.
        weights : ndarray of shape (n_rows,)
            Positive weights.

        Returns
        -------
        CalibrationMap
            A new map.
        """

    @abstractmethod
    def log_probabilities(self, scores: np.ndarray) -> np.ndarray:
        """Map log-scores to log-probabilities.

        Parameters
        ----------
        scores : ndarray of shape (n_rows, n_classes)
            Log-scores.

        Returns
        -------
        ndarray of shape (n_rows, n_classes)
            The logarithms of `probabilities`.
        """

    def probabilities(self, scores: np.ndarray) -> np.ndarray:
        """Map log-scores to probabilities.

        Parameters
        ----------
        scores : ndarray of shape (n_rows, n_classes)
            Log-scores.

        Returns
        -------
        ndarray of shape (n_rows, n_classes)
            Each row sums to 1.
        """
        return np.exp(self.log_probabilities(scores))

    def losses(self, scores: np.ndarray, labels: np.ndarray) -> np.ndarray:
        """Compute each row's log loss after calibration.

        Parameters
        ----------
        scores : ndarray of shape (n_rows, n_classes)
            Log-scores.
        labels : ndarray of shape (n_rows,)
            Each row's class, as a column of `scores`.

        Returns
        -------
        ndarray of shape (n_rows,)
            The losses.
        """
        return -self.log_probabilities(scores)[np.arange(len(labels)), labels]

    def _loaded(self) -> None:
        require(self.linear_limit > 0, "the calibration")


@dataclass(frozen=True, eq=False)
class CurveMap(CalibrationMap):
    """A rising curve per class, from its log-odds to its probability; then rows are normalised.

    Two classes need one curve. Classes with few rows share a curve that is fitted on all classes.
    """

    curves: list[Any]

    @staticmethod
    @abstractmethod
    def fit_curve(odds: np.ndarray, targets: np.ndarray, weights: np.ndarray) -> Any: ...

    @abstractmethod
    def calibrated_odds(self, odds: np.ndarray) -> np.ndarray:
        """Each column of log-odds through its curve."""

    @classmethod
    def fit(cls, scores: np.ndarray, labels: np.ndarray, weights: np.ndarray) -> Self:
        """Scores that span orders of magnitude are also tried on a logarithmic scale."""
        plain = cls._fit_within(find_linear_limit(scores, weights), scores, labels, weights)
        if np.abs(log_odds(scores)).max() <= _LARGE_ODDS:
            return plain
        logarithmic = cls._fit_within(_SMALL_LINEAR_LIMIT, scores, labels, weights)
        before, after = (weights @ m.losses(scores, labels) for m in (plain, logarithmic))
        return logarithmic if after < 0.95 * before - 2 else plain

    @classmethod
    def _fit_within(
        cls, linear_limit: float, scores: np.ndarray, labels: np.ndarray, weights: np.ndarray
    ) -> Self:
        odds, n_classes = compress_tails(log_odds(scores), linear_limit), scores.shape[1]

        def curve(odds: np.ndarray, hits: np.ndarray, weights: np.ndarray) -> Any:
            # Platt's targets, by the rule of succession: no curve ever reaches 0 or 1.
            positives, negatives = weights @ hits, weights @ ~hits
            targets = np.where(hits, (positives + 1) / (positives + 2), 1 / (negatives + 2))
            return cls.fit_curve(odds, targets, weights)

        if n_classes == 2:
            return cls(linear_limit, [curve(odds[:, 1], labels == 1, weights)])
        rare, shared = np.bincount(labels, weights, n_classes) < _MIN_ROWS_FOR_OWN_CURVE, None
        if rare.any():
            rows = slice(None, None, odds.size // _MAX_SHARED_CURVE_SCORES + 1)
            hits = labels[rows, None] == np.arange(n_classes)
            shared = curve(odds[rows].ravel(), hits.ravel(), weights[rows].repeat(n_classes))
        columns = enumerate(np.ascontiguousarray(odds.T))
        return cls(
            linear_limit,
            [shared if rare[c] else curve(o, labels == c, weights) for c, o in columns],
        )

    def log_probabilities(self, scores: np.ndarray) -> np.ndarray:
        odds = compress_tails(log_odds(scores), self.linear_limit)
        if scores.shape[1] == 2:
            return -np.logaddexp(0, self.calibrated_odds(odds[:, 1:]) * [1, -1])
        return log_softmax(-np.logaddexp(0, -self.calibrated_odds(odds)))
