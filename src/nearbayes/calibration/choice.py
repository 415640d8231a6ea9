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
_FEWEST_ROWS = 60
_MOST_SCORES = 300_000


def check_method(method: str) -> None:
    if not isinstance(method, str) or (method != "auto" and method not in _BY_NAME):
        raise InputError(f"method is {method!r}. Use auto, temperature, platt or isotonic.")


def fit_calibration(
    method: str, scores: np.ndarray, labels: np.ndarray, weights: np.ndarray | None = None
) -> CalibrationMap:
    """`scores` are left-out log-scores of (rows, classes), and `labels` the right columns."""
    check_method(method)
    weights = np.ones(len(labels)) if weights is None else weights.astype(float)
    if not (used := weights > 0).any() or scores.shape[1] < 2:
        return Temperature(linear_limit=1e300, temperature=1.0)
    rows = scores[used], labels[used], weights[used]
    return (_choose(*rows) if method == "auto" else _BY_NAME[method]).fit(*rows)


def _choose(scores: np.ndarray, labels: np.ndarray, weights: np.ndarray) -> type[CalibrationMap]:
    """A freer map must beat a simpler one by a standard error of the held-out log loss."""
    if len(labels) < _FEWEST_ROWS:
        return Temperature
    # Dealing rows out by class and score balances the folds, whatever order the rows came in.
    lead = scores[np.arange(len(labels)), labels].clip(-1e300) - scores.max(axis=1).clip(-1e300)
    rows = np.lexsort((scores.min(axis=1), lead, labels))
    rows = rows[:: max(min(scores.size // _MOST_SCORES, len(rows) // 3000), 1)]
    scores, labels, weights = scores[rows], labels[rows], weights[rows]
    folds = np.arange(len(rows)) % _FOLDS
    losses = np.empty((len(_MAPS), len(rows)))
    for kind, lost in zip(_MAPS, losses, strict=True):
        for held in (folds == fold for fold in range(_FOLDS)):
            fitted = kind.fit(scores[~held], labels[~held], weights[~held])
            lost[held] = weights[held] * fitted.losses(scores[held], labels[held])
    best = 0
    for rival in range(1, len(_MAPS)):
        gains = losses[best] - losses[rival]
        if gains.mean() > gains.std() / np.sqrt(len(gains)) or gains.mean() > losses[rival].mean():
            best = rival
    return _MAPS[best]
