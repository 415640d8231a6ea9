"""k-means cells on the flat kernel: exact when all are visited, approximate when few are.

Rounding about a near centre also keeps the flat bound tight where one centre would not, as
with tight clusters far apart or one column that dwarfs the rest.
"""

from copy import copy
from dataclasses import replace

import numpy as np
from scipy import sparse

from nearbayes.progress import announce
from nearbayes.runtime.threads import map_blocks
from nearbayes.search.distances import COSINE, EUCLIDEAN, Points
from nearbayes.search.flat import Flat
from nearbayes.search.ranking import Ranking
from nearbayes.search.recall import Trial
from nearbayes.search.shortlist import Shortlist

ROWS_PER_CENTRE = 32  # in the sample that k-means sees
ROUNDS = 5
STEPS = 256  # values of the max_ratio to choose from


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
    """Only near cells are visited: at most `probes`, and none whose centre is over `max_ratio`
    times as far as the nearest. So a query in the middle of a cell visits few."""

    def __init__(
        self, points: Points, centres: np.ndarray, probes: int, max_ratio: float, k: int
    ) -> None:
        super().__init__(points, centres)
        self.probes, self.max_ratio, self.k = probes, max_ratio, k
        self.block, self.spare = 32 * Flat.block, 96  # many queries share each read of a cell

    @classmethod
    def tuned(cls, points: Points, recall: float, k: int) -> "InvertedFile":
        announce("Sorting rows into cells")
        centres = k_means(points, min(int(len(points.members) ** 0.5), 30_000))
        index = cls(points, centres, len(centres), np.inf, k)
        exact = copy(index)
        exact.block = Flat.block // 2  # visiting every cell takes memory
        index._tune(Trial.of(points, exact, k), recall)
        return index

    def _tune(self, trial: Trial, recall: float) -> None:
        """A true neighbour is found exactly when its cell is among those visited."""
        count = len(self.centres)
        cells = self.cells[np.searchsorted(self.points.members, trial.truth.astype(np.int32))]

        def locate(start: int, stop: int) -> np.ndarray:
            order, ratios = self._near_cells(trial.queries[start:stop], count)[1:]
            turns = np.take_along_axis(np.argsort(order, axis=1), cells[start:stop], axis=1)
            return np.array([turns, np.take_along_axis(ratios, turns, axis=1)])

        turns, ratios = np.hstack(map_blocks(locate, len(cells), 100 * count, 32))
        self.probes, self.recall = trial.least_effort(lambda n: turns < n, recall, count)
        if (more := self.probes * 3 // 2 + 1) >= count:
            return
        # On clustered rows it pays to allow more cells, but to skip the far ones.
        limits = np.quantile(ratios, 1 - np.linspace(1, 0, STEPS) ** 2, method="higher")
        step, reached = trial.least_effort(
            lambda n: (turns < more) & (ratios <= limits[n - 1]), recall, STEPS
        )
        visited = self._near_cells(trial.queries, more)[2] <= limits[step - 1]
        if visited.sum(axis=1).mean() < self.probes:
            self.probes, self.max_ratio, self.recall = more, float(limits[step - 1]), reached

    def _near_cells(self, queries: np.ndarray, count: int) -> tuple[np.ndarray, ...]:
        prepared = self.points.prepare(queries)
        cells, distances = _nearest(self.centre_index, prepared, count)
        distances += 1e-300
        with np.errstate(over="ignore"):
            return prepared, cells, distances / distances[:, :1]

    def cost(self, k: int) -> float:
        return super().cost(k) * self.probes / len(self.centres) + self.centre_index.cost(k)

    def shortlist(self, queries: np.ndarray, k: int, room: int) -> Shortlist:
        more = max(k / (self.k + 1), 1) ** 0.5  # more neighbours than it was tuned for lie farther
        if (probes := int(self.probes * more)) >= len(self.centres):
            return super().shortlist(queries, k, room)
        prepared, cells, ratios = self._near_cells(queries, probes)
        near = ratios[:, 1:] <= (self.max_ratio if more == 1 else np.inf)
        found = self._visit(prepared, cells[:, 0], cells[:, 1:][near], near.nonzero()[0], k, room)
        return found.completed(
            min(k, self.size), lambda short: Cells.shortlist(self, queries[short], k, room)
        )
