"""A calibration curve after the pool, whose weights already act as a temperature."""

import numpy as np

from nearbayes.auto.metrics.significance import is_clear_gain
from nearbayes.auto.validation.scoring import Targets
from nearbayes.calibration import CalibrationMap, fit_calibration
from nearbayes.calibration.scores import log_softmax

_FOLDS = 4
_MIN_ROWS = 1000  # for "auto" to try a curve


def fit_curve(
    method: str, scores: np.ndarray, targets: Targets
) -> tuple[str, CalibrationMap | None, np.ndarray]:
    """The method in force, its curve if it has one, and the cross-validated scores after it.

    With two classes the pool's bias makes it Platt scaling as well, so "auto" tries only the
    isotonic curve. With more, a curve for each class has too few rows to beat the pool.
    """
    scores, labels, weights = scores.astype(np.float64, copy=False), targets.labels, targets.weights
    if method == "none":
        return method, None, scores
    worth_trying = scores.shape[1] == 2 and len(labels) >= _MIN_ROWS
    if method == "temperature" or not len(labels) or (method == "auto" and not worth_trying):
        return "temperature", None, scores
    chosen = "isotonic" if method == "auto" else method
    folds, calibrated = targets.folds(_FOLDS), np.empty_like(scores)
    for held_out in (folds == fold for fold in np.unique(folds)):
        curve = fit_calibration(chosen, scores[~held_out], labels[~held_out], weights[~held_out])
        calibrated[held_out] = curve.log_probabilities(scores[held_out])
    if method == "auto":
        gains = (calibrated - log_softmax(scores))[np.arange(len(labels)), labels]
        if not is_clear_gain(gains, weights, targets.units):
            return "temperature", None, scores
    return chosen, fit_calibration(chosen, scores, labels, weights), calibrated
