"""The two ways in which counting misleads Naive Bayes: zeros, and evidence counted twice."""

from typing import Any

import numpy as np
from scipy import sparse

from nearbayes.auto.results.evaluator import Evaluator
from nearbayes.bayes import Categorical, Multinomial
from nearbayes.calibration import fit_calibration
from nearbayes.features.projection import class_sums
from nearbayes.insight.findings import Finding, Passed, Verdicts
from nearbayes.insight.study import QUERIES, Sample, Study
from nearbayes.io.spelling import listed

_MANY_VETOED = 0.01
_CORRELATED = 0.5
_OVERCONFIDENT = 0.02
_WIDEST = 1000  # columns of the table whose correlations are measured


def zero_counts(study: Study) -> Verdicts:
    sample = study.sample
    blocks = list(map(_one_hot, sample.points.batch.categories.T))
    blocks += [sample.points.presence] if sample.points.terms else []
    if not blocks:
        return
    present = sparse.hstack(blocks, format="csr")
    by_class = (_one_hot(sample.labels).T @ present).tocsr()
    totals = by_class.sum(axis=0)
    rows, terms = present[sample.queries].nonzero()
    if not len(rows):
        return
    # Without the row, its class has never had the term, though another class has.
    vetoes = (by_class[sample.labels[rows], terms] == 1) & (totals[terms] > 1)
    vetoed = len(np.unique(rows[vetoes])) / len(sample.queries)
    zeros = 1 - by_class.nnz / (len(np.unique(sample.labels)) * np.count_nonzero(totals))
    term = "word" if sample.points.batch.texts else "value"
    measures = {"zero_share": float(zeros), "vetoed_rows": vetoed}
    figure = f"Unsmoothed, a zero count would rule out the right class for {vetoed:.1%} of rows."
    if vetoed < _MANY_VETOED:
        yield Passed("zero_counts", figure, measures)
        return
    curve = next((c for c in study.model.summary_.curves if c.setting == "alpha"), None)
    chosen = f", and chose alpha = {curve.chosen:.2g} by left-out log loss" if curve else ""
    unsmoothed = study.model.alpha == 0
    yield Finding(
        "zero_counts",
        "act" if unsmoothed else "handled",
        vetoed,
        f"One {term} that a class has never had could veto it",
        f"Of all counts of a {term} in a class, {zeros:.0%} are zero. {figure}",
        "Drop --alpha 0 (alpha=), so that the model smooths the counts."
        if unsmoothed
        else f"The model adds alpha to every count{chosen}.",
        measures,
    )


def _one_hot(codes: np.ndarray) -> sparse.csr_array:
    cells = codes >= 0, np.maximum(codes, 0), np.arange(len(codes) + 1)
    matrix = sparse.csr_array(cells, (len(codes), max(codes.max() + 1, 1)), np.float32)
    matrix.eliminate_zeros()
    return matrix


def correlated_columns(study: Study) -> Verdicts:
    sample = study.sample
    if len(sample.points.names) < 2:
        return
    strengths = np.triu(_associations(sample), 1)
    order = np.argsort(-strengths, axis=None, kind="stable")[:5]
    pairs = [
        (*sample.points.names[[first, second]], float(strengths[first, second]))
        for first, second in zip(*np.unravel_index(order, strengths.shape), strict=True)
    ]
    *names, strongest = pairs[0]
    figure = (
        f"Within a class, {listed(names[:1])} and {listed(names[1:])} are the most closely "
        f"correlated columns, at {strongest:.2f}."
    )
    if strongest < _CORRELATED:
        yield Passed("correlated_columns", figure, {"pairs": pairs[:1]})
        return
    codes = sample.points.codes()
    pairs = [pair for pair in pairs if pair[2] >= _CORRELATED]
    yield _overconfidence(study, Categorical, codes, "columns", f"{figure} ", {"pairs": pairs})


def correlated_words(study: Study) -> Verdicts:
    if study.sample.points.terms:
        yield _overconfidence(study, Multinomial, study.sample.points.presence, "words", "", {})


def _overconfidence(
    study: Study, likelihood: Any, rows: Any, parts: str, opening: str, measures: dict
) -> Finding | Passed:
    (scores,) = study.sample.bayes_scores(likelihood, rows, [1.0])
    labels = study.sample.labels[: len(scores)]
    cooled = fit_calibration("temperature", scores, labels).probabilities(scores)
    before, after = (
        Evaluator(study.classes).add(labels, probabilities).evaluation()
        for probabilities in (np.exp(scores), cooled)
    )
    confidence = float(np.exp(scores.max(axis=1)).mean())
    final = study.evaluation.calibration_error
    measures = measures | {
        "calibration_error_before": before.calibration_error,
        "calibration_error_after": after.calibration_error,
        "calibration_error": final,
    }
    figure = f"{opening}Plain Naive Bayes is {confidence:.1%} sure on average, "
    figure += f"and {before.accuracy:.1%} right."
    if confidence < max(before.accuracy + _OVERCONFIDENT, before.interval[1]):
        return Passed(f"correlated_{parts}", figure, measures)
    raw = study.model.calibration == "none"
    return Finding(
        f"correlated_{parts}",
        "act" if raw else "handled",
        confidence - before.accuracy,
        f"Correlated {parts} make Naive Bayes overconfident",
        f"{figure} Its calibration error is {before.calibration_error:.3f} before calibration and "
        f"{after.calibration_error:.3f} after; the model's is {final:.3f}.",
        "Drop --calibration none (calibration=) if you act on the probabilities."
        if raw
        else "The model turns down evidence that is counted twice, and is calibrated on left-out "
        "rows. Wrap a plain Naive Bayes estimator in Calibrated.",
        measures,
    )


def _associations(sample: Sample) -> np.ndarray:
    """Between each two columns, the root mean square of their canonical correlations within a
    class. That is |r| for two numbers, the correlation ratio for a number and a category, and
    Cramér's V for two categories."""
    table, labels = sample.points.table[: 2 * QUERIES, :_WIDEST], sample.labels[: 2 * QUERIES]
    sizes = np.bincount(labels, minlength=sample.classes)
    sums = class_sums(table, labels, sample.classes, np.ones(len(labels)))
    residuals = table - sums[labels] / sizes[labels, None]
    covariance = residuals.T @ residuals / len(labels)
    starts = np.flatnonzero(np.diff(sample.points.owners[:_WIDEST], prepend=-1))
    whitener, ranks = np.zeros_like(covariance), []
    for block in map(slice, starts, [*starts[1:], len(covariance)]):
        variances, axes = np.linalg.eigh(covariance[block, block])
        whitener[block, block] = axes / np.sqrt(np.where(variances > 1e-6, variances, np.inf))
        ranks.append(max(int(np.sum(variances > 1e-6)), 1))
    squares = np.square(whitener.T @ covariance @ whitener)
    squares = np.add.reduceat(np.add.reduceat(squares, starts), starts, axis=1)
    by_chance = np.outer(ranks, ranks) / max(len(labels) - int(np.count_nonzero(sizes)), 1)
    return np.sqrt(np.clip((squares - by_chance) / np.minimum.outer(ranks, ranks), 0, 1))
