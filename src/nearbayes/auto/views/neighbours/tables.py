"""KNN candidates for tables and vector columns, under a fixed or a learned metric."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from nearbayes.auto.validation.folds import LARGE, Split
from nearbayes.auto.validation.task import Task
from nearbayes.auto.views.neighbours.metric_learning import LearnedMetrics
from nearbayes.auto.views.neighbours.metrics import LinearMetric
from nearbayes.auto.views.neighbours.view import NeighboursView, distance_familiarity
from nearbayes.auto.views.neighbours.voting import VoteSearch
from nearbayes.auto.views.protocol import Candidate
from nearbayes.auto.views.sources.protocol import FeatureSource, PointsOf
from nearbayes.neighbors import LabelledIndex, NeighbourLabels

_BLOCK_VALUES = 1 << 20


def fixed_metric_neighbours(
    task: Task, source: FeatureSource, rows: Any, distance: str, name: str, search: VoteSearch
) -> Candidate:
    """Nothing is learned from the labels, so one index serves both tuning and the model."""
    search = _limited(task, search)
    index = search.index(task, rows, distance)
    neighbours = search.left_out(task, index, task.validation_rows)
    name = f"{name}, {distance}"
    return _candidate(task, name, source, search, neighbours, None, lambda: index)


def learned_metric_neighbours(
    task: Task,
    source: FeatureSource,
    points_of: PointsOf,
    metrics: LearnedMetrics,
    distance: str,
    name: str,
) -> Candidate:
    """Each validation row is looked up among all rows, in a metric fitted without its label."""
    count, by_split = len(task.labels), dict(metrics.by_split)

    def rows_of(split: Split | None) -> np.ndarray:
        metric = metrics.final if split is None else by_split[split]
        rows = np.empty((count, metric.width), np.float32)
        for block in np.array_split(np.arange(count), count * source.width // _BLOCK_VALUES + 1):
            rows[block] = metric(points_of(block))
        return rows

    return cross_fitted_neighbours(
        task, name, source, metrics.final, distance, list(by_split), rows_of
    )


def cross_fitted_neighbours(
    task: Task,
    name: str,
    source: FeatureSource,
    metric: LinearMetric | None,
    distance: str,
    splits: list[Split],
    rows_of: Callable[[Split | None], np.ndarray],
) -> Candidate:
    """`rows_of` gives all the training rows in a split's space or, for None, in the model's."""
    search = _limited(task, VoteSearch())

    def index(split: Split | None = None) -> LabelledIndex:
        return search.index(task, rows_of(split), distance)

    def held_out(split: Split) -> NeighbourLabels:
        return search.left_out(task, index(split), task.validation_rows[split.positions])

    order = np.argsort(np.concatenate([split.positions for split in splits]))
    neighbours = NeighbourLabels.join(task.map(held_out, splits)).take(order)
    return _candidate(task, f"{name}, {distance}", source, search, neighbours, metric, index)


def _limited(task: Task, search: VoteSearch) -> VoteSearch:
    return replace(search, max_k=30) if len(task.labels) >= LARGE else search


def _candidate(
    task: Task,
    name: str,
    source: FeatureSource,
    search: VoteSearch,
    neighbours: NeighbourLabels,
    metric: LinearMetric | None,
    build_index: Callable[[], LabelledIndex],
) -> Candidate:
    radius, width = _familiar_radius(neighbours), (metric or source).width
    return search.candidate(
        task,
        name,
        neighbours,
        lambda voting: NeighboursView(source, metric, build_index(), voting, radius),
        {"dimensions": width},
        cost=5 + 5e-6 * len(task.labels) * width,
        familiarity=distance_familiarity(neighbours, radius),
    )


def _familiar_radius(neighbours: NeighbourLabels) -> float:
    """1.5 times the 99.5th percentile of the training rows' distances to their nearest row.

    In few dimensions those are tiny, even beside the gaps in a column's tail. So half the distance
    to the last neighbour counts if it is more.
    """
    found = neighbours.nearest < np.inf
    if found.sum() < 10:
        return np.inf
    farthest = neighbours.distances[neighbours.starts[1:][found] - 1]
    radius = np.quantile(np.maximum(neighbours.nearest[found], farthest / 2), 0.995)
    return 1.5 * float(radius) or np.inf
