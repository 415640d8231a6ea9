"""The thresholds on a score above which the share of errors is surely under a target.

Trying every threshold and keeping the best would pass by luck too often. So thresholds are tested
in a fixed order, from high to low, and the first failure ends a run. A few runs start at points
that the labels do not choose, and share the 5% risk (Wiens' fallback procedure).
"""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

RISK = 0.05
_EARLY_RISK = 0.005  # of each run that starts early, in case the model is overconfident
_EARLY_STARTS = 64, 16, 4  # how many times fewer rows those runs start with


@dataclass(frozen=True)
class Cuts:
    """The rows that reach each distinct score, highest first."""

    scores: np.ndarray
    coverage: np.ndarray
    error: np.ndarray
    expected_error: np.ndarray  # by the model's own probabilities
    size: np.ndarray  # in independent rows

    @classmethod
    def of(
        cls,
        scores: np.ndarray,
        hits: np.ndarray,
        weights: np.ndarray,
        units: np.ndarray,
        expected_errors: np.ndarray,
    ) -> Self:
        """`expected_errors` only choose where the runs start, so they need not be right."""
        order = np.argsort(-scores, kind="stable")
        scores, weights = scores[order].astype(np.float64), weights[order]
        ends = np.flatnonzero(np.diff(scores, append=-1.0) < 0)
        total, wrong, expected, squares = (
            np.cumsum(weights * values)[ends]
            for values in (1.0, ~hits[order], expected_errors[order], weights)
        )
        # The next error may be a row of the usual weight, even if the rows so far are light.
        row_weight = np.maximum(squares / total, squares[-1:] / total[-1:])
        size = total / row_weight / design_effects(weights, units[order])[ends]
        return cls(scores[ends], total / total[-1:], wrong / total, expected / total, size)

    def p_values(self, target: float, cuts: slice) -> np.ndarray:
        """The binomial chance of so few errors if their true share were the target."""
        from scipy.special import betainc

        size, error = self.size[cuts], self.error[cuts]
        return betainc(np.maximum(size * (1 - error), 1e-9), size * error + 1, 1 - target)

    def starts(self, target: float) -> dict[int, float]:
        """Where each run starts, with its share of the risk.

        The main run starts where the model's own probabilities promise the clearest pass.
        """
        if not target:  # no number of rows rules out every error
            return {}
        enough = np.flatnonzero(self.size >= rows_needed(target, RISK) - 1e-6)
        if not len(enough):
            return {}
        promise = (target - self.expected_error[enough]) * np.sqrt(self.size[enough])
        main, sizes = int(enough[promise.argmax()]), np.maximum.accumulate(self.size)
        early = [self.size[main] / times for times in _EARLY_STARTS]
        least = rows_needed(target, _EARLY_RISK)
        starts = {int(sizes.searchsorted(size)): _EARLY_RISK for size in early if size >= least}
        starts.pop(main, None)
        return starts | {main: RISK - sum(starts.values())}

    def vouch_for(self, target: float) -> bool:
        starts = self.starts(target).items()
        return any(self.p_values(target, slice(at, at + 1))[0] <= risk for at, risk in starts)

    def passing(self, target: float) -> np.ndarray:
        """The ascending indices of the cuts that pass. The risk is that any of them should not."""
        starts, passed, risk = self.starts(target), np.zeros(len(self.size), bool), 0.0
        for start, stop in zip(starts, [*list(starts)[1:], None], strict=False):
            risk += starts[start]
            run = slice(start, stop)
            passed[run] = np.logical_and.accumulate(self.p_values(target, run) <= risk)
            risk *= passed[run][-1]  # a run that never failed hands its risk to the next
        return np.flatnonzero(passed)

    def surest(self) -> int:
        """The cut whose error has the lowest Clopper-Pearson upper bound. It is not vouched for."""
        from scipy.special import betaincinv

        right = self.size * (1 - self.error)
        gaining = np.flatnonzero(np.diff(right, prepend=0) > 0)
        bounds = betaincinv((self.size * self.error)[gaining] + 1, right[gaining], 1 - RISK)
        return int(gaining[bounds.argmin()])


def rows_needed(target: float, risk: float) -> int:
    """How many rows without one error show that the error is under the target.

    >>> rows_needed(0.02, 0.05)
    149
    """
    return math.ceil(math.log(risk) / math.log1p(-target))


def design_effects(weights: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """For the rows up to each one, how many count as one if a group is right or wrong as a whole.

    That is the sum of the groups' squared weights over the sum of the rows' squared weights.
    """
    order = np.argsort(groups, kind="stable")
    totals, before = np.cumsum(weights[order]) - weights[order], np.empty(len(order))
    before[order] = totals - totals[groups[order].searchsorted(groups[order])]
    return 1 + 2 * np.cumsum(weights * before) / np.cumsum(weights**2)
