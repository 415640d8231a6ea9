"""FAISS's HNSW graph and hash codes. They propose rows; we measure them."""

from abc import abstractmethod
from collections.abc import Callable
from typing import Any

import numpy as np

from nearbayes.errors import import_extra
from nearbayes.progress import announce
from nearbayes.runtime.forks import call_openmp
from nearbayes.runtime.threads import thread_count
from nearbayes.search.distances import MANHATTAN, DenseRows
from nearbayes.search.flat import FlatIndex
from nearbayes.search.index import Index
from nearbayes.search.recall import RecallTest
from nearbayes.search.shortlist import Shortlist

LINKS = 32  # per row of the graph
HASH_BITS = 512
ADDED_AT_ONCE = 8192  # Ctrl-C takes effect between these


class FaissIndex(Index):
    def __init__(self, points: DenseRows, recall: float, k: int) -> None:
        self.faiss = import_extra("faiss", "faiss")
        announce("Building the index")
        self.points, self.size, self.exact = points, len(points.members), FlatIndex(points)
        self.backend = call_openmp(self._on_threads, thread_count(), self._empty)
        for start in range(0, self.size, ADDED_AT_ONCE):
            rows = points.rows[points.members[start : start + ADDED_AT_ONCE]]
            centred = self._centred(points.prepare(rows))
            call_openmp(self._on_threads, thread_count(), self.backend.add, centred)
        test = RecallTest.of(points, self.exact, k)

        def hits(effort: int) -> np.ndarray:
            self.effort = effort
            return test.hits(self)

        # Past this effort an exact scan is the faster, and it takes over.
        self.max_effort = max(self.size // 16, 64)
        self.effort, self.recall = test.min_effort(hits, recall, self.max_effort)

    @abstractmethod
    def _empty(self) -> Any: ...

    @abstractmethod
    def _propose(self, centred: np.ndarray, k: int) -> np.ndarray: ...

    def _on_threads(self, count: int, function: Callable[..., Any], *arguments: Any) -> Any:
        before = self.faiss.omp_get_max_threads()
        self.faiss.omp_set_num_threads(count)
        try:
            return function(*arguments)
        finally:
            self.faiss.omp_set_num_threads(before)

    def _centred(self, prepared: np.ndarray) -> np.ndarray:
        offsets = (prepared - self.exact.codes.centres) * self.exact.codes.unit
        return np.clip(offsets, -1e15, 1e15).astype(np.float32)

    def cost(self, k: int) -> float:
        return (self.effort + k) * (500 + 4 * self.points.width)

    def shortlist(self, queries: np.ndarray, k: int, capacity: int) -> Shortlist:
        if self.effort >= self.max_effort:
            return self.exact.shortlist(queries, k, capacity)
        prepared = self.points.prepare(queries)
        # Blocks of queries already run side by side, and one thread is safe after a fork.
        proposed = self._on_threads(1, self._propose, self._centred(prepared), k)
        found = Shortlist.where(
            proposed >= 0, self.points.members[proposed], np.zeros(proposed.shape)
        )
        self.points.measure(prepared, found)
        return found.completed(k, lambda short: self.exact.shortlist(queries[short], k, capacity))


class HNSWIndex(FaissIndex):
    def _empty(self) -> Any:
        metric = self.faiss.METRIC_L1 if self.points.metric == MANHATTAN else self.faiss.METRIC_L2
        return self.faiss.IndexHNSWFlat(self.points.width, LINKS, metric)

    def _propose(self, centred: np.ndarray, k: int) -> np.ndarray:
        settings = self.faiss.SearchParametersHNSW(efSearch=k + self.effort)
        return self.backend.search(centred, k, params=settings)[1]


class LSHIndex(FaissIndex):
    def _empty(self) -> Any:
        return self.faiss.IndexLSH(self.points.width, HASH_BITS, True, False)

    def _propose(self, centred: np.ndarray, k: int) -> np.ndarray:
        return self.backend.search(centred, min(k + self.effort, self.size))[1]
