"""A KD-tree for few columns, whose leaves are measured a register at a time."""

from typing import Any

import numpy as np

from nearbayes.runtime.compile import inline, vector_kernel
from nearbayes.runtime.lanes import WIDE_LANES, at_most, load, lowest_bit, magnitude, splat, store
from nearbayes.runtime.threads import map_blocks
from nearbayes.search.distances import COSINE, MANHATTAN, DenseRows
from nearbayes.search.index import Index
from nearbayes.search.kd_build import MAX_DEPTH, STRIDE, build, leaves_of
from nearbayes.search.limits import INFINITY, final_limit, limit_of, tighten, upper_bounds
from nearbayes.search.shortlist import Shortlist, ensure_capacity, prune

CACHED_BYTES = 1 << 19  # a tree this small stays in cache in any order of queries


@inline
def _measure(columns: Any, at: int, query: Any, manhattan: bool, limit: float, sums: Any) -> int:
    """Sums of squares or sizes for STRIDE rows, and a mask of those within the limit."""
    a = b = c = d = splat(0.0)
    for j in range(np.uint64(len(query))):
        value = splat(query[j])
        e, f = load(columns, at), load(columns, at + WIDE_LANES)
        g, h = load(columns, at + 2 * WIDE_LANES), load(columns, at + 3 * WIDE_LANES)
        e, f, g, h = e - value, f - value, g - value, h - value
        if manhattan:
            a, b, c, d = a + magnitude(e), b + magnitude(f), c + magnitude(g), d + magnitude(h)
        else:
            a, b, c, d = a + e * e, b + f * f, c + g * g, d + h * h
        at += columns.shape[1]
    tile, mask = (a, b, c, d), 0
    for t in range(4):
        store(sums, t * WIDE_LANES, tile[t])
        mask |= at_most(tile[t], splat(limit)) << t * WIDE_LANES
    return mask


@vector_kernel
def _search(
    tree: Any, metric: int, unit: float, queries: Any, scratch: Any, upper: Any, found: Any
) -> int:
    """Depth first, nearer side first. Returns how many rows it measured.

    `gaps` holds each column's share of the distance to the current box. An entry of `stack` is a
    box (node, start, stop) with the one gap that differs there; an empty box only restores it.
    """
    (columns, row_numbers, nodes, pivots), (rows, distances, counts) = tree, found
    gaps, stack, bounds, sums, new_bounds = scratch
    manhattan, measured = metric == MANHATTAN, 0
    size = unit * (1 + 1e-6)  # the limit is kept in float32, in units of `unit`
    min_limit = 1e-36 * size + (1e-14 if metric == COSINE else 0.0)
    for q in range(len(queries)):
        query, limit, top = queries[q], np.inf, np.uint64(0)
        node, start, stop, bound = 0 if len(nodes) else -1, 0, len(row_numbers), 0.0
        while True:
            while node >= 0:
                at = np.uint64(node)
                column, middle = np.uint64(nodes[at, 0]), nodes[at, 1]
                gap = query[column] - pivots[at]
                right = gap >= 0
                gap = abs(gap) if manhattan else gap * gap
                stack[top, 0], stack[top, 3] = nodes[at, np.uint64(3 - right)], column
                stack[top, 1] = start if right else middle
                stack[top, 2] = middle if right else stop
                bounds[top, 0], bounds[top, 1] = bound + (gap - gaps[column]), gap
                top += np.uint64(bounds[top, 0] <= limit)
                node = nodes[at, np.uint64(2 + right)]
                start, stop = middle if right else start, stop if right else middle
            measured += stop - start
            for first in range(start, stop, STRIDE):
                mask = _measure(columns, first, query, manhattan, limit, sums)
                mask &= (1 << min(stop - first, STRIDE)) - 1
                if mask:
                    fits, count, added = ensure_capacity(found, q, limit, STRIDE), counts[q], 0
                    while mask:
                        bit = np.uint64(lowest_bit(mask))
                        mask &= mask - 1
                        position = np.uint64(q), np.uint64(count + added if fits else 0)
                        rows[position], distances[position] = first + np.int64(bit), sums[bit]
                        new_bounds[np.uint64(added)] = sums[bit] * (1 / unit)
                        added += 1
                    tighten(upper, q, new_bounds[:added])
                    counts[q], limit = count + added, limit_of(upper, q) * size + min_limit
            start = stop
            while top and start == stop:
                top -= np.uint64(1)
                column, bound = np.uint64(stack[top, 3]), bounds[top, 0]
                if bound <= limit:
                    node, start, stop = stack[top, 0], stack[top, 1], stack[top, 2]
                    gaps[column], bounds[top, 1] = bounds[top, 1], gaps[column]
                    if start < stop:
                        stack[top, 2], bounds[top, 0] = start, -INFINITY
                        top += np.uint64(1)
            if start == stop:
                break
        prune(found, q, final_limit(upper, q) * size + min_limit)
        for i in range(np.uint64(counts[q] if counts[q] <= rows.shape[1] else 0)):
            position = np.uint64(q), np.uint64(i)
            total, rows[position] = distances[position], row_numbers[np.uint64(rows[position])]
            distances[position] = (
                total if manhattan else total / 2 if metric == COSINE else np.sqrt(total)
            )
    return measured


class KDTree(Index):
    block, spare_capacity = 1024, 2 * STRIDE + 16

    def __init__(self, points: DenseRows) -> None:
        self.points, self.size = points, len(points.members)
        self.columns, self.row_numbers, self.nodes, self.pivots = build(points)
        sample = self.columns[:, : self.size : max(self.size // 32, 1)]
        spread = max(float(np.ptp(sample)), 1e-140)
        self.unit = spread if points.metric == MANHATTAN else spread**2

    def cost(self, k: int) -> float:
        width = self.points.width
        return 30 * k + min(self.size, 10 * k * 1.5 ** min(width, 50)) * (1 + width / 8)

    def query_order(self, queries: np.ndarray) -> np.ndarray | None:
        if self.columns.nbytes < CACHED_BYTES or len(queries) < self.block:
            return None
        starts = np.empty(len(queries), np.int64)

        def block(a: int, b: int) -> None:
            leaves_of(self.nodes, self.pivots, self.points.prepare(queries[a:b]), starts[a:b])

        map_blocks(block, len(queries), 100, 1 << 14)
        return np.argsort((starts * 65535 // self.size).astype(np.uint16), kind="stable")

    def shortlist(self, queries: np.ndarray, k: int, capacity: int) -> Shortlist:
        return self.search_and_count(queries, k, capacity)[0]

    def search_and_count(self, queries: np.ndarray, k: int, capacity: int) -> tuple[Shortlist, int]:
        """The shortlists, and how many rows were measured for them."""
        found, depth = Shortlist.empty(len(queries), capacity), 2 * MAX_DEPTH + 2
        stack, bounds = np.empty((depth, 4), np.int64), np.empty((depth, 2))
        gaps, sums = np.zeros(self.points.width), np.empty(STRIDE)
        scratch = gaps, stack, bounds, sums, np.empty(STRIDE, np.float32)
        prepared, upper = self.points.prepare(queries), upper_bounds(len(queries), k)
        tree, metric = (self.columns, self.row_numbers, self.nodes, self.pivots), self.points.metric
        return found, _search(tree, metric, self.unit, prepared, scratch, upper, tuple(found))
