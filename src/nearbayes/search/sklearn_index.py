"""scikit-learn's search: its ball tree, and every metric that we have no kernel for."""

from typing import Any

import numpy as np

from nearbayes.errors import InputError
from nearbayes.runtime.forks import call_openmp
from nearbayes.search.distances import DenseRows
from nearbayes.search.index import Index
from nearbayes.search.ranking import TIE
from nearbayes.search.shortlist import Shortlist

# These break the triangle inequality, on which a tree's pruning rests.
NOT_METRICS = "braycurtis", "dice", "russellrao"
MAX_TREE_COLUMNS = 15  # with more, scikit-learn's trees are slower than its scan


def _fastest_algorithm(metric: Any, weighted: bool, width: int) -> str:
    from sklearn.neighbors import VALID_METRICS

    if width > MAX_TREE_COLUMNS:
        return "brute"
    if metric in VALID_METRICS["kd_tree"] and not weighted:
        return "kd_tree"
    return "ball_tree" if callable(metric) or metric in VALID_METRICS["ball_tree"] else "brute"


class SklearnIndex(Index):
    block, spare_capacity = 4096, 0

    def __init__(
        self,
        rows: Any,
        members: np.ndarray,
        metric: Any,
        algorithm: str,
        leaf_size: int,
        metric_params: Any,
    ) -> None:
        from sklearn.neighbors import NearestNeighbors

        params = dict(metric_params or {})
        p = params.pop("p", 2) if metric in ("minkowski", "p") else 2
        if metric in NOT_METRICS or p < 1 or not isinstance(rows, np.ndarray):
            algorithm = "brute"
        elif algorithm == "auto":
            algorithm = _fastest_algorithm(metric, params.get("w") is not None, rows.shape[1])
        self.members, self.size, self.width = members, len(members), rows.shape[1]
        self.algorithm = algorithm
        self.backend = NearestNeighbors(
            metric=metric,
            p=p,
            metric_params=params or None,
            algorithm=algorithm,
            leaf_size=leaf_size,
        )
        try:
            self.backend.fit(rows if self.size == rows.shape[0] else rows[members])
        except ValueError as error:
            raise InputError(str(error)) from error

    def cost(self, k: int) -> float:
        return min(self.size * self.width / 4, 1e7)

    def shortlist(self, queries: Any, k: int, capacity: int) -> Shortlist:
        # One row farther than the k-th proves that no tie is missing. A scan lists more for free.
        first = k + 1 + (32 + self.size // 256) * (self.algorithm == "brute")
        count = min(capacity if capacity > self.capacity(k) else first, self.size)
        distances, positions = call_openmp(self.backend.kneighbors, queries, count)
        distances = distances.astype(np.float64)
        found = Shortlist.where(~np.isnan(distances), self.members[positions], distances)
        if count < self.size:
            found.counts[distances[:, -1] <= distances[:, k - 1] * (1 + 1e3 * TIE)] = 8 * count
        return found


class BallTree(SklearnIndex):
    """The ball tree under one of our metrics, with cosine as Euclidean between unit vectors."""

    def __init__(self, points: DenseRows, metric: str, leaf_size: int) -> None:
        rows = points.prepare(points.rows[points.members])
        metric = "euclidean" if metric == "cosine" else metric
        super().__init__(rows, np.arange(len(rows)), metric, "ball_tree", leaf_size, None)
        self.points, self.members = points, points.members

    def shortlist(self, queries: Any, k: int, capacity: int) -> Shortlist:
        prepared = self.points.prepare(queries)
        return self.points.measure(prepared, super().shortlist(prepared, k, capacity))
