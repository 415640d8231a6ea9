"""The rows that may be a query's neighbours, and how kernels collect them.

A kernel knows each row's distance only between a lower and an upper bound. It keeps the k
smallest upper bounds; the largest of those is the query's limit. A row whose lower bound
is past the limit has k rows strictly nearer, so it is no neighbour and no tie.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from nearbayes.simd.compile import inline
from nearbayes.simd.lanes import LANES, greatest, lane, least, load, shift_in, splat, store

FAR = np.float32(np.inf)


class Shortlist(NamedTuple):
    rows: np.ndarray  # int32 (queries, room)
    distances: np.ndarray  # float64 (queries, room); lower bounds until they are measured
    counts: np.ndarray  # int64 (queries,); above `room` where the list overflowed

    @classmethod
    def empty(cls, queries: int, room: int) -> "Shortlist":
        shape = queries, room
        return cls(np.empty(shape, np.int32), np.empty(shape), np.zeros(queries, np.int64))

    @classmethod
    def packed(cls, counts: np.ndarray, rows: np.ndarray, distances: np.ndarray) -> "Shortlist":
        """From lists laid end to end."""
        found = cls.empty(len(counts), max(counts.max(), 1))
        found.counts[:] = counts
        filled = found.filled()
        found.rows[filled], found.distances[filled] = rows, distances
        return found

    @classmethod
    def where(cls, chosen: np.ndarray, rows: np.ndarray, distances: np.ndarray) -> "Shortlist":
        """The chosen entries of a queries x candidates table."""
        rows = np.broadcast_to(rows, chosen.shape)
        return cls.packed(chosen.sum(axis=1), rows[chosen], distances[chosen])

    @classmethod
    def join(cls, parts: Sequence["Shortlist"]) -> "Shortlist":
        """One list from the lists of the same queries over separate rows."""
        if len(parts) == 1:
            return parts[0]
        found = cls.where(
            np.hstack([part.filled() for part in parts]),
            np.hstack([part.rows for part in parts]),
            np.hstack([part.distances for part in parts]),
        )
        for part in parts:
            overflowed = part.counts > part.rows.shape[1]
            found.counts[overflowed] += part.counts[overflowed] + found.rows.shape[1]
        return found

    def completed(self, k: int, exact: Callable[[np.ndarray], "Shortlist"]) -> "Shortlist":
        """Where an approximate search found under k rows, take an exact search's instead."""
        short = np.flatnonzero(self.counts < k)
        if not len(short):
            return self
        better = exact(short)
        spread = Shortlist.empty(len(self.counts), better.rows.shape[1])
        for whole, part in zip(spread, better, strict=True):
            whole[short] = part
        self.counts[short] = 0
        return Shortlist.join([self, spread])

    def filled(self) -> np.ndarray:
        return np.arange(self.rows.shape[1]) < self.counts[:, None]


def upper_bounds(queries: int, k: int) -> np.ndarray:
    """Room for each query's k smallest upper bounds, in order, so the last is its limit."""
    upper = np.full((queries, -(-k // LANES) * LANES), FAR)
    upper[:, :-k] = -FAR
    return upper


@inline
def limit_of(upper: Any, q: int) -> Any:
    return upper[np.uint64(q), np.uint64(upper.shape[1] - 1)]


@inline
def tighten(upper: Any, q: int, bound: Any) -> None:
    """Insert a bound without a branch: new[i] = min(old[i], max(old[i - 1], bound))."""
    before, value = splat(-FAR), splat(np.float32(bound))
    for at in range(q * upper.shape[1], (q + 1) * upper.shape[1], LANES):
        old = load(upper, at)
        store(upper, at, least(greatest(shift_in(before, old), value), old))
        before = old


@inline
def tighten_all(upper: Any, q: int, bounds: Any, count: int) -> None:
    """The same for several bounds. Each register takes them all, and passes on what it drops."""
    for at in range(q * upper.shape[1], (q + 1) * upper.shape[1], LANES):
        kept = load(upper, at)
        for i in range(np.uint64(count)):
            value = splat(bounds[i])
            bounds[i] = lane(greatest(kept, value), LANES - 1)
            kept = least(greatest(shift_in(splat(-FAR), kept), value), kept)
        store(upper, at, kept)


@inline
def prune(found: Any, q: int, limit: float) -> None:
    """Drop the rows that the limit has ruled out since they were listed."""
    rows, lower, counts = found
    if counts[q] <= rows.shape[1]:
        at, kept = np.uint64(q), np.uint64(0)
        for place in range(np.uint64(counts[q])):
            bound = lower[at, place]
            rows[at, kept], lower[at, kept] = rows[at, place], bound
            kept += np.uint64(bound <= limit)
        counts[q] = kept


@inline
def make_room(found: Any, q: int, limit: float, coming: int) -> bool:
    """Whether `coming` more rows fit. A list that pruning leaves nearly full overflows."""
    rows, _, counts = found
    room = rows.shape[1]
    if counts[q] + coming <= room:
        return True
    prune(found, q, limit)
    if counts[q] + coming <= room - room // 8:
        return True
    counts[q] = max(counts[q], room + 1)
    return False


@inline
def offer(found: Any, upper: Any, q: int, row: int, low: float, high: float) -> None:
    """List a row, which lies between two bounds."""
    rows, lower, counts = found
    if make_room(found, q, limit_of(upper, q), 1):
        at = np.uint64(q), np.uint64(counts[q])
        rows[at], lower[at] = row, low
    counts[q] += 1
    tighten(upper, q, high)
