"""Few rows and few queries: measuring every pair takes less time than building an index."""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from nearbayes.search.distances import Points
from nearbayes.search.flat import Flat
from nearbayes.search.index import Index
from nearbayes.search.shortlist import Shortlist

FEW_ROWS = 256
WORTH_AN_INDEX = 20_000  # nanoseconds


class Deferred(Index):
    """Builds its index when a block of queries first needs one."""

    block, spare = Flat.block, Flat.spare

    def __init__(self, points: Points, build: Callable[[Points], Index]) -> None:
        self.points, self.size, self.build = points, len(points.members), build

    @cached_property
    def index(self) -> Index:
        return self.build(self.points)

    def cost(self, k: int) -> float:
        return self.size * (1 + self.points.width / 300) + 30 * k

    def shortlist(self, queries: np.ndarray, k: int, room: int) -> Shortlist:
        if len(queries) * self.size * (8 + self.points.width / 8) > WORTH_AN_INDEX:
            found = self.index.shortlist(queries, k, room)
            if isinstance(self.index, Flat):
                return found
        else:
            found = Shortlist.empty(len(queries), self.size)
            found.rows[:] = self.points.members
            found.counts.fill(self.size)
        # A tree sums in another order, and the last digit must not depend on the batch.
        return self.points.measure(self.points.prepare(queries), found)
