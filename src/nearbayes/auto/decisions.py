"""From probabilities to predictions."""

from typing import Any

import numpy as np

from nearbayes.auto.options import Options
from nearbayes.auto.results.summary import Threshold
from nearbayes.auto.validation.scoring import Targets
from nearbayes.errors import InputError
from nearbayes.io.spelling import listed

# Of a one-sided bound. The best of many thresholds is taken, so this must be stricter than the 5%
# of cases in which the precision may fall short.
_RISK = 0.02


def choose_classes(
    probabilities: np.ndarray, classes: np.ndarray, threshold: Threshold | None
) -> np.ndarray:
    """The index of each row's predicted class."""
    if threshold is None:
        return probabilities.argmax(axis=1)
    positive = positive_index(classes, threshold.positive)
    ranks = probabilities.copy()
    ranks[:, positive] = np.where(ranks[:, positive] >= threshold.probability, 2.0, -1.0)
    return ranks.argmax(axis=1)


def positive_index(classes: np.ndarray, label: Any) -> int:
    labels = classes.tolist()
    if label not in labels:
        shown = listed(labels)
        raise InputError(f"The positive class {label!r} is not a label. Choose from {shown}.")
    return labels.index(label)


def fit_threshold(
    options: Options, classes: np.ndarray, probabilities: np.ndarray, targets: Targets
) -> Threshold | None:
    if options.precision is None:
        return None
    index = positive_index(classes, options.positive)
    label, scores, positive = (
        classes.tolist()[index],
        probabilities[:, index],
        targets.labels == index,
    )
    return pick_threshold(
        label, options.precision, scores, positive, targets.weights, options.refuses_few_rows
    )


def pick_threshold(
    label: Any,
    target: float,
    scores: np.ndarray,
    positive: np.ndarray,
    weights: np.ndarray,
    refuses_few_rows: bool = True,
) -> Threshold:
    """The threshold with the most recall whose precision is surely at least the target.

    That takes a Clopper-Pearson lower bound on the left-out precision. Without `refuses_few_rows`,
    the threshold with the highest bound stands in if none is sure.
    """
    from scipy.special import betaincinv

    order = np.argsort(-scores, kind="stable")
    scores, positive, weights = scores[order].astype(np.float64), positive[order], weights[order]
    ends = np.flatnonzero(np.diff(scores, append=-1.0) < 0)  # a threshold cannot part equal scores
    right, wrong = (np.cumsum(weights * side)[ends] for side in (positive, ~positive))
    gains = np.diff(right, prepend=0) > 0
    ends, right, wrong = ends[gains], right[gains], wrong[gains]
    # A row that stands for many, as where a common class is sampled, is still one observation.
    units = [(w @ w) / w.sum() if len(w) else 1.0 for w in (weights[positive], weights[~positive])]
    shares = betaincinv(right / units[0], wrong / units[1] + 1, _RISK)
    bounds = shares * units[0] / (shares * units[0] + (1 - shares) * units[1])
    precisions, sure = right / (right + wrong), np.flatnonzero(bounds >= target)
    if not len(sure) and (refuses_few_rows or not len(ends)):
        raise InputError(_shortfall(label, target, precisions, bounds))
    best = sure[-1] if len(sure) else bounds.argmax()
    lowest, below = np.append(scores, 0.0)[ends[best] : ends[best] + 2].tolist()
    recall = float(right[best] / right[-1])
    return Threshold(label, (lowest + below) / 2, float(precisions[best]), recall)


def _shortfall(label: Any, target: float, precisions: np.ndarray, bounds: np.ndarray) -> str:
    if (best := precisions.max(initial=0.0)) < target:
        return (
            f"No threshold reaches a precision of {target:g} for {label!r} on left-out rows; the "
            f"best is {best:.3f}. Ask for less, or add rows."
        )
    return (
        f"More rows are needed to be sure of a precision of {target:g} for {label!r}. These rows "
        f"vouch for {np.floor(100 * bounds.max()) / 100:.2f}. Ask for that, or add rows."
    )
