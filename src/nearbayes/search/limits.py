"""Each query's limit: a distance within which k rows are known to lie.

A query has one row of float32, which ends in its limit. For a small k the row holds the k least
upper bounds in order. Keeping many in order would cost k steps for each, so a longer row is a pile
of bounds in no order, then their count. When the pile is full, the limit falls and thins it.
"""

from typing import Any

import numpy as np

from nearbayes.runtime.compile import inline
from nearbayes.runtime.lanes import LANES, greatest, lane, least, load, shift_in, splat, store

FAR = np.float32(np.inf)
MOST_IN_ORDER = 4 * LANES


def upper_bounds(queries: int, k: int) -> np.ndarray:
    if k > MOST_IN_ORDER:
        upper = np.empty((queries, k + k // 2 + 3), np.float32)
        upper[:, -3:-1].view(np.int32)[:], upper[:, -1] = (k, 0), FAR
        return upper
    upper = np.empty((queries, -(-k // LANES) * LANES), np.float32)
    upper[:, :-k], upper[:, -k:] = -FAR, FAR
    return upper


@inline
def limit_of(upper: Any, q: int) -> Any:
    return upper[np.uint64(q), np.uint64(upper.shape[1] - 1)]


@inline
def kth_least(values: Any, k: int, slack: int) -> Any:
    """A bound on k of the values, and on at most `slack` more unless they tie. FAR if too few.

    It bisects the bits, which for floats from 0 up are in the same order. NaN lies above them all.
    """
    bits, low, high = values.view(np.int32), np.int32(2**31 - 1), np.int32(0)
    for i in range(np.uint64(len(bits))):
        low, high = min(low, bits[i]), max(high, bits[i])
    if low < 0 or len(bits) < k:
        return FAR
    while low < high:
        middle, count = np.int32(low + (high - low) // 2), np.int32(0)
        for i in range(np.uint64(len(bits))):
            count = np.int32(count + np.int32(bits[i] <= middle))
        if k <= count <= k + slack:
            low = middle
        low, high = (low, middle) if count >= k else (np.int32(middle + 1), high)
    bound = np.int32(high).view(np.float32)
    return bound if bound == bound else FAR


@inline
def lower_to(upper: Any, q: int, limit: float) -> None:
    """Take a limit that is known by other means."""
    for at in range(upper.shape[1] - 1 if upper.shape[1] > MOST_IN_ORDER else 0, upper.shape[1]):
        upper[q, at] = min(upper[q, at], limit)


@inline
def _thin(upper: Any, q: int, exactly: bool) -> None:
    pile, sizes = upper[q], upper[q, -3:-1].view(np.int32)
    limit = min(pile[-1], kth_least(pile[: sizes[1]], sizes[0], 0 if exactly else sizes[0] // 16))
    kept = np.uint64(0)
    for i in range(np.uint64(sizes[1])):
        pile[kept] = bound = pile[i]
        kept += np.uint64(bound < limit)
    pile[-1], sizes[1] = limit, kept


@inline
def tighten(upper: Any, q: int, bounds: Any) -> None:
    """Take in the upper bounds of more rows. `bounds` is spoilt."""
    width = upper.shape[1]
    if width > MOST_IN_ORDER:
        pile, sizes = upper[q], upper[q, -3:-1].view(np.int32)
        limit, count = pile[-1], np.int64(sizes[1])
        for i in range(np.uint64(len(bounds))):
            pile[np.uint64(count)] = abs(bounds[i])
            count += bounds[i] < limit
            if count == width - 3:
                sizes[1] = count
                _thin(upper, q, False)
                limit, count = pile[-1], np.int64(sizes[1])
        sizes[1] = count
        return
    # Without a branch: new[i] = min(old[i], max(old[i - 1], bound)). What drops out goes on.
    for at in range(q * width, (q + 1) * width, LANES):
        kept = load(upper, at)
        for i in range(np.uint64(len(bounds))):
            value = splat(bounds[i])
            bounds[i] = lane(greatest(kept, value), LANES - 1)
            kept = least(greatest(shift_in(splat(-FAR), kept), value), kept)
        store(upper, at, kept)


@inline
def last_limit(upper: Any, q: int) -> Any:
    """The tightest limit that the bounds so far allow."""
    if upper.shape[1] > MOST_IN_ORDER:
        _thin(upper, q, True)
    return limit_of(upper, q)
