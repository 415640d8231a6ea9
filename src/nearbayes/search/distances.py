"""True distances between dense rows, in float64, and the lengths of rows."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numba import types

from nearbayes.runtime.arrays import read_only
from nearbayes.runtime.compile import inline, vector_kernel
from nearbayes.runtime.lanes import prefetch, stack_array
from nearbayes.runtime.threads import map_blocks
from nearbayes.search.limits import INFINITY, kth_smallest
from nearbayes.search.shortlist import Shortlist

METRICS = "euclidean", "manhattan", "cosine"  # those with kernels; they allow missing values
EUCLIDEAN, MANHATTAN, COSINE = range(3)
MIN_NORM, MAX_NORM = 1e-140, 1e140  # sizes whose squares add up without leaving float64
NO_LENGTHS = np.empty(0)
PREFETCHED_BYTES = 8192  # of later rows, while one is measured

_values = stack_array(types.float32, 4096)


@inline
def length_of(values: Any) -> float:
    """The Euclidean length; NaN if a value is missing or the squares would leave float64."""
    size = squares = 0.0
    for j in range(np.uint64(len(values))):
        value = np.float64(values[j])
        size += abs(value)
        squares += value * value
    return np.sqrt(squares) if size == 0 or MIN_NORM < size < MAX_NORM else np.nan


@vector_kernel
def _lengths(rows: Any, lengths: Any) -> None:
    for i in range(len(rows)):
        lengths[i] = length_of(rows[i])


def lengths_of(rows: np.ndarray) -> np.ndarray:
    rows, lengths = read_only(rows), np.empty(len(rows))
    map_blocks(lambda a, b: _lengths(rows[a:b], lengths[a:b]), len(rows), 3 + rows.shape[1] / 5)
    return lengths


@inline
def _measure_rows(source: Any, query: Any, rows: Any, distances: Any) -> None:
    points, lengths, metric = source
    width = points.shape[1]
    ahead = min(max(PREFETCHED_BYTES // (min(width, 256) * points.itemsize), 4), len(rows))
    for position in range(-ahead, len(rows)):
        if position + ahead < len(rows):
            for j in range(0, min(width, 256), 64 // points.itemsize):
                prefetch(points, rows[position + ahead] * width + j)
        if position < 0:
            continue
        point, total = points[rows[position]], 0.0
        if metric == MANHATTAN:
            for j in range(np.uint64(width)):
                total += abs(point[j] - query[j])
        else:
            factor = 1 / lengths[rows[position]] if metric == COSINE else 1.0
            for j in range(np.uint64(width)):
                total += (point[j] * factor - query[j]) ** 2
            total = total / 2 if metric == COSINE else np.sqrt(total)
        distances[position] = total


@inline
def bound_of(distance: float, metric: int, unit: float) -> float:
    """A distance in the unit of the bounds, with room for its ties."""
    return (np.sqrt(2 * distance + 1e-13) if metric == COSINE else distance) * unit * (1 + 1e-6)


@vector_kernel
def measure(source: Any, queries: Any, found: Any, k: int, unit: float) -> None:
    """Replace lower bounds, which are in `unit`, by true distances.

    A long list is measured in two steps. The rows with the lowest bounds come first, and the k-th
    of their distances rules out most of the others unread.
    """
    (all_rows, all_distances, counts), values = found, _values()
    for q in range(len(counts)):
        rows, distances = all_rows[q], all_distances[q]
        done, count = 0, counts[q] if counts[q] <= len(rows) else 0
        for step in range(0 if count > k + k // 2 + 4 else 1, 2):
            known, limit, stop = min(done or count, len(values)), INFINITY, done
            for i in range(np.uint64(known)):
                values[i] = (
                    bound_of(distances[i], source[2], unit) if done else max(distances[i], 0)
                )
            if done or not step:
                limit = kth_smallest(
                    values[:known], k if done else k + k // 4, 0 if done else k // 4 + 2
                )
            for i in range(done, count):
                row, bound = rows[i], distances[i]
                rows[i], distances[i] = rows[stop], distances[stop]
                rows[stop], distances[stop] = row, bound
                stop += not np.float32(bound) > limit
            _measure_rows(source, queries[q], rows[done:stop], distances[done:stop])
            done = stop
        if count:
            counts[q] = done


@dataclass(frozen=True)
class DenseRows:
    """Dense rows under one of our metrics. Only the `members` are searched.

    Cosine distance is half the squared Euclidean distance between unit vectors, so indexes
    divide by `lengths` as they read and otherwise treat it as Euclidean.
    """

    rows: np.ndarray
    members: np.ndarray
    metric: int
    lengths: np.ndarray

    @classmethod
    def of(cls, rows: np.ndarray, metric: int) -> "DenseRows":
        lengths = lengths_of(rows) if metric == COSINE else NO_LENGTHS
        return cls(read_only(rows), np.arange(len(rows), dtype=np.int32), metric, lengths)

    @property
    def width(self) -> int:
        return self.rows.shape[1]

    def sample(self, count: int) -> np.ndarray:
        """Up to `count` members, the same ones every time."""
        if count >= len(self.members):
            return self.members
        picks = np.random.default_rng(0).choice(len(self.members), count, replace=False)
        return self.members[np.sort(picks)]

    def prepare(self, queries: np.ndarray) -> np.ndarray:
        """Queries, or rows, as kernels want them: float64, and of length 1 under cosine."""
        if self.metric == COSINE:
            return queries / lengths_of(queries)[:, None]
        return queries.astype(np.float64)

    def measure(
        self, prepared: np.ndarray, found: Shortlist, k: int = 0, unit: float = 0.0
    ) -> Shortlist:
        """Turn lower bounds in `unit` into true distances. Without a unit, measure every row."""
        measure(self.source, prepared, tuple(found), k if unit else found.rows.shape[1], unit)
        return found

    @property
    def source(self) -> tuple[np.ndarray, np.ndarray, int]:
        """As kernels take it."""
        return self.rows, self.lengths, self.metric
