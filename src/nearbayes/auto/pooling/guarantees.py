"""The lowest confidence at which the error among answered rows is surely under a target.

Trying every confidence and keeping the best would pass by luck too often. So confidences are
tested in a fixed order, from high to low, and the first failure ends a run. A few runs start at
points that the labels do not choose, and share the 5% risk (Wiens' fallback procedure).
"""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from nearbayes.auto.pooling.decisions import design_effects, threshold_between
from nearbayes.auto.results.summary import Guarantee
from nearbayes.auto.validation.scoring import Targets
from nearbayes.errors import InputError

_RISK = 0.05
_REFUTING_RISK = 0.001  # low, since every update is another chance of a false alarm
_EARLY_RISK = 0.005  # of each run that starts early, in case the model is overconfident
_EARLY_STARTS = 64, 16, 4  # how many times fewer rows those runs start with


@dataclass(frozen=True)
class _Cuts:
    """The answered rows at each distinct confidence, highest first."""

    confidence: np.ndarray
    coverage: np.ndarray
    error: np.ndarray
    expected_error: np.ndarray  # by the model's own confidence
    size: np.ndarray  # in independent rows

    @classmethod
    def of(cls, confidence: np.ndarray, hits: np.ndarray, targets: Targets) -> Self:
        order = np.argsort(-confidence, kind="stable")
        confidence, weights = confidence[order].astype(np.float64), targets.weights[order]
        ends = np.flatnonzero(np.diff(confidence, append=-1.0) < 0)
        total, wrong, expected, squares = (
            np.cumsum(weights * values)[ends]
            for values in (1.0, ~hits[order], 1 - confidence, weights)
        )
        # The next error may be a row of the usual weight, even if the answered rows are light.
        row_weight = np.maximum(squares / total, squares[-1:] / total[-1:])
        size = total / row_weight / design_effects(weights, targets.units[order])[ends]
        error = 1 - (1 - wrong / total) * (1 - targets.unscored_share)
        return cls(confidence[ends], total / total[-1:], error, expected / total, size)

    def p_values(self, target: float, cuts: slice) -> np.ndarray:
        """The binomial chance of so few errors if their true share were the target."""
        from scipy.special import betainc

        size, error = self.size[cuts], self.error[cuts]
        return betainc(np.maximum(size * (1 - error), 1e-9), size * error + 1, 1 - target)

    def starts(self, target: float) -> dict[int, float]:
        """Where each run starts, with its share of the risk.

        The main run starts where the model's own confidence promises the clearest pass.
        """
        enough = np.flatnonzero(self.size >= _rows_needed(target, _RISK) - 1e-6)
        if not len(enough):
            return {}
        promise = (target - self.expected_error[enough]) * np.sqrt(self.size[enough])
        main, sizes = int(enough[promise.argmax()]), np.maximum.accumulate(self.size)
        early = [self.size[main] / times for times in _EARLY_STARTS]
        least = _rows_needed(target, _EARLY_RISK)
        starts = {int(sizes.searchsorted(size)): _EARLY_RISK for size in early if size >= least}
        starts.pop(main, None)
        return starts | {main: _RISK - sum(starts.values())}

    def vouch_for(self, target: float) -> bool:
        starts = self.starts(target).items()
        return any(self.p_values(target, slice(at, at + 1))[0] <= risk for at, risk in starts)

    def lowest_passing(self, target: float) -> int | None:
        starts, lowest, risk = self.starts(target), None, 0.0
        for start, stop in zip(starts, [*list(starts)[1:], None], strict=False):
            risk += starts[start]
            passed = np.logical_and.accumulate(self.p_values(target, slice(start, stop)) <= risk)
            lowest = start + int(passed.sum()) - 1 if passed[0] else lowest
            risk *= passed[-1]  # a run that never failed hands its risk to the next
        return lowest


def pick_guarantee(
    target: float,
    confidence: np.ndarray,
    hits: np.ndarray,
    targets: Targets,
    refuses_few_rows: bool = True,
) -> Guarantee:
    """Without `refuses_few_rows`, a model that cannot keep the guarantee answers no row."""
    cuts = _Cuts.of(confidence, hits, targets)
    if (best := cuts.lowest_passing(target)) is None:
        if refuses_few_rows:
            raise InputError(_shortfall(target, cuts, targets))
        return Guarantee(float(target), math.inf, 0.0, None)
    lowest = threshold_between(cuts.confidence, best) if cuts.coverage[best] < 1 else 0.0
    return Guarantee(float(target), lowest, float(cuts.coverage[best]), float(cuts.error[best]))


def refutes(
    guarantee: Guarantee, confidence: np.ndarray, hits: np.ndarray, targets: Targets
) -> bool:
    """Whether the error among these rows, where they are answered, is surely over the limit."""
    from scipy.special import betainc

    cuts = _Cuts.of(confidence, hits, targets)
    last = np.count_nonzero(cuts.confidence >= guarantee.min_confidence) - 1
    size, error = cuts.size[last], cuts.error[last]
    if last < 0 or not error:
        return False
    return betainc(size * error, size * (1 - error) + 1, guarantee.max_error) < _REFUTING_RISK


def _rows_needed(target: float, risk: float) -> int:
    """How many rows without one error show that the error is under the target.

    >>> _rows_needed(0.02, 0.05)
    149
    """
    return math.ceil(math.log(risk) / math.log1p(-target))


def _shortfall(target: float, cuts: _Cuts, targets: Targets) -> str:
    count, least = len(np.unique(targets.units)), _rows_needed(target, _RISK)
    unit = "rows" if count == len(targets) else "groups or distinct rows"
    larger = (float(f"{error:.2g}") for error in np.geomspace(target, 0.5, 40) if target < 0.5)
    possible = next((error for error in larger if error > target and cuts.vouch_for(error)), None)
    advice = f" These rows vouch for {possible:g}." if possible else ""
    wanted = f"an error under {target:g} (--max-error, max_error=)"
    if count < least:
        return (
            f"More rows are needed to be sure of {wanted}: at least {least:,} {unit}, even if all "
            f"are predicted rightly. There are {count:,} to check it on.{advice}"
        )
    for times in np.geomspace(1.1, 30, 36):
        if replace(cuts, size=cuts.size * times).vouch_for(target):
            return (
                f"More rows are needed to be sure of {wanted}: about "
                f"{float(f'{count * times:.2g}'):,.0f} {unit} like the {count:,} that it was "
                f"checked on.{advice}"
            )
    return (
        f"No confidence gives {wanted} in validation. Allow more errors, or add columns that "
        f"say more about the label.{advice}"
    )
