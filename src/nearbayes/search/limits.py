"""Each query's limit: a distance within which k rows are known to lie.

A query has one row of float32, which ends in its limit. For a small k the row holds the k least
upper bounds in order. Keeping many in order would cost k steps for each, so a longer row is a
buffer of unsorted bounds, then k and their count. When the buffer is full, the limit is lowered to
its k-th smallest bound, and the larger ones are dropped.
"""

from typing import Any

import numpy as np

from nearbayes.runtime.compile import inline, jitable
from nearbayes.runtime.lanes import LANES, greatest, lane, least, load, shift_in, splat, store

INFINITY = np.float32(np.inf)
MAX_SORTED = 4 * LANES


@jitable
def upper_bounds(queries: int, k: int) -> np.ndarray:
    if k > MAX_SORTED:
        upper = np.empty((queries, k + k // 2 + 3), np.float32)
        sizes = upper.view(np.int32)
        sizes[:, -3], sizes[:, -2], upper[:, -1] = k, 0, INFINITY
        return upper
    upper = np.empty((queries, -(-k // LANES) * LANES), np.float32)
    upper[:, :-k], upper[:, -k:] = -INFINITY, INFINITY
    return upper


@inline
def limit_of(upper: Any, q: int) -> Any:
    return upper[np.uint64(q), np.uint64(upper.shape[1] - 1)]


@inline
def kth_smallest(values: Any, k: int, slack: int) -> Any:
    """A bound on k of the values, and on at most `slack` more unless they tie. FAR if too few.

    It bisects the bits, which for floats from 0 up are in the same order. NaN lies above them all.
    """
    bits, low, high = values.view(np.int32), np.int32(2**31 - 1), np.int32(0)
    for i in range(np.uint64(len(bits))):
        low, high = min(low, bits[i]), max(high, bits[i])
    if low < 0 or len(bits) < k:
        return INFINITY
    while low < high:
        middle, count = np.int32(low + (high - low) // 2), np.int32(0)
        for i in range(np.uint64(len(bits))):
            count = np.int32(count + np.int32(bits[i] <= middle))
        if k <= count <= k + slack:
            low = middle
        low, high = (low, middle) if count >= k else (np.int32(middle + 1), high)
    bound = np.int32(high).view(np.float32)
    return bound if bound == bound else INFINITY


@inline
def lower_limit_to(upper: Any, q: int, limit: float) -> None:
    """Apply a limit that was found without listing any row."""
    for at in range(upper.shape[1] - 1 if upper.shape[1] > MAX_SORTED else 0, upper.shape[1]):
        upper[q, at] = min(upper[q, at], limit)


@inline
def _compact(upper: Any, q: int, exactly: bool) -> None:
    buffer, sizes = upper[q], upper[q, -3:-1].view(np.int32)
    slack = 0 if exactly else sizes[0] // 16
    limit = min(buffer[-1], kth_smallest(buffer[: sizes[1]], sizes[0], slack))
    kept = np.uint64(0)
    for i in range(np.uint64(sizes[1])):
        buffer[kept] = bound = buffer[i]
        kept += np.uint64(bound < limit)
    buffer[-1], sizes[1] = limit, kept


@inline
def tighten(upper: Any, q: int, bounds: Any) -> None:
    """Lower the limit with the upper bounds of more rows. `bounds` is overwritten."""
    width = upper.shape[1]
    if width > MAX_SORTED:
        buffer, sizes = upper[q], upper[q, -3:-1].view(np.int32)
        limit, count = buffer[-1], np.int64(sizes[1])
        for i in range(np.uint64(len(bounds))):
            buffer[np.uint64(count)] = abs(bounds[i])
            count += bounds[i] < limit
            if count == width - 3:
                sizes[1] = count
                _compact(upper, q, False)
                limit, count = buffer[-1], np.int64(sizes[1])
        sizes[1] = count
        return
    # Branch-free insertion: new[i] = min(old[i], max(old[i - 1], bound)). The value that leaves
    # one register is inserted into the next.
    for at in range(q * width, (q + 1) * width, LANES):
        kept = load(upper, at)
        for i in range(np.uint64(len(bounds))):
            value = splat(bounds[i])
            bounds[i] = lane(greatest(kept, value), LANES - 1)
            kept = least(greatest(shift_in(splat(-INFINITY), kept), value), kept)
        store(upper, at, kept)


@inline
def final_limit(upper: Any, q: int) -> Any:
    """The tightest limit that the bounds so far allow."""
    if upper.shape[1] > MAX_SORTED:
        _compact(upper, q, True)
    return limit_of(upper, q)
