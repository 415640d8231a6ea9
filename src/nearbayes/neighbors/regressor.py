"""The k-nearest-neighbour regressor."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import sklearn.neighbors
from scipy import sparse
from sklearn.base import RegressorMixin
from sklearn.utils import check_array, check_consistent_length
from sklearn.utils.metaestimators import available_if

from nearbayes.errors import InputError
from nearbayes.features.inputs import as_input_error
from nearbayes.neighbors.estimator import NeighborsEstimator, holds_rows
from nearbayes.neighbors.fitted import IndexedRows
from nearbayes.neighbors.label_counts import LabelCounts
from nearbayes.neighbors.labelled_index import LeftOutGroups, search_blocks
from nearbayes.neighbors.neighbour_labels import NeighbourLabels
from nearbayes.neighbors.parameters import check_k
from nearbayes.neighbors.training import TrainingRows
from nearbayes.neighbors.voting import VotingRule
from nearbayes.runtime.forks import cached_property
from nearbayes.runtime.threads import using_threads
from nearbayes.storage.stored import require


@sklearn.neighbors.KNeighborsRegressor.register
class KNeighborsRegressor(RegressorMixin, NeighborsEstimator, tag="knn_regressor"):
    """Predict the mean target of the k nearest training rows.

    It replaces scikit-learn's class of the same name. Rows tied at the k-th distance share the
    remaining weight, so no result depends on the order of the rows.

    Parameters
    ----------
    n_neighbors : int, default=5
        k.
    weights : {"uniform", "distance"} or callable, default="uniform"
        The weight of a row at distance d: 1, 1 / d, or what the function returns for a
        queries x k matrix of distances.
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
    >>> KNeighborsRegressor(2).fit([[0], [1], [9]], [10, 20, 90]).predict([[2]])
    array([15.])
    """

    def __init__(
        self,
        n_neighbors: int = 5,
        *,
        weights: Any = "uniform",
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
        self.weights = weights
        self.algorithm = algorithm
        self.leaf_size = leaf_size
        self.metric = metric
        self.p = p
        self.metric_params = metric_params
        self.n_jobs = n_jobs
        self.recall = recall
        self.scale = scale

    def fit(self, X: Any, y: Any) -> Self:
        """Index the training rows.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            A C-ordered float array or a CSR matrix is not copied, so do not change it afterwards.
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
            The targets.

        Returns
        -------
        self
        """
        with self._editing() as model:
            model._add(_with_targets(model._training_rows(X, reset=True), y))
        return self

    @available_if(holds_rows)
    def partial_fit(self, X: Any, y: Any) -> Self:
        """Add a copy of these rows. The index is rebuilt at the next query.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The rows.
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
            The targets.

        Returns
        -------
        self
        """
        with self._editing() as model:
            fitted = model.__sklearn_is_fitted__()
            batch = _with_targets(model._training_rows(X, reset=not fitted).copy(), y)
            shape = np.shape(batch.targets)  # type: ignore[arg-type]
            if fitted and shape[1:] != model._state[0].targets.shape[1:]:
                raise InputError(f"y has shape {shape}. Give it as many columns as before.")
            model._add(batch)
        return self

    def predict(self, X: Any) -> np.ndarray:
        """Predict the neighbours' weighted mean. A query with none gets the mean of all rows.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_queries, n_features), or None
            With None, each training row is a query, and is not its own neighbour.

        Returns
        -------
        ndarray of shape (n_queries,) or (n_queries, n_outputs)
        """
        model = self._snapshot()
        index, voting = (
            model._index,
            VotingRule(check_k(self.n_neighbors), self.weights or "uniform"),
        )
        with using_threads(self.n_jobs):
            return index.means(None if X is None else model._queries(X, index), voting)

    def _build(self, training: TrainingRows) -> "TargetRows":
        return TargetRows(**vars(super()._build(training)))


def _with_targets(rows: Any, y: Any) -> TrainingRows:
    if y is None:
        raise InputError("This regressor requires y to be passed, but the target y is None.")
    with as_input_error():
        targets = check_array(y, ensure_2d=False, dtype=np.float64, copy=True, input_name="y")
        check_consistent_length(rows, targets)
    return TrainingRows(rows, targets=targets)


@dataclass(frozen=True, eq=False)
class TargetRows(IndexedRows, tag="target_rows"):
    """A regressor's fitted state. Its rows vote as if all were of one class."""

    @property
    def targets(self) -> Any:
        return self.training.targets

    def means(self, queries: Any, voting: VotingRule) -> np.ndarray:
        """The prediction for each query or, with None, for each training row without itself."""
        counts, rows, parts = self._counts, np.arange(len(self.training) * (queries is None)), []
        plan = LeftOutGroups.of(counts, rows, "row") if queries is None else None
        queries, depth = (self.searcher.rows, voting.k + 1) if plan else (queries, voting.k)
        for block, found in search_blocks(self.searcher, queries, depth):
            neighbours = plan.neighbours(found, rows[block]) if plan else counts.labelled(found)
            votes = voting.votes(neighbours)
            totals = _sum_by_query(neighbours, votes)[:, None]
            means = self._entry_means(neighbours, rows[block] if plan else None)
            sums = _sum_by_query(neighbours, votes[:, None] * means)
            overall = np.tile(self._total / len(self.training), (len(sums), 1))
            parts.append(np.divide(sums, totals, out=overall, where=totals > 0))
        return np.concatenate(parts).reshape(-1, *self.targets.shape[1:])

    def _entry_means(self, neighbours: NeighbourLabels, left_out: np.ndarray | None) -> np.ndarray:
        """The mean target of the rows that each entry stands for."""
        sums, rest = self._sums[neighbours.rows], np.tile(self._total, (len(neighbours), 1))
        if left_out is not None:
            targets = self.targets[left_out].reshape(len(left_out), -1)
            own = neighbours.rows == neighbours.spread(self.duplicates.originals_of(left_out))
            sums[own] -= targets[neighbours.queries[own]]
            rest -= targets
        if (unlisted := neighbours.rows < 0).any():
            sums[unlisted] = 0
            sums[unlisted] = (rest - _sum_by_query(neighbours, sums))[neighbours.queries[unlisted]]
        return sums / neighbours.counts[:, None]

    @cached_property
    def _counts(self) -> LabelCounts:
        return LabelCounts(self.duplicates, np.zeros(len(self.training), np.int32), 1)

    @cached_property
    def _sums(self) -> np.ndarray:
        """Rows x outputs, with the targets of all copies added up in the row of the first."""
        targets, originals = self.targets.reshape(len(self.training), -1), self.duplicates.originals
        if originals is None:
            return targets
        return np.column_stack([np.bincount(originals, column) for column in targets.T])

    @cached_property
    def _total(self) -> np.ndarray:
        return self._sums.sum(axis=0)

    def _loaded(self) -> None:
        super()._loaded()
        targets, count = self.targets, len(self.training)
        require(isinstance(targets, np.ndarray) and targets.dtype == np.float64, "targets")
        require(
            targets.ndim in (1, 2) and len(targets) == count == self.duplicates.present, "targets"
        )


def _sum_by_query(neighbours: NeighbourLabels, values: np.ndarray) -> np.ndarray:
    entries = np.arange(len(values))
    ones = np.ones(len(values)), entries, neighbours.starts
    return sparse.csr_array(ones, (len(neighbours), len(values))) @ values
