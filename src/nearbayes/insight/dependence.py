"""Which columns depend on the label, by chi-squared tests."""

import numpy as np
from scipy.special import chdtrc

from nearbayes.auto.analysis.plain_features import PlainFeatures

_FALSE_DISCOVERIES = 0.05
_MAX_PAIRED_COLUMNS = 500  # columns; the test of pairs costs their square
_PAIRED_ROWS = 4000


def informative_columns(features: PlainFeatures, labels: np.ndarray) -> np.ndarray:
    """Whether each column depends on the label, alone or together with one other."""
    labels = np.unique(labels, return_inverse=True)[1]
    bins = int(np.clip(len(labels) / (10 * (labels.max() + 1)), 2, 8))
    codes = features.codes(bins)
    p_values = np.array([_p_value(column, labels) for column in codes.T])
    informative = _discoveries(p_values)
    table, source_columns = features.table[:_PAIRED_ROWS], features.source_columns
    if not informative.all() and table.shape[1] <= _MAX_PAIRED_COLUMNS:
        paired = _pair_p_values(table, labels[: len(table)], informative[source_columns])
        informative[source_columns[paired < _FALSE_DISCOVERIES]] = True
    return informative


def _discoveries(p_values: np.ndarray) -> np.ndarray:
    """The Benjamini-Hochberg procedure. Importing SciPy's takes a third of a short diagnosis."""
    ordered = np.sort(p_values)
    passing = ordered < _FALSE_DISCOVERIES * np.arange(1, len(ordered) + 1) / len(ordered)
    return p_values <= ordered[passing].max(initial=-1)


def _p_value(codes: np.ndarray, labels: np.ndarray) -> float:
    """The p-value of Pearson's test of independence."""
    classes = labels.max() + 1
    counts = np.bincount(codes * classes + labels, minlength=(codes.max() + 1) * classes)
    counts = counts.reshape(-1, classes)
    counts = counts[counts.any(axis=1)]
    expected = np.outer(counts.sum(axis=1), counts.sum(axis=0)) / len(codes)
    freedom = (len(counts) - 1) * (classes - 1)
    return chdtrc(freedom, np.sum((counts - expected) ** 2 / expected)) if freedom else 1.0


def _pair_p_values(table: np.ndarray, labels: np.ndarray, informative: np.ndarray) -> np.ndarray:
    """Test whether a column's covariance with any other differs between the classes.

    This finds exclusive-or, where neither column says anything alone. The result is each column's
    lowest p-value, with Bonferroni's correction.
    """
    high = (table > table.mean(axis=0)).astype(np.float32)
    centred = high - high.mean(axis=0)
    untested = centred[:, ~informative]
    means = untested.T @ centred / len(labels)
    variances = np.square(untested).T @ np.square(centred) / len(labels) - means**2
    between, classes = np.zeros(means.shape), np.unique(labels)
    for label in classes:
        rows = labels == label
        between += rows.sum() * (untested[rows].T @ centred[rows] / rows.sum() - means) ** 2
    statistics = (between / np.maximum(variances, 1e-4)).max(axis=1)
    p_values = np.ones(len(informative))
    p_values[~informative] = chdtrc(max(len(classes) - 1, 1), statistics) * between.size
    return p_values
