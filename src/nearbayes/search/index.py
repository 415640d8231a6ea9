"""What every index does."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from nearbayes.search.shortlist import Shortlist


class Index(ABC):
    """Narrows each query down to a shortlist. `ranking.py` sorts it and settles the ties."""

    size: int  # rows indexed
    block = 256  # the most queries that are worth sending at once
    spare = 64  # places on a shortlist for rows that are no neighbours
    recall: float | None = None  # measured, where the index is approximate

    @abstractmethod
    def shortlist(self, queries: Any, k: int, room: int) -> Shortlist:
        """True distances to some rows, among them the k nearest and all tied with the k-th.

        A query that needs more than `room` places may instead count how many it needs.
        """

    @abstractmethod
    def cost(self, k: int) -> float:
        """Rough nanoseconds for one query, which decides on threads and block sizes."""

    def room(self, k: int) -> int:
        """The places that a shortlist has at first."""
        return 3 * k + self.spare

    def visiting_order(self, queries: Any) -> np.ndarray | None:
        """An order of the queries that is kinder to the CPU's caches, if there is one."""
        return None


class Union(Index):
    """Two indexes over separate rows, searched as one."""

    def __init__(self, main: Index, other: Index) -> None:
        self.parts, self.size = (main, other), main.size + other.size
        self.block, self.spare, self.recall = main.block, main.spare, main.recall

    def shortlist(self, queries: Any, k: int, room: int) -> Shortlist:
        return Shortlist.join([p.shortlist(queries, min(k, p.size), room) for p in self.parts])

    def cost(self, k: int) -> float:
        return sum(part.cost(k) for part in self.parts)
