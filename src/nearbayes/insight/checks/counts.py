"""The two ways in which counting misleads Naive Bayes: zeros, and evidence counted twice."""

from typing import Any

import numpy as np
from scipy import sparse

from nearbayes.auto.metrics.evaluator import Evaluator
from nearbayes.bayes import Categorical, Multinomial
from nearbayes.calibration import fit_calibration
from nearbayes.cells.spellings import listed
from nearbayes.features.projection import class_sums
from nearbayes.insight.findings import CheckResults, Finding, Passed
from nearbayes.insight.sample import MAX_QUERIES, ExperimentSample
from nearbayes.insight.scored_data import ScoredData

_MAX_RULED_OUT = 0.01
_MAX_CORRELATION = 0.5
_MAX_OVERCONFIDENCE = 0.02
_MAX_COLUMNS = 1000  # columns of the table whose correlations are measured


def zero_counts(data: ScoredData) -> CheckResults:
    sample = data.sample
    blocks = list(map(_one_hot, sample.features.batch.categories.T))
    blocks += [sample.features.presence] if sample.features.terms else []
    if not blocks:
        return
    present = sparse.hstack(blocks, format="csr")
    by_class = (_one_hot(sample.labels).T @ present).tocsr()
    totals = by_class.sum(axis=0)
    rows, terms = present[sample.queries].nonzero()
    if not len(rows):
        return
    # Without the row, its class has never had the term, though another class has.
    is_zero = (by_class[sample.labels[rows], terms] == 1) & (totals[terms] > 1)
    ruled_out = len(np.unique(rows[is_zero])) / len(sample.queries)
    zeros = 1 - by_class.nnz / (len(np.unique(sample.labels)) * np.count_nonzero(totals))
    term = "word" if sample.features.batch.texts else "value"
    measures = {"zero_share": float(zeros), "vetoed_rows": ruled_out}
    figure = f"Unsmoothed, a zero count would rule out the right class for {ruled_out:.1%} of rows."
    if ruled_out < _MAX_RULED_OUT:
        yield Passed("zero_counts", figure, measures)
        return
    curve = next((c for c in data.model.summary_.curves if c.setting == "alpha"), None)
    chosen = f", and chose alpha = {curve.chosen:.2g} by left-out log loss" if curve else ""
    unsmoothed = data.model.alpha == 0
    yield Finding(
        "zero_counts",
        "act" if unsmoothed else "handled",
        ruled_out,
        f"One {term} that a class has never had could rule it out",
        f"Of all counts of a {term} in a class, {zeros:.0%} are zero. {figure}",
        "Drop --alpha 0 (alpha=), so that the model smooths the counts."
        if unsmoothed
        else f"The model adds alpha to every count{chosen}.",
        measures,
    )


def _one_hot(codes: np.ndarray) -> sparse.csr_array:
    arrays = codes >= 0, np.maximum(codes, 0), np.arange(len(codes) + 1)
    matrix = sparse.csr_array(arrays, (len(codes), max(codes.max() + 1, 1)), np.float32)
    matrix.eliminate_zeros()
    return matrix


def correlated_columns(data: ScoredData) -> CheckResults:
    sample = data.sample
    if len(sample.features.names) < 2:
        return
    strengths = np.triu(_associations(sample), 1)
    order = np.argsort(-strengths, axis=None, kind="stable")[:5]
    pairs = [
        (*sample.features.names[[first, second]], float(strengths[first, second]))
        for first, second in zip(*np.unravel_index(order, strengths.shape), strict=True)
    ]
    *names, strongest = pairs[0]
    figure = (
        f"Within a class, {listed(names[:1])} and {listed(names[1:])} are the most closely "
        f"correlated columns, at {strongest:.2f}."
    )
    if strongest < _MAX_CORRELATION:
        yield Passed("correlated_columns", figure, {"pairs": pairs[:1]})
        return
    codes = sample.features.codes()
    pairs = [pair for pair in pairs if pair[2] >= _MAX_CORRELATION]
    yield _overconfidence(data, Categorical, codes, "columns", f"{figure} ", {"pairs": pairs})


def correlated_words(data: ScoredData) -> CheckResults:
    if data.sample.features.terms:
        yield _overconfidence(data, Multinomial, data.sample.features.presence, "words", "", {})


def _overconfidence(
    data: ScoredData, likelihood: Any, rows: Any, parts: str, opening: str, measures: dict
) -> Finding | Passed:
    (scores,) = data.sample.bayes_scores(likelihood, rows, [1.0])
    labels = data.sample.labels[: len(scores)]
    calibrated = fit_calibration("temperature", scores, labels).probabilities(scores)
    before, after = (
        Evaluator(data.classes).add(labels, probabilities).evaluation()
        for probabilities in (np.exp(scores), calibrated)
    )
    confidence = float(np.exp(scores.max(axis=1)).mean())
    final = data.evaluation.calibration_error
    measures = measures | {
        "calibration_error_before": before.calibration_error,
        "calibration_error_after": after.calibration_error,
        "calibration_error": final,
    }
    figure = f"{opening}Plain Naive Bayes is {confidence:.1%} sure on average, "
    figure += f"and {before.accuracy:.1%} right."
    if confidence < max(before.accuracy + _MAX_OVERCONFIDENCE, before.interval[1]):
        return Passed(f"correlated_{parts}", figure, measures)
    raw = data.model.calibration == "none"
    return Finding(
        f"correlated_{parts}",
        "act" if raw else "handled",
        confidence - before.accuracy,
        f"Correlated {parts} make Naive Bayes overconfident",
        f"{figure} Its calibration error is {before.calibration_error:.3f} before calibration and "
        f"{after.calibration_error:.3f} after; the model's is {final:.3f}.",
        "Drop --calibration none (calibration=) if you act on the probabilities."
        if raw
        else "The model discounts evidence that is counted twice, and is calibrated on left-out "
        "rows. Wrap a plain Naive Bayes estimator in Calibrated.",
        measures,
    )


def _associations(sample: ExperimentSample) -> np.ndarray:
    """Between each two columns, the root mean square of their canonical correlations within a
    class. That is |r| for two numbers, the correlation ratio for a number and a category, and
    Cramér's V for two categories."""
    table = sample.features.table[: 2 * MAX_QUERIES, :_MAX_COLUMNS]
    labels = sample.labels[: len(table)]
    sizes = np.bincount(labels, minlength=sample.n_classes)
    sums = class_sums(table, labels, sample.n_classes, np.ones(len(labels)))
    residuals = table - sums[labels] / sizes[labels, None]
    covariance = residuals.T @ residuals / len(labels)
    starts = np.flatnonzero(np.diff(sample.features.source_columns[:_MAX_COLUMNS], prepend=-1))
    whitener, ranks = np.zeros_like(covariance), []
    for block in map(slice, starts, [*starts[1:], len(covariance)]):
        variances, axes = np.linalg.eigh(covariance[block, block])
        whitener[block, block] = axes / np.sqrt(np.where(variances > 1e-6, variances, np.inf))
        ranks.append(max(int(np.sum(variances > 1e-6)), 1))
    squares = np.square(whitener.T @ covariance @ whitener)
    squares = np.add.reduceat(np.add.reduceat(squares, starts), starts, axis=1)
    by_chance = np.outer(ranks, ranks) / max(len(labels) - int(np.count_nonzero(sizes)), 1)
    return np.sqrt(np.clip((squares - by_chance) / np.minimum.outer(ranks, ranks), 0, 1))
