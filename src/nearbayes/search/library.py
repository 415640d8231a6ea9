"""scikit-learn's search: its ball tree, and every metric that we have no kernel for."""

from typing import Any

import numpy as np

from nearbayes.errors import InputError
from nearbayes.search.distances import Points
from nearbayes.search.index import Index
from nearbayes.search.ranking import TIE
from nearbayes.search.shortlist import Shortlist

# These break the triangle inequality, on which a tree's pruning rests.
NOT_METRICS = "braycurtis", "dice", "russellrao"


class LibraryIndex(Index):
    block, spare = 4096, 0

    def __init__(self, rows: Any, members: np.ndarray, metric: Any, **settings: Any) -> None:
        from sklearn.neighbors import NearestNeighbors

        params = dict(settings.pop("metric_params", None) or {})
        p = params.pop("p", 2) if metric in ("minkowski", "p") else 2
        if metric in NOT_METRICS or p < 1:
            settings["algorithm"] = "brute"
        self.members, self.size, self.width = members, len(members), rows.shape[1]
        self.peer = NearestNeighbors(metric=metric, p=p, metric_params=params or None, **settings)
        try:
            self.peer.fit(rows if self.size == rows.shape[0] else rows[members])
        except ValueError as error:
            raise InputError(str(error)) from error

    def cost(self, k: int) -> float:
        return min(self.size * self.width / 4, 1e7)

    def shortlist(self, queries: Any, k: int, room: int) -> Shortlist:
        # A row past the k-th's ties shows that they are all there. A scan lists more at no cost.
        first = k + 1 + (32 + self.size // 256) * (self.peer._fit_method == "brute")
        count = min(room if room > self.room(k) else first, self.size)
        distances, places = self.peer.kneighbors(queries, count)
        distances = distances.astype(np.float64)
        found = Shortlist.where(~np.isnan(distances), self.members[places], distances)
        if count < self.size:
            found.counts[distances[:, -1] <= distances[:, k - 1] * (1 + 1e3 * TIE)] = 8 * count
        return found


class BallTree(LibraryIndex):
    """The ball tree under one of our metrics, with cosine as Euclidean between unit vectors."""

    def __init__(self, points: Points, metric: str, leaf_size: int) -> None:
        rows = points.prepare(points.rows[points.members])
        metric = "euclidean" if metric == "cosine" else metric
        super().__init__(
            rows, np.arange(len(rows)), metric, algorithm="ball_tree", leaf_size=leaf_size
        )
        self.points, self.members = points, points.members

    def shortlist(self, queries: Any, k: int, room: int) -> Shortlist:
        prepared = self.points.prepare(queries)
        return self.points.measure(prepared, super().shortlist(prepared, k, room))
