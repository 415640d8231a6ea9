"""Neighbour queries without labels."""

from typing import Any, Self
from weakref import WeakKeyDictionary

import numpy as np
import sklearn.neighbors
from sklearn import config_context, get_config
from sklearn.utils.metaestimators import available_if

from nearbayes.features.inputs import as_input_error
from nearbayes.neighbors.estimator import NeighborsEstimator, holds_rows
from nearbayes.neighbors.training import TrainingRows
from nearbayes.runtime.forks import call_openmp
from nearbayes.runtime.threads import thread_count, using_threads
from nearbayes.search import Searcher
from nearbayes.search.distances import METRICS

# scikit-learn's index for radius queries, built on first use and dropped with our own.
_radius_indexes: WeakKeyDictionary[Any, Any] = WeakKeyDictionary()


@sklearn.neighbors.NearestNeighbors.register
class NearestNeighbors(NeighborsEstimator, tag="nearest_neighbors"):
    """Find the nearest training rows, by count or within a radius.

    It replaces scikit-learn's class of the same name, and adds approximate indexes, missing
    values, and rows that can be added and removed.

    Parameters
    ----------
    n_neighbors : int, default=5
        The default for `kneighbors`.
    radius : float, default=1.0
        The default for `radius_neighbors`.
    algorithm : {"auto", "brute", "kd_tree", "ball_tree", "ivf", "hnsw", "lsh"}, default="auto"
        The index. The last three are approximate, and the last two need the `faiss` extra.
    leaf_size : int, default=30
        The leaf size of scikit-learn's trees, which serve the less common metrics.
    metric : str or callable, default="minkowski"
        Any metric of scikit-learn's. Euclidean, Manhattan and cosine allow missing values.
    p : float, default=2
        The power of the Minkowski metric: 1 is Manhattan and 2 is Euclidean.
    metric_params : dict, optional
        Further arguments of the metric.
    n_jobs : int, optional
        The number of threads. None uses every core that the process may use.
    recall : float, optional
        Allows an approximate index, tuned to find this share of the true neighbours.
    scale : {"standard", "minmax", "rank"}, optional
        How to scale each column before distances are measured.

    Attributes
    ----------
    algorithm_ : str
        The index in use.
    recall_ : float
        The share of true neighbours found on sampled rows. It is 1 for an exact index.
    effective_metric_ : str or callable
    effective_metric_params_ : dict
    n_samples_fit_ : int
    n_features_in_ : int
    feature_names_in_ : ndarray of str
        Set only if X had column names.

    Examples
    --------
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
        """Index the training rows.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            A C-ordered float array or a CSR matrix is not copied, so do not change it afterwards.
        y : ignored
            Accepted for scikit-learn's pipelines.

        Returns
        -------
        self
        """
        with self._editing() as model:
            model._add(TrainingRows(model._training_rows(X, reset=True)))
        return self

    @available_if(holds_rows)
    def partial_fit(self, X: Any, y: Any = None) -> Self:
        """Add a copy of these rows. The index is rebuilt at the next query.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The rows.
        y : ignored
            Accepted for scikit-learn's pipelines.

        Returns
        -------
        self
        """
        with self._editing() as model:
            rows = model._training_rows(X, reset=not model.__sklearn_is_fitted__())
            model._add(TrainingRows(rows.copy()))
        return self

    def radius_neighbors(
        self,
        X: Any = None,
        radius: Any = None,
        return_distance: bool = True,
        sort_results: bool = False,
    ) -> Any:
        """Find the training rows within a radius of each query, with scikit-learn's search.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_queries, n_features), or None
            With None, each training row is a query, and is not its own neighbour.
        radius : float, optional
            By default, the estimator's own.
        return_distance : bool, default=True
            Whether to return the distances too.
        sort_results : bool, default=False
            Whether to put the nearest rows first.

        Returns
        -------
        distances : ndarray of n_queries arrays
            Only if `return_distance` is true.
        rows : ndarray of n_queries arrays
            The neighbours' row numbers.
        """
        return self._snapshot()._within(
            "radius_neighbors", X, radius, return_distance, sort_results
        )

    def radius_neighbors_graph(
        self,
        X: Any = None,
        radius: Any = None,
        mode: str = "connectivity",
        sort_results: bool = False,
    ) -> Any:
        """Return the result of `radius_neighbors` as a sparse graph.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_queries, n_features), or None
            With None, each training row is a query, and is not its own neighbour.
        radius : float, optional
            By default, the estimator's own.
        mode : {"connectivity", "distance"}, default="connectivity"
            Whether an edge holds 1 or the distance.
        sort_results : bool, default=False
            Whether to put the nearest rows first.

        Returns
        -------
        CSR matrix of shape (n_queries, n_samples_fit_)
        """
        return self._snapshot()._within("radius_neighbors_graph", X, radius, mode, sort_results)

    def _within(self, method: str, X: Any, radius: Any, *options: Any) -> Any:
        index = self._index
        queries = None if X is None else self._queries(X, index)
        with as_input_error(), using_threads(self.n_jobs):
            if index not in _radius_indexes:
                _radius_indexes[index] = sklearn.neighbors.NearestNeighbors(
                    n_neighbors=None,
                    algorithm=_radius_algorithm(index.searcher),
                    leaf_size=self.leaf_size,
                    metric=self.effective_metric_,
                    p=None if "p" in self.effective_metric_params_ else self.p,
                    metric_params=self.effective_metric_params_,
                    n_jobs=thread_count(),
                ).fit(index.searcher.rows)
            # scikit-learn's configuration is per thread, so the new thread needs a copy.
            query = config_context(**get_config())(getattr(_radius_indexes[index], method))
            return call_openmp(query, queries, self.radius if radius is None else radius, *options)


def _radius_algorithm(searcher: Searcher) -> str:
    """An algorithm under which scikit-learn's distances are right."""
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
