"""Find the few columns of a wide table that deserve the slower steps.

All the columns are tested against the label at once. A view must choose them from a split's
training rows alone: among thousands of columns, some go with any labels by chance.
"""

import numpy as np

from nearbayes.auto.validation.task import Task
from nearbayes.auto.validation.weights import effective_counts
from nearbayes.auto.views.sources.levels import Levels
from nearbayes.features.projection import class_sums
from nearbayes.features.runs import starts_of

_MAX_ROWS = 20_000
_QUANTILE_BINS = (4, 16)
_BLOCK_VALUES = 1 << 18


def telling_columns(
    task: Task, levels: Levels, table: np.ndarray, shuffled: np.ndarray, count: int
) -> np.ndarray:
    """Up to `count` ascending columns: those most clearly related to the `shuffled` rows' labels.

    `table` has the levels of all the rows. A category gets a chi-squared test of its levels. A
    number gets the best of a Kruskal-Wallis test and chi-squared tests of 4 and 16 bins.
    """
    if levels.width <= count or not len(shuffled):
        return np.arange(min(levels.width, count))
    rows, weights = task.subsample(shuffled, _MAX_ROWS)
    labels, weights = (
        np.unique(task.labels[rows], return_inverse=True)[1],
        effective_counts(weights),
    )
    step = _BLOCK_VALUES // max(len(rows), int(levels.sizes.mean() * task.n_classes)) + 16
    blocks = (slice(start, start + step) for start in range(0, levels.width, step))
    scores = [_level_scores(levels, block, table[rows, block], labels, weights) for block in blocks]
    return _highest(np.concatenate(scores), count, np.array(levels.names))


def telling_features(
    points: np.ndarray, labels: np.ndarray, weights: np.ndarray, count: int
) -> np.ndarray:
    """The `count` ascending features whose classes differ most in mean or in spread."""
    labels, weights = np.unique(labels, return_inverse=True)[1], effective_counts(weights)
    totals, shares = np.bincount(labels, weights), (weights / weights.sum()).astype(points.dtype)
    ratios = []
    for _ in range(2):
        points = points - shares @ points
        between = (1 / totals) @ class_sums(points, labels, len(totals), weights) ** 2
        np.abs(points, out=points)
        ratios.append(between / np.maximum(np.einsum("r,rf,rf->f", shares, points, points), 1e-30))
    # Means differ far more often than spreads do, so a spread must be clearer.
    return _highest(np.maximum(ratios[0], ratios[1] / 2), count, np.arange(points.shape[1]))


def _level_scores(
    levels: Levels, block: slice, table: np.ndarray, labels: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """For each column of the block, by how many standard deviations its test exceeds chance."""
    sizes, totals = levels.sizes[block], np.bincount(labels, weights)
    starts, n_classes = starts_of(sizes), len(totals)
    cells = (table + starts[:-1]) * n_classes + labels[:, None]
    counts = np.bincount(cells.ravel(), weights.repeat(len(sizes)), starts[-1] * n_classes)
    counts = counts.reshape(-1, n_classes)
    masses = counts @ np.ones(n_classes)
    excess = counts - np.outer(masses, totals / totals.sum())
    # The numbers' cells come first.
    ranks, owners = levels.ranks[block], np.arange(len(sizes)).repeat(sizes)
    ranks = ranks[np.arange(ranks.shape[1]) < sizes[: len(ranks), None]]
    gaps = np.pad(ranks - 0.5, (0, len(masses) - len(ranks)))

    def between(sums: np.ndarray, variances: np.ndarray) -> np.ndarray:
        return sums**2 @ (totals.sum() / totals) / np.maximum(variances, 1e-9)

    trends = np.add.reduceat(excess * gaps[:, None], starts[:-1])
    scores = [_z(between(trends, np.bincount(owners, masses * gaps**2)), n_classes - 1)]
    for n_bins in _QUANTILE_BINS:
        opens = np.ones(len(masses) + 1, bool)
        opens[1 : len(ranks)] = np.diff((ranks * n_bins).astype(int)) != 0
        opens[starts] = opens[starts[:-1] + 1] = True  # level 0, a blank, is a bin of its own
        firsts = np.flatnonzero(opens[:-1])
        filled = np.add.reduceat(masses, firsts)
        statistics = np.bincount(owners[firsts], between(np.add.reduceat(excess, firsts), filled))
        scores.append(
            _z(statistics, (np.bincount(owners[firsts], filled > 0) - 1) * (n_classes - 1))
        )
    return np.max(scores, axis=0)


def _z(chi_squared: np.ndarray, freedom: np.ndarray | int) -> np.ndarray:
    """Fisher's normal approximation."""
    return np.sqrt(2 * chi_squared) - np.sqrt(np.maximum(2 * freedom - 1, 1))


def _highest(scores: np.ndarray, count: int, names: np.ndarray) -> np.ndarray:
    """Ties go by name, so that the order of the columns does not matter."""
    return np.sort(np.lexsort((names, -scores.round(6)))[:count])
