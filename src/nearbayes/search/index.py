"""What every index does."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from nearbayes.search.shortlist import Shortlist


class Index(ABC):
    """Narrows each query down to a shortlist. `ranking.py` sorts it and finds the ties."""

    size: int  # rows indexed
    block = 256  # the most queries that are worth sending at once
    spare_capacity = 64  # for candidates that turn out not to be neighbours
    recall: float | None = None  # measured, where the index is approximate

    @abstractmethod
    def shortlist(self, queries: Any, k: int, capacity: int) -> Shortlist:
        """True distances to some rows, among them the k nearest and all tied with the k-th.

        A query with more than `capacity` candidates may return only their count. It is then
        searched again with a larger capacity.
        """

    @abstractmethod
    def cost(self, k: int) -> float:
        """Rough nanoseconds for one query, which decides on threads and block sizes."""

    def capacity(self, k: int) -> int:
        """The length of a shortlist at the first try."""
        return 3 * k + self.spare_capacity

    def for_batch(self, queries: int, k: int) -> "Index":
        """The index to search next. One that has had many queries may build a faster one."""
        return self

    def query_order(self, queries: Any) -> np.ndarray | None:
        """An order of the queries that makes better use of the CPU's caches, if there is one."""
        return None


class UnionIndex(Index):
    """Two indexes over separate rows, searched as one."""

    def __init__(self, main: Index, other: Index) -> None:
        self.parts, self.size = (main, other), main.size + other.size
        self.block, self.spare_capacity, self.recall = main.block, main.spare_capacity, main.recall

    def shortlist(self, queries: Any, k: int, capacity: int) -> Shortlist:
        return Shortlist.join([p.shortlist(queries, min(k, p.size), capacity) for p in self.parts])

    def for_batch(self, queries: int, k: int) -> Index:
        return UnionIndex(self.parts[0].for_batch(queries, k), self.parts[1])

    def cost(self, k: int) -> float:
        return sum(part.cost(k) for part in self.parts)
