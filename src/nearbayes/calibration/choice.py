"""Fitting a map by name, or the one that does best on held-out rows."""

import numpy as np

from nearbayes.calibration.isotonic import Isotonic
from nearbayes.calibration.maps import CalibrationMap
from nearbayes.calibration.platt import Platt
from nearbayes.calibration.temperature import Temperature
from nearbayes.errors import InputError

_MAPS: tuple[type[CalibrationMap], ...] = (Temperature, Platt, Isotonic)  # simplest first
_BY_NAME = {kind.method: kind for kind in _MAPS} | {"sigmoid": Platt}
_FOLDS = 3
_MIN_ROWS = 60
_MAX_SCORES = 300_000


def check_method(method: str) -> None:
    if not isinstance(method, str) or (method != "auto" and method not in _BY_NAME):
        raise InputError(f"method is {method!r}. Use auto, temperature, platt or isotonic.")


def fit_calibration(
    method: str, scores: np.ndarray, labels: np.ndarray, weights: np.ndarray | None = None
) -> CalibrationMap:
    """Fit a map from log-scores to probabilities.

    Parameters
    ----------
    method : {"auto", "temperature", "platt", "sigmoid", "isotonic"}
        "auto" takes the simplest map that held-out rows support. "sigmoid" means "platt". Only
        "temperature" never changes a prediction.
    scores : ndarray of shape (n_rows, n_classes)
        Log-scores of rows that the classifier did not learn from.
    labels : ndarray of shape (n_rows,)
        Each row's class, as a column of `scores`.
    weights : ndarray of shape (n_rows,), optional
        The weight of each row.

    Returns
    -------
    CalibrationMap
        The fitted map.
    """
    check_method(method)
    weights = np.ones(len(labels)) if weights is None else weights.astype(float)
    if not (used := weights > 0).any() or scores.shape[1] < 2:
        return Temperature(linear_limit=1e300, temperature=1.0)
    rows = scores[used], labels[used], weights[used]
    return (_choose(*rows) if method == "auto" else _BY_NAME[method]).fit(*rows)


def _choose(scores: np.ndarray, labels: np.ndarray, weights: np.ndarray) -> type[CalibrationMap]:
    """A more flexible map must beat a simpler one by a standard error of the held-out log loss."""
    if len(labels) < _MIN_ROWS:
        return Temperature
    # Folds are stratified by class and score, so the order of the rows does not matter.
    margin = scores[np.arange(len(labels)), labels].clip(-1e300) - scores.max(axis=1).clip(-1e300)
    rows = np.lexsort((scores.min(axis=1), margin, labels))
    rows = rows[:: max(min(scores.size // _MAX_SCORES, len(rows) // 3000), 1)]
    scores, labels, weights = scores[rows], labels[rows], weights[rows]
    folds = np.arange(len(rows)) % _FOLDS
    losses = np.empty((len(_MAPS), len(rows)))
    for kind, row_losses in zip(_MAPS, losses, strict=True):
        for held in (folds == fold for fold in range(_FOLDS)):
            fitted = kind.fit(scores[~held], labels[~held], weights[~held])
            row_losses[held] = weights[held] * fitted.losses(scores[held], labels[held])
    best = 0
    for candidate in range(1, len(_MAPS)):
        gains = losses[best] - losses[candidate]
        if (
            gains.mean() > gains.std() / np.sqrt(len(gains))
            or gains.mean() > losses[candidate].mean()
        ):
            best = candidate
    return _MAPS[best]
