"""Judge a view on rows that it has not seen, and bring its scores to the scale of log-odds."""

import numpy as np

from nearbayes.auto.folds import Folds, Round
from nearbayes.auto.pooling.weights import fit_weights
from nearbayes.auto.view import Task
from nearbayes.calibration.scores import log_softmax

TUNING_ROWS = 1500  # plenty for one temperature and one alpha
_FEWEST_JUDGES = 20
_FAINTEST = 0.02  # a view with nothing to say still explains itself


def rounds(task: Task, folds: Folds) -> list[Round]:
    """The rounds that score any row. Few rows need many rounds, and can afford them."""
    rows = len(task.labels)
    count = 6 if rows < 5000 else 4 if rows < 100_000 else 2
    return [turn for turn in folds.rounds(count) if len(turn.places)]


def centred(scores: np.ndarray) -> np.ndarray:
    """Scores less each row's best, which float32 holds without losing their differences."""
    return (scores - scores.max(axis=-1, keepdims=True)).astype(np.float32)


def fit_scale(task: Task, rows: np.ndarray, evidence: np.ndarray, usual: float) -> float:
    """The best multiplier of the left-out `evidence` of `rows`, shrunk toward `usual`."""
    if not len(rows):
        return usual
    judged = task.labels[rows], task.weights[rows], np.log(task.prior)
    fit = fit_weights(usual * evidence[None], *judged, bias=False)
    return usual * max(float(fit.weights[0]), _FAINTEST)


def error_and_loss(task: Task, rows: np.ndarray, evidence: np.ndarray) -> tuple[float, float]:
    scores = log_softmax(evidence + np.log(task.prior))
    labels, weights = task.labels[rows], task.weights[rows] / task.weights[rows].sum()
    wrong, own = scores.argmax(axis=1) != labels, scores[np.arange(len(rows)), labels]
    return float(weights @ wrong), float(-weights @ own)


def tempered_loss(task: Task, places: np.ndarray, evidence: np.ndarray) -> float:
    """The log loss of some of the sample at its best temperature, since the pool will find that."""
    rows = task.sample[places]
    if len(rows) < _FEWEST_JUDGES:
        return 0.0
    return error_and_loss(task, rows, fit_scale(task, rows, evidence, 1.0) * evidence)[1]
