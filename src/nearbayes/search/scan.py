"""The inner loops of the flat search: byte arithmetic on panels, then a sieve of bounds."""

from typing import Any

import numpy as np

from nearbayes.search.codes import DRIFT, ERROR, LENGTH, NORM, ROUNDING, SCALE, encode, offset_from
from nearbayes.search.shortlist import FAR, limit_of, offer, prune
from nearbayes.simd.bytewise import QUERY_LEVELS, STORED_SHIFT, accumulate, store_sums
from nearbayes.simd.compile import inline, vector_kernel
from nearbayes.simd.lanes import (
    LANES,
    at_most,
    greatest,
    lane,
    least,
    load,
    lowest_bit,
    magnitude,
    root,
    splat,
)

GROUP = 6  # queries per step: 6 x 2 accumulators fit AVX2's 16 registers
RUN = 256  # the most rows between two passes of the sieve
RUN_BYTES = 1 << 14  # a run of panels stays in the first cache while all queries visit it
UP, DOWN = np.float32(1 + ROUNDING), np.float32(1 - ROUNDING)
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
def _list(
    mask: int, low: Any, high: Any, slots: Any, at: int, found: Any, upper: Any, q: int
) -> None:
    while mask:
        bit = lowest_bit(mask)
        mask &= mask - 1
        if lane(low, bit) <= limit_of(upper, q):
            offer(found, upper, q, slots[np.uint64(at + bit)], lane(low, bit), lane(high, bit))


@inline
def _sift_euclidean(
    sums: Any,
    start: int,
    stop: int,
    facts: Any,
    slots: Any,
    asked: Any,
    found: Any,
    upper: Any,
    q: int,
) -> None:
    stride = facts.shape[1]
    scale, norm, error = splat(TWO * asked[SCALE]), splat(asked[NORM] * DOWN), splat(asked[ERROR])
    reach = splat(limit_of(upper, q) + asked[ERROR])
    for at in range(start, stop, LANES):
        products = load(sums, at - start) * load(facts, SCALE * stride + at)
        norms, errors = load(facts, NORM * stride + at), load(facts, ERROR * stride + at)
        square = norms * splat(DOWN) + norm - products * scale
        mask = at_most(square, (errors + reach) * (errors + reach))
        if not mask:
            continue
        margin, slack = errors + error, (norms + norm) * splat(np.float32(2 * ROUNDING))
        low = root(greatest(square, splat(ZERO))) - margin
        high = root(square + slack) + margin
        # A second bound, tighter where one row is far longer than the other:
        # |q.x - q'.x'| <= |q| |x - x'| + |q - q'| (|x| + |x - x'|).
        lengths, length = load(facts, LENGTH * stride + at), splat(asked[LENGTH])
        both = lengths * lengths + length * length
        doubt = splat(TWO) * (length * errors + error * (lengths + errors))
        doubt = doubt + both * splat(TWO * asked[DRIFT])
        square = both - products * scale
        low = greatest(root(square - doubt), low)
        high = least(root(square + doubt), high)
        mask &= at_most(low, splat(limit_of(upper, q)))
        _list(mask, low, high, slots, at, found, upper, q)
        reach = splat(limit_of(upper, q) + asked[ERROR])


@inline
def _sift_manhattan(
    sums: Any,
    start: int,
    stop: int,
    facts: Any,
    slots: Any,
    asked: Any,
    found: Any,
    upper: Any,
    q: int,
) -> None:
    """The distance is its part within the bytes' range plus its part beyond that range."""
    stride, beyond, error = facts.shape[1], splat(asked[NORM]), splat(asked[ERROR])
    limit = splat(limit_of(upper, q))
    for at in range(start, stop, LANES):
        inside, outside = load(sums, at - start), load(facts, NORM * stride + at)
        margin = load(facts, ERROR * stride + at) + error
        low = inside + magnitude(outside - beyond) - margin
        mask = at_most(low, limit)
        if mask:
            _list(mask, low, inside + outside + beyond + margin, slots, at, found, upper, q)
            limit = splat(limit_of(upper, q))


@vector_kernel
def scan(
    panels: Any,
    facts: Any,
    slots: Any,
    centres: Any,
    radii: Any,
    unit: float,
    queries: Any,
    visits: Any,
    visitors: Any,
    offsets: Any,
    row_words: Any,
    row_codes: Any,
    words: Any,
    bias: Any,
    asked: Any,
    active: Any,
    sums: Any,
    upper: Any,
    rows: Any,
    lower: Any,
    counts: Any,
) -> None:
    """Shortlist rows for each query.

    A visit is (cell, first panel, end panel, end in `visitors`): some queries scan some panels.
    """
    found, manhattan = (rows, lower, counts), panels.itemsize == 8
    steps, height = panels.shape[1:]
    run = max(min(RUN // height, RUN_BYTES // (steps * height * panels.itemsize)), 1)
    levels = np.int64(QUERY_LEVELS)
    for visit in range(len(visits)):
        cell, size = visits[visit, 0], 0
        for place in range(visits[visit - 1, 3] if visit else 0, visits[visit, 3]):
            q = visitors[place]
            offset_from(centres[cell], queries[q], 1.0, unit, offsets)
            total = encode(offsets, manhattan, levels, np.int64(0), row_codes, asked[size])
            length, drift = asked[size, LENGTH], asked[size, DRIFT]
            if length < FAR and length * (1 - drift) - radii[cell] * (1 + drift) > limit_of(
                upper, q
            ):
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
                    mine, about, q = sums[at - lead], asked[at], active[at]
                    if manhattan:
                        _sift_manhattan(mine, start, stop, facts, slots, about, found, upper, q)
                    else:
                        _sift_euclidean(mine, start, stop, facts, slots, about, found, upper, q)
    for q in range(len(counts)):
        prune(found, q, limit_of(upper, q))
