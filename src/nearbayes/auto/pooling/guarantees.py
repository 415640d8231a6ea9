"""The lowest confidence at which the error among answered rows is surely under a target."""

import math
from dataclasses import replace

import numpy as np

from nearbayes.auto.pooling.decisions import threshold_between
from nearbayes.auto.pooling.fixed_sequence import RISK, Cuts, rows_needed
from nearbayes.auto.results.summary import Guarantee
from nearbayes.auto.validation.scoring import Targets
from nearbayes.errors import InputError


def pick_guarantee(
    target: float,
    confidence: np.ndarray,
    hits: np.ndarray,
    targets: Targets,
    strict: bool = True,
) -> Guarantee:
    """Without `strict`, a model that cannot keep the guarantee answers no row."""
    cuts = _cuts(confidence, hits, targets)
    if not len(passed := cuts.passing(target)):
        if strict:
            raise InputError(_shortfall(target, cuts, targets))
        return Guarantee(float(target), math.inf, 0.0, None)
    best = passed[-1]
    lowest = threshold_between(cuts.scores, best) if cuts.coverage[best] < 1 else 0.0
    return Guarantee(float(target), lowest, float(cuts.coverage[best]), float(cuts.error[best]))


def _cuts(confidence: np.ndarray, hits: np.ndarray, targets: Targets) -> Cuts:
    cuts = Cuts.of(confidence, hits, targets.weights, targets.units, expected_errors=1 - confidence)
    return replace(cuts, error=1 - (1 - cuts.error) * (1 - targets.unscored_share))


def _shortfall(target: float, cuts: Cuts, targets: Targets) -> str:
    count, least = len(np.unique(targets.units)), rows_needed(target, RISK)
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
