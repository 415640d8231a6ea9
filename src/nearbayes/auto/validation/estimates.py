"""What left-out probabilities say about the accuracy on new rows."""

from dataclasses import replace

import numpy as np

from nearbayes.auto.pooling.weights import effective_counts
from nearbayes.auto.results.evaluation import Evaluation
from nearbayes.auto.results.evaluator import Evaluator, wilson_interval
from nearbayes.auto.validation.scoring import Targets

_CHANCE_GAIN = 6.0  # total log loss that the best of many views saves on shuffled labels
_MIN_ROWS_TO_TEST = 30


def is_at_chance(targets: Targets, log_probabilities: np.ndarray) -> bool:
    """Whether the gain over the prior is both small and within what chance gives."""
    if len(targets) < _MIN_ROWS_TO_TEST:
        return False
    weights, log_prior = effective_counts(targets.weights), targets.log_prior[targets.labels]
    gain = weights @ (log_probabilities[np.arange(len(targets)), targets.labels] - log_prior)
    return bool(gain < min(_CHANCE_GAIN, -0.2 * weights @ log_prior))


def estimate(
    targets: Targets,
    classes: np.ndarray,
    probabilities: np.ndarray,
    predictions: np.ndarray,
    *,
    at_chance: bool,
    n_tuned: float,
) -> Evaluation:
    """Score the rows, then correct the accuracy, its interval and the log loss for new rows.

    `n_tuned` is the number of settings that were tuned on these same rows.
    """
    labels, weights = targets.labels, effective_counts(targets.weights)
    scored = Evaluator(classes).add(labels, probabilities, predictions, weights).evaluation()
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
