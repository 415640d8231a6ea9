"""From probabilities to predictions.

One rule serves `costs`, `balanced` and `precision`: predict the class with the highest probability
times cost. A threshold makes its class's cost infinite where it is reached, and zero elsewhere.
"""

from typing import Any

import numpy as np

from nearbayes.auto.options import Options, both_names
from nearbayes.auto.results.summary import Threshold
from nearbayes.auto.validation.scoring import Targets
from nearbayes.cells.spellings import as_written, listed
from nearbayes.cells.values import KnownValues
from nearbayes.errors import InputError

# Of a one-sided bound. The best of many thresholds is taken, so this must be stricter than the 5%
# of cases in which the precision may fall short.
_RISK = 0.02


def choose_classes(
    probabilities: np.ndarray,
    classes: np.ndarray,
    threshold: Threshold | None,
    costs: np.ndarray | None = None,
) -> np.ndarray:
    """The index of each row's predicted class. `costs` come from `class_costs`."""
    if threshold is None and costs is None:
        return probabilities.argmax(axis=1)
    ranks = probabilities * (1.0 if costs is None else costs)
    if threshold is not None:
        positive = positive_index(classes, threshold.positive)
        reached = probabilities[:, positive].astype(np.float64) >= threshold.probability
        ranks[:, positive] = np.where(reached, np.inf, -1.0)
    return ranks.argmax(axis=1)


def find_class(classes: np.ndarray, label: Any, option: str) -> int:
    """The index of the class that an option names, whatever the type of either."""
    if label in (labels := classes.tolist()):
        return labels.index(label)
    index = KnownValues(list(map(as_written, classes))).find(as_written(label))
    if index is None:
        raise InputError(
            f"The class {label!r} is not a label. For {both_names(option)}, "
            f"choose from {listed(labels)}."
        )
    return index


def positive_index(classes: np.ndarray, label: Any) -> int:
    return find_class(classes, label, "positive")


def ranked_class(options: Options, classes: np.ndarray, log_prior: np.ndarray) -> int | None:
    """The index of `positive`, or else of the rarer of two classes; of the second if they tie."""
    if options.positive is not None:
        return positive_index(classes, options.positive)
    return int(log_prior[1] < log_prior[0] + 1e-9) if len(classes) == 2 else None


def given_costs(options: Options, classes: np.ndarray) -> dict[Any, float]:
    """The user's costs, by the classes' own labels."""
    labels, given = classes.tolist(), options.costs or {}
    costs = {labels[find_class(classes, key, "costs")]: float(given[key]) for key in given}
    if len(costs) < len(given):
        raise InputError(f"{both_names('costs')} names a class twice: {listed(given)}. Keep one.")
    return costs


def class_costs(
    classes: np.ndarray,
    given: dict[Any, float],
    balanced: bool,
    log_prior: np.ndarray,
    uniform_share: float = 0.0,
) -> np.ndarray | None:
    """The cost of missing a row of each class, or None if all are the same.

    Balancing divides by the probability that the model gives a class when it knows nothing.
    """
    if not (given or balanced):
        return None
    costs = np.ones(len(classes))
    for label, cost in given.items():
        costs[find_class(classes, label, "costs")] = cost
    prior = (1 - uniform_share) * np.exp(log_prior) + uniform_share / len(classes)
    return costs / prior if balanced else costs


def fit_rule(
    options: Options,
    classes: np.ndarray,
    probabilities: np.ndarray,
    targets: Targets,
    uniform_share: float = 0.0,
) -> tuple[Threshold | None, np.ndarray]:
    """The threshold that the options ask for, if any, and the rows' predicted classes."""
    threshold, given = (
        fit_threshold(options, classes, probabilities, targets),
        given_costs(options, classes),
    )
    costs = class_costs(classes, given, options.balanced, targets.log_prior, uniform_share)
    return threshold, choose_classes(probabilities, classes, threshold, costs)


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
    rows = scores, positive, targets.weights
    return pick_threshold(label, options.precision, *rows, options.strict, targets.units)


def pick_threshold(
    label: Any,
    target: float,
    scores: np.ndarray,
    positive: np.ndarray,
    weights: np.ndarray,
    refuses_few_rows: bool = True,
    groups: np.ndarray | None = None,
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
    effects = 1.0 if groups is None else design_effects(weights, groups[order])[ends]
    shares = betaincinv(right / units[0] / effects, wrong / units[1] / effects + 1, _RISK)
    bounds = shares * units[0] / (shares * units[0] + (1 - shares) * units[1])
    precisions, sure = right / (right + wrong), np.flatnonzero(bounds >= target)
    if not len(sure) and (refuses_few_rows or not len(ends)):
        raise InputError(_shortfall(label, target, precisions, bounds))
    best = sure[-1] if len(sure) else bounds.argmax()
    recall = float(right[best] / right[-1])
    return Threshold(label, threshold_between(scores, ends[best]), float(precisions[best]), recall)


def threshold_between(scores: np.ndarray, last: int) -> float:
    """A threshold that descending scores reach up to the index `last`, and not beyond it."""
    lowest, below = np.append(scores, 0.0)[last : last + 2].tolist()
    middle = (lowest + below) / 2
    return middle if middle > below else lowest  # no float lies between two adjacent ones


def design_effects(weights: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """For the rows up to each one, how many count as one if a group is right or wrong as a whole.

    That is the sum of the groups' squared weights over the sum of the rows' squared weights.
    """
    order = np.argsort(groups, kind="stable")
    totals, before = np.cumsum(weights[order]) - weights[order], np.empty(len(order))
    before[order] = totals - totals[groups[order].searchsorted(groups[order])]
    return 1 + 2 * np.cumsum(weights * before) / np.cumsum(weights**2)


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
