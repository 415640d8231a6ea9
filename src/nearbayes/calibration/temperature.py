"""One number that softens or sharpens all scores."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from nearbayes.calibration.maps import CalibrationMap
from nearbayes.calibration.scores import find_linear_limit, gaps, log_softmax, tamed
from nearbayes.storage.stored import require

_PULL = 0.25  # toward a temperature of 1: without it, rows that are all right would drive it to 0


@dataclass(frozen=True, eq=False)
class Temperature(CalibrationMap, tag="temperature_map"):
    """P = softmax(scores / temperature). The best class stays the best."""

    method = "temperature"
    temperature: float

    @classmethod
    def fit(cls, scores: np.ndarray, labels: np.ndarray, weights: np.ndarray) -> Self:
        from scipy.optimize import brentq

        linear_limit = find_linear_limit(scores, weights)
        behind = np.ascontiguousarray(tamed(gaps(scores), linear_limit).T)
        own = behind[labels, np.arange(len(labels))]

        def slope(log_temperature: float) -> float:
            """Of the log loss, with the pull."""
            sharpness = np.exp(-log_temperature)
            shares = np.exp(sharpness * behind)
            expected = np.einsum("cr,cr->r", shares, behind) / shares.sum(axis=0)
            return sharpness * weights @ (own - expected) + _PULL * np.tanh(log_temperature)

        near, step = 0.0, 1.0 if slope(0) < 0 else -1.0
        while slope(near + step) * step < 0 and abs(near) < 600:
            near += step
        return cls(linear_limit, float(np.exp(brentq(slope, near, near + step, xtol=1e-7))))

    def log_probabilities(self, scores: np.ndarray) -> np.ndarray:
        return log_softmax(tamed(gaps(scores), self.linear_limit) / self.temperature)

    def _loaded(self) -> None:
        super()._loaded()
        require(0 < self.temperature < np.inf, "the temperature")
