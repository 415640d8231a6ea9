"""The k-nearest-neighbour graph as a transformer."""

from typing import Any, Self

import sklearn.neighbors
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin

from nearbayes.neighbors.estimator import NeighborsEstimator
from nearbayes.neighbors.parameters import check_k
from nearbayes.neighbors.training import TrainingRows


@sklearn.neighbors.KNeighborsTransformer.register
class KNeighborsTransformer(
    ClassNamePrefixFeaturesOutMixin, TransformerMixin, NeighborsEstimator, tag="knn_transformer"
):
    """Turn rows into a sparse graph of their k nearest training rows.

    It replaces scikit-learn's class of the same name. Put it before an estimator that takes
    `metric="precomputed"`, such as `TSNE` or `Isomap`.

    Parameters
    ----------
    mode : {"distance", "connectivity"}, default="distance"
        Whether an edge holds the distance or 1.
    n_neighbors : int, default=5
        k. Mode "distance" lists k + 1 rows, since a training row is its own nearest neighbour.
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
    >>> KNeighborsTransformer(n_neighbors=1).fit_transform([[0], [3], [10]]).toarray()
    array([[0., 3., 0.],
           [3., 0., 0.],
           [0., 7., 0.]])
    """

    def __init__(
        self,
        *,
        mode: str = "distance",
        n_neighbors: int = 5,
        algorithm: str = "auto",
        leaf_size: int = 30,
        metric: Any = "minkowski",
        p: float = 2,
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
        recall: float | None = None,
        scale: str | None = None,
    ) -> None:
        self.mode = mode
        self.n_neighbors = n_neighbors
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

    def transform(self, X: Any) -> Any:
        """Return the graph from each row of X to its nearest training rows.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_queries, n_features)
            The queries.

        Returns
        -------
        CSR matrix of shape (n_queries, n_samples_fit_)
            Each row's edges are stored nearest first, and a distance of 0 is stored too.
        """
        k = check_k(self.n_neighbors) + (self.mode == "distance")
        return self.kneighbors_graph(X, k, self.mode)

    @property
    def _n_features_out(self) -> int:
        return self.n_samples_fit_
