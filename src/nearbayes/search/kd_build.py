"""Build a KD-tree by reordering its rows in place, so that every box is one range of them.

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
from nearbayes.search.distances import COSINE, DenseRows

STRIDE = 2 * LANES  # rows measured at once: four registers of float64
LEAF_SIZE = 32
MAX_DEPTH = 100
BATCH = 256  # rows from each side that are checked before any is moved
MIN_PARALLEL_ROWS = 20_000  # worth splitting on several threads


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
    columns: Any, row_numbers: Any, column: int, pivot: float, start: int, stop: int, misplaced: Any
) -> int:
    """Swap the rows that are on the wrong side, without a branch on any value."""
    values, middle = columns[column], start
    for i in range(np.uint64(start), np.uint64(stop)):
        middle += values[i] < pivot
    left, right, lefts, rights = start, middle, np.uint64(0), np.uint64(0)
    while left < middle or lefts:
        if lefts < BATCH:
            for i in range(np.uint64(left), np.uint64(min(left + BATCH, middle))):
                misplaced[0, lefts] = i
                lefts += np.uint64(values[i] >= pivot)
            left = min(left + BATCH, middle)
        if rights < BATCH:
            for i in range(np.uint64(right), np.uint64(min(right + BATCH, stop))):
                misplaced[1, rights] = i
                rights += np.uint64(values[i] < pivot)
            right = min(right + BATCH, stop)
        pairs = min(lefts, rights)
        lefts, rights = lefts - pairs, rights - pairs
        for j in range(len(columns)):
            moved = columns[j]
            for i in range(pairs):
                a, b = misplaced[0, lefts + i], misplaced[1, rights + i]
                moved[a], moved[b] = moved[b], moved[a]
        for i in range(pairs):
            a, b = misplaced[0, lefts + i], misplaced[1, rights + i]
            row_numbers[a], row_numbers[b] = row_numbers[b], row_numbers[a]
    return middle


@vector_kernel
def _split(
    columns: Any, row_numbers: Any, nodes: Any, pivots: Any, boxes: Any, levels: int, misplaced: Any
) -> int:
    """Split `boxes[0]`, (start, stop, depth, link), for up to `levels`; count the new nodes."""
    top, n_nodes = 1, 0
    while top:
        top -= 1
        start, stop, depth, link = boxes[top, 0], boxes[top, 1], boxes[top, 2], boxes[top, 3]
        if stop - start <= LEAF_SIZE or depth >= levels:
            continue
        column, pivot, step = -1, 0.0, (stop - start) // (8 if stop - start < 512 else 48)
        while column < 0 and step:
            column, pivot = _choose_cut(columns, start, stop, step)
            step = min(step - 1, 1)
        if column < 0:
            continue
        middle = _partition(columns, row_numbers, column, pivot, start, stop, misplaced)
        if link:
            nodes[link // 4, link % 4] = n_nodes
        nodes[n_nodes, 0], nodes[n_nodes, 1], pivots[n_nodes] = column, middle, pivot
        for side in (1, 0):
            nodes[n_nodes, 2 + side] = -1
            boxes[top, 0], boxes[top, 1] = (middle, stop) if side else (start, middle)
            boxes[top, 2], boxes[top, 3] = depth + 1, 4 * n_nodes + 2 + side
            top += 1
        n_nodes += 1
    return n_nodes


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


def build(points: DenseRows) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """The reordered columns, their row numbers, the nodes and their pivots."""
    size, row_numbers = len(points.members), points.members.copy()
    # An odd number of cache lines per column keeps the columns apart in the cache.
    columns = np.empty((points.width, ((size + STRIDE) // 8 + 1 | 1) * 8))
    columns[:, size:] = 0
    source = points.rows, points.lengths, points.metric == COSINE, row_numbers
    map_blocks(lambda a, b: _transpose(*source, a, b, columns), size, 2 * points.width)

    def split(start: int, stop: int, levels: int) -> tuple[np.ndarray, np.ndarray]:
        max_nodes = min(stop - start, 2**levels)
        nodes, pivots = np.empty((max_nodes, 4), np.int32), np.empty(max_nodes)
        boxes = np.empty((levels + 2, 4), np.int64)
        misplaced = np.empty((2, 2 * BATCH + 1), np.uint32)
        boxes[0] = start, stop, 0, 0
        n_nodes = _split(columns, row_numbers, nodes, pivots, boxes, levels, misplaced)
        return nodes[:n_nodes].copy(), pivots[:n_nodes].copy()

    # Level by level at first, until there are boxes enough for the threads to share evenly.
    shared = min((size // MIN_PARALLEL_ROWS).bit_length(), thread_count().bit_length() + 2)
    nodes, pivots, boxes = np.empty((0, 4), np.int32), np.empty(0), [(0, size, 0)]
    for levels in [1] * shared + [MAX_DEPTH - shared]:
        subtrees = map_threads(partial(lambda n, box: split(box[0], box[1], n), levels), boxes)
        n_nodes, parents, boxes = len(nodes), boxes, []
        for (start, stop, link), (branch, _) in zip(parents, subtrees, strict=True):
            if len(branch):
                branch[:, 2:][branch[:, 2:] >= 0] += n_nodes
                if link:
                    nodes[link // 4, link % 4] = n_nodes
                middle = int(branch[0, 1])
                boxes += [(start, middle, 4 * n_nodes + 2), (middle, stop, 4 * n_nodes + 3)]
                n_nodes += len(branch)
        nodes = np.concatenate([nodes, *(branch for branch, _ in subtrees)])
        pivots = np.concatenate([pivots, *(cuts for _, cuts in subtrees)])
    return columns, row_numbers, nodes, pivots
