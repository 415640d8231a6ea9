"""Exact sparse search by inverted lists, with the commonest terms as a dense block.

Every metric here is size(x) + size(q) - the sum of overlap(x_t, q_t) over shared terms t:

    Euclidean, squared    size = sum of squares    overlap = 2 x q
    cosine, doubled       the same, on unit vectors
    Manhattan             size = sum of sizes      overlap = |x| + |q| - |x - q|

Overlaps add up in float32, which bounds the distance. The shortlist is measured in float64.
"""

from typing import Any

import numpy as np

from nearbayes.features.matrices import frequencies
from nearbayes.search.distances import COSINE, MANHATTAN, length_of
from nearbayes.search.index import Index
from nearbayes.search.shortlist import Shortlist, limit_of, offer, prune, upper_bounds
from nearbayes.simd.arrays import sparse_parts
from nearbayes.simd.compile import inline, vector_kernel
from nearbayes.simd.lanes import LANES, at_most, lane, load, lowest_bit, splat, store

TILE = 4096  # rows whose sums fit the first cache
COMMON = 7  # a term in over one row in this many is faster as a dense vector
FAINTEST = 1e-18  # weights are no smaller, so that no product of two is lost in float32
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


@inline
def _weight(value: float) -> Any:
    return np.float32(value if abs(value) > FAINTEST or value == 0 else np.sign(value) * FAINTEST)


@inline
def _size(values: Any, factor: float, metric: int) -> float:
    total = 0.0
    for value in values:
        total += abs(value * factor) if metric == MANHATTAN else (value * factor) ** 2
    return 1.0 if metric == COSINE else total


@vector_kernel
def _invert(
    stored: Any,
    factors: Any,
    metric: int,
    homes: Any,
    ends: Any,
    lists: Any,
    block: Any,
    sizes: Any,
) -> None:
    starts, terms, values = stored
    listed, weights = lists
    for row in range(len(factors)):
        sizes[row] = _size(values[starts[row] : starts[row + 1]], factors[row], metric)
        for at in range(np.uint64(starts[row]), np.uint64(starts[row + 1])):
            term, weight = np.uint64(terms[at]), _weight(values[at] * factors[row])
            if homes[term] >= 0:
                block[homes[term], row] = weight
            else:
                listed[ends[term]], weights[ends[term]] = row, weight
                ends[term] += 1


@inline
def _overlap(x: Any, q: Any, manhattan: bool) -> Any:
    """Half the overlap."""
    if manhattan:
        return min(max(x, min(q, np.float32(0))), max(q, np.float32(0))) * np.float32(np.sign(q))
    return x * q


@vector_kernel
def _scan(
    homes: Any,
    begins: Any,
    lists: Any,
    block: Any,
    sizes: Any,
    asked: Any,
    factors: Any,
    metric: int,
    shared_only: bool,
    cursors: Any,
    sums: Any,
    upper: Any,
    found: Any,
) -> None:
    (starts, terms, values), (listed, weights) = asked, lists
    manhattan, zero = metric == MANHATTAN, splat(np.float32(0))
    for first in range(0, len(sizes), TILE):
        count = min(TILE, len(sizes) - first)
        for q in range(len(factors)):
            skip_unshared = shared_only
            for at in range(starts[q], starts[q + 1]):
                term, weight = terms[at], _weight(values[at] * factors[q])
                skip_unshared &= weight >= 0
                if homes[term] >= 0:
                    column = block[homes[term], first : first + count]
                    for i in range(np.uint64(count)):
                        sums[i] += _overlap(column[i], weight, manhattan)
                    continue
                place = np.uint64(cursors[at] if first else begins[term])
                while listed[place] < first + count:  # each list ends in a row past all rows
                    sums[np.uint64(listed[place] - first)] += _overlap(
                        weights[place], weight, manhattan
                    )
                    place += np.uint64(1)
                cursors[at] = place
            size = _size(values[starts[q] : starts[q + 1]], factors[q], metric)
            drift = 1.2e-7 * (starts[q + 1] - starts[q] + 8)
            own, down = splat(np.float32(size * (1 - drift) - 1e-30)), splat(np.float32(1 - drift))
            limit = splat(limit_of(upper, q))
            for at in range(0, count, LANES):
                overlaps = load(sums, at)
                store(sums, at, zero)
                low = load(sizes, first + at) * down + own - overlaps - overlaps
                mask = at_most(low, limit)
                if mask and skip_unshared:
                    mask &= ~at_most(overlaps, zero)
                while mask:
                    bit = lowest_bit(mask)
                    mask &= mask - 1
                    row, bound = first + at + bit, lane(low, bit)
                    offer(
                        found, upper, q, row, bound, bound + 2 * drift * (sizes[row] + size) + 2e-30
                    )
                    limit = splat(limit_of(upper, q))
    for q in range(len(factors)):
        prune(found, q, limit_of(upper, q))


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


class InvertedLists(Index):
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
        common, padded = counts * COMMON > self.size + LANES, -(-self.size // LANES) * LANES
        self.homes = np.where(common, np.cumsum(common) - 1, -1).astype(np.int32)
        self.dense = np.zeros((common.sum(), padded), np.float32)
        spans = np.where(common | (counts == 0), 0, counts + 1)
        self.begins = np.where(spans, np.cumsum(spans) - spans + 1, 0)
        places = spans.sum() + 1
        self.lists = np.full(places, 2**31 - 1, np.int32), np.empty(places, np.float32)
        self.sizes = np.full(padded, np.nan, np.float32)
        targets = self.begins.copy(), self.lists, self.dense, self.sizes
        _invert(self.stored, self.factors, metric, self.homes, *targets)
        self.postings = float(np.minimum(counts, self.size / COMMON) @ counts / self.size)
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
        _scan(
            *(self.homes, self.begins, self.lists, self.dense, self.sizes, asked, factors),
            *(self.metric, self.shared_only),
            np.empty(len(asked[1]), np.int64),
            np.zeros(min(TILE, len(self.sizes)), np.float32),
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
