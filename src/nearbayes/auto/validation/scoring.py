"""Judge left-out evidence against the true labels."""

from dataclasses import dataclass

import numpy as np

from nearbayes.auto.validation.weights import fit_weights
from nearbayes.calibration.scores import log_softmax

TUNING_ROWS = 1500  # enough to choose one temperature and one alpha
_MIN_ROWS = 20  # fewer cannot compare two settings
_MIN_SCALE = 0.02  # so that a view with no signal can still explain itself


@dataclass(frozen=True, eq=False)
class Targets:
    """What is known of some rows that are scored as if unseen."""

    labels: np.ndarray
    weights: np.ndarray
    units: np.ndarray
    unit_hashes: np.ndarray
    log_prior: np.ndarray
    # The share of all rows whose class vanishes when they are left out. They stand for the new
    # rows of classes not yet seen, and so count as errors.
    unscored_share: float = 0.0

    def __len__(self) -> int:
        return len(self.labels)

    def folds(self, count: int) -> np.ndarray:
        return self.unit_hashes % np.uint64(count)

    def accuracy_and_loss(self, evidence: np.ndarray) -> tuple[float, float]:
        scores = log_softmax(evidence + self.log_prior.astype(evidence.dtype))
        shares, own = self.weights / self.weights.sum(), scores[np.arange(len(self)), self.labels]
        return float(shares @ (scores.argmax(axis=1) == self.labels)), float(-shares @ own)

    def best_weight(self, evidence: np.ndarray) -> float:
        """The multiplier of the evidence that has the least log loss, shrunk toward 1."""
        fit = fit_weights(evidence[None], self.labels, self.weights, self.log_prior, bias=False)
        return float(fit.weights[0])

    def best_scale(self, evidence: np.ndarray, default: float) -> float:
        """The factor that turns a view's scores into log-odds, shrunk toward `default`."""
        return (
            default * max(self.best_weight(default * evidence), _MIN_SCALE)
            if len(self)
            else default
        )

    def tempered_loss(self, evidence: np.ndarray) -> float:
        """The log loss at the best temperature, which the pool would find too."""
        if len(self) < _MIN_ROWS:
            return 0.0
        return self.accuracy_and_loss(self.best_scale(evidence, 1.0) * evidence)[1]


def centred(scores: np.ndarray) -> np.ndarray:
    """Scores minus each row's highest, so that float32 keeps their differences."""
    out = np.empty(scores.shape, np.float32)
    return np.subtract(scores, scores.max(axis=-1, keepdims=True), out=out)
