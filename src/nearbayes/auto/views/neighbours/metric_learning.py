"""Learn a metric out of fold: a weight for each column, or a few discriminant axes."""

from dataclasses import dataclass

import numpy as np

from nearbayes.auto.validation.folds import Split
from nearbayes.auto.validation.task import Task
from nearbayes.auto.views.feature_selection import telling_features
from nearbayes.auto.views.neighbours.metrics import LinearMetric
from nearbayes.auto.views.neighbours.nca import MAX_DRAWN_ROWS, nca_weights, pruned
from nearbayes.auto.views.sources.protocol import PointsOf
from nearbayes.features.projection import discriminant_axes, principal_axes
from nearbayes.runtime.threads import map_threads

_MIN_ROWS, _MAX_ROWS = 12, 6000  # to learn a metric from
_MAX_AXES = 48
_MAX_WIDTH = 256  # a wider space is first reduced to its principal axes
_WIDE, _SELECTED = 512, 128  # features


@dataclass(frozen=True)
class LearnedMetrics:
    by_split: list[tuple[Split, LinearMetric]]  # each from that split's training rows
    final: LinearMetric  # for the model


def identity_metrics(task: Task, width: int) -> LearnedMetrics:
    identity = LinearMetric.diagonal(np.ones(width))
    return LearnedMetrics([(split, identity) for split in task.folds.splits()], identity)


def is_wide(task: Task, width: int) -> bool:
    """Whether there are too many features, and too few rows, to learn a weight for each."""
    return width > max(_WIDE, len(task.labels))


def learn_column_weights(task: Task, points_of: PointsOf) -> LearnedMetrics:
    """The final metric has the mean of the splits' weights."""
    variances = points_of(task.folds.shuffled[:_MAX_ROWS]).var(axis=0, dtype=float)

    def learn(split: Split) -> np.ndarray:
        rows, weights = split.training_rows[:MAX_DRAWN_ROWS], np.ones(len(variances))
        if len(rows) >= _MIN_ROWS:
            known = task.labels[rows], task.unit_hashes[rows], task.weights[rows]
            points, chosen = points_of(rows), np.arange(len(weights))
            if is_wide(task, len(weights)):
                chosen = telling_features(
                    points, known[0], known[2], max(_SELECTED, len(rows) // 4)
                )
                points, weights = points.take(chosen, axis=1), 0 * weights
            weights[chosen] = nca_weights(points, *known)
        return pruned(weights, variances)

    splits = task.folds.splits()
    found = map_threads(learn, splits)
    final = LinearMetric.diagonal(pruned(np.mean(found, axis=0), variances))
    return LearnedMetrics(list(zip(splits, map(LinearMetric.diagonal, found), strict=True)), final)


def learn_axes(task: Task, points_of: PointsOf, start: LearnedMetrics) -> LearnedMetrics:
    """The discriminant axes of the columns that `start` keeps."""

    def learn(rows: np.ndarray, first: LinearMetric) -> LinearMetric:
        rows, weights = task.subsample(rows, max(_MAX_ROWS, 100 * task.n_classes))
        if len(rows) < _MIN_ROWS:
            return first
        blocks = np.array_split(rows, len(rows) // 512 + 1)  # the rows may be far wider
        points, basis = np.vstack([points_of(b).take(first.columns, axis=1) for b in blocks]), None
        if len(first.columns) > _MAX_WIDTH:
            basis = principal_axes(points[:3000], _MAX_WIDTH // 2)
            points = points @ basis
        axes = discriminant_axes(points.astype(float), task.labels[rows], weights, _MAX_AXES)
        spread = np.sqrt((points @ axes).var(axis=0).sum()) or 1.0
        return LinearMetric(first.columns, (axes if basis is None else basis @ axes) / spread)

    by_split = [(split, learn(split.training_rows, first)) for split, first in start.by_split]
    return LearnedMetrics(by_split, learn(task.folds.shuffled, start.final))
