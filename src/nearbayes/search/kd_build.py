"""Grow a KD-tree by reordering its rows in place, so that every box is one range of them.

A node is (column, middle, left node, right node), and a leaf is node -1. Rows before the middle
lie below the node's pivot. The pivot is a sample's mean, which takes one pass where a median
takes several, and tends to fall between clusters.
"""

from functools import partial
from typing import Any

import numpy as np

from nearbayes.runtime.compile import inline, vector_kernel
from nearbayes.runtime.lanes import LANES
from nearbayes.runtime.threads import map_blocks, map_threads, thread_count
from nearbayes.search.distances import COSINE, Points

STRIDE = 2 * LANES  # rows measured at once: four registers of float64
LEAF = 32
DEEPEST = 100
BATCH = 256  # rows from each side that are checked before any is moved
SHARED_ROWS = 20_000  # worth growing on several threads


@vector_kernel
def _transpose(
    rows: Any, lengths: Any, cosine: bool, members: Any, start: int, stop: int, columns: Any
) -> None:
    for i in range(np.uint64(start), np.uint64(stop)):
        row = np.uint64(members[i])
        factor = 1 / lengths[row] if cosine else 1.0
        for j in range(np.uint64(rows.shape[1])):
            columns[j, i] = rows[row, j] * factor


@inline
def _choose_cut(columns: Any, start: int, stop: int, step: int) -> tuple[int, float]:
    """The column that is widest in a sample, and a pivot there; -1 if the sample is one point."""
    best, widest, pivot = -1, 0.0, 0.0
    for j in range(len(columns)):
        values = columns[j]
        low, high, total, count = np.inf, -np.inf, 0.0, 0
        for i in range(np.uint64(start), np.uint64(stop), np.uint64(step)):
            low, high = min(low, values[i]), max(high, values[i])
            total, count = total + values[i], count + 1
        if high - low > widest:
            best, widest = j, high - low
            pivot = total / count if low < total / count <= high else high
    return best, pivot


@inline
def _partition(
    columns: Any, numbers: Any, column: int, pivot: float, start: int, stop: int, astray: Any
) -> int:
    """Swap the rows that are on the wrong side, without a branch on any value."""
    values, middle = columns[column], start
    for i in range(np.uint64(start), np.uint64(stop)):
        middle += values[i] < pivot
    left, right, lefts, rights = start, middle, np.uint64(0), np.uint64(0)
    while left < middle or lefts:
        if lefts < BATCH:
            for i in range(np.uint64(left), np.uint64(min(left + BATCH, middle))):
                astray[0, lefts] = i
                lefts += np.uint64(values[i] >= pivot)
            left = min(left + BATCH, middle)
        if rights < BATCH:
            for i in range(np.uint64(right), np.uint64(min(right + BATCH, stop))):
                astray[1, rights] = i
                rights += np.uint64(values[i] < pivot)
            right = min(right + BATCH, stop)
        pairs = min(lefts, rights)
        lefts, rights = lefts - pairs, rights - pairs
        for j in range(len(columns)):
            moved = columns[j]
            for i in range(pairs):
                a, b = astray[0, lefts + i], astray[1, rights + i]
                moved[a], moved[b] = moved[b], moved[a]
        for i in range(pairs):
            a, b = astray[0, lefts + i], astray[1, rights + i]
            numbers[a], numbers[b] = numbers[b], numbers[a]
    return middle


@vector_kernel
def _grow(
    columns: Any, numbers: Any, nodes: Any, pivots: Any, boxes: Any, levels: int, astray: Any
) -> int:
    """Split `boxes[0]`, (start, stop, depth, link), for up to `levels`; count the new nodes."""
    top, made = 1, 0
    while top:
        top -= 1
        start, stop, depth, link = boxes[top, 0], boxes[top, 1], boxes[top, 2], boxes[top, 3]
        if stop - start <= LEAF or depth >= levels:
            continue
        column, pivot, step = -1, 0.0, (stop - start) // (8 if stop - start < 512 else 48)
        while column < 0 and step:
            column, pivot = _choose_cut(columns, start, stop, step)
            step = min(step - 1, 1)
        if column < 0:
            continue
        middle = _partition(columns, numbers, column, pivot, start, stop, astray)
        if link:
            nodes[link // 4, link % 4] = made
        nodes[made, 0], nodes[made, 1], pivots[made] = column, middle, pivot
        for side in (1, 0):
            nodes[made, 2 + side] = -1
            boxes[top, 0], boxes[top, 1] = (middle, stop) if side else (start, middle)
            boxes[top, 2], boxes[top, 3] = depth + 1, 4 * made + 2 + side
            top += 1
        made += 1
    return made


@vector_kernel
def leaves_of(nodes: Any, pivots: Any, queries: Any, starts: Any) -> None:
    """Near which row each query falls. All take a step together, to overlap their cache misses."""
    for first in range(0, len(queries), 64):
        last, busy = min(first + 64, len(queries)), len(nodes) > 0
        for q in range(first, last):
            starts[q] = 0
        while busy:
            busy = False
            for q in range(np.uint64(first), np.uint64(last)):
                if starts[q] >= 0:
                    at = np.uint64(starts[q])
                    right = queries[q, np.uint64(nodes[at, 0])] >= pivots[at]
                    child = nodes[at, np.uint64(2 + right)]
                    starts[q], busy = child if child >= 0 else -nodes[at, 1], True
        for q in range(first, last):
            starts[q] = -starts[q]


def build(points: Points) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """The reordered columns, their row numbers, the nodes and their pivots."""
    size, numbers = len(points.members), points.members.copy()
    # An odd number of cache lines per column keeps the columns apart in the cache.
    columns = np.empty((points.width, ((size + STRIDE) // 8 + 1 | 1) * 8))
    columns[:, size:] = 0
    source = points.rows, points.lengths, points.metric == COSINE, numbers
    map_blocks(lambda a, b: _transpose(*source, a, b, columns), size, 2 * points.width)

    def grow(start: int, stop: int, levels: int) -> tuple[np.ndarray, np.ndarray]:
        most = min(stop - start, 2**levels)
        nodes, pivots = np.empty((most, 4), np.int32), np.empty(most)
        boxes, astray = np.empty((levels + 2, 4), np.int64), np.empty((2, 2 * BATCH + 1), np.uint32)
        boxes[0] = start, stop, 0, 0
        made = _grow(columns, numbers, nodes, pivots, boxes, levels, astray)
        return nodes[:made].copy(), pivots[:made].copy()

    # Level by level at first, until there are boxes enough for the threads to share evenly.
    shared = min((size // SHARED_ROWS).bit_length(), thread_count().bit_length() + 2)
    nodes, pivots, boxes = np.empty((0, 4), np.int32), np.empty(0), [(0, size, 0)]
    for levels in [1] * shared + [DEEPEST - shared]:
        grown = map_threads(partial(lambda n, box: grow(box[0], box[1], n), levels), boxes)
        made, parents, boxes = len(nodes), boxes, []
        for (start, stop, link), (branch, _) in zip(parents, grown, strict=True):
            if len(branch):
                branch[:, 2:][branch[:, 2:] >= 0] += made
                if link:
                    nodes[link // 4, link % 4] = made
                middle = int(branch[0, 1])
                boxes += [(start, middle, 4 * made + 2), (middle, stop, 4 * made + 3)]
                made += len(branch)
        nodes = np.concatenate([nodes, *(branch for branch, _ in grown)])
        pivots = np.concatenate([pivots, *(cuts for _, cuts in grown)])
    return columns, numbers, nodes, pivots
