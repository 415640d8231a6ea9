"""The inner loops of the flat search: byte arithmetic on panels, then a filter on the bounds.

A panel holds the codes of two registers of rows, interleaved. A run is several panels.
"""

from typing import Any

import numpy as np

from nearbayes.runtime.bytewise import QUERY_LEVELS, STORED_SHIFT, accumulate, store_sums
from nearbayes.runtime.compile import inline, vector_kernel
from nearbayes.runtime.lanes import (
    LANES,
    at_most,
    greatest,
    least,
    load,
    lowest_bit,
    magnitude,
    root,
    splat,
    store,
)
from nearbayes.search.codes import (
    ERROR,
    LENGTH,
    NORM,
    RELATIVE_ERROR,
    ROUNDING,
    SCALE,
    encode,
    offset_from,
)
from nearbayes.search.limits import INFINITY, final_limit, kth_smallest, limit_of, lower_limit_to
from nearbayes.search.shortlist import add_candidates, prune

GROUP = 6  # queries per step: 6 x 2 accumulators fit AVX2's 16 registers
RUN = 32 * LANES  # the most rows between two passes of the filter
RUN_BYTES = 24_000  # a run of panels stays in the L1 cache while all queries visit it
DOWN = np.float32(1 - ROUNDING)
ZERO, TWO = np.float32(0), np.float32(2)


@inline
def _multiply_group(
    panels: Any, panel: int, words: Any, bias: Any, q: int, sums: Any, to: int
) -> None:
    steps, height = panels.shape[1:]
    half, at = height // 2, panel * steps * height
    a0 = a1 = splat(bias[q])
    b0 = b1 = splat(bias[q + 1])
    c0 = c1 = splat(bias[q + 2])
    d0 = d1 = splat(bias[q + 3])
    e0 = e1 = splat(bias[q + 4])
    f0 = f1 = splat(bias[q + 5])
    group = words[q // GROUP]
    for j in range(np.uint64(steps)):
        x0, x1 = load(panels, at), load(panels, at + half)
        at += height
        w = splat(group[j, 0])
        a0, a1 = accumulate(a0, x0, w), accumulate(a1, x1, w)
        w = splat(group[j, 1])
        b0, b1 = accumulate(b0, x0, w), accumulate(b1, x1, w)
        w = splat(group[j, 2])
        c0, c1 = accumulate(c0, x0, w), accumulate(c1, x1, w)
        w = splat(group[j, 3])
        d0, d1 = accumulate(d0, x0, w), accumulate(d1, x1, w)
        w = splat(group[j, 4])
        e0, e1 = accumulate(e0, x0, w), accumulate(e1, x1, w)
        w = splat(group[j, 5])
        f0, f1 = accumulate(f0, x0, w), accumulate(f1, x1, w)
    tile = a0, a1, b0, b1, c0, c1, d0, d1, e0, e1, f0, f1
    for t in range(2 * GROUP):
        store_sums(sums, to + t // 2 * RUN + t % 2 * half, tile[t])


@inline
def _multiply_one(
    panels: Any, panel: int, words: Any, bias: Any, q: int, sums: Any, to: int
) -> None:
    steps, height = panels.shape[1:]
    half, at = height // 2, panel * steps * height
    a0 = a1 = splat(bias[q])
    group = words[q // GROUP]
    for j in range(np.uint64(steps)):
        w = splat(group[j, 0])
        a0, a1 = accumulate(a0, load(panels, at), w), accumulate(a1, load(panels, at + half), w)
        at += height
    store_sums(sums, to, a0)
    store_sums(sums, to + half, a1)


@inline
def _euclidean_gap(products: Any, stats: Any, at: int, query_stats: Any) -> tuple[Any, Any]:
    """A lower bound on the square of |q' - x'|, and how far the true distance may be from that."""
    stride = stats.shape[1]
    norms = load(stats, NORM * stride + at) * splat(DOWN) + splat(query_stats[NORM] * DOWN)
    scales = load(stats, SCALE * stride + at) * splat(TWO * query_stats[SCALE])
    return norms - products * scales, load(stats, ERROR * stride + at) + splat(query_stats[ERROR])


@inline
def _euclidean_bounds(products: Any, stats: Any, at: int, query_stats: Any) -> tuple[Any, Any]:
    stride, (square, margin) = stats.shape[1], _euclidean_gap(products, stats, at, query_stats)
    norms = load(stats, NORM * stride + at) + splat(query_stats[NORM])
    slack = norms * splat(np.float32(3 * ROUNDING))
    low, high = root(greatest(square, splat(ZERO))) - margin, root(square + slack) + margin
    # A second bound, tighter where one row is far longer than the other:
    # |q.x - q'.x'| <= |q| |x - x'| + |q - q'| (|x| + |x - x'|).
    errors, lengths = load(stats, ERROR * stride + at), load(stats, LENGTH * stride + at)
    error, length = splat(query_stats[ERROR]), splat(query_stats[LENGTH])
    both = lengths * lengths + length * length
    rounding = both * splat(query_stats[RELATIVE_ERROR])
    uncertainty = splat(TWO) * (length * errors + error * (lengths + errors) + rounding)
    square = both - products * load(stats, SCALE * stride + at) * splat(TWO * query_stats[SCALE])
    return greatest(root(square - uncertainty), low), least(root(square + uncertainty), high)


@inline
def _manhattan_bounds(inside: Any, stats: Any, at: int, query_stats: Any) -> tuple[Any, Any]:
    """The distance is its part within the bytes' range plus its part beyond that range."""
    outside, beyond = load(stats, NORM * stats.shape[1] + at), splat(query_stats[NORM])
    margin = load(stats, ERROR * stats.shape[1] + at) + splat(query_stats[ERROR])
    return inside + magnitude(outside - beyond) - margin, inside + outside + beyond + margin


@inline
def _filter_registers(
    sums: Any, start: int, count: int, stats: Any, query_stats: Any, limit: Any, manhattan: bool
) -> int:
    """A bit for each of `count` registers in which a row may be within the limit."""
    hits = 0
    for register in range(count - 1, -1, -1):
        approximate, at = load(sums, register * LANES), start + register * LANES
        if manhattan:
            mask = at_most(_manhattan_bounds(approximate, stats, at, query_stats)[0], splat(limit))
        else:
            square, margin = _euclidean_gap(approximate, stats, at, query_stats)
            mask = at_most(square, (margin + splat(limit)) * (margin + splat(limit)))
        hits = 2 * hits + (mask != 0)
    return hits


@inline
def _collect(
    sums: Any, start: int, stop: int, stored: Any, query_stats: Any, found: Any, upper: Any, q: int
) -> None:
    """List the rows of a run whose lower bound is within the query's limit."""
    (stats, manhattan, k, run), count = stored, (stop - start) // LANES
    (lows, highs, firsts), registers = run, 0
    hits = _filter_registers(sums, start, count, stats, query_stats, limit_of(upper, q), manhattan)
    while hits:
        offset = lowest_bit(hits) * LANES
        hits &= hits - 1
        approximate, at = load(sums, offset), start + offset
        if manhattan:
            low, high = _manhattan_bounds(approximate, stats, at, query_stats)
        else:
            low, high = _euclidean_bounds(approximate, stats, at, query_stats)
        store(lows, registers * LANES, low)
        store(highs, registers * LANES, least(magnitude(high), splat(INFINITY)))
        firsts[np.uint64(registers)] = at
        registers += 1
    if limit_of(upper, q) == INFINITY:
        lower_limit_to(upper, q, kth_smallest(highs[: registers * LANES], k, k // 4 + 1))
    add_candidates(found, upper, q, run, registers)


@vector_kernel
def scan(
    index: Any, queries: Any, schedule: Any, scratch: Any, buffers: Any, k: int, found: Any
) -> None:
    """Shortlist rows for each query.

    A visit is (cluster, first panel, end panel, end in `visitors`). It says which queries
    scan which panels.
    """
    panels, stats, slots, centres, radii, unit = index
    (visits, visitors), (offsets, row_words, row_codes, _) = schedule, scratch
    words, bias, query_stats, active, sums, bounds, upper = buffers
    (rows, _, counts), manhattan = found, panels.itemsize == 8
    steps, height = panels.shape[1:]
    run = max(min(RUN // height, RUN_BYTES // (steps * height * panels.itemsize)), 1)
    levels, stored = np.int64(QUERY_LEVELS), (stats, panels.itemsize == 8, k, bounds)
    for visit in range(len(visits)):
        cluster, size = visits[visit, 0], 0
        for position in range(visits[visit - 1, 3] if visit else 0, visits[visit, 3]):
            q = visitors[position]
            offset_from(centres[cluster], queries[q], 1.0, unit, offsets)
            total = encode(offsets, manhattan, levels, np.int64(0), row_codes, query_stats[size])
            length, relative_error = query_stats[size, LENGTH], query_stats[size, RELATIVE_ERROR]
            gap = length * (1 - relative_error) - radii[cluster] * (1 + relative_error)
            if length < INFINITY and gap > limit_of(upper, q):
                continue
            for j in range(np.uint64(steps)):
                words[np.uint64(size // GROUP), j, np.uint64(size % GROUP)] = row_words[j]
            bias[size], active[size] = -STORED_SHIFT * total, q
            size += 1
        for first in range(visits[visit, 1], visits[visit, 2], run):
            last = min(first + run, visits[visit, 2])
            for lead in range(0, size, GROUP):
                for panel in range(first, last):
                    to = (panel - first) * height
                    if size - lead > 1:
                        _multiply_group(panels, panel, words, bias, lead, sums, to)
                    else:
                        _multiply_one(panels, panel, words, bias, lead, sums, to)
                start, stop = first * height, last * height
                for at in range(lead, min(lead + GROUP, size)):
                    q = active[at]
                    _collect(sums[at - lead], start, stop, stored, query_stats[at], found, upper, q)
    for q in range(len(counts)):
        prune(found, q, final_limit(upper, q))
        for position in range(counts[q] if counts[q] <= rows.shape[1] else 0):
            rows[q, position] = slots[np.uint32(rows[q, position])]
