"""The standard error of a mean over rows that come in units, and the test that rests on it."""

from statistics import NormalDist
from typing import NamedTuple

import numpy as np

_RISK = 0.025


class Figure(NamedTuple):
    """An accuracy or an F1 score, with its 95% interval."""

    value: float
    interval: tuple[float, float]

    def is_below(self, other: "Figure", z: float) -> bool:
        """By `z` standard errors of the difference between two independent samples (Newcombe)."""
        margin = np.hypot(self.interval[1] - self.value, other.value - other.interval[0])
        return bool(other.value - self.value > z * margin / NormalDist().inv_cdf(1 - _RISK))


def standard_error(values: np.ndarray, weights: np.ndarray, units: np.ndarray) -> float:
    """The cluster-robust standard error of the weighted mean. `units` are numbered from 0."""
    deviations = np.bincount(units, weights * (values - np.average(values, weights=weights)))
    return float(np.linalg.norm(deviations) / weights.sum())


def is_clear_gain(
    gains: np.ndarray,
    weights: np.ndarray | None = None,
    units: np.ndarray | None = None,
    comparisons: int = 1,
) -> bool:
    """A one-sided paired z-test that the mean gain is positive, at a risk of 2.5%.

    Bonferroni's rule divides that risk among so many `comparisons`.
    """
    weights = np.ones(len(gains)) if weights is None else weights
    units = np.arange(len(gains)) if units is None else units
    z = NormalDist().inv_cdf(1 - _RISK / comparisons)
    return bool(np.average(gains, weights=weights) > z * standard_error(gains, weights, units))
