"""The inner loops of the sparse search: add up overlaps, then filter on the bounds they give.

Every metric here is size(x) + size(q) - the sum of overlap(x_t, q_t) over shared terms t:

    Euclidean, squared    size = sum of squares    overlap = 2 x q
    cosine, doubled       the same, on unit vectors
    Manhattan             size = sum of sizes      overlap = |x| + |q| - |x - q|

Overlaps add up in float32, which bounds the distance. The shortlist is measured in float64.
"""

from typing import Any

import numpy as np

from nearbayes.runtime.compile import inline, vector_kernel
from nearbayes.runtime.lanes import LANES, at_most, greatest, least, load, splat, store
from nearbayes.search.distances import COSINE, MANHATTAN
from nearbayes.search.limits import INFINITY, final_limit, kth_smallest, limit_of, lower_limit_to
from nearbayes.search.shortlist import add_candidates, prune

_STREAMS = 8  # dense columns read side by side
STRIDE = 4 * LANES  # rows bounded at once
TILE = 8192  # rows whose sums fit the L1 cache
MIN_WEIGHT = 1e-18  # weights are no smaller, so that no product of two is lost in float32


@inline
def _weight(value: float) -> Any:
    return np.float32(np.sign(value) * max(abs(value), MIN_WEIGHT))


@inline
def _size(values: Any, factor: float, metric: int) -> float:
    total = 0.0
    for value in values:
        total += abs(value * factor) if metric == MANHATTAN else (value * factor) ** 2
    return 1.0 if metric == COSINE else total


@vector_kernel
def invert(stored: Any, factors: Any, metric: int, index: Any) -> None:
    dense_slots, ends, lists, block, sizes = index
    starts, terms, values = stored
    listed, weights = lists
    for row in range(len(factors)):
        sizes[row] = _size(values[starts[row] : starts[row + 1]], factors[row], metric)
        for at in range(np.uint64(starts[row]), np.uint64(starts[row + 1])):
            term, weight = np.uint64(terms[at]), _weight(values[at] * factors[row])
            if dense_slots[term] >= 0:
                block[dense_slots[term], row] = weight
            else:
                listed[ends[term]], weights[ends[term]] = row, weight
                ends[term] += 1


@inline
def _clamps(weight: Any, manhattan: bool) -> tuple[Any, Any, Any]:
    """Half a query weight's overlap with x is x, held between two limits, times a factor."""
    zero = np.float32(0)
    if manhattan:
        return min(weight, zero), max(weight, zero), np.float32(np.sign(weight))
    return -INFINITY, INFINITY, weight


@inline
def _add_list(
    lists: Any, position: Any, weight: Any, manhattan: bool, first: int, stop: int, sums: Any
) -> Any:
    """Add a term's overlaps with one tile. Each list ends in a row past all rows."""
    (listed, weights), (low, high, factor) = lists, _clamps(weight, manhattan)
    while listed[position] < stop:
        value = min(max(weights[position], low), high) if manhattan else weights[position]
        sums[np.uint64(listed[position] - first)] += value * factor
        position += np.uint64(1)
    return position


@inline
def _overlaps(sums: Any, at: int, block: Any, first: int, common: Any, manhattan: bool) -> Any:
    """Four registers of sums, plus the overlaps of some dense terms."""
    a, b = load(sums, at), load(sums, at + LANES)
    c, d = load(sums, at + 2 * LANES), load(sums, at + 3 * LANES)
    dense_slots, weights = common
    for term in range(np.uint64(len(dense_slots))):
        start = dense_slots[term] * block.shape[1] + first + at
        e, f = load(block, start), load(block, start + LANES)
        g, h = load(block, start + 2 * LANES), load(block, start + 3 * LANES)
        low, high, factor = _clamps(weights[term], manhattan)
        if manhattan:
            lo, hi = splat(low), splat(high)
            e, f = least(greatest(e, lo), hi), least(greatest(f, lo), hi)
            g, h = least(greatest(g, lo), hi), least(greatest(h, lo), hi)
        by = splat(factor)
        a, b, c, d = a + e * by, b + f * by, c + g * by, d + h * by
    return a, b, c, d


@inline
def _low(sizes: Any, at: int, overlaps: Any, size: float, errors: Any) -> Any:
    """Lower bounds of a register of rows. `errors` bounds the relative and the absolute error."""
    relative, absolute = errors
    query_part = splat(np.float32(size * (1 - relative) - absolute))
    row_part = load(sizes, at) * splat(np.float32(1 - relative))
    return row_part + query_part - overlaps * splat(np.float32(2))


@inline
def _first_limit(sizes: Any, sums: Any, size: float, errors: Any, k: int, scratch: Any) -> float:
    """A first limit, found without listing rows: the k-th smallest of the minima of groups."""
    for start in range(0, len(scratch), LANES):
        lowest = splat(INFINITY)
        for at in range(start, len(sums), len(scratch)):
            lowest = least(_low(sizes, at, load(sums, at), size, errors), lowest)
        store(scratch, start, greatest(lowest, splat(np.float32(0))))
    # A row's size is at most twice the query's plus twice its distance.
    relative, absolute = errors
    kth = kth_smallest(scratch, k, k // 8)
    return (kth + 7 * relative * size + 3 * absolute) / max(1 - 5 * relative, 0)


@inline
def _bound(
    sizes: Any, first: int, overlaps: Any, size: float, errors: Any, shared_only: bool, run: Any
) -> None:
    """Both bounds of four registers of rows. With `shared_only`, one of no overlap gets NaN."""
    lows, highs, firsts = run
    for t in range(4):
        firsts[t] = at = first + t * LANES
        low = _low(sizes, at, overlaps[t], size, errors)
        uncertainty = (load(sizes, at) + splat(np.float32(size))) * splat(np.float32(2 * errors[0]))
        store(highs, t * LANES, low + uncertainty + splat(np.float32(2 * errors[1])))
        if shared_only:
            low = low + least(splat(np.float32(0)), overlaps[t] * splat(INFINITY))  # 0 x FAR is NaN
        store(lows, t * LANES, low)


@vector_kernel
def scan(
    index: Any, queries: Any, metric: int, shared_only: bool, buffers: Any, k: int, found: Any
) -> None:
    """Shortlist rows for each query, a tile at a time. `sums` is all zeros between queries.

    `cursors` are how far each list has been read, and `common` takes a query's dense terms.
    """
    (dense_slots, list_starts, lists, block, sizes), (query_parts, factors) = index, queries
    cursors, common, sums, run, scratch, upper = buffers
    (starts, terms, values), manhattan = query_parts, metric == MANHATTAN
    zero, same_sizes = splat(np.float32(0)), metric == COSINE and len(sizes) > STRIDE
    for first in range(0, len(sizes), TILE):
        count = min(TILE, len(sizes) - first)
        for q in range(len(factors)):
            positive, dense = True, 0
            for at in range(np.uint64(starts[q]), np.uint64(starts[q + 1])):
                term, weight = terms[at], _weight(values[at] * factors[q])
                positive &= weight >= 0
                if dense_slots[term] >= 0:
                    common[0][dense], common[1][dense] = dense_slots[term], weight
                    dense += 1
                else:
                    position = np.uint64(cursors[at] if first else list_starts[term])
                    stop = first + count
                    cursors[at] = _add_list(lists, position, weight, manhattan, first, stop, sums)
            # The last few dense terms are added in the same pass as the filter.
            first_tile = not first
            while dense > (0 if first_tile else _STREAMS):
                stop, dense = dense, max(dense - _STREAMS, 0)
                some = common[0][dense:stop], common[1][dense:stop]
                for start in range(0, count, STRIDE):
                    overlaps = _overlaps(sums, start, block, first, some, manhattan)
                    for t in range(4):
                        store(sums, start + t * LANES, overlaps[t])

            size = _size(values[starts[q] : starts[q + 1]], factors[q], metric)
            relative = 1.2e-7 * (starts[q + 1] - starts[q] + 8)
            # Raising weights to MIN_WEIGHT moves each Manhattan overlap by up to 2e-18. A product
            # moves by 2e-18 (|x| + |q|), which exceeds the relative error by under 1e-28 in all.
            errors = relative, relative * (1e-10 if manhattan else 1e-21)
            if first_tile:
                lower_limit_to(upper, q, _first_limit(sizes, sums, size, errors, k, scratch))
            some, limit = (common[0][:dense], common[1][:dense]), splat(limit_of(upper, q))
            for start in range(0, count, STRIDE):
                overlaps = _overlaps(sums, start, block, first, some, manhattan)
                lowest = splat(INFINITY)
                for t in range(4):
                    # All sizes are 1 under cosine, and reading only the first spares the cache.
                    at = 0 if same_sizes else first + start + t * LANES
                    low = _low(sizes, at, overlaps[t], size, errors)
                    store(sums, start + t * LANES, zero)
                    lowest = least(low, lowest)
                if at_most(lowest, limit):
                    omits = shared_only & positive
                    _bound(sizes, first + start, overlaps, size, errors, omits, run)
                    add_candidates(found, upper, q, run, 4)
                    limit = splat(limit_of(upper, q))
    for q in range(len(factors)):
        prune(found, q, final_limit(upper, q))
