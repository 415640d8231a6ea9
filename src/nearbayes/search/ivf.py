"""The approximate index: an inverted file of k-means clusters, on principal axes if that pays."""

from dataclasses import replace
from typing import Any, Self

import numpy as np

from nearbayes.progress import announce
from nearbayes.runtime.compile import kernel
from nearbayes.runtime.threads import map_blocks
from nearbayes.search.choice import flat_or_clustered
from nearbayes.search.clusters import ClusteredIndex, k_means, nearest_centres, schedule_visits
from nearbayes.search.codes import Codes
from nearbayes.search.distances import MANHATTAN, DenseRows, measure
from nearbayes.search.flat import LONE_QUERY, FlatIndex
from nearbayes.search.flat_scan import GROUP, all_visit, scan, scan_cost
from nearbayes.search.index import Index
from nearbayes.search.projection import Projection, project
from nearbayes.search.ranking import rank
from nearbayes.search.recall import RecallTest
from nearbayes.search.shortlist import Shortlist

MAX_CLUSTERS = 30_000
MIN_NARROW_WIDTH = 96  # columns; with fewer, the codes are too small a part of a search
USUAL_PROBES = 8  # a guess, since the axes are chosen before there are clusters
PROJECTION_MISSES = 0.2  # the share of the allowed misses that may be due to the dropped axes
STEPS = 256  # values of the max_ratio to choose from
NEARLY_ZERO = 1e-300
_QUERIES_AT_ONCE = 16 * GROUP  # each has room to list every centre


@kernel
def _near_clusters(centres: Any, queries: np.ndarray, probes: int, max_ratio: float) -> np.ndarray:
    """Each query's clusters, the nearest first, with -1 for those that are too far."""
    codes, source = centres
    stops, distances = np.empty((len(queries), probes), np.int64), np.empty((len(queries), probes))
    for start in range(0, len(queries), _QUERIES_AT_ONCE):
        some = queries[start : start + _QUERIES_AT_ONCE]
        schedule, none = (
            all_visit(len(some), 0, len(codes[0])),
            np.zeros((len(some), 2), np.float32),
        )
        found = scan(codes, some, none, schedule, probes, len(source[0]))[0]
        measure(source, some, found, probes, codes[5])
        rank(found, 0.0, schedule[1], (stops[start:], distances[start:], found[2]))
    for q in range(len(queries)):
        for j in range(1, probes):
            if (distances[q, j] + NEARLY_ZERO) / (distances[q, 0] + NEARLY_ZERO) > max_ratio:
                stops[q, j] = -1
    return stops


@kernel
def _search(index: Any, prepared: Any, probes: int, max_ratio: float, k: int, capacity: int) -> Any:
    """All the steps in one call, since Python between them would take most of a lone query."""
    source, projection, weights, unit, centres, codes, bounds = index
    queries, allowances = project(projection, weights, prepared)
    schedule = schedule_visits(_near_clusters(centres, queries, probes, max_ratio), bounds)
    found = scan(codes, queries, allowances, schedule, k, capacity)[0]
    measure(source, prepared, found, k, unit)
    return found


class IVFIndex(Index):
    """Only near clusters are visited: at most `probes`, and none whose centre is over `max_ratio`
    times as far as the nearest. So a query in the middle of a cluster visits few."""

    block = 32 * FlatIndex.block  # many queries share each read of a cluster
    spare_capacity = 128

    def __init__(
        self,
        points: DenseRows,
        projection: Projection,
        clustered: ClusteredIndex,
        probes: int,
        max_ratio: float,
        k: int,
        narrow: bool = False,
    ) -> None:
        """`clustered` holds the projected rows, of which only the codes are kept."""
        self.points, self.projection, self.size = points, projection, clustered.size
        self.probes, self.max_ratio, self.k, self.narrow = probes, max_ratio, k, narrow
        self.codes, centres = clustered.codes, clustered.centre_index
        if narrow:
            self.codes = Codes.of(clustered.points, self.codes.centres, clustered.clusters, True)[0]
        weights, unit = projection.weights(self.codes.unit), projection.bound_unit(self.codes.unit)
        self._arrays = (
            *(points.source, projection.parts, weights, unit),
            *((tuple(centres.codes), centres.points.source), tuple(self.codes), clustered.bounds),
        )

    @classmethod
    def tuned(cls, points: DenseRows, recall: float, k: int) -> Self:
        announce("Clustering the rows")
        count = min(int(len(points.members) ** 0.5), MAX_CLUSTERS)
        trial = RecallTest.of(points, flat_or_clustered(points, k), k)
        projection = Projection.none()
        if recall < 1 and Projection.suitable(points):
            scanned = LONE_QUERY * USUAL_PROBES * len(points.members) ** 0.5
            projection = Projection.fastest(points, trial, scanned, exact=False)
        projected = projection.rows(points)
        clustered = ClusteredIndex(projected, k_means(projected, count))
        probing, listed = _Probing(clustered, trial, recall), np.ones(trial.truth.shape, bool)
        if projected is not points:
            needed = _slack_needed(points, projection, clustered, trial).clip(0)
            slack = np.quantile(needed, 1 - PROJECTION_MISSES * (1 - recall), method="higher")
            projection, listed = replace(projection, slack=float(slack)), needed <= slack
        index = cls(points, projection, clustered, *probing.cheapest(listed), k)
        if recall < 1 and projected.width >= MIN_NARROW_WIDTH and points.metric != MANHATTAN:
            narrow = cls(points, projection, clustered, 2 * index.probes, np.inf, k, narrow=True)
            narrow.probes, narrow.max_ratio = probing.cheapest(trial.found_by(narrow))
            if narrow.probes < 2 * index.probes:  # otherwise its codes lose too much
                index = min(index, narrow, key=lambda one: one._bytes_read(trial.queries[::10]))
        index.recall = float(trial.hits(index).mean())
        return index

    def _bytes_read(self, queries: np.ndarray) -> float:
        """By the average query, which is what a lone one waits for. A measured row counts thrice,
        since it is read at random, and the queries of a batch do not share it."""
        prepared, (_, parts, weights, _, centres, _, bounds) = (
            self.points.prepare(queries),
            self._arrays,
        )
        stops = _near_clusters(
            centres, project(parts, weights, prepared)[0], self.probes, self.max_ratio
        )
        scanned = np.diff(bounds)[stops[stops >= 0]].sum() * self.codes.panels[0].nbytes
        measured = self.shortlist(queries, self.k, self.capacity(self.k)).counts.sum()
        return (scanned + 3 * measured * self.points.rows[0].nbytes) / len(queries)

    def cost(self, k: int) -> float:
        count, width = self.codes.centres.shape
        rows = count + self.size * self.probes / count
        return 1000 + scan_cost(rows, width) + 100 * self.probes + k * (60 + self.points.width)

    def shortlist(self, queries: np.ndarray, k: int, capacity: int) -> Shortlist:
        prepared, count = self.points.prepare(queries), len(self.codes.centres)
        more = max(k / (self.k + 1), 1) ** 0.5  # more neighbours than it was tuned for lie farther
        probes = min(int(self.probes * more), count)
        max_ratio = self.max_ratio if more == 1 and probes < count else np.inf

        def visit(some: np.ndarray, probes: int, max_ratio: float) -> Shortlist:
            return Shortlist(*_search(self._arrays, some, probes, max_ratio, k, capacity))

        found = visit(prepared, probes, max_ratio)
        return found.completed(min(k, self.size), lambda few: visit(prepared[few], count, np.inf))


def _slack_needed(
    points: DenseRows, projection: Projection, clustered: ClusteredIndex, trial: RecallTest
) -> np.ndarray:
    """For each true neighbour, the least slack with which a scan of its cluster lists it."""
    rows = clustered.points.rows
    seeming = RecallTest.of(clustered.points, clustered, trial.truth.shape[1]).kth_distance
    squares = [
        ((rows[near] - rows[trial.rows]).astype(float) ** 2).sum(axis=1) for near in trial.truth.T
    ]
    return projection.slack_needed(
        points.prepare(trial.queries), np.transpose(squares) - seeming**2
    )


class _Probing:
    """How far down its query's list of clusters each true neighbour of a trial lies."""

    def __init__(self, clustered: ClusteredIndex, trial: RecallTest, recall: float) -> None:
        points, self.count = clustered.points, len(clustered.codes.centres)
        self.trial, self.recall, self.centres = trial, recall, clustered.centre_index
        self.queries = points.prepare(points.rows[trial.rows])
        clusters = clustered.clusters[np.searchsorted(points.members, trial.truth.astype(np.int32))]

        def locate(start: int, stop: int) -> np.ndarray:
            order, ratios = self._nearest(self.queries[start:stop], self.count)
            ranks = np.take_along_axis(np.argsort(order, axis=1), clusters[start:stop], axis=1)
            return np.array([ranks, np.take_along_axis(ratios, ranks, axis=1)])

        self.ranks, self.ratios = np.hstack(map_blocks(locate, len(clusters), 100 * self.count, 32))

    def cheapest(self, listed: np.ndarray) -> tuple[int, float]:
        """The probes and the ratio. A true neighbour is found when its cluster is visited, if it is
        one of those that a scan would have `listed`."""
        ranks, ratios, least = self.ranks, self.ratios, self.trial.min_effort
        probes = least(lambda n: listed & (ranks < n), self.recall, self.count)[0]
        if (more := probes * 3 // 2 + 1) >= self.count:
            return probes, np.inf
        # On clustered rows it pays to allow more clusters, but to skip the far ones.
        limits = np.quantile(ratios, 1 - np.linspace(1, 0, STEPS) ** 2, method="higher")
        step = least(
            lambda n: listed & (ranks < more) & (ratios <= limits[n - 1]), self.recall, STEPS
        )[0]
        visited = self._nearest(self.queries, more)[1] <= limits[step - 1]
        return (
            (more, float(limits[step - 1]))
            if visited.sum(axis=1).mean() < probes
            else (probes, np.inf)
        )

    def _nearest(self, queries: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
        order, distances = nearest_centres(self.centres, queries, count)
        with np.errstate(over="ignore"):
            return order, (distances + NEARLY_ZERO) / (distances[:, :1] + NEARLY_ZERO)
