"""Measure every pair of row and query. This serves missing and extreme values."""

from typing import Any

import numpy as np

from nearbayes.runtime.arrays import read_only, sparse_parts
from nearbayes.runtime.compile import inline, vector_kernel
from nearbayes.runtime.lanes import WIDE_LANES, load, magnitude, root, splat, store
from nearbayes.search.distances import COSINE, MANHATTAN, MAX_NORM, MIN_NORM
from nearbayes.search.index import Index
from nearbayes.search.ranking import COSINE_NOISE, TIE
from nearbayes.search.shortlist import Shortlist

MAX_TABLE_SIZE = 1 << 20  # in any one table that a block of queries builds


@inline
def _peaks(point: Any, query: Any) -> tuple[float, float, float]:
    """The largest sizes in each row and in their difference, over the columns they share."""
    in_point = in_query = in_difference = 5e-324
    for j in range(len(query)):
        if point[j] == point[j] and query[j] == query[j]:
            in_point, in_query = max(in_point, abs(point[j])), max(in_query, abs(query[j]))
            in_difference = max(in_difference, abs(point[j] - query[j]))
    return in_point, in_query, min(in_difference, 1e308)


@vector_kernel
def _pairwise(
    points: Any, members: Any, queries: Any, panels: Any, metric: int, sums: Any, distances: Any
) -> None:
    """Over the columns that both rows have, scaled up to all columns; NaN if there are none.

    A panel is a register of queries: for each column their values or 0, then 1 or 0.
    """
    width = points.shape[1]
    for position in range(len(members)):
        point = points[members[position]]
        for panel in range(len(panels)):
            shared = sizes = squares = splat(0.0)
            for j in range(width):
                known, at = point[j] == point[j], 2 * (panel * width + j) * WIDE_LANES
                both = load(panels, at + WIDE_LANES) * splat(np.float64(known))
                value = splat(np.float64(point[j]) if known else 0.0)
                gaps = value * both - load(panels, at) * both
                shared, sizes = shared + both, sizes + magnitude(gaps)
                squares = squares + gaps * gaps
            share = splat(np.float64(width)) / shared
            store(sums, 0, sizes * share if metric == MANHATTAN else root(squares * share))
            store(sums, WIDE_LANES, sizes)
            store(sums, 2 * WIDE_LANES, share)
            first = panel * WIDE_LANES
            for q in range(np.uint64(min(WIDE_LANES, len(queries) - first))):
                distance, query = sums[0, q], np.uint64(first) + q
                in_range = metric != COSINE and MIN_NORM < sums[1, q] < MAX_NORM
                if metric != MANHATTAN and not in_range and sums[2, q] < np.inf:
                    distance = _rescaled(point, queries[query], metric == COSINE, sums[2, q])
                distances[query, position] = distance


@vector_kernel
def _pairwise_sparse(
    stored: Any, members: Any, query_parts: Any, width: int, metric: int, pair: Any, distances: Any
) -> None:
    """The same for CSR rows. `pair` takes two rows' values in the columns that either stores."""
    (starts, terms, values), (query_starts, query_terms, query_values) = stored, query_parts
    for q in range(len(distances)):
        for position in range(len(members)):
            at, stop = np.int64(starts[members[position]]), np.int64(starts[members[position] + 1])
            q_at, q_stop = np.int64(query_starts[q]), np.int64(query_starts[q + 1])
            count, shared, sizes = 0, width, 0.0
            while at < stop or q_at < q_stop:
                in_row = at < stop and (q_at == q_stop or terms[at] <= query_terms[q_at])
                in_query = q_at < q_stop and (at == stop or query_terms[q_at] <= terms[at])
                pair[0, count] = values[at] if in_row else 0.0
                pair[1, count] = query_values[q_at] if in_query else 0.0
                gap = abs(pair[0, count] - pair[1, count])
                shared, sizes = shared - (gap != gap), sizes + (gap if gap == gap else 0.0)
                at, q_at, count = at + in_row, q_at + in_query, count + 1
            distance = sizes * (width / shared)
            if shared and metric != MANHATTAN:
                point, query = pair[0, :count], pair[1, :count]
                distance = _rescaled(point, query, metric == COSINE, width / shared)
            distances[q, position] = distance


@inline
def _rescaled(point: Any, query: Any, cosine: bool, share: float) -> float:
    """Divides by the largest value first, so that no square overflows or vanishes."""
    in_point, in_query, in_difference = _peaks(point, query)
    squares = product = point2 = query2 = 0.0
    for j in range(len(query)):
        if point[j] == point[j] and query[j] == query[j]:
            a, b = point[j] / in_point, query[j] / in_query
            product, point2, query2 = product + a * b, point2 + a * a, query2 + b * b
            squares += ((point[j] - query[j]) / in_difference) ** 2
    if cosine:
        return max(1 - product / np.sqrt(point2 * query2), 0.0) if product else 1.0
    return in_difference * np.sqrt(squares * share)


def _panels(queries: np.ndarray) -> np.ndarray:
    count, width = queries.shape
    cells, known = np.zeros((-(-count // WIDE_LANES) * WIDE_LANES, width, 2)), queries == queries
    cells[:count, :, 0], cells[:count, :, 1] = np.where(known, queries, 0), known
    return np.ascontiguousarray(cells.reshape(-1, WIDE_LANES, 2 * width).transpose(0, 2, 1))


def nearest_in_table(distances: np.ndarray, rows: np.ndarray, k: int) -> Shortlist:
    """Shortlists from a full table of distances, in which NaN is no distance."""
    k = min(k, distances.shape[1])
    kth = np.partition(distances, k - 1, axis=1)[:, k - 1 : k]
    limit = np.where(np.isnan(kth), np.inf, kth * (1 + 2 * TIE) + COSINE_NOISE * (kth < 2))
    return Shortlist.where(distances <= limit, rows, distances)


class PairwiseScan(Index):
    def __init__(self, rows: Any, members: np.ndarray, metric: int) -> None:
        self.rows, self.members, self.metric, self.size = rows, members, metric, len(members)
        self.cells = rows.size / rows.shape[0]  # stored in a row
        self.block = max(min(int(MAX_TABLE_SIZE // max(self.size, self.cells)), 64), WIDE_LANES)

    def cost(self, k: int) -> float:
        return self.size * (5 + self.cells * (0.2 if isinstance(self.rows, np.ndarray) else 10))

    def shortlist(self, queries: Any, k: int, capacity: int) -> Shortlist:
        parts = []
        for start in range(0, queries.shape[0], self.block):
            table = self._distances(queries[start : start + self.block])
            parts.append(nearest_in_table(table, self.members, k))
        return Shortlist.packed(
            np.concatenate([part.counts for part in parts]),
            np.concatenate([part.rows[part.filled()] for part in parts]),
            np.concatenate([part.distances[part.filled()] for part in parts]),
        )

    def _distances(self, queries: Any) -> np.ndarray:
        members, metric, (count, width) = self.members, self.metric, queries.shape
        distances = np.empty((count, self.size))
        if isinstance(self.rows, np.ndarray):
            queries, sums = queries.astype(np.float64), np.empty((3, WIDE_LANES))
            query_parts = queries, _panels(queries)
            _pairwise(read_only(self.rows), members, *query_parts, metric, sums, distances)
        else:
            pair = np.empty((2, min(width, self.rows.nnz + queries.nnz)))
            stored, parts = sparse_parts(self.rows), sparse_parts(queries)
            _pairwise_sparse(stored, members, parts, width, metric, pair, distances)
        return distances


class Precomputed(Index):
    """Each query is already its distances to the rows. Gaps in a sparse one are no distance."""

    def __init__(self, members: np.ndarray, per_query: int) -> None:
        self.members, self.size, self.per_query = members, len(members), max(per_query, 1)
        self.block = max(MAX_TABLE_SIZE // self.per_query, 1)

    def cost(self, k: int) -> float:
        return 5 * self.per_query

    def shortlist(self, queries: Any, k: int, capacity: int) -> Shortlist:
        if self.size < queries.shape[1]:
            queries = queries[:, self.members]
        if isinstance(queries, np.ndarray):
            return nearest_in_table(queries.astype(np.float64), self.members, k)
        starts, columns, values = sparse_parts(queries)
        return Shortlist.packed(np.diff(starts).astype(np.int64), self.members[columns], values)
