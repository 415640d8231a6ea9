"""What one search for many neighbours shows: the best k, imbalance, and how far classes overlap."""

from collections.abc import Callable
from functools import cache

import numpy as np
from scipy.special import entr

from nearbayes.cells.spellings import listed
from nearbayes.insight.findings import CheckResults, Finding, Passed
from nearbayes.insight.sample import USUAL_K, significant_gain
from nearbayes.insight.scored_data import ScoredData

_KS = (1, 3, 5, 9, 15, 25, 51)
_LARGE_K = 25
_MAX_CLASS_RATIO = 3.0  # the largest class over the smallest
_RARE_QUERIES = 500
_MAX_RECALL_GAP = 0.2  # between the small classes and the largest
_MIN_OVERLAP = 0.05  # the 1-NN error from which the Bayes error is worth a finding

Misses = Callable[[int], np.ndarray]  # from k to which queries it gets wrong


def neighbourhoods(data: ScoredData) -> CheckResults:
    sample = data.sample
    sizes = np.bincount(data.labels, minlength=sample.n_classes)
    rare = (2 * sizes <= sizes.max()) & (sizes > 0)
    rare_rows = np.flatnonzero(rare[sample.labels])
    queries = np.union1d(sample.queries, rare_rows[:_RARE_QUERIES])
    given = min(data.model.k or USUAL_K, len(sample) - 1)
    ks = sorted({given, *(k for k in _KS if k <= len(sample) // 2)})
    neighbours = sample.neighbours(sample.features.matrix, ks[-1], queries)
    misses = cache(lambda k: sample.misses(neighbours, k, queries))

    def random_query_misses(k: int) -> np.ndarray:
        return misses(k)[: len(sample.queries)]

    yield _choice_of_k(data, random_query_misses, ks, given)
    yield _imbalance(data, misses, min(_LARGE_K, ks[-1]), sample.labels[queries], sizes, rare)
    yield _overlap(data, random_query_misses)


def _choice_of_k(data: ScoredData, misses: Misses, ks: list[int], given: int) -> Finding | Passed:
    errors = {k: float(misses(k).mean()) for k in ks}
    best, fixed = min(errors, key=errors.__getitem__), data.model.k is not None
    measures = {"k": given, "best_k": best, "ks": ks, "errors": list(errors.values())}
    named = f"k = {given}" if fixed else f"the usual k = {given}"
    if not (gain := significant_gain(misses(given), misses(best))):
        return Passed("k", f"For plain KNN, no other k clearly beats {named}.", measures)
    fault, cause = "small", "a few noisy neighbours decide each vote"
    if best < given:
        fault, cause = "large", "rows of other classes outvote the nearest"
    curve = next((c for c in data.model.summary_.curves if c.setting == "k"), None)
    chosen = f", and chose k = {curve.chosen:g}" if curve else ""
    return Finding(
        "k",
        "act" if fixed else "handled",
        gain,
        f"{named if fixed else named.capitalize()} is too {fault}: {cause}",
        f"Plain KNN errs on {errors[given]:.1%} of rows at k = {given}, and on "
        f"{errors[best]:.1%} at k = {best}.",
        "Drop --k (k=), so that the model chooses it."
        if fixed
        else f"The model tunes k together with the weight of each vote{chosen}. With "
        'KNeighborsClassifier, pass n_neighbors="auto".',
        measures,
    )


def _imbalance(
    data: ScoredData,
    misses: Misses,
    k: int,
    labels: np.ndarray,
    sizes: np.ndarray,
    rare: np.ndarray,
) -> Finding | Passed:
    ratio = float(sizes.max() / sizes[sizes > 0].min())
    figure = f"The largest class has {ratio:,.1f} times the rows of the smallest."
    measures: dict = {"ratio": ratio}
    scores = [score for score, small in zip(data.evaluation.classes, rare, strict=True) if small]
    recalls = [score.recall for score in scores if score.recall is not None]
    if ratio < _MAX_CLASS_RATIO or not recalls or not rare[labels].any():
        return Passed("imbalance", figure, measures)
    is_rare = rare[labels]
    shares = 1 / np.bincount(labels)[labels[is_rare]]  # each small class counts the same
    near, far = (1 - np.average(misses(depth)[is_rare], weights=shares) for depth in (1, k))
    recall = float(np.mean(recalls))
    usual = data.evaluation.classes[sizes.argmax()].recall or 0
    neglected = recall < usual - _MAX_RECALL_GAP
    measures |= {"recall_at_1": near, "recall_at_k": far, "k": k, "recall": recall}
    if not neglected and (
        near - far < 0.1 or not significant_gain(misses(k)[is_rare], misses(1)[is_rare])
    ):
        return Passed("imbalance", f"{figure} Small classes are still found.", measures)
    names = [data.classes[index] for index in np.argsort(sizes, kind="stable") if rare[index]]
    act = neglected and not (data.model.balanced or data.model.costs)
    fix = "The model weighs its votes and corrects for class sizes."
    if act:
        fix = (
            "If a miss in a small class costs more, train with --balanced (balanced=True), which "
            "gives up some accuracy for recall. Or say what a miss costs with --cost, or set a "
            "threshold with --positive and --precision."
        )
    return Finding(
        "imbalance",
        "act" if act else "handled",
        float((1 - recall) * sizes[rare].sum() / sizes.sum()),
        f"Large classes outvote {listed(names, 3)}",
        f"{figure} Of a small class's rows, plain KNN finds {near:.0%} at k = 1 and {far:.0%} at "
        f"k = {k}; the model finds {recall:.0%}, against {usual:.0%} of the largest class.",
        fix,
        measures | {"classes": names},
    )


def cover_hart(error: float, classes: int) -> float:
    """The least Bayes error B that fits a 1-NN error E, from E <= B (2 - B c / (c - 1)).

    >>> round(cover_hart(0.18, 2), 6)
    0.1
    """
    chance = (classes - 1) / classes
    return chance * (1 - max(1 - error / chance, 0.0) ** 0.5)


def _overlap(data: ScoredData, misses: Misses) -> Finding | Passed:
    scores, classes = data.scores, len(data.classes)
    error = float(misses(1).mean())
    if scores.nearest_labels is not None:  # the model's own distance is usually the better one
        error = min(
            error, np.average(scores.nearest_labels != scores.labels, weights=scores.weights)
        )
    low, high = cover_hart(error, classes), min(error, 1 - 1 / classes)
    model_error = 1 - data.evaluation.accuracy
    measures = {"nearest_error": error, "lowest_error": [low, high], "error": model_error}
    figure = (
        f"The nearest row has another label {error:.1%} of the time. By Cover and Hart, the lowest "
        f"error that any classifier could reach is then {low:.1%} to {high:.1%}: an estimate that "
        f"holds for large samples. The model errs on {model_error:.1%}."
    )
    if error < _MIN_OVERLAP or model_error < _MIN_OVERLAP / 2:
        return Passed("overlap", figure, measures)
    shares = np.bincount(scores.labels, scores.weights) / scores.weights.sum()
    if data.evaluation.log_loss > 0.99 * entr(shares).sum():
        symptom = "The model does no better than chance"
        fix = "Check that labels and rows line up, or add columns that say something of the label."
        return Finding("overlap", "act", 1.0, symptom, figure, fix, measures)
    symptom = "The classes overlap"
    fix = (
        f"Another classifier might gain up to {100 * (model_error - low):.1f} points. Beyond that, "
        "add rows or columns that tell the classes apart, mend labels, or merge classes."
    )
    if model_error < low:
        symptom = "Neighbours often disagree"
        fix = (
            "The model already beats that range, so this sample is too small for it to hold. "
            "More rows should lower the error."
        )
    return Finding("overlap", "note", low, symptom, figure, fix, measures)
