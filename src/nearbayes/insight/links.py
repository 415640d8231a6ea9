"""Which columns show a link to the label."""

import numpy as np
from scipy.special import chdtrc
from scipy.stats import false_discovery_control

from nearbayes.insight.points import Points

_FALSE_DISCOVERIES = 0.05
_MOST_PAIRED = 500  # columns; the test of pairs costs their square
_PAIRED_ROWS = 4000


def linked_columns(points: Points, labels: np.ndarray) -> np.ndarray:
    """Whether each column depends on the label, alone or together with one other."""
    labels = np.unique(labels, return_inverse=True)[1]
    bins = int(np.clip(len(labels) / (10 * (labels.max() + 1)), 2, 8))
    codes = points.codes(bins)
    chances = np.array([_chance_alone(column, labels) for column in codes.T])
    linked = false_discovery_control(chances) < _FALSE_DISCOVERIES
    table, owners = points.table[:_PAIRED_ROWS], points.owners
    if not linked.all() and table.shape[1] <= _MOST_PAIRED:
        paired = _chances_in_pairs(table, labels[: len(table)], linked[owners])
        linked[owners[paired < _FALSE_DISCOVERIES]] = True
    return linked


def _chance_alone(codes: np.ndarray, labels: np.ndarray) -> float:
    """The p-value of Pearson's test of independence."""
    classes = labels.max() + 1
    counts = np.bincount(codes * classes + labels, minlength=(codes.max() + 1) * classes)
    counts = counts.reshape(-1, classes)
    counts = counts[counts.any(axis=1)]
    expected = np.outer(counts.sum(axis=1), counts.sum(axis=0)) / len(codes)
    freedom = (len(counts) - 1) * (classes - 1)
    return chdtrc(freedom, np.sum((counts - expected) ** 2 / expected)) if freedom else 1.0


def _chances_in_pairs(table: np.ndarray, labels: np.ndarray, linked: np.ndarray) -> np.ndarray:
    """Each column's least p-value, times the number of pairs, that the classes differ in how
    it varies with another. This finds exclusive-or, where neither column says anything alone."""
    high = (table > table.mean(axis=0)).astype(np.float32)
    centred = high - high.mean(axis=0)
    doubted = centred[:, ~linked]
    means = doubted.T @ centred / len(labels)
    variances = np.square(doubted).T @ np.square(centred) / len(labels) - means**2
    between, classes = np.zeros(means.shape), np.unique(labels)
    for label in classes:
        rows = labels == label
        between += rows.sum() * (doubted[rows].T @ centred[rows] / rows.sum() - means) ** 2
    statistics = (between / np.maximum(variances, 1e-4)).max(axis=1)
    chances = np.ones(len(linked))
    chances[~linked] = chdtrc(max(len(classes) - 1, 1), statistics) * between.size
    return chances
