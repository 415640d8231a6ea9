"""FAISS's HNSW graph and hash codes. They propose rows; we measure them."""

from abc import abstractmethod
from typing import Any

import numpy as np

from nearbayes.errors import import_extra
from nearbayes.progress import announce
from nearbayes.runtime.threads import thread_count
from nearbayes.search.distances import MANHATTAN, Points
from nearbayes.search.flat import Flat
from nearbayes.search.index import Index
from nearbayes.search.recall import Trial
from nearbayes.search.shortlist import Shortlist

LINKS = 32  # per row of the graph
HASH_BITS = 512
ADDED_AT_ONCE = 8192  # Ctrl-C is heard between these


class FaissIndex(Index):
    def __init__(self, points: Points, recall: float, k: int) -> None:
        self.faiss = import_extra("faiss", "faiss")
        announce("Building the index")
        self.points, self.size, self.exact = points, len(points.members), Flat(points)
        self.faiss.omp_set_num_threads(thread_count())
        self.peer = self._empty()
        for start in range(0, self.size, ADDED_AT_ONCE):
            rows = points.rows[points.members[start : start + ADDED_AT_ONCE]]
            self.peer.add(self._centred(points.prepare(rows)))
        trial = Trial.of(points, self.exact, k)

        def hits(effort: int) -> np.ndarray:
            self.effort = effort
            return trial.hits(self)

        # Past this effort an exact scan is the faster, and it takes over.
        self.most = max(self.size // 16, 64)
        self.effort, self.recall = trial.least_effort(hits, recall, self.most)

    @abstractmethod
    def _empty(self) -> Any: ...

    @abstractmethod
    def _propose(self, centred: np.ndarray, k: int) -> np.ndarray: ...

    def _centred(self, prepared: np.ndarray) -> np.ndarray:
        offsets = (prepared - self.exact.centres) * self.exact.unit
        return np.clip(offsets, -1e15, 1e15).astype(np.float32)

    def cost(self, k: int) -> float:
        return (self.effort + k) * (500 + 4 * self.points.width)

    def shortlist(self, queries: np.ndarray, k: int, room: int) -> Shortlist:
        if self.effort >= self.most:
            return self.exact.shortlist(queries, k, room)
        self.faiss.omp_set_num_threads(1)  # blocks of queries already run side by side
        prepared = self.points.prepare(queries)
        places = self._propose(self._centred(prepared), k)
        found = Shortlist.where(places >= 0, self.points.members[places], np.zeros(places.shape))
        self.points.measure(prepared, found)
        return found.completed(k, lambda short: self.exact.shortlist(queries[short], k, room))


class Graph(FaissIndex):
    def _empty(self) -> Any:
        metric = self.faiss.METRIC_L1 if self.points.metric == MANHATTAN else self.faiss.METRIC_L2
        return self.faiss.IndexHNSWFlat(self.points.width, LINKS, metric)

    def _propose(self, centred: np.ndarray, k: int) -> np.ndarray:
        settings = self.faiss.SearchParametersHNSW(efSearch=k + self.effort)
        return self.peer.search(centred, k, params=settings)[1]


class Hashes(FaissIndex):
    def _empty(self) -> Any:
        return self.faiss.IndexLSH(self.points.width, HASH_BITS, True, False)

    def _propose(self, centred: np.ndarray, k: int) -> np.ndarray:
        return self.peer.search(centred, min(k + self.effort, self.size))[1]
