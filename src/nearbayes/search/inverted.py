"""Exact sparse search by inverted lists, with the commonest terms as a dense block."""

from typing import Any

import numpy as np

from nearbayes.features.matrices import frequencies
from nearbayes.features.runs import starts_of
from nearbayes.runtime.arrays import aligned, sparse_parts
from nearbayes.runtime.compile import inline, vector_kernel
from nearbayes.runtime.lanes import LANES
from nearbayes.search.distances import COSINE, MANHATTAN, length_of
from nearbayes.search.index import Index
from nearbayes.search.limits import upper_bounds
from nearbayes.search.overlaps import STRIDE, TILE, invert, scan
from nearbayes.search.shortlist import Shortlist, run_of

COMMON = 7  # a term in over one row in this many is faster as a dense vector
# So is a term in one row in 24, if no more than 32 such vectors then share the second cache.
CACHED_COMMON, CACHED_TERMS = 24, 32
LONGEST = 1e15  # rows are within this factor of the usual length, so that no sum overflows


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
    stored: Any, factors: Any, asked: Any, own_factors: Any, metric: int, spread: Any, found: Any
) -> None:
    """Sum over the row's terms, then add the query's other terms: its total less the shared."""
    (starts, terms, values), (own_starts, own_terms, own_values) = stored, asked
    rows, distances, counts = found
    for q in range(len(counts)):
        own, total = range(np.uint64(own_starts[q]), np.uint64(own_starts[q + 1])), 0.0
        for at in own:
            spread[own_terms[at]] = value = own_values[at] * own_factors[q]
            total += _power(value, metric)
        for place in range(counts[q] if counts[q] <= rows.shape[1] else 0):
            row = rows[q, place]
            apart = shared = 0.0
            for at in range(np.uint64(starts[row]), np.uint64(starts[row + 1])):
                value = spread[np.uint64(terms[at])]
                apart += _power(values[at] * factors[row] - value, metric)
                shared += _power(value, metric)
            others = total - shared
            if apart + others < total / 64:  # the subtraction lost digits, so walk both rows
                others, cursor = 0.0, np.uint64(starts[row])
                for at in own:
                    while cursor < starts[row + 1] and terms[cursor] < own_terms[at]:
                        cursor += np.uint64(1)
                    if cursor == starts[row + 1] or terms[cursor] != own_terms[at]:
                        others += _power(spread[own_terms[at]], metric)
            apart += others
            if metric == COSINE:
                apart = apart / 2 if factors[row] else 1.0
            distances[q, place] = apart if metric in (COSINE, MANHATTAN) else np.sqrt(apart)
        for at in own:
            spread[own_terms[at]] = 0


@inline
def _power(value: float, metric: int) -> float:
    return abs(value) if metric == MANHATTAN else value * value


def _common(counts: np.ndarray, rows: int) -> np.ndarray:
    """Which terms to hold as dense vectors."""
    bar = (rows + STRIDE) / COMMON
    often = counts[counts * CACHED_COMMON > rows + 4 * STRIDE]
    if len(often):
        bar = min(bar, np.sort(often)[-CACHED_TERMS:][0] - (len(often) <= CACHED_TERMS))
    return counts > bar


class InvertedLists(Index):
    spare = 256  # short texts tie often, and a list that overflows is scanned for again

    def __init__(
        self,
        rows: Any,
        members: np.ndarray,
        metric: int,
        lengths: np.ndarray,
        usual: float,
        alone: bool,
    ) -> None:
        """`usual` is a length that all rows and queries are within a factor LONGEST of.

        An index that is `alone` may leave out the rows that tie in last place.
        """
        self.members, self.size, self.metric = members, len(members), metric
        self.renumbered = self.size < rows.shape[0]
        held = rows[members] if self.renumbered else rows
        self.stored = sparse_parts(held)
        self.unit = 2.0 ** -np.round(np.log2(usual))  # a power of two changes no digit
        self.factors = self._factors(lengths[members])
        # Under cosine with no negative values, rows that share no term all lie at distance 1.
        self.shared_only = bool(alone and metric == COSINE and held.data.min(initial=0) >= 0)
        counts = frequencies(held)
        (used,) = (counts > 0).nonzero()
        sizes = counts[used]
        common, padded = _common(sizes, self.size), -(-self.size // STRIDE) * STRIDE
        self.homes = np.full(len(counts), -1, np.int32)
        self.homes[used[common]] = np.arange(np.count_nonzero(common))
        self.dense = aligned((np.count_nonzero(common), padded), np.float32)
        self.dense.fill(0)
        # Each list has a place for its end mark. Terms with no list share the first.
        starts = starts_of(sizes[~common] + 1) + 1
        self.begins = np.zeros(len(counts), np.int64)
        self.begins[used[~common]], places = starts[:-1], starts[-1]
        self.lists = np.full(places, 2**31 - 1, np.int32), np.empty(places, np.float32)
        self.sizes = aligned((padded,), np.float32)
        self.sizes.fill(np.nan)
        targets = self.begins.copy(), self.lists, self.dense, self.sizes
        invert(self.stored, self.factors, metric, self.homes, *targets)
        self.postings = float(np.minimum(sizes, self.size / COMMON) @ sizes / self.size)
        self.spreads: list[np.ndarray] = []  # zeroed rows, kept since they may be very wide

    def _factors(self, lengths: np.ndarray) -> np.ndarray:
        if self.metric == COSINE:
            return np.divide(1, lengths, out=np.zeros(len(lengths)), where=lengths > 0)
        return np.full(len(lengths), self.unit)

    def cost(self, k: int) -> float:
        return self.size / 20 + self.postings + 200 * k

    def shortlist(self, queries: Any, k: int, room: int) -> Shortlist:
        asked, count = sparse_parts(queries), queries.shape[0]
        factors, found = self._factors(sparse_lengths(queries)), Shortlist.empty(count, room)
        sums = aligned((min(TILE, len(self.sizes)),), np.float32)
        sums.fill(0)
        groups = -(-4 * k // LANES) * LANES
        scan(
            *(self.homes, self.begins, self.lists, self.dense, self.sizes, asked, factors),
            *(self.metric, self.shared_only),
            np.empty(len(asked[1]), np.int64),
            (np.empty(len(self.dense), np.int64), np.empty(len(self.dense), np.float32)),
            sums,
            run_of(STRIDE),
            np.empty(min(groups, len(sums)), np.float32),
            k,
            upper_bounds(count, k),
            tuple(found),
        )
        try:
            spread = self.spreads.pop()
        except IndexError:
            spread = np.zeros(len(self.homes))
        _measure(self.stored, self.factors, asked, factors, self.metric, spread, tuple(found))
        self.spreads.append(spread)
        if self.metric != COSINE:
            with np.errstate(all="ignore"):  # unfilled places hold anything
                np.divide(found.distances, self.unit, out=found.distances)
        if self.renumbered:
            self.members.take(found.rows, mode="clip", out=found.rows)
        return found
