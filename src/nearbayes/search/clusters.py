"""The flat scan over k-means clusters.

Rounding about a near centre keeps the flat bound tight where one centre would not, as
with tight clusters far apart or one column that dwarfs the rest.
"""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from nearbayes.runtime.compile import kernel
from nearbayes.runtime.threads import map_blocks
from nearbayes.search.distances import COSINE, EUCLIDEAN, DenseRows
from nearbayes.search.flat import FlatIndex
from nearbayes.search.index import Index
from nearbayes.search.ranking import Ranking
from nearbayes.search.shortlist import Shortlist

ROWS_PER_CENTRE = 32  # in the sample that k-means sees
ROUNDS = 5


def nearest_centres(
    centres: FlatIndex, prepared: np.ndarray, count: int
) -> tuple[np.ndarray, np.ndarray]:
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
        return nearest_centres(centres, prepared, 1)[0][:, 0].astype(np.uint16)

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

    def for_batch(self, queries: int, k: int) -> Index:
        return self  # a first pass about one centre would have the loose bounds again

    def shortlist(self, queries: np.ndarray, k: int, capacity: int) -> Shortlist:
        prepared = self.points.prepare(queries)
        found = self._candidates(prepared, self._schedule(prepared), k, capacity)
        return self.points.measure(prepared, found, k, self.codes.unit)

    def _schedule(self, prepared: np.ndarray) -> Any:
        first, count = nearest_centres(self.centre_index, prepared, 1)[0], len(self.codes.centres)
        return schedule_visits((first + np.arange(count)) % count, self.bounds)


@kernel
def schedule_visits(stops: np.ndarray, bounds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The schedule for `scan`, from each query's clusters, which may end early at a -1.

    A query's first cluster sets a tight limit, so all of those are visited before the others.
    """
    count, visited, total = len(bounds) - 1, 0, 0
    ends, visitors = np.zeros(2 * count, np.int64), np.empty(stops.size, np.int64)
    visits = np.empty((min(stops.size, 2 * count), 4), np.int64)
    for placing in range(2):
        for q in range(len(stops)):
            for j in range(stops.shape[1]):
                if stops[q, j] < 0:
                    break
                turn = stops[q, j] + count * (j > 0)
                if placing:
                    visitors[ends[turn]] = q
                ends[turn] += 1
        for turn in range(0 if placing else 2 * count):
            if ends[turn]:
                cluster, visit = turn % count, visits[visited]
                ends[turn], total, visited = total, total + ends[turn], visited + 1
                visit[0], visit[1], visit[2], visit[3] = (
                    cluster,
                    bounds[cluster],
                    bounds[cluster + 1],
                    total,
                )
    return visits[:visited], visitors
