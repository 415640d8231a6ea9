"""Predictions together with their probabilities."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Decisions:
    """The result of `AutoClassifier.decide`.

    Attributes
    ----------
    predictions : ndarray of shape (n_rows,)
        The labels that `predict` gives, so None where they are withheld.
    confidence : ndarray of shape (n_rows,)
        The probability of each predicted label, withheld or not.
    probabilities : ndarray of shape (n_rows, n_classes)
        The probabilities of all classes, in the order of `classes_`.
    withheld : ndarray of bool, of shape (n_rows,)
        Whether the confidence is below `min_confidence`, or below what `max_error` requires.
    """

    predictions: np.ndarray
    confidence: np.ndarray
    probabilities: np.ndarray
    withheld: np.ndarray
