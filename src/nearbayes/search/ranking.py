"""From an index's shortlists to each query's neighbours, in order, with their ties."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from nearbayes.runtime.compile import inline, jitable, vector_kernel
from nearbayes.runtime.lanes import WIDE_LANES, at_most, bit_count, load, prefetch, splat
from nearbayes.runtime.threads import map_blocks
from nearbayes.search.index import Index

TIE = 1e-12  # distances this close, relatively, are equal
COSINE_NOISE = 4e-15  # a cosine distance is the difference of numbers near 1
MAX_CANDIDATES = 1 << 20  # on all the shortlists of one block: 12 MB
MAX_COUNTING_SORT = 12 * WIDE_LANES  # up to here, counting smaller entries is the faster sort


@dataclass(frozen=True)
class Neighbours:
    """The result of a search. Query q's neighbours are `rows[starts[q]:starts[q + 1]]`.

    Attributes
    ----------
    starts : ndarray of shape (n_queries + 1,)
    rows, distances : ndarray
        Nearest first. Tied rows have exactly the same distance and are ordered by row number.
    rest : ndarray of shape (n_queries,)
        Where it is finite, every row that is not listed lies at this distance.
    """

    starts: np.ndarray
    rows: np.ndarray
    distances: np.ndarray
    rest: np.ndarray

    def block(self, start: int, stop: int) -> "Neighbours":
        """The neighbours of the queries from `start` to `stop`."""
        starts = self.starts[start : stop + 1]
        listed = slice(starts[0], starts[-1])
        return Neighbours(
            starts - starts[0], self.rows[listed], self.distances[listed], self.rest[start:stop]
        )


@inline
def _sort_by_counting(rows: Any, distances: Any, scratch: Any) -> None:
    """Each entry's position is the count of smaller entries, which needs no branch."""
    count, (old_rows, old_distances) = len(rows), (scratch[0], scratch[1])
    for i in range(np.uint64(count), np.uint64(count + WIDE_LANES)):
        old_distances[i] = np.nan
    for i in range(np.uint64(count)):
        row, distance, position = splat(old_rows[i]), splat(old_distances[i]), 0
        for at in range(0, count, WIDE_LANES):
            others = load(old_distances, at)
            after = at_most(distance, others) & at_most(row, load(old_rows, at))
            position += bit_count(at_most(others, distance) & ~after)
        rows[np.uint64(position)], distances[np.uint64(position)] = old_rows[i], old_distances[i]


@inline
def _sort_by_buckets(rows: Any, distances: Any, scratch: Any) -> None:
    """A bucket sort, finished by a Shell sort so that skewed distances are not quadratic."""
    count, (old_rows, old_distances, ends) = len(rows), (scratch[0], scratch[1], scratch[2])
    low, high = np.inf, -np.inf
    for i in range(np.uint64(count)):
        low, high, ends[i] = min(low, distances[i]), max(high, distances[i]), 0
    if 1e-300 < high - low < 1e300:
        scale = (count - 1) / (high - low)
        for i in range(np.uint64(count)):
            ends[np.uint64((old_distances[i] - low) * scale)] += 1
        for i in range(1, count):
            ends[i] += ends[i - 1]
        for i in range(count - 1, -1, -1):
            bucket = np.uint64((old_distances[i] - low) * scale)
            ends[bucket] -= 1
            position = np.uint64(ends[bucket])
            rows[position], distances[position] = old_rows[i], old_distances[i]
    gap = count // 4
    while gap > 1:
        gap = max(gap // 3, 1)
        for i in range(gap, count):
            row, distance, at = rows[i], distances[i], i
            while at >= gap and (distances[at - gap], rows[at - gap]) > (distance, row):
                rows[at], distances[at] = rows[at - gap], distances[at - gap]
                at -= gap
            rows[at], distances[at] = row, distance


@vector_kernel
def _rank(found: Any, noise: float, positions: Any, best: Any, scratch: Any) -> int:
    """Sort each list, cut it after the k-th row's ties, and copy out its first k rows."""
    (rows, distances, counts), (best_rows, best_distances, best_counts) = found, best
    k, longest = best_rows.shape[1], 0
    for q in range(len(counts)):
        ahead = positions[min(q + 4, len(counts) - 1)] * k
        for at in range(ahead, ahead + min(k, 32) + 7, 8):
            prefetch(best_rows, at)
            prefetch(best_distances, at)
        count = counts[q]
        if count <= rows.shape[1]:
            listed, listed_distances = rows[q, :count], distances[q, :count]
            unsorted = True
            while unsorted:
                for i in range(np.uint64(count)):
                    scratch[0, i], scratch[1, i] = listed[i], listed_distances[i]
                if count <= MAX_COUNTING_SORT:
                    _sort_by_counting(listed, listed_distances, scratch)
                else:
                    _sort_by_buckets(listed, listed_distances, scratch)
                unsorted, level = False, 0.0
                for i in range(np.uint64(count)):
                    if listed_distances[i] > level * (1 + TIE) + noise:
                        level = listed_distances[i]
                    elif listed_distances[i] != level:
                        listed_distances[i], unsorted = level, True
            kept = min(k, count)
            for i in range(np.uint64(kept)):
                to = np.uint64(positions[q]), i
                best_rows[to], best_distances[to] = listed[i], listed_distances[i]
            while kept < count and listed_distances[kept] == listed_distances[k - 1]:
                kept += 1
            counts[q] = kept
        longest, best_counts[positions[q]] = max(longest, counts[q]), counts[q]
    return longest


@jitable
def rank(found: Any, noise: float, positions: Any, best: Any) -> int:
    """Fill the rows, distances and counts in `best`, at `positions`. Returns the greatest count."""
    return _rank(found, noise, positions, best, np.empty((3, found[0].shape[1] + WIDE_LANES)))


class Ranking:
    """Collects the neighbours of a batch of queries: k each in a table, further ties aside."""

    def __init__(self, queries: int, k: int, ties: bool, noise: float) -> None:
        self.k, self.ties, self.noise = k, ties, noise
        self.rows, self.distances = np.empty((queries, k), np.int64), np.empty((queries, k))
        self.counts, self.rest = np.zeros(queries, np.int64), np.empty(queries)
        self.rest.fill(np.inf)
        self.extra_ties: list[tuple[np.ndarray, np.ndarray, np.ndarray]] = []

    def search(self, index: Index, queries: Any, positions: np.ndarray | None = None) -> None:
        """Search the index for all the queries, or for those at `positions`."""
        order = index.query_order(queries) if positions is None else positions
        capacity = index.capacity(self.k)

        def block(start: int, stop: int) -> None:
            if order is None:
                part = queries if stop - start == queries.shape[0] else queries[start:stop]
                self._search_block(index, part, np.arange(start, stop), capacity)
            else:
                some = order[start:stop]
                self._search_block(index, _take(queries, some), some, capacity)

        count = queries.shape[0] if order is None else len(order)
        if count:
            max_size = min(index.block, max(MAX_CANDIDATES // capacity, 1))
            map_blocks(block, count, index.cost(self.k), max_size)

    def _search_block(
        self, index: Index, queries: Any, positions: np.ndarray, capacity: int
    ) -> None:
        rows, distances, counts = index.shortlist(queries, self.k, capacity)
        best = self.rows, self.distances, self.counts
        longest = rank((rows, distances, counts), self.noise, positions, best)
        if longest <= min(self.k, rows.shape[1]):
            return
        overflowed = counts > rows.shape[1]
        if self.ties:
            extra = np.arange(self.k, rows.shape[1]) < np.where(overflowed, 0, counts)[:, None]
            q, at = np.nonzero(extra)
            self.extra_ties.append((positions[q], rows[q, at + self.k], at + self.k))
        again = np.flatnonzero(overflowed)
        capacity = 2 * max(longest, capacity)
        step = max(MAX_CANDIDATES // capacity, 1)
        for start in range(0, len(again), step):
            part = again[start : start + step]
            self._search_block(index, _take(queries, part), positions[part], capacity)

    def pad(self, short: np.ndarray, members: np.ndarray, distance: float) -> None:
        """Fill short lists with the first unlisted members, which all lie at one distance."""
        for q in short:
            count = self.counts[q]
            unlisted = np.setdiff1d(members[: self.k], self.rows[q, :count], assume_unique=True)
            self.rows[q, count:], self.distances[q, count:] = unlisted[: self.k - count], distance
            self.counts[q] = self.k

    def neighbours(self) -> Neighbours:
        if not np.count_nonzero(self.counts != self.k if self.ties else self.counts < self.k):
            starts = np.arange(0, self.rows.size + 1, self.k)
            return Neighbours(starts, self.rows.ravel(), self.distances.ravel(), self.rest)
        counts = self.counts if self.ties else np.minimum(self.counts, self.k)
        starts = np.concatenate([[0], np.cumsum(counts)])
        # The last column stands for all further ties, whose rows are then written over it.
        repeats = (np.arange(self.k) < counts[:, None]).astype(np.intp)
        repeats[:, -1] += np.maximum(counts - self.k, 0)
        rows, distances = (np.repeat(a, repeats.ravel()) for a in (self.rows, self.distances))
        for q, tied, at in self.extra_ties:
            rows[starts[q] + at] = tied
        return Neighbours(starts, rows, distances, self.rest)


def _take(queries: Any, rows: np.ndarray) -> Any:
    return queries.take(rows, axis=0) if isinstance(queries, np.ndarray) else queries[rows]
