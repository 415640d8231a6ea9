"""Tune an approximate index on some of its own rows."""

from bisect import bisect_left
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import numpy as np

from nearbayes.search.distances import DenseRows
from nearbayes.search.index import Index
from nearbayes.search.ranking import Ranking

DEFAULT_RECALL = 0.98
QUERIES = 1000


@dataclass(frozen=True)
class RecallTest:
    rows: np.ndarray  # those that serve as queries
    queries: np.ndarray
    truth: np.ndarray  # each query's nearest rows, itself left out
    kth_distance: np.ndarray  # the distance to the last of them

    @classmethod
    def of(cls, points: DenseRows, exact: Index, k: int, count: int = QUERIES) -> "RecallTest":
        queries = points.rows[rows := points.sample(count)]
        ranking = _search(exact, queries, k)
        truth = ranking.rows[:, min(1, exact.size - 1) :]
        return cls(rows, queries, truth, ranking.distances[:, -1:])

    def hits(self, index: Index) -> np.ndarray:
        """Which of the rows that the index finds are as near as the true ones."""
        distances = _search(index, self.queries, self.truth.shape[1]).distances
        return distances[:, -self.truth.shape[1] :] <= self.kth_distance * (1 + 1e-9)

    def found_by(self, index: Index) -> np.ndarray:
        """Which of the true neighbours the index finds."""
        rows = _search(index, self.queries, self.truth.shape[1]).rows
        return np.array(list(map(np.isin, self.truth, rows)))

    def min_effort(
        self, hits: Callable[[int], np.ndarray], recall: float, max_effort: int
    ) -> tuple[int, float]:
        """The least effort whose recall clears the target by two standard errors; that recall."""

        @cache
        def measured(effort: int) -> tuple[float, float]:
            shares = hits(effort).mean(axis=1)
            return float(shares.mean()), float(shares.std() / np.sqrt(len(shares)))

        def enough(effort: int) -> bool:
            mean, error = measured(effort)
            return effort >= max_effort or (recall < 1 and mean - 2 * error >= recall)

        high = 1
        while not enough(high):
            high = min(2 * high, max_effort)
        efforts = range(high // 2 + 1, high + 1, max(high // 32, 1))
        effort = [*efforts, high][bisect_left(efforts, True, key=enough)]
        return effort, measured(effort)[0]


def _search(index: Index, queries: np.ndarray, k: int) -> Ranking:
    """For one more than k, since each query finds itself."""
    ranking = Ranking(len(queries), min(k + 1, index.size), ties=False, noise=0.0)
    ranking.search(index, queries)
    return ranking
