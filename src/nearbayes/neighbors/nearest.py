"""Neighbour queries without labels."""

from typing import Any, Self
from weakref import WeakKeyDictionary

import numpy as np
from sklearn.utils.metaestimators import available_if

from nearbayes.errors import InputError
from nearbayes.features.inputs import as_input_error
from nearbayes.neighbors.estimator import NeighborsEstimator, holds_rows
from nearbayes.neighbors.training import TrainingRows
from nearbayes.runtime.threads import thread_count, using_threads
from nearbayes.search import Searcher
from nearbayes.search.distances import METRICS

# scikit-learn's index for radius queries, built on first use and dropped with our own.
_radius_indexes: WeakKeyDictionary[Any, Any] = WeakKeyDictionary()


class NearestNeighbors(NeighborsEstimator, tag="nearest_neighbors"):
    """scikit-learn's `NearestNeighbors`, with more indexes, missing values and editable rows.

    Beyond its parameters: `recall` allows an approximate index that finds that share of the true
    neighbours, and `scale` is "standard", "minmax" or "rank".

    >>> NearestNeighbors(n_neighbors=2).fit([[0], [3], [10]]).kneighbors([[2]])
    (array([[1., 2.]]), array([[1, 0]]))
    """

    def __init__(
        self,
        *,
        n_neighbors: int = 5,
        radius: float = 1.0,
        algorithm: str = "auto",
        leaf_size: int = 30,
        metric: Any = "minkowski",
        p: float = 2,
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
        recall: float | None = None,
        scale: str | None = None,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.radius = radius
        self.algorithm = algorithm
        self.leaf_size = leaf_size
        self.metric = metric
        self.p = p
        self.metric_params = metric_params
        self.n_jobs = n_jobs
        self.recall = recall
        self.scale = scale

    def fit(self, X: Any, y: Any = None) -> Self:
        """Index X. A C-ordered float array or CSR matrix is kept as it is: do not change it."""
        if self.n_neighbors == "auto":
            raise InputError("n_neighbors='auto' needs labels: use KNeighborsClassifier.")
        self._add(TrainingRows(self._training_rows(X, reset=True)))
        return self

    @available_if(holds_rows)
    def partial_fit(self, X: Any, y: Any = None) -> Self:
        """Add a copy of these rows. The index is rebuilt at the next query."""
        rows = self._training_rows(X, reset=not self.__sklearn_is_fitted__())
        self._add(TrainingRows(rows.copy()))
        return self

    def radius_neighbors(
        self,
        X: Any = None,
        radius: Any = None,
        return_distance: bool = True,
        sort_results: bool = False,
    ) -> Any:
        """The rows within `radius` of each query, found by scikit-learn."""
        return self._within("radius_neighbors", X, radius, return_distance, sort_results)

    def radius_neighbors_graph(
        self,
        X: Any = None,
        radius: Any = None,
        mode: str = "connectivity",
        sort_results: bool = False,
    ) -> Any:
        """`radius_neighbors` as a queries x rows CSR matrix."""
        return self._within("radius_neighbors_graph", X, radius, mode, sort_results)

    def _within(self, method: str, X: Any, radius: Any, *options: Any) -> Any:
        from sklearn import neighbors

        index = self._index
        queries = None if X is None else self._queries(X, index)
        with as_input_error(), using_threads(self.n_jobs):
            if index not in _radius_indexes:
                _radius_indexes[index] = neighbors.NearestNeighbors(
                    n_neighbors=None,
                    algorithm=_radius_algorithm(index.searcher),
                    leaf_size=self.leaf_size,
                    metric=self.effective_metric_,
                    p=None if "p" in self.effective_metric_params_ else self.p,
                    metric_params=self.effective_metric_params_,
                    n_jobs=thread_count(),
                ).fit(index.searcher.rows)
            query = getattr(_radius_indexes[index], method)
            return query(queries, self.radius if radius is None else radius, *options)


def _radius_algorithm(searcher: Searcher) -> str:
    """One under which scikit-learn's distances are right."""
    rows = searcher.rows
    if searcher.metric not in METRICS:
        return searcher.algorithm
    if searcher.metric == "euclidean" and isinstance(rows, np.ndarray):
        if searcher.algorithm == "kd_tree" and rows.shape[1] <= 15:  # it would choose the same
            return "kd_tree"
        # Its scan expands the square, which loses the differences between rows far from zero.
        low, high = rows.min(axis=0), rows.max(axis=0)
        if np.maximum(-low, high).max() > 100 * (high - low).max():
            return "kd_tree"
    return "auto"
