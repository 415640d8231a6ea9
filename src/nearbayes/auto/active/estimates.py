"""The accuracy of a model whose labelled rows were picked for being hard.

Their left-out accuracy is far below that on ordinary rows: say 50% where the truth is 82%. But
they were picked by their values and not by their labels, so they still show how often the model is
right at each confidence. The unlabelled rows show how common each confidence is.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from nearbayes.auto.metrics.evaluator import wilson_interval
from nearbayes.auto.model import Fitted, Model
from nearbayes.auto.results.summary import LeftOut
from nearbayes.auto.rows.hashes import hash_rows
from nearbayes.auto.rows.reading import LabelledBatch
from nearbayes.errors import InputError
from nearbayes.features.columns import Batch

MAX_PICKED = 50_000  # nobody labels more rows one by one, so larger fits are spared the check
_MIN_ROWS, _MAX_ROWS = 30, 3000  # of the unlabelled rows
_MAX_SCORES = 5_000_000  # rows x classes
_MIN_GAP, _MIN_ERRORS = 0.02, 3.0  # the gap in mean confidence, and the same in standard errors
_PRIOR, _PRIOR_PRECISION = np.array([1.0, 0.0]), np.diag([4.0, 1.0])  # of a slope and an intercept
# The curve is extrapolated, which adds an error that more labels do not remove. In simulations
# it was about this share of the correction, and at least that of a sample of so many rows.
_CORRECTION_ERROR, _MAX_SAMPLE_SIZE = 0.12, 400


def with_corrected_estimate(
    fitted: Fitted, X: Any, read: LabelledBatch, fit_supervised: Callable[[], Fitted]
) -> Fitted:
    """The fit, with a corrected estimate if the other rows of X are easier than those of `read`."""
    (model, left_out), summary = fitted, fitted[0].summary
    # Unlabelled rows of a known group or period are easier than those that the estimate is for.
    by_other_units = summary.left_out_by == "group" or (summary.forward and summary.forward.asked)
    if read.n_given - len(read.rows) < _MIN_ROWS or len(read.rows) > MAX_PICKED or by_other_units:
        return fitted
    try:
        batch = model.schema.read(X)
    except InputError:  # the labelled rows still make a model
        return fitted
    found = corrected_estimate(model, left_out, batch, read.rows)
    if found and model.unlabelled is not None:  # self-training is too sure of the rows that it read
        found = corrected_estimate(*fit_supervised(), batch, read.rows)
    if not found:
        return fitted
    accuracy, low, high = found
    note = (
        "The labelled rows are harder than the others, as rows from `nearbayes label` are. The "
        f"pool's accuracy, {accuracy:.1%}, is corrected for that. On the labelled rows alone it is "
        f"{summary.accuracy:.1%}, and the other left-out figures are of those rows."
    )
    *lines, pool = summary.head_to_head
    summary = replace(
        summary,
        accuracy=accuracy,
        interval=(low, high),
        head_to_head=[*lines, replace(pool, accuracy=accuracy)],
        notes=[*summary.notes, note],
    )
    return replace(model, summary=summary), left_out


def corrected_estimate(
    model: Model, left_out: LeftOut, batch: Batch, labelled: np.ndarray
) -> tuple[float, float, float] | None:
    """The accuracy and the ends of its interval, or None if the model's own estimate holds.

    `batch` has all the rows, and `labelled` are positions in it.
    """
    summary, hashes = model.summary, hash_rows(model.schema, batch)
    distinct, rows = np.unique(hashes, return_index=True)
    rows = rows[~np.isin(distinct, hashes[labelled])]
    if summary.accuracy is None or len(rows) < _MIN_ROWS:
        return None
    sample = batch.take(rows[: min(_MAX_ROWS, _MAX_SCORES // len(model.classes))])
    other = _confidence(model, np.exp(model.log_probabilities(sample)))[1]
    predictions, own = _confidence(model, left_out.probabilities)
    weights = left_out.weights / left_out.weights.mean()
    gap = other.mean() - np.average(own, weights=weights)
    if gap < max(_MIN_GAP, _MIN_ERRORS * np.sqrt(own.var() / len(own) + other.var() / len(other))):
        return None
    expected, variance = _expected_accuracy(own, predictions == left_out.labels, weights, other)
    # The curve is too low, since the sure rows among those that were picked are unusual ones. The
    # confidence itself is too high while labels are few. So take the mean of the two.
    expected = (expected + float(other.mean())) / 2
    # Good-Turing: unknown classes have as large a share as the classes with one row.
    expected *= 1 - summary.class_rows.count(1) / summary.rows
    # Once most rows have a label, they are the ordinary ones, and the others the easiest.
    share = (1 - len(rows) / len(distinct)) ** 2
    accuracy = share * summary.accuracy + (1 - share) * expected
    spread = accuracy * (1 - accuracy)
    variance += (_CORRECTION_ERROR * (accuracy - summary.accuracy)) ** 2 + spread / _MAX_SAMPLE_SIZE
    return accuracy, *wilson_interval(accuracy, spread / variance)


def _confidence(model: Model, probabilities: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each row's predicted class, and its probability."""
    chosen = model.choose_classes(probabilities)
    return chosen, probabilities[np.arange(len(chosen)), chosen].astype(float).clip(1e-4, 1 - 1e-4)


def _expected_accuracy(
    confidence: np.ndarray, hits: np.ndarray, weights: np.ndarray, other: np.ndarray
) -> tuple[float, float]:
    """The mean of P(hit) at the `other` confidences, and its variance.

    P(hit) = sigmoid(slope x logit(confidence) + intercept), under a prior that the confidence is
    right as it is. The variance is that of the Laplace approximation.
    """
    from scipy.optimize import minimize
    from scipy.special import expit, logit

    inputs, others = (np.column_stack([logit(c), np.ones(len(c))]) for c in (confidence, other))

    def loss_and_gradient(line: np.ndarray) -> tuple[float, np.ndarray]:
        odds, pull = inputs @ line, _PRIOR_PRECISION @ (line - _PRIOR)
        loss = weights @ (np.logaddexp(0, odds) - hits * odds) + pull @ (line - _PRIOR) / 2
        return loss, (weights * (expit(odds) - hits)) @ inputs + pull

    line = minimize(loss_and_gradient, _PRIOR, jac=True, method="L-BFGS-B").x
    fitted, expected = expit(inputs @ line), expit(others @ line)
    precision = (inputs.T * (weights * fitted * (1 - fitted))) @ inputs + _PRIOR_PRECISION
    gradient = (expected * (1 - expected)) @ others / len(others)
    return float(expected.mean()), float(gradient @ np.linalg.solve(precision, gradient))
