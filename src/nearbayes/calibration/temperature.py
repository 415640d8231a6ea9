"""One number that softens or sharpens all scores."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from nearbayes.calibration.maps import CalibrationMap
from nearbayes.calibration.scores import below_best, compress_tails, find_linear_limit, log_softmax
from nearbayes.storage.stored import require

_PENALTY = 0.25  # on log temperature; without it, all-correct rows would drive it to 0


@dataclass(frozen=True, eq=False)
class Temperature(CalibrationMap, tag="temperature_map"):
    """Temperature scaling: P = softmax(scores / temperature). The best class stays the best.

    Attributes
    ----------
    temperature : float
        Above 1 it softens the scores, and below 1 it sharpens them.
    """

    method = "temperature"
    temperature: float

    @classmethod
    def fit(cls, scores: np.ndarray, labels: np.ndarray, weights: np.ndarray) -> Self:
        from scipy.optimize import brentq

        linear_limit = find_linear_limit(scores, weights)
        shifted = np.ascontiguousarray(compress_tails(below_best(scores), linear_limit).T)
        own = shifted[labels, np.arange(len(labels))]

        def slope(log_temperature: float) -> float:
            """The derivative of the penalised log loss."""
            inverse = np.exp(-log_temperature)
            shares = np.exp(inverse * shifted)
            expected = np.einsum("cr,cr->r", shares, shifted) / shares.sum(axis=0)
            return inverse * weights @ (own - expected) + _PENALTY * np.tanh(log_temperature)

        near, step = 0.0, 1.0 if slope(0) < 0 else -1.0
        while slope(near + step) * step < 0 and abs(near) < 600:
            near += step
        return cls(linear_limit, float(np.exp(brentq(slope, near, near + step, xtol=1e-7))))

    def log_probabilities(self, scores: np.ndarray) -> np.ndarray:
        return log_softmax(compress_tails(below_best(scores), self.linear_limit) / self.temperature)

    def _loaded(self) -> None:
        super()._loaded()
        require(0 < self.temperature < np.inf, "the temperature")
