"""True distances between dense rows, in float64, and the lengths of rows."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from nearbayes.runtime.arrays import read_only
from nearbayes.runtime.compile import inline, vector_kernel
from nearbayes.runtime.lanes import prefetch
from nearbayes.runtime.threads import map_blocks
from nearbayes.search.shortlist import Shortlist

METRICS = "euclidean", "manhattan", "cosine"  # those with kernels; they allow missing values
EUCLIDEAN, MANHATTAN, COSINE = range(3)
MIN_NORM, MAX_NORM = 1e-140, 1e140  # sizes whose squares add up without leaving float64
NO_LENGTHS = np.empty(0)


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


@vector_kernel
def _measure(
    points: Any, lengths: Any, metric: int, queries: Any, rows: Any, distances: Any, counts: Any
) -> None:
    width = points.shape[1]
    for q in range(len(counts)):
        query, count = queries[q], counts[q] if counts[q] <= rows.shape[1] else 0
        for position in range(-4, count):
            if position + 4 < count:
                for j in range(0, min(width, 256), 64 // points.itemsize):
                    prefetch(points, rows[q, position + 4] * width + j)
            if position < 0:
                continue
            point, total = points[rows[q, position]], 0.0
            if metric == MANHATTAN:
                for j in range(np.uint64(width)):
                    total += abs(point[j] - query[j])
            else:
                factor = 1 / lengths[rows[q, position]] if metric == COSINE else 1.0
                for j in range(np.uint64(width)):
                    total += (point[j] * factor - query[j]) ** 2
                total = total / 2 if metric == COSINE else np.sqrt(total)
            distances[q, position] = total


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

    def measure(self, prepared: np.ndarray, found: Shortlist) -> Shortlist:
        _measure(self.rows, self.lengths, self.metric, prepared, *found)
        return found
