"""Rows that are written more than once. An index holds only the first copy of each."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from nearbayes.runtime.compile import kernel
from nearbayes.runtime.forks import cached_property
from nearbayes.runtime.threads import map_blocks
from nearbayes.search import Neighbours, find_duplicates
from nearbayes.storage.stored import Stored, require


@dataclass(frozen=True, eq=False)
class Duplicates(Stored, tag="duplicates"):
    """`originals[row]` is the row's first copy, or -1 if the row takes no part.

    Where every row is its own first copy, `originals` is None and costs no memory.
    """

    count: int
    originals: np.ndarray | None = None

    @classmethod
    def find(
        cls, rows: Any, weights: np.ndarray | None = None, *, alike: bool = True
    ) -> "Duplicates":
        """Group equal rows, if equal rows are `alike`. Those of weight zero take no part."""
        first, group = find_duplicates(rows) if alike else (np.arange(rows.shape[0]),) * 2
        if weights is not None and not weights.all():
            present = np.flatnonzero(weights)
            first = np.full(len(first), len(group))
            np.minimum.at(first, group[present], present)
            return cls(len(group), np.where(weights > 0, first[group], -1).astype(np.int32))
        return cls(len(group), None if len(first) == len(group) else first.astype(np.int32)[group])

    @property
    def first(self) -> np.ndarray | None:
        """The rows to index, or None for all of them."""
        if self.originals is None:
            return None
        rows = np.arange(self.count, dtype=np.int32)
        return rows[self.originals == rows]

    @cached_property
    def present(self) -> int:
        return self.count if self.originals is None else int(np.count_nonzero(self.originals >= 0))

    def originals_of(self, rows: np.ndarray) -> np.ndarray:
        return rows if self.originals is None else self.originals[rows].astype(np.int64)

    def nearest(self, found: Neighbours, k: int) -> tuple[np.ndarray, np.ndarray]:
        """The distances and rows of the k nearest, copies included, as queries x k matrices.

        Where fewer rows are at a defined distance, the first of the others follow, at NaN.
        """
        shape = len(found.starts) - 1, k
        if self.originals is None and len(found.rows) == shape[0] * k:
            return found.distances.reshape(shape), found.rows.reshape(shape)
        distances, rows = np.full(shape, np.nan), np.full(shape, -1)
        lists = found.rows, found.distances, *self._lists

        def fill(a: int, b: int) -> None:
            _list_copies(found.starts[a : b + 1], lists, distances[a:b], rows[a:b])

        map_blocks(fill, shape[0], 20 * k)
        if len(short := np.flatnonzero(rows[:, -1] < 0)):
            fillers = np.flatnonzero(self.originals_of(np.arange(self.count)) >= 0)[:k]
            for query in short:
                empty = rows[query] < 0
                rows[query, empty] = fillers[~np.isin(fillers, rows[query])][: empty.sum()]
        return distances, rows

    @cached_property
    def _lists(self) -> tuple[np.ndarray, np.ndarray]:
        """Each set of copies in order, ended by -1, and where each first copy's set starts."""
        originals = np.arange(self.count) if self.originals is None else self.originals
        members = np.argsort(originals, kind="stable")[self.count - self.present :]
        closes = np.flatnonzero(np.diff(originals[members], append=-1)) + 1
        lists = np.insert(members.astype(np.int32), closes, -1)
        opens = np.zeros(self.count, np.uint32)
        positions = np.append(0, closes[:-1]) + np.arange(len(closes))
        opens[lists[positions]] = positions
        return lists, opens

    def _loaded(self) -> None:
        require(isinstance(self.count, int) and self.count > 0, "number of rows")
        if (originals := self.originals) is not None:
            require(originals.dtype.kind == "i" and originals.shape == (self.count,), "copies")
            require(((originals >= -1) & (originals <= np.arange(self.count))).all(), "copies")


@kernel
def _list_copies(starts: np.ndarray, source: Any, distances: np.ndarray, rows: np.ndarray) -> None:
    originals, original_distances, lists, opens = source
    k = rows.shape[1]
    for query in range(len(rows)):
        listed = 0
        for entry in range(starts[query], starts[query + 1]):
            distance = original_distances[entry]
            if listed == k and distance > distances[query, k - 1]:
                break
            at = np.int64(opens[originals[entry]])
            while lists[at] >= 0:
                row = lists[at]
                position = listed  # the copies of tied rows interleave, in order of row number
                while (
                    position > 0
                    and distances[query, position - 1] == distance
                    and rows[query, position - 1] > row
                ):
                    if position < k:
                        rows[query, position] = rows[query, position - 1]
                        distances[query, position] = distance
                    position -= 1
                if position == k:
                    break
                rows[query, position], distances[query, position] = row, distance
                listed = min(listed + 1, k)
                at += 1
