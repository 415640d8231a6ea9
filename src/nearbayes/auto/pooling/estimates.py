"""What left-out probabilities say about the accuracy on new rows."""

from dataclasses import replace

import numpy as np

from nearbayes.auto.metrics.evaluator import Evaluator, wilson_interval
from nearbayes.auto.metrics.ranking import f1_scores, overall, rank_classes
from nearbayes.auto.options import Options
from nearbayes.auto.pooling.decisions import fit_rule, given_costs, ranked_class
from nearbayes.auto.results.evaluation import Evaluation
from nearbayes.auto.results.summary import ModelScore
from nearbayes.auto.validation.scoring import Targets
from nearbayes.auto.validation.weights import effective_counts
from nearbayes.calibration.scores import log_softmax

# The total log loss that a pool of a few views may save on shuffled labels. More views save more.
_CHANCE_GAIN, _FEW_VIEWS = 6.0, 8
_MIN_ROWS_TO_TEST = 30


def is_at_chance(targets: Targets, log_probabilities: np.ndarray, n_views: int) -> bool:
    """Whether the gain over the prior is both small and within what chance gives."""
    if len(targets) < _MIN_ROWS_TO_TEST:
        return False
    weights, log_prior = effective_counts(targets.weights), targets.log_prior[targets.labels]
    gain = weights @ (log_probabilities[np.arange(len(targets)), targets.labels] - log_prior)
    by_chance = _CHANCE_GAIN + 2 * np.log(max(n_views / _FEW_VIEWS, 1))
    return bool(gain < min(by_chance, -0.2 * weights @ log_prior))


def estimate(
    targets: Targets,
    classes: np.ndarray,
    probabilities: np.ndarray,
    predictions: np.ndarray,
    *,
    at_chance: bool,
    n_tuned: float,
    options: Options = Options(),  # noqa: B008 - it is frozen
) -> Evaluation:
    """Score the rows, then correct the accuracy, its interval and the log loss for new rows.

    `n_tuned` is the number of settings that were tuned on these same rows.
    """
    labels, weights = targets.labels, effective_counts(targets.weights)
    positive = ranked_class(options, classes, targets.log_prior)
    evaluator = Evaluator(classes, 0.0, positive, given_costs(options, classes))
    scored = evaluator.add(labels, probabilities, predictions, targets.weights).evaluation()
    size = _effective_size(predictions == labels, weights, targets.units)
    # Leave-one-out errors are correlated in small samples, which reduces the effective size.
    size /= 1 + 0.7 / (1 + size / 500)
    accuracy = scored.accuracy * (1 - targets.unscored_share)
    interval = wilson_interval(accuracy, size)
    if at_chance:
        # Without signal, left-out accuracy strays far to either side. Report that of guessing.
        accuracy = float(np.average(np.exp(targets.log_prior[predictions]), weights=weights))
        ends = *interval, *wilson_interval(accuracy, size)
        interval = min(ends), max(ends)
    optimism = min(n_tuned / len(labels), 0.2)  # Akaike's correction
    log_loss = scored.log_loss + optimism * min(scored.log_loss, 1.0)
    return replace(scored, accuracy=accuracy, interval=interval, log_loss=log_loss)


def as_line(
    score: ModelScore, evidence: np.ndarray, options: Options, classes: np.ndarray, targets: Targets
) -> ModelScore:
    """A view's line of the head-to-head table: with its ranking, and deciding as the pool does."""
    if not len(targets):
        return score
    labels, weights = targets.labels, targets.weights
    probabilities = np.exp(log_softmax(evidence + targets.log_prior))
    only = ranked_class(options, classes, targets.log_prior) if len(classes) == 2 else None
    options = replace(options, refuses_few_rows=False)
    if (
        options.precision is not None
        and ranked_class(options, classes, targets.log_prior) not in labels
    ):
        options = replace(options, precision=None)  # a small sample may lack the class
    threshold, predictions = fit_rule(options, classes, probabilities, targets)
    hits, rankings = predictions == labels, list(rank_classes(labels, probabilities, weights))
    counted = (labels, weights * hits), (labels, weights), (predictions, weights)
    totals = (np.bincount(indices, values, len(classes)) for indices, values in counted)
    return replace(
        score,
        accuracy=float(np.average(hits, weights=weights)),
        roc_auc=overall([one.roc_auc if one else None for one in rankings], only),
        average_precision=overall(
            [one.average_precision if one else None for one in rankings], only
        ),
        f1=overall(f1_scores(*totals), only),
        threshold=threshold,
    )


def _effective_size(hits: np.ndarray, weights: np.ndarray, units: np.ndarray) -> float:
    """How many independent rows would give the accuracy the variance that these units give it."""
    total, accuracy = weights.sum(), np.average(hits, weights=weights)
    sizes = np.bincount(units, weights)
    count = np.count_nonzero(sizes)
    variance = np.sum(np.bincount(units, weights * (hits - accuracy)) ** 2) / total**2
    if count < 2 or variance < 1e-18:
        return total**2 / (sizes @ sizes)
    # The variance of few units is itself uncertain; this widens the interval about as Student's t.
    variance *= (count + 1.5) / (count - 1)
    return min(accuracy * (1 - accuracy) / variance, total**2 / (weights @ weights))
