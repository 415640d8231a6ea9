"""From an index's shortlists to each query's neighbours, in order, with the ties settled."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from nearbayes.search.index import Index
from nearbayes.simd.compile import inline, vector_kernel
from nearbayes.simd.threads import map_blocks

TIE = 1e-12  # distances this close, relatively, are equal
COSINE_NOISE = 4e-15  # a cosine distance is the difference of numbers near 1
PLACES = 1 << 20  # on all the shortlists of one block: 12 MB
SHORT = 400  # up to here, counting the smaller entries sorts faster than moving them


@dataclass(frozen=True)
class Neighbours:
    """Query q's neighbours are `rows[starts[q]:starts[q + 1]]`, nearest first.

    Tied rows have the very same distance and come by row number. Where `rest[q]` is finite,
    every row that is not listed lies at that distance.
    """

    starts: np.ndarray
    rows: np.ndarray
    distances: np.ndarray
    rest: np.ndarray


@inline
def _sort(rows: Any, distances: Any, spare_rows: Any, spare_distances: Any) -> None:
    count = np.uint64(len(rows))
    if count <= SHORT:
        for i in range(count):
            spare_rows[i], spare_distances[i] = rows[i], distances[i]
        for i in range(count):
            row, distance, place = spare_rows[i], spare_distances[i], np.uint64(0)
            for j in range(count):
                other = spare_distances[j]
                place += np.uint64((other < distance) | (other == distance) & (spare_rows[j] < row))
            rows[place], distances[place] = row, distance
        return
    gap = len(rows)
    while gap > 1:  # Shell's sort
        gap = max(gap * 5 // 11, 1)
        for i in range(gap, len(rows)):
            row, distance, at = rows[i], distances[i], i
            while at >= gap and (
                distances[at - gap] > distance
                or (distances[at - gap] == distance and rows[at - gap] > row)
            ):
                rows[at], distances[at] = rows[at - gap], distances[at - gap]
                at -= gap
            rows[at], distances[at] = row, distance


@vector_kernel
def _rank(
    rows: Any,
    distances: Any,
    counts: Any,
    noise: float,
    places: Any,
    best_rows: Any,
    best_distances: Any,
    spare_rows: Any,
    spare_distances: Any,
) -> int:
    """Sort each list, cut it after the k-th row's ties, and copy out its first k rows."""
    k, longest = best_rows.shape[1], 0
    for q in range(len(counts)):
        count = counts[q]
        if count <= rows.shape[1]:
            listed, apart = rows[q, :count], distances[q, :count]
            unsorted = True
            while unsorted:
                _sort(listed, apart, spare_rows, spare_distances)
                unsorted, level = False, 0.0
                for i in range(np.uint64(count)):
                    if apart[i] > level * (1 + TIE) + noise:
                        level = apart[i]
                    elif apart[i] != level:
                        apart[i], unsorted = level, True
            kept = min(k, count)
            for i in range(np.uint64(kept)):
                at = np.uint64(places[q]), i
                best_rows[at], best_distances[at] = listed[i], apart[i]
            while kept < count and apart[kept] == apart[k - 1]:
                kept += 1
            counts[q] = kept
        longest = max(longest, counts[q])
    return longest


class Ranking:
    """Collects the neighbours of a batch of queries: k each in a table, further ties aside."""

    def __init__(self, queries: int, k: int, ties: bool, noise: float) -> None:
        self.k, self.ties, self.noise = k, ties, noise
        self.rows, self.distances = np.empty((queries, k), np.int64), np.empty((queries, k))
        self.counts = np.zeros(queries, np.int64)
        self.further: list[tuple[np.ndarray, np.ndarray, np.ndarray]] = []

    def ask(self, index: Index, queries: Any, places: np.ndarray | None = None) -> None:
        """Search the index for all the queries, or for those at `places`."""
        order = index.visiting_order(queries) if places is None else places
        room = 2 * self.k + index.spare

        def block(start: int, stop: int) -> None:
            if order is None:
                whole = stop - start == queries.shape[0]
                part = queries if whole else queries[start:stop]
                self._settle(index, part, np.arange(start, stop), room)
            else:
                self._settle(index, _take(queries, order[start:stop]), order[start:stop], room)

        count = queries.shape[0] if order is None else len(order)
        if count:
            map_blocks(block, count, index.cost(self.k), min(index.block, max(PLACES // room, 1)))

    def _settle(self, index: Index, queries: Any, places: np.ndarray, room: int) -> None:
        rows, distances, counts = index.shortlist(queries, self.k, room)
        spare = np.empty(SHORT, np.int32), np.empty(SHORT)
        longest = _rank(
            rows, distances, counts, self.noise, places, self.rows, self.distances, *spare
        )
        self.counts[places] = counts
        if longest <= min(self.k, rows.shape[1]):
            return
        overflowed = counts > rows.shape[1]
        if self.ties:
            extra = np.arange(self.k, rows.shape[1]) < np.where(overflowed, 0, counts)[:, None]
            q, at = np.nonzero(extra)
            self.further.append((places[q], rows[q, at + self.k], at + self.k))
        again = np.flatnonzero(overflowed)
        room = 2 * max(longest, room)
        step = max(PLACES // room, 1)
        for start in range(0, len(again), step):
            part = again[start : start + step]
            self._settle(index, _take(queries, part), places[part], room)

    def pad(self, short: np.ndarray, members: np.ndarray, distance: float) -> None:
        """Fill short lists with the first unlisted members, which all lie at one distance."""
        for q in short:
            count = self.counts[q]
            unlisted = np.setdiff1d(members[: self.k], self.rows[q, :count], assume_unique=True)
            self.rows[q, count:], self.distances[q, count:] = unlisted[: self.k - count], distance
            self.counts[q] = self.k

    def neighbours(self, rest: np.ndarray) -> Neighbours:
        counts = self.counts if self.ties else np.minimum(self.counts, self.k)
        if (counts == self.k).all():
            starts = np.arange(0, self.rows.size + 1, self.k)
            return Neighbours(starts, self.rows.ravel(), self.distances.ravel(), rest)
        starts = np.concatenate([[0], np.cumsum(counts)])
        # The last place stands for all further ties, whose rows are then written over it.
        repeats = (np.arange(self.k) < counts[:, None]).astype(np.intp)
        repeats[:, -1] += np.maximum(counts - self.k, 0)
        rows, distances = (np.repeat(a, repeats.ravel()) for a in (self.rows, self.distances))
        for q, tied, at in self.further:
            rows[starts[q] + at] = tied
        return Neighbours(starts, rows, distances, rest)


def _take(queries: Any, places: np.ndarray) -> Any:
    return queries.take(places, axis=0) if isinstance(queries, np.ndarray) else queries[places]
