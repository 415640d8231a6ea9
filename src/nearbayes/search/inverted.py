"""Exact sparse search by inverted lists, with the commonest terms as a dense block."""

from typing import Any

import numpy as np

from nearbayes.features.matrices import frequencies
from nearbayes.features.runs import starts_of
from nearbayes.runtime.arrays import aligned, sparse_parts
from nearbayes.runtime.compile import inline, vector_kernel
from nearbayes.runtime.lanes import LANES, prefetch
from nearbayes.search.distances import COSINE, EUCLIDEAN, MANHATTAN, length_of
from nearbayes.search.index import Index
from nearbayes.search.limits import upper_bounds
from nearbayes.search.ranking import TIE
from nearbayes.search.shortlist import Shortlist, bounds_buffer
from nearbayes.search.sparse_scan import STRIDE, TILE, invert, scan

COMMON = 7  # a term in over one row in this many is faster as a dense vector
# So is a term in one row in 14, if no more than 32 such vectors then share the L2 cache.
CACHED_COMMON, CACHED_TERMS = 14, 32
MAX_LENGTH_RATIO = 1e15  # to the median length, so that no sum overflows float32


@vector_kernel
def _lengths(starts: Any, values: Any, lengths: Any) -> None:
    for i in range(len(lengths)):
        lengths[i] = length_of(values[starts[i] : starts[i + 1]])


def sparse_lengths(matrix: Any) -> np.ndarray:
    starts, _, values = sparse_parts(matrix)
    lengths = np.empty(matrix.shape[0])
    _lengths(starts, values, lengths)
    return lengths


@vector_kernel
def _measure(
    stored: Any, queries: Any, metric: int, shared_only: bool, dense_query: Any, found: Any
) -> None:
    """Sum over the row's terms, then add the query's other terms: its total less the shared.

    Only cosine uses the factors. Elsewhere they could make the squares of short rows underflow.
    """
    (starts, terms, values), factors = stored
    (query_starts, query_terms, query_values), query_factors = queries
    (rows, distances, counts), cosine = found, metric == COSINE
    for q in range(len(counts)):
        query_range, total = range(np.uint64(query_starts[q]), np.uint64(query_starts[q + 1])), 0.0
        factor, omits, kept = query_factors[q] if cosine else 1.0, shared_only, 0
        for at in query_range:
            dense_query[query_terms[at]] = value = query_values[at] * factor
            omits &= value >= 0
            total += _power(value, metric)
        listed = counts[q] if counts[q] <= rows.shape[1] else 0
        for position in range(listed):
            prefetch(terms, np.int64(starts[rows[q, position]]))
            prefetch(values, np.int64(starts[rows[q, position]]))
        for position in range(listed):
            row = rows[q, position]
            factor, distance, shared = factors[row] if cosine else 1.0, 0.0, 0.0
            for at in range(np.uint64(starts[row]), np.uint64(starts[row + 1])):
                value = dense_query[np.uint64(terms[at])]
                distance += _power(values[at] * factor - value, metric)
                shared += _power(value, metric)
            others = total - shared
            if distance + others < total / 64:  # the subtraction lost digits, so walk both rows
                others, cursor = 0.0, np.uint64(starts[row])
                for at in query_range:
                    while cursor < starts[row + 1] and terms[cursor] < query_terms[at]:
                        cursor += np.uint64(1)
                    if cursor == starts[row + 1] or terms[cursor] != query_terms[at]:
                        others += _power(dense_query[query_terms[at]], metric)
            distance += others
            if cosine:
                distance = distance / 2 if factor else 1.0
            rows[q, kept] = row
            distances[q, kept] = np.sqrt(distance) if metric == EUCLIDEAN else distance
            # A row that ties with the unlisted ones, at distance 1, must be unlisted too.
            kept += not (omits and distance > 1 - TIE)
        if counts[q] <= rows.shape[1]:
            counts[q] = kept
        for at in query_range:
            dense_query[query_terms[at]] = 0


@inline
def _power(value: float, metric: int) -> float:
    return abs(value) if metric == MANHATTAN else value * value


def _common(counts: np.ndarray, rows: int) -> np.ndarray:
    """Which terms to hold as dense vectors."""
    threshold = (rows + STRIDE) / COMMON
    frequent = counts[counts * CACHED_COMMON > rows + 4 * STRIDE]
    if len(frequent):
        least = np.sort(frequent)[-CACHED_TERMS:][0]
        threshold = min(threshold, least - (len(frequent) <= CACHED_TERMS))
    return counts > threshold


class InvertedLists(Index):
    spare_capacity = 256  # short texts tie often, and a list that overflows is scanned for again

    def __init__(
        self,
        rows: Any,
        members: np.ndarray,
        metric: int,
        lengths: np.ndarray,
        median_length: float,
        may_omit_unshared: bool,
    ) -> None:
        """`median_length` sets the scale. Nothing searched is MAX_LENGTH_RATIO times longer.

        With `may_omit_unshared`, a cosine search need not list the rows that share no term with
        the query.
        """
        self.members, self.size, self.metric = members, len(members), metric
        self.renumbered = self.size < rows.shape[0]
        indexed = rows[members] if self.renumbered else rows
        self.stored = sparse_parts(indexed)
        self.unit = 2.0 ** -np.round(np.log2(median_length))  # a power of two changes no digit
        self.factors = self._factors(lengths[members])
        # Under cosine with no negative values, rows that share no term all lie at distance 1.
        self.shared_only = may_omit_unshared and metric == COSINE and not (indexed.data < 0).any()
        counts = frequencies(indexed)
        (used,) = (counts > 0).nonzero()
        sizes = counts[used]
        common, padded = _common(sizes, self.size), -(-self.size // STRIDE) * STRIDE
        self.dense_slots = np.full(len(counts), -1, np.int32)
        self.dense_slots[used[common]] = np.arange(np.count_nonzero(common))
        self.dense = aligned((np.count_nonzero(common), padded), np.float32)
        self.dense.fill(0)
        # Each list ends in a sentinel. Terms with no list point to the one at position 0.
        starts = starts_of(sizes[~common] + 1) + 1
        self.list_starts = np.zeros(len(counts), np.int64)
        self.list_starts[used[~common]], positions = starts[:-1], starts[-1]
        self.lists = np.full(positions, 2**31 - 1, np.int32), np.empty(positions, np.float32)
        self.sizes = aligned((padded,), np.float32)
        self.sizes.fill(np.nan)
        index = self.dense_slots, self.list_starts.copy(), self.lists, self.dense, self.sizes
        invert(self.stored, self.factors, metric, index)
        self.postings = float(np.minimum(sizes, self.size / COMMON) @ sizes / self.size)
        self.dense_queries: list[np.ndarray] = []  # zeroed rows, kept since they may be very wide

    def _factors(self, lengths: np.ndarray) -> np.ndarray:
        if self.metric == COSINE:
            return np.divide(1, lengths, out=np.zeros(len(lengths)), where=lengths > 0)
        return np.full(len(lengths), self.unit)

    def cost(self, k: int) -> float:
        return self.size / 20 + self.postings + 200 * k

    def shortlist(self, queries: Any, k: int, capacity: int) -> Shortlist:
        found, count = Shortlist.empty(queries.shape[0], capacity), queries.shape[0]
        parts = sparse_parts(queries), self._factors(sparse_lengths(queries))
        sums = aligned((min(TILE, len(self.sizes)),), np.float32)
        sums.fill(0)
        groups = -(-4 * k // LANES) * LANES
        buffers = (
            np.empty(queries.nnz, np.int64),
            (np.empty(len(self.dense), np.int64), np.empty(len(self.dense), np.float32)),
            sums,
            bounds_buffer(STRIDE),
            np.empty(min(groups, len(sums)), np.float32),
            upper_bounds(count, k),
        )
        index = self.dense_slots, self.list_starts, self.lists, self.dense, self.sizes
        scan(index, parts, self.metric, self.shared_only, buffers, k, tuple(found))
        try:
            dense_query = self.dense_queries.pop()
        except IndexError:
            dense_query = np.zeros(len(self.dense_slots))
        stored = self.stored, self.factors
        _measure(stored, parts, self.metric, self.shared_only, dense_query, tuple(found))
        self.dense_queries.append(dense_query)
        if self.renumbered:
            self.members.take(found.rows, mode="clip", out=found.rows)
        return found
