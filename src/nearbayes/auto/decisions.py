"""From probabilities to predictions."""

from typing import Any

import numpy as np

from nearbayes.auto.options import Options
from nearbayes.auto.results.summary import Threshold
from nearbayes.auto.validation.scoring import Targets
from nearbayes.errors import InputError
from nearbayes.io.spelling import listed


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
    return pick_threshold(label, options.precision, scores, positive, targets.weights)


def pick_threshold(
    label: Any, target: float, scores: np.ndarray, positive: np.ndarray, weights: np.ndarray
) -> Threshold:
    """The threshold on left-out probabilities that has the most recall at the target precision."""
    order = np.argsort(-scores, kind="stable")
    scores = scores[order].astype(np.float64)
    ends = np.flatnonzero(np.diff(scores, append=-1.0) < 0)  # a cut cannot part equal scores
    found, taken = np.cumsum((weights * positive)[order])[ends], np.cumsum(weights[order])[ends]
    # The last cut to reach the target stops just short of a mistake, and so flatters itself.
    # Count that mistake too, wherever there are rows enough to afford it.
    for spare in (1, 0):
        if len(enough := np.flatnonzero(found >= target * (taken + spare) * (1 - 1e-12))):
            cut = enough[found[enough].argmax()]
            lowest, below = np.append(scores, 0.0)[ends[cut] : ends[cut] + 2].tolist()
            precision, recall = float(found[cut] / taken[cut]), float(found[cut] / found[-1])
            return Threshold(label, (lowest + below) / 2, precision, recall)
    best = (found / taken).max(initial=0.0)
    raise InputError(
        f"No threshold reaches a precision of {target:g} for {label!r} on left-out rows; the best "
        f"is {best:.3f}. Ask for less, or add rows."
    )
