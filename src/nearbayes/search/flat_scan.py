"""The inner loops of the flat search: byte arithmetic on panels, then a filter on the bounds.

A panel holds the codes of two registers of rows, interleaved. A run is several panels.
"""

from typing import Any

import numpy as np
from numba import types

from nearbayes.runtime.bytewise import (
    CHUNK,
    FIELDS,
    QUERY_LEVELS,
    QUERY_NORM,
    STORED_SHIFT,
    starting_word,
    tile_sums,
)
from nearbayes.runtime.compile import inline, jitable, vector_kernel
from nearbayes.runtime.lanes import (
    LANES,
    as_floats,
    at_most,
    greatest,
    least,
    load,
    lowest_bit,
    magnitude,
    prefetch,
    root,
    splat,
    stack_array,
    store,
)
from nearbayes.search.codes import (
    DOWN,
    ERROR,
    FLOOR,
    LENGTH,
    NARROW_CONFIDENCE,
    NARROW_MIDDLE,
    NORM,
    RELATIVE_ERROR,
    ROUNDING,
    SCALE,
    TINY,
    encode,
    is_narrow,
    offset_from,
)
from nearbayes.search.limits import (
    INFINITY,
    final_limit,
    kth_smallest,
    limit_of,
    lower_limit_to,
    upper_bounds,
)
from nearbayes.search.shortlist import add_candidates, empty_lists, prune

GROUP = 6  # queries per step: 6 x 2 accumulators fit AVX2's 16 registers
RUN = 32 * LANES  # the most rows between two passes of the filter
RUN_BYTES = 24_000  # a run of panels stays in the L1 cache while all queries visit it
ZERO, TWO = np.float32(0), np.float32(2)
SLACK, DRIFT = range(2)  # the columns of `allowances`

_products, _products_of_one = (tile_sums(32, queries, RUN) for queries in (GROUP, 1))
_differences, _differences_of_one = (tile_sums(64, queries, RUN) for queries in (GROUP, 1))
_sums, _bounds = stack_array(types.int32, GROUP * RUN), stack_array(types.float32, RUN)
_firsts = stack_array(types.uint32, RUN // LANES)


@inline
def _add_starting_words(codes: Any, words: Any, count: int, shift: float) -> None:
    """After a query's `count` words, write what undoes the stored codes' shift in each chunk."""
    for first in range(0, count, CHUNK):
        low = high = np.int32(0)
        for j in range(np.uint64(4 * first), np.uint64(4 * min(first + CHUNK, count))):
            code = np.int32(np.int8(codes[j]))
            in_high = np.int32(code * (np.int32(j) >> 1 & 1))
            low, high = np.int32(low + code - in_high), np.int32(high + in_high)
        words[count + first // CHUNK] = starting_word(int(-shift * low), int(-shift * high))


@inline
def _prefetch_start(panels: Any, stats: Any, panel: int, height: int) -> None:
    """A cluster is too short for the CPU to learn by itself what is read next."""
    for line in range(16):
        prefetch(panels, panel * panels.shape[1] * 2 * LANES + 16 * line)
        prefetch(stats, SCALE * stats.shape[1] + panel * height + 16 * line)
        prefetch(stats, FLOOR * stats.shape[1] + panel * height + 16 * line)


@inline
def _euclidean_bounds(products: Any, stats: Any, at: int, query_stats: Any) -> tuple[Any, Any]:
    stride = stats.shape[1]
    errors, lengths = load(stats, ERROR * stride + at), load(stats, LENGTH * stride + at)
    error, length = splat(query_stats[ERROR]), splat(query_stats[LENGTH])
    products = products * load(stats, SCALE * stride + at) * splat(TWO * query_stats[SCALE])
    norms = load(stats, NORM * stride + at) + splat(query_stats[NORM])
    square, slack = norms * splat(DOWN) - products, norms * splat(np.float32(3 * ROUNDING))
    low = root(greatest(square, splat(ZERO))) - (errors + error)
    high = root(square + slack) + (errors + error)
    # A second bound, tighter where one row is far longer than the other:
    # |q.x - q'.x'| <= |q| |x - x'| + |q - q'| (|x| + |x - x'|).
    both = lengths * lengths + length * length
    rounding = both * splat(query_stats[RELATIVE_ERROR])
    uncertainty = splat(TWO) * (length * errors + error * (lengths + errors) + rounding)
    square = both - products
    return greatest(root(square - uncertainty), low), least(root(square + uncertainty), high)


@inline
def _manhattan_bounds(inside: Any, stats: Any, at: int, query_stats: Any) -> tuple[Any, Any]:
    """The distance is its part within the bytes' range plus its part beyond that range."""
    outside, beyond = load(stats, NORM * stats.shape[1] + at), splat(query_stats[NORM])
    margin = load(stats, ERROR * stats.shape[1] + at) + splat(query_stats[ERROR])
    return inside + magnitude(outside - beyond) - margin, inside + outside + beyond + margin


@inline
def _filter_registers(
    sums: Any, start: int, count: int, stored: Any, query: Any, limit: Any
) -> int:
    """A bit for each of `count` registers in which a row may be within the limit.

    With L = limit + the query's ERROR, a row needs |q' - x'|^2 <= (L + ERROR)^2. Its ERROR is at
    most its SCALE times `max_steps`, which leaves two multiplications for each register.
    """
    (stats, manhattan, max_steps), hits = stored, 0
    reach = (limit + query[ERROR] + np.float32(TINY)) / DOWN
    if not reach < INFINITY:
        return (1 << count) - 1
    if manhattan:
        for register in range(count - 1, -1, -1):
            inside = as_floats(load(sums, register * LANES))
            low = _manhattan_bounds(inside, stats, start + register * LANES, query)[0]
            hits = 2 * hits + (at_most(low, splat(limit)) != 0)
        return hits
    factor, margin = splat(TWO * query[SCALE]), splat(TWO * reach * max_steps)
    threshold = splat(reach * reach - query[NORM] * DOWN)
    for register in range(count - 1, -1, -1):
        at, products = start + register * LANES, as_floats(load(sums, register * LANES))
        scales, floors = (
            load(stats, SCALE * stats.shape[1] + at),
            load(stats, FLOOR * stats.shape[1] + at),
        )
        hits = 2 * hits + (at_most(floors - scales * (products * factor + margin), threshold) != 0)
    return hits


@inline
def _bound_registers(
    sums: Any, start: int, hits: int, stored: Any, query: Any, allowance: Any, run: Any
) -> int:
    """Write both bounds of the registers that passed the filter into `run`. Returns their count."""
    (stats, manhattan, _), (lows, highs, firsts), registers = stored, run, 0
    while hits:
        offset = lowest_bit(hits) * LANES
        hits &= hits - 1
        approximate, at = as_floats(load(sums, offset)), start + offset
        if manhattan:
            low, high = _manhattan_bounds(approximate, stats, at, query)
        else:
            low, high = _euclidean_bounds(approximate, stats, at, query)
        if allowance[SLACK]:
            high = root(high * high + splat(allowance[SLACK]))
        store(lows, registers * LANES, low - splat(allowance[DRIFT]))
        store(highs, registers * LANES, least(magnitude(high), splat(INFINITY)))
        firsts[np.uint64(registers)] = at
        registers += 1
    return registers


@vector_kernel
def _scan(
    codes: Any, queries: Any, allowances: Any, schedule: Any, buffers: Any, k: int, found: Any
) -> None:
    panels, stats, slots, centres, radii, unit, manhattan = codes
    (visits, visitors), (rows, _, counts), wide = schedule, found, np.int64(manhattan)
    offsets, words, query_codes, query_stats, active, upper = buffers
    steps, height = panels.shape[1], 2 * LANES >> wide
    run_panels = max(min(RUN // height, RUN_BYTES // (steps * 8 * LANES)), 1)
    sums, run = _sums(), (_bounds(), _bounds(), _firsts())
    # Rounding moves a column by half a step, and ERROR adds under 4% to that.
    max_steps, shift, n_words = 0.52 * np.sqrt(len(offsets)), float(STORED_SHIFT), steps
    if is_narrow(panels):
        max_steps, shift, n_words = 0.5 * NARROW_CONFIDENCE, NARROW_MIDDLE, steps * FIELDS
    stored, byte_range = (stats, manhattan, np.float32(max_steps)), (QUERY_LEVELS, QUERY_NORM, 0)
    if len(visits):
        _prefetch_start(panels, stats, visits[0, 1], height)
    for visit in range(len(visits)):
        cluster, size = visits[visit, 0], 0
        _prefetch_start(panels, stats, visits[min(visit + 1, len(visits) - 1), 1], height)
        for position in range(visits[visit - 1, 3] if visit else 0, visits[visit, 3]):
            q = visitors[position]
            offset_from(centres[cluster], queries[q], 1.0, unit, offsets)
            encode(offsets, manhattan, byte_range, query_codes[size], query_stats[size])
            length, relative_error = query_stats[size, LENGTH], query_stats[size, RELATIVE_ERROR]
            gap = length * (1 - relative_error) - radii[cluster] * (1 + relative_error)
            if length < INFINITY and gap > limit_of(upper, q):
                continue
            if not manhattan:
                _add_starting_words(query_codes[size], words[size], n_words, shift)
            active[size] = q
            size += 1
        for first in range(visits[visit, 1], visits[visit, 2], run_panels):
            last = min(first + run_panels, visits[visit, 2])
            start, count = first * height, (last - first) * height // LANES
            for lead in range(0, size, GROUP):
                group, alone = words[lead:], size - lead == 1
                for at in range(first, last):
                    panel, to = panels[np.uint64(at)], (at - first) * height
                    if manhattan and alone:
                        _differences_of_one(panel, group, sums, to)
                    elif manhattan:
                        _differences(panel, group, sums, to)
                    elif alone:
                        _products_of_one(panel, group, sums, to)
                    else:
                        _products(panel, group, sums, to)
                for at in range(lead, min(lead + GROUP, size)):
                    q, query = active[np.uint64(at)], query_stats[np.uint64(at)]
                    own, limit = sums[(at - lead) * RUN :], limit_of(upper, q)
                    hits = _filter_registers(own, start, count, stored, query, limit)
                    if hits:
                        passed = _bound_registers(
                            own, start, hits, stored, query, allowances[q], run
                        )
                        if limit == INFINITY:
                            highs = run[1][: passed * LANES]
                            lower_limit_to(upper, q, kth_smallest(highs, k, k // 4 + 1))
                        add_candidates(found, upper, q, run, passed)
    for q in range(len(counts)):
        prune(found, q, final_limit(upper, q))
        for position in range(counts[q] if counts[q] <= rows.shape[1] else 0):
            rows[q, position] = slots[np.uint32(rows[q, position])]


def scan_cost(rows: float, columns: int) -> float:
    """Rough nanoseconds for one query of a batch."""
    return rows * (0.06 + columns / 420) * 16 / LANES


@jitable
def scan(codes: Any, queries: Any, allowances: Any, schedule: Any, k: int, capacity: int) -> Any:
    """The arrays of a shortlist with lower bounds, and each query's limit, in the codes' unit.

    `schedule` is (visits, visitors). A visit is (cluster, first panel, end panel, end in
    `visitors`), and says which queries scan which panels.

    `allowances` are for projected queries, and otherwise zero. A query's SLACK is added to the
    square of each upper bound, and its DRIFT is taken from each lower bound.
    """
    count, width = queries.shape
    length = (width + 7) // 8 * 2  # whole words of any kind, before those that start the chunks
    words = np.zeros((count + GROUP, length + 2 * (length // CHUNK + 1)), np.int32)
    found, upper = empty_lists(count, capacity), upper_bounds(count, k)
    stats, active = np.empty((count, 6), np.float32), np.empty(count, np.int64)
    buffers = np.empty(width, np.float32), words, words.view(np.uint8), stats, active, upper
    _scan(codes, queries, allowances, schedule, buffers, k, found)
    return found, upper[:, -1]


@jitable
def all_visit(count: int, first: int, stop: int) -> tuple[np.ndarray, np.ndarray]:
    """The schedule in which all queries scan the same panels of cluster 0."""
    visits = np.empty((1, 4), np.int64)
    visits[0, 0], visits[0, 1], visits[0, 2], visits[0, 3] = 0, first, stop, count
    return visits, np.arange(count)
