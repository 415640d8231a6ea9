"""A straight line in log-odds for each class."""

import numpy as np

from nearbayes.calibration.maps import CurveMap
from nearbayes.runtime.forks import cached_property
from nearbayes.storage.stored import require

_TOLERANCES = {"ftol": 0, "gtol": 1e-7}


class Platt(CurveMap, tag="platt_map"):
    """Platt scaling: P(class) = sigmoid(slope x log-odds + intercept).

    Attributes
    ----------
    curves : list of tuple
        The slope and intercept of each class. Two classes have one pair.
    """

    method = "platt"

    @staticmethod
    def fit_curve(odds: np.ndarray, targets: np.ndarray, weights: np.ndarray) -> tuple[float, ...]:
        """Logistic regression whose slope is not negative.

        Uninformative left-out scores correlate negatively with their labels, and a negative slope
        would learn that artefact.
        """
        from scipy.optimize import minimize

        shares = weights / weights.sum()
        rate, mean = shares @ targets, shares @ odds
        deviation, flat = np.sqrt(shares @ (odds - mean) ** 2), float(np.log(rate / (1 - rate)))
        if deviation <= 1e-12 * abs(mean) or shares @ ((odds - mean) * (targets - rate)) <= 0:
            return 0.0, flat
        inputs = np.stack([(odds - mean) / deviation, np.ones_like(odds)])
        shares = shares / (rate * (1 - rate))  # so that the Hessian starts as the identity

        def loss_and_gradient(line: np.ndarray) -> tuple[float, np.ndarray]:
            logits = line @ inputs
            softplus = np.maximum(logits, 0) + np.log1p(np.exp(-np.abs(logits)))
            errors = np.exp(logits - softplus) - targets
            return shares @ (softplus - targets * logits), inputs @ (shares * errors)

        slope, intercept = minimize(
            loss_and_gradient, [0, flat], jac=True, method="L-BFGS-B", options=_TOLERANCES
        ).x
        return float(slope / deviation), float(intercept - slope * mean / deviation)

    def calibrated_odds(self, odds: np.ndarray) -> np.ndarray:
        slopes, intercepts = self._lines
        return odds * slopes + intercepts

    @cached_property
    def _lines(self) -> np.ndarray:
        return np.array(self.curves, float).T

    def _loaded(self) -> None:
        super()._loaded()
        require(len(self._lines) == 2 and np.isfinite(self._lines).all(), "the calibration")
