"""A straight line in log-odds for each class."""

from functools import cached_property

import numpy as np

from nearbayes.calibration.maps import CurveMap
from nearbayes.storage.stored import require


class Platt(CurveMap, tag="platt_map"):
    """P(class) = sigmoid(slope x log-odds + intercept). A curve is (slope, intercept)."""

    method = "platt"

    @staticmethod
    def fit_curve(odds: np.ndarray, targets: np.ndarray, weights: np.ndarray) -> tuple[float, ...]:
        """Newton's method, from the flat line. The slope is never negative: left-out scores that
        know nothing lean against their own labels, and a falling line would learn that."""
        shares = weights / weights.sum()
        rate, centre = shares @ targets, shares @ odds
        unit = np.sqrt(shares @ (odds - centre) ** 2)
        line = np.array([0.0, np.log(rate / (1 - rate))])
        if unit <= 1e-12 * abs(centre) or shares @ ((odds - centre) * (targets - rate)) <= 0:
            return 0.0, float(line[1])
        inputs = np.stack([(odds - centre) / unit, np.ones_like(odds)])

        def measure(line: np.ndarray) -> tuple[float, np.ndarray]:
            logits = line @ inputs
            softplus = np.maximum(logits, 0) + np.log1p(np.exp(-np.abs(logits)))
            return shares @ (softplus - targets * logits), np.exp(logits - softplus)

        loss, chances = measure(line)
        for _ in range(100):
            gradient = inputs @ (shares * (chances - targets))
            curvature = (inputs * (shares * chances * (1 - chances))) @ inputs.T
            step = np.linalg.solve(curvature + 1e-12 * np.eye(2), gradient)
            if step @ gradient < 1e-13:
                break
            while (trial := measure(line - step))[0] > loss:
                step /= 2
            line, (loss, chances) = line - step, trial
        return float(line[0] / unit), float(line[1] - line[0] * centre / unit)

    def calibrated_odds(self, odds: np.ndarray) -> np.ndarray:
        slopes, intercepts = self._lines
        return odds * slopes + intercepts

    @cached_property
    def _lines(self) -> np.ndarray:
        return np.array(self.curves, float).T

    def _loaded(self) -> None:
        super()._loaded()
        require(len(self._lines) == 2 and np.isfinite(self._lines).all(), "the calibration")
