"""The entry point of search. It checks the input and chooses an index."""

from numbers import Real
from typing import Any

import numpy as np
from scipy import sparse

from nearbayes.errors import InputError
from nearbayes.features.matrices import canonical, values_of
from nearbayes.runtime.arrays import read_only
from nearbayes.search.choice import flat_or_clustered, tree_is_faster
from nearbayes.search.clusters import ClusteredIndex
from nearbayes.search.distances import COSINE, MANHATTAN, METRICS, NO_LENGTHS, DenseRows, lengths_of
from nearbayes.search.faiss_indexes import HNSWIndex, LSHIndex
from nearbayes.search.flat import MAX_COLUMNS
from nearbayes.search.index import Index, UnionIndex
from nearbayes.search.inverted import MAX_LENGTH_RATIO, InvertedLists, sparse_lengths
from nearbayes.search.ivf import IVFIndex
from nearbayes.search.kd_tree import KDTree
from nearbayes.search.pairwise import PairwiseScan, Precomputed
from nearbayes.search.projection import Projection
from nearbayes.search.ranking import COSINE_NOISE, Neighbours, Ranking
from nearbayes.search.recall import DEFAULT_RECALL
from nearbayes.search.sklearn_index import BallTree, SklearnIndex
from nearbayes.storage.stored import Uncached, require

APPROXIMATE = "ivf", "hnsw", "lsh"
ALGORITHMS = "auto", "brute", "kd_tree", "ball_tree", *APPROXIMATE
MAX_TUNED_K = 4096  # the largest k that an index is chosen and tuned for
MAX_ROWS = 2**31 - 64


class Searcher(Uncached, tag="searcher"):
    """Finds the nearest stored rows of each query.

    Rows that have missing values, or whose squares would overflow or underflow, stay out of the
    index and are measured one by one. So are such queries.

    Parameters
    ----------
    rows : ndarray or sparse matrix of shape (n_rows, n_columns)
        Kept by reference if it is a C-ordered float array or a canonical CSR matrix.
    metric : str or callable, default="euclidean"
        "euclidean", "sqeuclidean", "manhattan", "cosine", "precomputed", or any metric of
        scikit-learn's.
    algorithm : str, default="auto"
        One of `ALGORITHMS`.
    recall : float, optional
        Allows an approximate index, tuned to find this share of the true neighbours.
    members : ndarray of int, optional
        The rows to search, in ascending order. By default, all of them.
    metric_params : dict, optional
        Passed to a metric of scikit-learn's.
    leaf_size : int, default=30
        Passed to a tree of scikit-learn's.
    k : int, default=10
        The number of neighbours that the index is chosen and tuned for. A search may ask for
        any other number.

    Examples
    --------
    >>> Searcher(np.array([[0.0], [4.0], [2.0]])).search(np.array([[3.0]]), 1).rows
    array([1, 2])
    """

    _saved = (
        *("rows", "members", "metric", "metric_params", "leaf_size", "k"),
        *("algorithm", "target", "recall", "centres", "probes", "max_ratio"),
        *("projection", "narrow"),
    )

    def __init__(
        self,
        rows: Any,
        metric: Any = "euclidean",
        *,
        algorithm: str = "auto",
        recall: float | None = None,
        members: np.ndarray | None = None,
        metric_params: dict[str, Any] | None = None,
        leaf_size: int = 30,
        k: int = 10,
    ) -> None:
        if algorithm not in ALGORITHMS:
            raise InputError(
                f"algorithm must be one of {', '.join(ALGORITHMS)}, not {algorithm!r}."
            )
        if recall is not None and not (isinstance(recall, Real) and 0 < recall <= 1):
            raise InputError(f"recall must be above 0 and at most 1, not {recall!r}.")
        self.rows, self.metric, self.metric_params = _floats(rows), metric, metric_params
        if not 0 < self.rows.shape[0] <= MAX_ROWS:
            raise InputError(f"Search takes 1 to {MAX_ROWS:,} rows, not {self.rows.shape[0]:,}.")
        whole = members is None or len(members) == self.rows.shape[0]
        self.members = None if whole else np.asarray(members, np.int32)
        self.algorithm, self.target, self.leaf_size, self.k = algorithm, recall, leaf_size, int(k)
        self.recall: float | None = None
        self.centres: np.ndarray | None = None
        self.projection: Projection | None = None  # the space that the centres are in
        self.probes, self.max_ratio, self.narrow = 0, 1.0, False
        self._build()

    def search(self, queries: Any, k: int, *, ties: bool = True) -> Neighbours:
        """Find the k nearest rows of each query.

        Parameters
        ----------
        queries : ndarray or sparse matrix of shape (n_queries, n_columns)
        k : int
        ties : bool, default=True
            Whether to list every row that ties with the k-th.

        Returns
        -------
        Neighbours
        """
        if not isinstance(k, int | np.integer) or k < 1:
            raise InputError(f"The number of neighbours must be 1 or more, not {k!r}.")
        queries, cosine = self._like_rows(queries), self.metric == "cosine"
        k, count = min(int(k), len(self._members)), queries.shape[0]
        ranking = Ranking(count, k, ties, COSINE_NOISE if cosine else 0.0)
        if self._base not in METRICS:
            ranking.search(self._index, queries)
            return ranking.neighbours()
        lengths, index = _lengths(queries), self._index.for_batch(count, k)
        indexable = lengths > 0 if cosine or not self._is_sparse else self._indexable(lengths)
        if np.count_nonzero(indexable) == count:
            ranking.search(index, queries)
        else:
            _refuse_infinity(queries, lengths, "Query")
            indexable = self._indexable(lengths) & ((lengths > 0) | (not cosine))
            ranking.search(index, queries, np.flatnonzero(indexable))
            blank = (lengths == 0) & cosine
            ranking.search(self._pairwise, queries, np.flatnonzero(~indexable & ~blank))
            indexable |= blank
        if cosine and (short := indexable & (ranking.counts < k)).any():
            if ties:
                ranking.rest[short] = 1.0
            else:
                ranking.pad(np.flatnonzero(short), self._members, 1.0)
        found = ranking.neighbours()
        if self.metric == "sqeuclidean":
            np.square(found.distances, out=found.distances)
        return found

    def _like_rows(self, queries: Any) -> Any:
        queries, precomputed = _floats(queries), self.metric == "precomputed"
        width = self.rows.shape[0 if precomputed else 1]
        if queries.shape[1] != width:
            raise InputError(f"The queries have {queries.shape[1]} columns; {width} are expected.")
        if precomputed or self._is_sparse != isinstance(queries, np.ndarray):
            return queries
        return sparse.csr_array(queries) if self._is_sparse else queries.toarray()

    def _indexable(self, lengths: np.ndarray) -> np.ndarray:
        if self._is_sparse and self.metric != "cosine":
            return lengths < self._median_length * MAX_LENGTH_RATIO
        if self.metric == "cosine" and not self._is_sparse:
            return lengths > 0
        return lengths >= 0

    def _build(self) -> None:
        self._base = "euclidean" if self.metric == "sqeuclidean" else self.metric
        self._is_sparse = not isinstance(self.rows, np.ndarray)
        count = self.rows.shape[0]
        self._members = np.arange(count, dtype=np.int32) if self.members is None else self.members
        self._index: Index
        if self.algorithm in APPROXIMATE and (self._is_sparse or self._base not in METRICS):
            raise InputError(
                f"algorithm={self.algorithm!r} needs dense rows and a metric among "
                f"{', '.join(METRICS)}. Use algorithm='auto'."
            )
        if self.metric == "precomputed":
            self._index = Precomputed(self._members, self.rows.size // self.rows.shape[0])
            self.algorithm = "brute"
        elif self._base not in METRICS:
            settings = self.metric, self.algorithm, self.leaf_size, self.metric_params
            self._index = library = SklearnIndex(self.rows, self._members, *settings)
            self.algorithm = library.algorithm
        else:
            self._index = self._own_index()
        if self.recall is None and (self.target is not None or self.algorithm in APPROXIMATE):
            self.recall = 1.0 if self._index.recall is None else self._index.recall

    def _own_index(self) -> Index:
        metric, lengths = METRICS.index(self._base), _lengths(self.rows)
        _refuse_infinity(self.rows, lengths, "Row")
        self._pairwise = PairwiseScan(self.rows, self._members, metric)
        if self._is_sparse:
            filled = np.sort(lengths[lengths > 0])
            self._median_length = float(filled[len(filled) // 2]) if len(filled) else 1.0
        indexable = self._indexable(lengths if self.members is None else lengths[self.members])
        whole = np.count_nonzero(indexable) == len(indexable)
        members = self._members if whole else self._members[indexable]
        if not len(members) or (not self._is_sparse and self.rows.shape[1] > MAX_COLUMNS):
            self.algorithm = "brute"
            return self._pairwise
        index: Index
        if self._is_sparse:
            self.algorithm = "brute"
            index = InvertedLists(self.rows, members, metric, lengths, self._median_length, whole)
        else:
            lengths = lengths if metric == COSINE else NO_LENGTHS
            index = self._dense_index(DenseRows(read_only(self.rows), members, metric, lengths))
        if whole:
            return index
        return UnionIndex(index, PairwiseScan(self.rows, self._members[~indexable], metric))

    def _dense_index(self, points: DenseRows) -> Index:
        k, target = min(self.k, len(points.members), MAX_TUNED_K), self.target or DEFAULT_RECALL
        if self.algorithm == "auto":
            scan = "brute" if self.target in (None, 1) else "ivf"
            self.algorithm = "kd_tree" if tree_is_faster(points, k) else scan
        match self.algorithm:
            case "kd_tree":
                return KDTree(points)
            case "ball_tree":
                return BallTree(points, self._base, self.leaf_size)
            case "hnsw":
                return HNSWIndex(points, target, k)
            case "lsh":
                return LSHIndex(points, target, k)
            case "ivf" if self.centres is not None:
                projection = self.projection or Projection.none()
                require(points.metric != MANHATTAN or not (self.projection or self.narrow), "codes")
                clustered = ClusteredIndex(projection.rows(points), self.centres)
                return IVFIndex(
                    points, projection, clustered, self.probes, self.max_ratio, k, bool(self.narrow)
                )
            case "ivf":
                index = IVFIndex.tuned(points, target, k)
                self.centres, self.probes = index.codes.centres, index.probes
                self.max_ratio, self.narrow = index.max_ratio, index.narrow
                self.projection = index.projection if len(index.projection.axes) else None
                return index
        return flat_or_clustered(points, k)

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Indexes are laid out for one CPU's registers, so unpickling builds them again."""
        vars(self).update(state)
        self._loaded()

    def _loaded(self) -> None:
        self.rows = _floats(self.rows)
        count, width = self.rows.shape
        require(count > 0 and self.algorithm in ALGORITHMS and self.k >= 1, "search settings")
        if self.members is not None:
            members = self.members = np.array(self.members, np.int32)
            require(members.ndim == 1 and len(members) > 0, "searched rows")
            require(0 <= members[0] <= members[-1] < count, "searched rows")
            require((members[1:] > members[:-1]).all(), "searched rows")
        if self.projection is not None:
            require(isinstance(self.projection, Projection), "the axes")
            self.projection.check(width)
            width = len(self.projection.axes)
        if self.centres is not None:
            centres = self.centres = np.array(self.centres, np.float64, order="C")
            require(centres.shape[1:] == (width,) and 1 <= self.probes <= len(centres), "clusters")
            require(self.max_ratio >= 1, "clusters")
            require(len(centres) < 2**15 and (np.abs(centres) < 1e150).all(), "cluster centres")
        self._build()


def _floats(matrix: Any) -> Any:
    """A C-ordered array or a canonical CSR matrix of floats, copied only if need be."""
    if isinstance(matrix, np.ndarray):
        if matrix.ndim != 2 or not matrix.shape[1]:
            raise InputError(
                f"Search needs rows and columns, not an array of shape {matrix.shape}."
            )
        return np.ascontiguousarray(matrix, np.float32 if matrix.dtype == np.float32 else float)
    matrix = canonical(matrix.tocsr())
    return matrix if matrix.dtype.kind == "f" else matrix.astype(float)


def _lengths(matrix: Any) -> np.ndarray:
    """Each row's length, or NaN where it cannot be indexed."""
    return lengths_of(matrix) if isinstance(matrix, np.ndarray) else sparse_lengths(matrix)


def _refuse_infinity(matrix: Any, lengths: np.ndarray, name: str) -> None:
    if np.count_nonzero(lengths != lengths):
        values = values_of(matrix).ravel()
        if np.isinf(np.fmax.reduce(values)) or np.isinf(np.fmin.reduce(values)):
            row = (abs(matrix) == np.inf).nonzero()[0][0]
            raise InputError(
                f"{name} {row} contains infinity. Use a finite value, or NaN for none."
            )
