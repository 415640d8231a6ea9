"""The flat scan over k-means clusters: exact if all are visited, approximate if few are.

Rounding about a near centre also keeps the flat bound tight where one centre would not, as
with tight clusters far apart or one column that dwarfs the rest.
"""

from copy import copy
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from nearbayes.progress import announce
from nearbayes.runtime.threads import map_blocks
from nearbayes.search.distances import COSINE, EUCLIDEAN, DenseRows
from nearbayes.search.flat import FlatIndex
from nearbayes.search.ranking import Ranking
from nearbayes.search.recall import RecallTest
from nearbayes.search.shortlist import Shortlist

ROWS_PER_CENTRE = 32  # in the sample that k-means sees
ROUNDS = 5
STEPS = 256  # values of the max_ratio to choose from


def _nearest(centres: FlatIndex, prepared: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    ranking = Ranking(len(prepared), count, ties=False, noise=0.0)
    ranking.search(centres, prepared)
    return ranking.rows, ranking.distances


def _centre_index(centres: np.ndarray, metric: int) -> FlatIndex:
    index = FlatIndex(DenseRows.of(centres, EUCLIDEAN if metric == COSINE else metric))
    index.spare_capacity = 32
    return index


def _assign(points: DenseRows, centres: FlatIndex) -> np.ndarray:
    def block(start: int, stop: int) -> np.ndarray:
        prepared = points.prepare(points.rows[points.members[start:stop]])
        return _nearest(centres, prepared, 1)[0][:, 0].astype(np.uint16)

    return np.concatenate(map_blocks(block, len(points.members), centres.cost(1), centres.block))


def k_means(points: DenseRows, count: int) -> np.ndarray:
    sample = replace(points, members=points.sample(ROWS_PER_CENTRE * count))
    size = len(sample.members)
    picks = np.random.default_rng(0).choice(sample.members, min(count, size), replace=False)
    centres = np.unique(points.prepare(points.rows[picks]), axis=0)
    shares = 1 / points.lengths[sample.members] if points.metric == COSINE else np.ones(size)
    for _ in range(ROUNDS):
        clusters = _assign(sample, _centre_index(centres, points.metric))
        sizes = np.bincount(clusters, minlength=len(centres))
        weights = (shares / sizes[clusters]).astype(points.rows.dtype)
        means = sparse.csr_array(
            (weights, (clusters, sample.members)), (len(sizes), len(points.rows))
        )
        centres = np.nan_to_num((means @ points.rows)[sizes > 0]).astype(np.float64)
    return centres


class ClusteredIndex(FlatIndex):
    """Every cluster is visited, the nearest first, unless its radius rules it out."""

    def __init__(self, points: DenseRows, centres: np.ndarray) -> None:
        self.centre_index = _centre_index(centres, points.metric)
        self.clusters = _assign(points, self.centre_index)
        super().__init__(points, centres, self.clusters)
        self.block = 4 * FlatIndex.block

    def shortlist(self, queries: np.ndarray, k: int, capacity: int) -> Shortlist:
        prepared = self.points.prepare(queries)
        first = _nearest(self.centre_index, prepared, 1)[0][:, 0]
        others, visitors = np.nonzero(np.arange(len(self.centres))[:, None] != first)
        return self._visit(prepared, (first, others, visitors), k, capacity)

    def _visit(self, prepared: np.ndarray, plan: Any, k: int, capacity: int) -> Shortlist:
        """Each query scans its `first` cluster, which sets a tight limit, and then the others.

        `plan` is (first, others, visitors), in which query `visitors[i]` also scans `others[i]`.
        """
        (first, others, visitors), count = plan, len(self.centres)
        stops = np.concatenate([first, others + count]).astype(np.uint16)
        visitors = np.concatenate([np.arange(len(first)), visitors])
        sizes = np.bincount(stops)
        visited = np.flatnonzero(sizes)
        clusters, ends = visited % count, np.cumsum(sizes)[visited]
        visits = np.column_stack([clusters, self.bounds[clusters], self.bounds[clusters + 1], ends])
        found = self._scan(
            prepared, visits, visitors[np.argsort(stops, kind="stable")], k, capacity
        )
        return self.points.measure(prepared, found)


class IVFIndex(ClusteredIndex):
    """Only near clusters are visited: at most `probes`, and none whose centre is over `max_ratio`
    times as far as the nearest. So a query in the middle of a cluster visits few."""

    def __init__(
        self, points: DenseRows, centres: np.ndarray, probes: int, max_ratio: float, k: int
    ) -> None:
        super().__init__(points, centres)
        self.probes, self.max_ratio, self.k = probes, max_ratio, k
        self.block = 32 * FlatIndex.block  # many queries share each read of a cluster
        self.spare_capacity = 96

    @classmethod
    def tuned(cls, points: DenseRows, recall: float, k: int) -> "IVFIndex":
        announce("Clustering the rows")
        centres = k_means(points, min(int(len(points.members) ** 0.5), 30_000))
        index = cls(points, centres, len(centres), np.inf, k)
        exact = copy(index)
        exact.block = FlatIndex.block // 2  # visiting every cluster takes memory
        index._tune(RecallTest.of(points, exact, k), recall)
        return index

    def _tune(self, trial: RecallTest, recall: float) -> None:
        """A true neighbour is found exactly when its cluster is among those visited."""
        count = len(self.centres)
        clusters = self.clusters[np.searchsorted(self.points.members, trial.truth.astype(np.int32))]

        def locate(start: int, stop: int) -> np.ndarray:
            order, ratios = self._near_clusters(trial.queries[start:stop], count)[1:]
            ranks = np.take_along_axis(np.argsort(order, axis=1), clusters[start:stop], axis=1)
            return np.array([ranks, np.take_along_axis(ratios, ranks, axis=1)])

        ranks, ratios = np.hstack(map_blocks(locate, len(clusters), 100 * count, 32))
        self.probes, self.recall = trial.min_effort(lambda n: ranks < n, recall, count)
        if (more := self.probes * 3 // 2 + 1) >= count:
            return
        # On clustered rows it pays to allow more clusters, but to skip the far ones.
        limits = np.quantile(ratios, 1 - np.linspace(1, 0, STEPS) ** 2, method="higher")
        step, reached = trial.min_effort(
            lambda n: (ranks < more) & (ratios <= limits[n - 1]), recall, STEPS
        )
        visited = self._near_clusters(trial.queries, more)[2] <= limits[step - 1]
        if visited.sum(axis=1).mean() < self.probes:
            self.probes, self.max_ratio, self.recall = more, float(limits[step - 1]), reached

    def _near_clusters(self, queries: np.ndarray, count: int) -> tuple[np.ndarray, ...]:
        prepared = self.points.prepare(queries)
        clusters, distances = _nearest(self.centre_index, prepared, count)
        distances += 1e-300
        with np.errstate(over="ignore"):
            return prepared, clusters, distances / distances[:, :1]

    def cost(self, k: int) -> float:
        return super().cost(k) * self.probes / len(self.centres) + self.centre_index.cost(k)

    def shortlist(self, queries: np.ndarray, k: int, capacity: int) -> Shortlist:
        more = max(k / (self.k + 1), 1) ** 0.5  # more neighbours than it was tuned for lie farther
        if (probes := int(self.probes * more)) >= len(self.centres):
            return super().shortlist(queries, k, capacity)
        prepared, clusters, ratios = self._near_clusters(queries, probes)
        near = ratios[:, 1:] <= (self.max_ratio if more == 1 else np.inf)
        plan = clusters[:, 0], clusters[:, 1:][near], near.nonzero()[0]
        found = self._visit(prepared, plan, k, capacity)
        exact = partial(ClusteredIndex.shortlist, self, k=k, capacity=capacity)
        return found.completed(min(k, self.size), lambda short: exact(queries[short]))
