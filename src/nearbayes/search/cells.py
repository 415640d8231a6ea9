"""k-means cells on the flat kernel: exact when all are visited, approximate when few are.

Rounding about a near centre also keeps the flat bound tight where one centre would not, as
with tight clusters far apart or one column that dwarfs the rest.
"""

from dataclasses import replace

import numpy as np
from scipy import sparse

from nearbayes.progress import announce
from nearbayes.search.distances import COSINE, EUCLIDEAN, Points
from nearbayes.search.flat import Flat
from nearbayes.search.ranking import Ranking
from nearbayes.search.recall import Trial
from nearbayes.search.shortlist import Shortlist
from nearbayes.simd.threads import map_blocks

ROWS_PER_CENTRE = 32  # in the sample that k-means sees
ROUNDS = 5


def _nearest(centres: Flat, prepared: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    ranking = Ranking(len(prepared), count, ties=False, noise=0.0)
    ranking.ask(centres, prepared)
    return ranking.rows, ranking.distances


def _centre_index(centres: np.ndarray, metric: int) -> Flat:
    index = Flat(Points.of(centres, EUCLIDEAN if metric == COSINE else metric))
    index.spare = 32
    return index


def _assign(points: Points, centres: Flat) -> np.ndarray:
    def block(start: int, stop: int) -> np.ndarray:
        prepared = points.prepare(points.rows[points.members[start:stop]])
        return _nearest(centres, prepared, 1)[0][:, 0].astype(np.uint16)

    return np.concatenate(map_blocks(block, len(points.members), centres.cost(1), centres.block))


def k_means(points: Points, count: int) -> np.ndarray:
    sample = replace(points, members=points.sample(ROWS_PER_CENTRE * count))
    size = len(sample.members)
    picks = np.random.default_rng(0).choice(sample.members, min(count, size), replace=False)
    centres = np.unique(points.prepare(points.rows[picks]), axis=0)
    shares = 1 / points.lengths[sample.members] if points.metric == COSINE else np.ones(size)
    for _ in range(ROUNDS):
        cells = _assign(sample, _centre_index(centres, points.metric))
        sizes = np.bincount(cells, minlength=len(centres))
        weights = (shares / sizes[cells]).astype(points.rows.dtype)
        means = sparse.csr_array((weights, (cells, sample.members)), (len(sizes), len(points.rows)))
        centres = np.nan_to_num((means @ points.rows)[sizes > 0]).astype(np.float64)
    return centres


class Cells(Flat):
    """Every cell is visited, the nearest first, unless its radius rules it out."""

    def __init__(self, points: Points, centres: np.ndarray) -> None:
        self.centre_index = _centre_index(centres, points.metric)
        self.cells = _assign(points, self.centre_index)
        super().__init__(points, centres, self.cells)
        self.block = 4 * Flat.block

    def shortlist(self, queries: np.ndarray, k: int, room: int) -> Shortlist:
        prepared = self.points.prepare(queries)
        first = _nearest(self.centre_index, prepared, 1)[0][:, 0]
        others, visitors = np.nonzero(np.arange(len(self.centres))[:, None] != first)
        return self._visit(prepared, first, others, visitors, k, room)

    def _visit(
        self,
        prepared: np.ndarray,
        first: np.ndarray,
        others: np.ndarray,
        visitors: np.ndarray,
        k: int,
        room: int,
    ) -> Shortlist:
        """Each query scans its `first` cell, which sets a tight limit, and then the others."""
        count = len(self.centres)
        stops = np.concatenate([first, others + count]).astype(np.uint16)
        visitors = np.concatenate([np.arange(len(first)), visitors])
        sizes = np.bincount(stops)
        made = np.flatnonzero(sizes)
        cells, ends = made % count, np.cumsum(sizes)[made]
        visits = np.column_stack([cells, self.bounds[cells], self.bounds[cells + 1], ends])
        found = self._scan(prepared, visits, visitors[np.argsort(stops, kind="stable")], k, room)
        return self.points.measure(prepared, found)


class InvertedFile(Cells):
    """Only the cells with the nearest centres are visited: as few as reach the recall."""

    def __init__(self, points: Points, centres: np.ndarray, probes: int, k: int) -> None:
        super().__init__(points, centres)
        self.probes, self.k, self.block = probes, k, 8 * Flat.block

    @classmethod
    def tuned(cls, points: Points, recall: float, k: int) -> "InvertedFile":
        announce("Sorting rows into cells")
        index = cls(points, k_means(points, min(int(len(points.members) ** 0.5), 30_000)), 1, k)
        index.probes = len(index.centres)
        block, index.block = index.block, Flat.block // 2  # visiting every cell takes more memory
        trial, index.block = Trial.of(points, index, k), block
        # A true neighbour is found exactly when its cell is among those visited.
        cells = index.cells[np.searchsorted(points.members, trial.truth.astype(np.int32))]

        def turns(start: int, stop: int) -> np.ndarray:
            prepared = points.prepare(trial.queries[start:stop])
            order = _nearest(index.centre_index, prepared, index.probes)[0]
            return np.take_along_axis(np.argsort(order, axis=1), cells[start:stop], axis=1) + 1

        needed = np.vstack(map_blocks(turns, len(cells), 100 * index.probes, 32))
        index.probes, index.recall = trial.least_effort(lambda n: needed <= n, recall, index.probes)
        return index

    def cost(self, k: int) -> float:
        return super().cost(k) * self.probes / len(self.centres) + self.centre_index.cost(k)

    def shortlist(self, queries: np.ndarray, k: int, room: int) -> Shortlist:
        # More neighbours than it was tuned for lie in more cells.
        probes = int(self.probes * max(k / (self.k + 1), 1) ** 0.5)
        if probes >= len(self.centres):
            return super().shortlist(queries, k, room)
        prepared = self.points.prepare(queries)
        cells = _nearest(self.centre_index, prepared, probes)[0]
        visitors = np.repeat(np.arange(len(cells)), probes - 1)
        found = self._visit(prepared, cells[:, 0], cells[:, 1:].ravel(), visitors, k, room)
        return found.completed(
            min(k, self.size), lambda short: Cells.shortlist(self, queries[short], k, room)
        )
