"""Rows that are written more than once. An index holds only the first copy of each."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from nearbayes.files.stored import Stored, require
from nearbayes.search import Neighbours, group_copies
from nearbayes.simd.compile import kernel
from nearbayes.simd.threads import map_blocks


@dataclass(frozen=True, eq=False)
class Copies(Stored):
    """`heads[row]` is the row's first copy, or -1 if the row takes no part.

    Where every row is its own first copy, `heads` is None and costs no memory.
    """

    count: int
    heads: np.ndarray | None = None

    @classmethod
    def find(cls, rows: Any, weights: np.ndarray | None = None, *, alike: bool = True) -> "Copies":
        """Group equal rows, if equal rows are `alike`. Those of weight zero take no part."""
        first, group = group_copies(rows) if alike else (np.arange(rows.shape[0]),) * 2
        if weights is not None and not weights.all():
            present = np.flatnonzero(weights)
            first = np.full(len(first), len(group))
            np.minimum.at(first, group[present], present)
            return cls(len(group), np.where(weights > 0, first[group], -1).astype(np.int32))
        return cls(len(group), None if len(first) == len(group) else first.astype(np.int32)[group])

    @property
    def first(self) -> np.ndarray | None:
        """The rows to index, or None for all of them."""
        if self.heads is None:
            return None
        rows = np.arange(self.count, dtype=np.int32)
        return rows[self.heads == rows]

    @cached_property
    def present(self) -> int:
        return self.count if self.heads is None else int(np.count_nonzero(self.heads >= 0))

    def heads_of(self, rows: np.ndarray) -> np.ndarray:
        return rows if self.heads is None else self.heads[rows].astype(np.int64)

    def nearest(self, found: Neighbours, k: int) -> tuple[np.ndarray, np.ndarray]:
        """The distances and rows of the k nearest, copies included, as queries x k matrices.

        Where fewer rows are at a defined distance, the first of the others follow, at NaN.
        """
        shape = len(found.starts) - 1, k
        if self.heads is None and len(found.rows) == shape[0] * k:
            return found.distances.reshape(shape), found.rows.reshape(shape)
        distances, rows = np.full(shape, np.nan), np.full(shape, -1)
        lists = found.rows, found.distances, *self._lists

        def fill(a: int, b: int) -> None:
            _list_copies(found.starts[a : b + 1], *lists, distances[a:b], rows[a:b])

        map_blocks(fill, shape[0], 20 * k)
        if len(short := np.flatnonzero(rows[:, -1] < 0)):
            spare = np.arange(k) if self.heads is None else np.flatnonzero(self.heads >= 0)[:k]
            for query in short:
                empty = rows[query] < 0
                rows[query, empty] = spare[~np.isin(spare, rows[query])][: empty.sum()]
        return distances, rows

    @cached_property
    def _lists(self) -> tuple[np.ndarray, np.ndarray]:
        """Each set of copies in order, closed by -1, and where each first copy's set opens."""
        heads = np.arange(self.count) if self.heads is None else self.heads
        members = np.argsort(heads, kind="stable")[self.count - self.present :]
        closes = np.flatnonzero(np.diff(heads[members], append=-1)) + 1
        lists = np.insert(members.astype(np.int32), closes, -1)
        opens = np.zeros(self.count, np.uint32)
        places = np.append(0, closes[:-1]) + np.arange(len(closes))
        opens[lists[places]] = places
        return lists, opens

    def _loaded(self) -> None:
        require(isinstance(self.count, int) and self.count > 0, "number of rows")
        if (heads := self.heads) is not None:
            require(heads.dtype.kind == "i" and heads.shape == (self.count,), "copies")
            require(((heads >= -1) & (heads <= np.arange(self.count))).all(), "copies")


@kernel
def _list_copies(
    starts: np.ndarray,
    heads: np.ndarray,
    head_distances: np.ndarray,
    lists: np.ndarray,
    opens: np.ndarray,
    distances: np.ndarray,
    rows: np.ndarray,
) -> None:
    k = rows.shape[1]
    for query in range(len(rows)):
        listed = 0
        for entry in range(starts[query], starts[query + 1]):
            distance = head_distances[entry]
            if listed == k and distance > distances[query, k - 1]:
                break
            at = np.int64(opens[heads[entry]])
            while lists[at] >= 0:
                row = lists[at]
                place = listed  # the copies of tied rows interleave, in order of row number
                while (
                    place > 0
                    and distances[query, place - 1] == distance
                    and rows[query, place - 1] > row
                ):
                    if place < k:
                        rows[query, place] = rows[query, place - 1]
                        distances[query, place] = distance
                    place -= 1
                if place == k:
                    break
                rows[query, place], distances[query, place] = row, distance
                listed = min(listed + 1, k)
                at += 1
