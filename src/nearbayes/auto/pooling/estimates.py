"""What left-out probabilities say about the accuracy on new rows."""

from dataclasses import replace

import numpy as np

from nearbayes.auto.metrics.evaluator import Evaluator, wilson_interval
from nearbayes.auto.metrics.ranking import f1_scores, overall, rank_classes
from nearbayes.auto.metrics.significance import Figure, standard_error
from nearbayes.auto.options import Options
from nearbayes.auto.pooling.decisions import class_costs, fit_rule, given_costs, ranked_class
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
    accuracy, interval = accuracy_of(targets, predictions)
    if at_chance:
        # Without signal, left-out accuracy strays far to either side. Report that of guessing.
        accuracy = float(np.average(np.exp(targets.log_prior[predictions]), weights=weights))
        ends = *interval, *wilson_interval(accuracy, _effective_size(targets, predictions))
        interval = min(ends), max(ends)
    log_loss = with_optimism(scored.log_loss, n_tuned, len(labels))
    return replace(scored, accuracy=accuracy, interval=interval, log_loss=log_loss)


def accuracy_of(targets: Targets, predictions: np.ndarray) -> Figure:
    """On new rows, of which some are of classes that these rows could not score."""
    if not len(targets):
        return Figure(0.0, (0.0, 1.0))
    hits = predictions == targets.labels
    accuracy = float(np.average(hits, weights=targets.weights)) * (1 - targets.unscored_share)
    return Figure(accuracy, wilson_interval(accuracy, _effective_size(targets, predictions)))


def with_optimism(log_loss: float, n_tuned: float, n_rows: int) -> float:
    """Akaike's correction for the settings that were tuned on the scored rows."""
    return log_loss + min(n_tuned / n_rows, 0.2) * min(log_loss, 1.0)


def with_picked_bound(
    interval: tuple[float, float], n_wrong: float, right: np.ndarray, weights: np.ndarray
) -> tuple[float, float]:
    """Raise the interval's upper end for rows that were chosen for being hard.

    The model that chose them knew the ordinary rows, and so passed over rows like those. Left out,
    an ordinary row is therefore wrong more often than a new row is, and so is a picked row, whose
    like were passed over later. Suppose that a share s of all these left-out errors is not real,
    and that at best the `n_wrong` ordinary rows are more such hard rows. Then

        s = (right + s x wrong picked rows) / (picked rows + n_wrong) = right / (right + n_wrong)

    where `right` counts the picked rows that are right. The upper end gains s x (1 - upper end).
    """
    low, high = interval
    if not (n_right := float(weights @ right)):
        return interval
    return low, high + (1 - high) * n_right / (n_right + float(n_wrong))


def majority_line(options: Options, classes: np.ndarray, targets: Targets) -> ModelScore:
    """The best single answer under the decision rule."""
    log_prior, prior = targets.log_prior, np.exp(targets.log_prior)
    totals = np.bincount(targets.labels, targets.weights, len(classes)) if len(targets) else prior
    shares = totals / totals.sum()
    positive = ranked_class(options, classes, log_prior)
    costs = class_costs(classes, given_costs(options, classes), options.balanced, log_prior)
    ranks = prior * (1.0 if costs is None else costs) * (1 + 1e-9 * prior)  # ties go to the largest
    if options.precision is not None:
        ranks[positive] = np.inf if prior[positive] >= options.precision else -1.0
    chosen, only = np.arange(len(prior)) == ranks.argmax(), positive if len(prior) == 2 else None
    return ModelScore(
        family="majority",
        name="majority class",
        accuracy=float(shares @ chosen) * (1 - targets.unscored_share if len(targets) else 1),
        log_loss=float(-shares @ log_prior),
        settings={"class": classes.tolist()[chosen.argmax()]},
        roc_auc=0.5,
        average_precision=overall([share or None for share in shares.tolist()], only),
        f1=overall(f1_scores(shares * chosen, shares, chosen), only),
    )


def as_line(
    score: ModelScore, evidence: np.ndarray, options: Options, classes: np.ndarray, targets: Targets
) -> ModelScore:
    """A view's line of the head-to-head table: with its ranking, and deciding as the pool does."""
    if not len(targets):
        return score
    labels, weights = targets.labels, targets.weights
    probabilities = np.exp(log_softmax(evidence + targets.log_prior))
    only = ranked_class(options, classes, targets.log_prior) if len(classes) == 2 else None
    options = replace(options, strict=False)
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
        accuracy=float(np.average(hits, weights=weights)) * (1 - targets.unscored_share),
        log_loss=targets.accuracy_and_loss(evidence)[1],
        roc_auc=overall([one.roc_auc if one else None for one in rankings], only),
        average_precision=overall(
            [one.average_precision if one else None for one in rankings], only
        ),
        f1=overall(f1_scores(*totals), only),
        threshold=threshold,
    )


def _effective_size(targets: Targets, predictions: np.ndarray) -> float:
    """How many independent rows would give the accuracy the variance that these units give it."""
    hits, weights = predictions == targets.labels, effective_counts(targets.weights)
    total, accuracy = weights.sum(), np.average(hits, weights=weights)
    sizes = np.bincount(targets.units, weights)
    count, variance = np.count_nonzero(sizes), standard_error(hits, weights, targets.units) ** 2
    if count < 2 or variance < 1e-18:
        size = total**2 / (sizes @ sizes)
    else:  # the variance of few units is itself uncertain; this widens about as Student's t does
        size = min(accuracy * (1 - accuracy) / variance * (count - 1) / (count + 1.5), total)
    # Leave-one-out errors are correlated in small samples.
    return size / (1 + 0.7 / (1 + size / 500))
