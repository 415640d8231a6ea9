"""From the views' left-out evidence to weights, a curve, a decision rule and an estimate.

Training in memory and training on a stream both end with this step.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from nearbayes.auto.options import Options
from nearbayes.auto.pooling.curves import fit_curve
from nearbayes.auto.pooling.decisions import fit_rule, given_costs
from nearbayes.auto.pooling.estimates import estimate, is_at_chance
from nearbayes.auto.pooling.guarantees import pick_guarantee
from nearbayes.auto.results.evaluation import Evaluation
from nearbayes.auto.results.summary import Guarantee, ModelScore, Threshold
from nearbayes.auto.validation.scoring import Targets
from nearbayes.auto.validation.weights import POOL_FOLDS, effective_counts, fit_weights
from nearbayes.calibration import CalibrationMap
from nearbayes.calibration.scores import log_softmax

# A pool whose total log loss is this much below a uniform guess's is averaged equally with it.
_DOUBTFUL_GAIN = 4.0
_DOUBTFUL_ROWS = 7


@dataclass(frozen=True, eq=False)
class PoolFit:
    weights: np.ndarray
    bias: np.ndarray
    calibration: str
    curve: CalibrationMap | None
    uniform_share: float
    threshold: Threshold | None
    costs: dict[Any, float]
    balanced: bool
    guarantee: Guarantee | None
    posterior: np.ndarray  # left-out probabilities
    probabilities: np.ndarray  # the same as the model gives them, with the uniform share
    at_chance: bool
    estimate: Evaluation | None  # None if no row could be left out

    def summary_fields(self, views: list[ModelScore], others: list[ModelScore]) -> dict[str, Any]:
        """The fields of `Summary` that this fit decides. `others` precede the pool's line."""
        weights = zip(views, self.weights.tolist(), strict=True)
        views = [replace(view, weight=weight) for view, weight in weights]
        scored, names = self.estimate, "accuracy log_loss calibration_error balanced_accuracy"
        names += " positive roc_auc average_precision f1 mean_cost"
        figures = {name: scored and getattr(scored, name) for name in names.split()}
        return figures | {
            "interval": scored.interval if scored else (0.0, 1.0),
            "class_recall": [c.recall for c in scored.classes]
            if scored
            else [None] * len(self.bias),
            "calibration": self.calibration,
            "threshold": self.threshold,
            "costs": self.costs,
            "balanced": self.balanced,
            "guarantee": self.guarantee,
            "coverage": scored.coverage if scored else [],
            "confused": scored.confused if scored else [],
            "head_to_head": [*others, ModelScore.of_pool(views, scored, self.threshold)],
            "views": views,
        }


def fit_pool(
    options: Options,
    classes: np.ndarray,
    targets: Targets,
    evidence: np.ndarray,
    default_weights: np.ndarray,
    penalties: np.ndarray | None = None,
    n_tuned: np.ndarray | float = 0.0,
    fixed_bias: np.ndarray | None = None,
) -> PoolFit:
    """`evidence` has the shape (views, rows, classes), and includes the views' familiarity.

    A view is dropped if it saves less than its penalty, which is a share of the log loss.
    `n_tuned` counts each view's settings that were tuned on these rows.
    """
    if options.calibrates and len(targets):
        offset = 0.0 if fixed_bias is None else fixed_bias
        known = targets.labels, targets.weights, targets.log_prior + offset
        folds = targets.folds(POOL_FOLDS)
        fit = fit_weights(
            evidence,
            *known,
            default_weights,
            bias=fixed_bias is None,
            folds=folds,
            penalties=penalties,
        )
        weights, bias, scores = fit.weights, fit.bias + offset, fit.left_out
    else:
        weights, bias = default_weights, np.zeros(len(classes))
        scores = targets.log_prior + np.tensordot(weights, evidence, 1)
    calibration, curve, scores = fit_curve(options.calibration, scores, targets)
    scores = log_softmax(scores)
    at_chance = options.calibrates and is_at_chance(targets, scores, len(evidence))
    posterior = np.exp(scores)
    uniform_share = _uniform_share(targets, posterior) if options.calibrates else 0.0
    probabilities = (1 - uniform_share) * posterior + uniform_share / len(classes)
    threshold, predictions = fit_rule(options, classes, probabilities, targets, uniform_share)
    guarantee = scored = None
    if options.max_error is not None:
        outcomes = (
            probabilities[np.arange(len(targets)), predictions],
            predictions == targets.labels,
        )
        guarantee = pick_guarantee(options.max_error, *outcomes, targets, options.refuses_few_rows)
    if len(targets):
        tuned = float(np.sum(n_tuned * weights) / max(weights.sum(), 1e-9))
        rows = targets, classes, probabilities, predictions
        scored = estimate(*rows, at_chance=at_chance, n_tuned=tuned, options=options)
    return PoolFit(
        weights,
        bias,
        calibration,
        curve,
        uniform_share,
        threshold,
        given_costs(options, classes),
        options.balanced,
        guarantee,
        posterior,
        probabilities,
        at_chance,
        scored,
    )


def _uniform_share(targets: Targets, probabilities: np.ndarray) -> float:
    """How much of each prediction is left to a uniform guess, which changes no predicted class.

    A few rows can all be classified rightly by luck. This averages the pool with guessing, by how
    much likelier it made the left-out labels, and never trusts it more than its rows allow.
    """
    weights = effective_counts(targets.weights)
    count = min(weights.sum(), len(np.unique(targets.units)))
    if not count:
        return 0.5
    own = probabilities[np.arange(len(targets)), targets.labels] + 0.1 / weights.sum()
    gain = count * np.average(np.log(own * probabilities.shape[1]), weights=weights)
    by_gain = np.exp(-np.logaddexp(0, (gain - _DOUBTFUL_GAIN) / 2))
    share = max(by_gain, 1 / (1 + (count / _DOUBTFUL_ROWS) ** 2))
    return float(min(share, 0.95)) if share > 1e-3 else 0.0
