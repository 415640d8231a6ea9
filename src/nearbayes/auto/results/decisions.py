"""Predictions together with their probabilities."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Decisions:
    """The result of `AutoClassifier.decide`.

    Attributes
    ----------
    predictions : ndarray of shape (n_rows,)
        The predicted labels, filled in even where they are withheld.
    confidence : ndarray of shape (n_rows,)
        The probability of each predicted label.
    probabilities : ndarray of shape (n_rows, n_classes)
        The probabilities of all classes, in the order of `classes_`.
    withheld : ndarray of bool, of shape (n_rows,)
        Whether the confidence is below `min_confidence`.
    """

    predictions: np.ndarray
    confidence: np.ndarray
    probabilities: np.ndarray
    withheld: np.ndarray
