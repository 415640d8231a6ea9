"""The rows that may be a query's neighbours, and how kernels collect them.

A kernel knows each row's distance only between a lower and an upper bound. The upper bounds
set the query's limit (`limits.py`). A row whose lower bound is past the limit has k rows strictly
nearer, so it is no neighbour and no tie.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from nearbayes.runtime.compile import inline, jitable
from nearbayes.runtime.lanes import (
    LANES,
    at_most,
    bit_count,
    load,
    lowest_bit,
    splat,
)
from nearbayes.search.limits import limit_of, tighten


class Shortlist(NamedTuple):
    rows: np.ndarray  # int32 (queries, capacity)
    distances: np.ndarray  # float64 (queries, capacity); lower bounds until they are measured
    counts: np.ndarray  # int64 (queries,); above `capacity` where the list overflowed

    @classmethod
    def empty(cls, queries: int, capacity: int) -> "Shortlist":
        return cls(*empty_lists(queries, capacity))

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
        (short,) = (self.counts < k).nonzero()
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


@jitable
def empty_lists(queries: int, capacity: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    shape = queries, capacity
    return np.empty(shape, np.int32), np.empty(shape), np.zeros(queries, np.int64)


@inline
def prune(found: Any, q: int, limit: float) -> None:
    """Drop the rows that the limit has ruled out since they were listed."""
    rows, lower, counts = found
    if counts[q] <= rows.shape[1]:
        at, kept = np.uint64(q), np.uint64(0)
        for position in range(np.uint64(counts[q])):
            bound = lower[at, position]
            rows[at, kept], lower[at, kept] = rows[at, position], bound
            kept += np.uint64(bound <= limit)
        counts[q] = kept


@inline
def ensure_capacity(found: Any, q: int, limit: float, coming: int) -> bool:
    """Whether `coming` more rows fit. A list that pruning leaves nearly full overflows."""
    rows, _, counts = found
    capacity = rows.shape[1]
    if counts[q] + coming <= capacity:
        return True
    prune(found, q, limit)
    if counts[q] + coming <= capacity - capacity // 8:
        return True
    counts[q] = max(counts[q], capacity + 1)
    return False


@inline
def add_candidates(found: Any, upper: Any, q: int, run: Any, registers: int) -> None:
    """List the rows that may be within the limit. `run` has registers of their lower and upper
    bounds, and the first row of each register."""
    (rows, lower, counts), (lows, highs, firsts), step = found, run, 64 // LANES
    for lead in range(0, registers, step):
        limit, mask, added = limit_of(upper, q), 0, np.uint64(0)
        for t in range(min(step, registers - lead)):
            mask |= at_most(load(lows, (lead + t) * LANES), splat(limit)) << t * LANES
        fits = ensure_capacity(found, q, limit, bit_count(mask))
        while mask:
            at = np.uint64(lead * LANES + lowest_bit(mask))
            mask &= mask - 1
            position = np.uint64(q), np.uint64(counts[q] if fits else 0) + added * np.uint64(fits)
            rows[position] = firsts[at // np.uint64(LANES)] + at % np.uint64(LANES)
            lower[position], highs[added] = lows[at], highs[at]
            added += np.uint64(1)
        counts[q] += np.int64(added)
        tighten(upper, q, highs[:added])


def bounds_buffer(rows: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The arrays in which `add_candidates` takes the bounds of this many rows."""
    lows, highs = np.empty(rows, np.float32), np.empty(rows, np.float32)
    return lows, highs, np.empty(rows // LANES, np.uint32)
