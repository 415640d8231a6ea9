"""What the KNN estimators share: the training rows, the index and the neighbour queries."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from threading import RLock
from typing import Any, Self
from weakref import WeakKeyDictionary

import numpy as np
from scipy import sparse
from sklearn import get_config
from sklearn.base import BaseEstimator, MultiOutputMixin

from nearbayes.errors import InputError
from nearbayes.features.inputs import check_finite, check_rows, require_fitted, row_numbers
from nearbayes.features.scaling import Scaling
from nearbayes.neighbors.duplicates import Duplicates
from nearbayes.neighbors.fitted import IndexedRows
from nearbayes.neighbors.labelled_index import FEW_QUERIES
from nearbayes.neighbors.parameters import (
    check_k,
    check_parameters,
    effective_metric,
    has_usable_votes,
    index_metric,
    search_options,
)
from nearbayes.neighbors.training import TrainingRows
from nearbayes.runtime.forks import at_fork
from nearbayes.runtime.threads import using_threads
from nearbayes.search import Searcher
from nearbayes.search.distances import METRICS
from nearbayes.storage.stored import Stored, require

_write_locks: WeakKeyDictionary[Any, RLock] = WeakKeyDictionary()
at_fork(after_in_child=_write_locks.clear)


class NeighborsEstimator(Stored, MultiOutputMixin, BaseEstimator):
    """A query sees the model before a concurrent change or after it, never a mixture.

    A change is made on a draft, whose attributes then replace the estimator's in one assignment
    (`_editing`). A query reads only the attributes that were there when it began (`_snapshot`).

    Each estimator registers as a virtual subclass of scikit-learn's, for tools that check the type.
    """

    _saved = ("_index", "effective_metric_", "effective_metric_params_")

    n_neighbors: Any
    algorithm: str
    leaf_size: int
    metric: Any
    recall: float | None
    scale: str | None
    n_jobs: int | None
    n_features_in_: int

    # The index, and the batches that `partial_fit` has added since it was built.
    _state: tuple[Any, list[TrainingRows]]

    @property
    def _index(self) -> Any:
        model = self._snapshot()
        index, pending = model._state
        if pending:
            model._index = index = model._build(TrainingRows.join([index.training, *pending]))
        return index

    @_index.setter
    def _index(self, index: Any) -> None:
        self._state = index, []

    @property
    def n_samples_fit_(self) -> int:
        """The number of training rows."""
        index, pending = self._snapshot()._state
        return len(index.training) + sum(map(len, pending))

    @property
    def algorithm_(self) -> str:
        """The index in use."""
        return self._index.searcher.algorithm

    @property
    def recall_(self) -> float:
        """The share of true neighbours found on sampled rows; 1 for an exact index."""
        recall = self._index.searcher.recall
        return 1.0 if recall is None else recall

    def kneighbors(
        self, X: Any = None, n_neighbors: int | None = None, return_distance: bool = True
    ) -> Any:
        """Find the nearest training rows of each query.

        Tied rows come in order of row number. Rows at no defined distance come last, at NaN.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_queries, n_features), or None
            With None, each training row is a query, and is not its own neighbour.
        n_neighbors : int, optional
            By default, the estimator's own.
        return_distance : bool, default=True
            Whether to return the distances too.

        Returns
        -------
        distances : ndarray of shape (n_queries, n_neighbors)
            Only if `return_distance` is true.
        rows : ndarray of shape (n_queries, n_neighbors)
            The neighbours' row numbers.
        """
        model = self._snapshot()
        index = model._index
        k = check_k(model._k() if n_neighbors is None else n_neighbors)
        queries = index.searcher.rows if X is None else model._queries(X, index)
        depth = k + (X is None)
        if depth > index.duplicates.present:
            raise InputError(
                f"Expected n_neighbors {'<' if X is None else '<='} n_samples_fit, but "
                f"n_neighbors = {k}, n_samples_fit = {index.duplicates.present}, "
                f"n_samples = {queries.shape[0]}"
            )
        with using_threads(self.n_jobs):
            found = index.searcher.search(queries, depth, ties=False)
        distances, rows = index.duplicates.nearest(found, depth)
        if X is None:
            others = rows != np.arange(len(rows))[:, None]
            others[others.all(axis=1), -1] = False  # the row came after k + 1 of its copies
            distances, rows = distances[others].reshape(-1, k), rows[others].reshape(-1, k)
        return (distances, rows) if return_distance else rows

    def kneighbors_graph(
        self, X: Any = None, n_neighbors: int | None = None, mode: str = "connectivity"
    ) -> Any:
        """Return the result of `kneighbors` as a sparse graph.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_queries, n_features), or None
            With None, each training row is a query, and is not its own neighbour.
        n_neighbors : int, optional
            By default, the estimator's own.
        mode : {"connectivity", "distance"}, default="connectivity"
            Whether an edge holds 1 or the distance.

        Returns
        -------
        CSR matrix of shape (n_queries, n_samples_fit_)
        """
        if mode not in ("connectivity", "distance"):
            raise InputError(
                f'Unsupported mode, must be one of "connectivity", or "distance" but got "{mode}" '
                "instead"
            )
        model = self._snapshot()
        distances, rows = model.kneighbors(X, n_neighbors)
        defined = ~np.isnan(distances)
        starts = np.append(0, np.cumsum(defined.sum(axis=1)))
        values = distances[defined] if mode == "distance" else np.ones(starts[-1])
        as_array = get_config().get("sparse_interface") == "sparray"
        graph = sparse.csr_array if as_array else sparse.csr_matrix
        return graph((values, rows[defined], starts), shape=(len(rows), model.n_samples_fit_))

    def remove(self, rows: Any) -> Self:
        """Forget some training rows. Later rows move up, as in `np.delete`.

        Parameters
        ----------
        rows : array-like of int or bool
            Row numbers, or a mask.

        Returns
        -------
        self
        """
        self._refuse_precomputed("remove")
        with self._editing() as model:
            training = model._index.training
            kept = np.ones(len(training), dtype=bool)
            kept[row_numbers([] if rows is None else rows, len(kept))] = False
            if not (kept if training.weights is None else training.weights[kept]).any():
                raise InputError("That would remove every row. Keep one, or fit a new model.")
            model._index = model._build(training.take(np.flatnonzero(kept)))
        return self

    def save(self, path: Any) -> None:
        """Write a model file, which `nearbayes.load` opens.

        Parameters
        ----------
        path : str or path-like
            Where to write. The usual ending is `.nbm`.
        """
        Stored.save(self._snapshot() if self.__sklearn_is_fitted__() else self, path)

    def _snapshot(self) -> Self:
        require_fitted(self, "_state")
        snapshot = object.__new__(type(self))
        snapshot.__dict__ = self.__dict__
        return snapshot

    @contextmanager
    def _editing(self) -> Iterator[Self]:
        """Writers take turns. After an error, the estimator is as it was."""
        with _write_locks.setdefault(self, RLock()):
            draft = object.__new__(type(self))
            draft.__dict__ = self.__dict__.copy()
            yield draft
            self.__dict__ = draft.__dict__

    def _training_rows(self, X: Any, *, reset: bool) -> Any:
        if reset:
            self.__dict__.pop("_state", None)
            check_parameters(self)
            self.effective_metric_, self.effective_metric_params_ = effective_metric(self)
        if type(X).__name__ in ("BallTree", "KDTree"):
            X = np.asarray(X.data)
        elif isinstance(X, NeighborsEstimator):
            X = X._index.training.rows
        rows = self._rows(X, reset=reset)
        if self.scale is not None or not reset:  # otherwise the index is about to look
            check_finite(rows, allow_nan=True)
        return rows

    def _rows(self, X: Any, *, reset: bool) -> Any:
        if self.metric == "precomputed":
            return _check_distances(self, X, reset)
        ours = index_metric(self.effective_metric_) in METRICS
        return check_rows(self, X, reset=reset, values="unchecked" if ours else "finite")

    def _queries(self, X: Any, index: IndexedRows) -> Any:
        rows = self._rows(X, reset=False)
        # The index refuses infinities too, but it sees only scaled values, and a block at a time.
        if index.scaling is not None or rows.shape[0] > FEW_QUERIES:
            check_finite(rows, allow_nan=True)
        if index.scaling is None:
            return rows
        return index.scaling.transform(rows, index.searcher.rows.dtype)

    def _add(self, batch: TrainingRows) -> None:
        if self.__sklearn_is_fitted__():
            self._state[1].append(batch)
        else:
            self._index = self._build(batch)

    def _build(self, training: TrainingRows) -> IndexedRows:
        rows, scaling = training.rows, None
        if self.scale is not None:
            self._refuse_precomputed("scale")
            scaling = Scaling.fit(rows, self.scale, training.weights)
            rows = scaling.transform(rows)
        with using_threads(self.n_jobs):
            duplicates = Duplicates.find(rows, training.weights, alike=self.metric != "precomputed")
            searcher = Searcher(rows, members=duplicates.first, **search_options(self))
        if self.algorithm.endswith("_tree") and searcher.algorithm != self.algorithm:
            if sparse.issparse(rows):
                warnings.warn("cannot use tree with sparse input: using brute force", stacklevel=5)
            elif searcher.metric not in METRICS:
                raise InputError(
                    f'algorithm="{self.algorithm}" would miss neighbours, since {self.metric!r} '
                    'with these settings is not a true metric. Use algorithm="brute".'
                )
        return IndexedRows(training, scaling, duplicates, searcher)

    def _k(self) -> Any:
        return self.n_neighbors

    def _refuse_precomputed(self, feature: str) -> None:
        if self.metric == "precomputed":
            raise InputError(f"{feature} needs the rows themselves, not metric='precomputed'.")

    def _loaded(self) -> None:
        if self.__sklearn_is_fitted__():
            require(self._index.training.rows.shape[1] == self.n_features_in_, "number of columns")
            require(has_usable_votes(self), "parameters")

    def __getstate__(self) -> dict[str, Any]:
        """A shallow copy must not share the list that `partial_fit` appends to."""
        state = dict(super().__getstate__())
        if "_state" in state:
            state["_state"] = state["_state"][0], list(state["_state"][1])
        return state

    def __sklearn_is_fitted__(self) -> bool:
        return "_state" in self.__dict__

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.pairwise = tags.input_tags.positive_only = self.metric == "precomputed"
        try:
            tags.input_tags.allow_nan = index_metric(effective_metric(self)[0]) in METRICS
        except (TypeError, ValueError):  # `fit` names the bad parameter
            tags.input_tags.allow_nan = False
        return tags


def holds_rows(estimator: NeighborsEstimator) -> bool:
    """Whether rows can be added. A matrix of distances has no columns for them."""
    return estimator.metric != "precomputed"


def _check_distances(estimator: NeighborsEstimator, X: Any, reset: bool) -> Any:
    if sparse.issparse(X) and X.format not in ("csr", "csc", "coo", "lil"):
        raise TypeError(
            f"Sparse matrix in {X.format!r} format is not supported due to its handling of "
            "explicit zeros. Use CSR."
        )
    distances = check_rows(estimator, X, reset=reset, values="finite")
    if distances.min() < 0:
        raise InputError("Negative values in data passed to a precomputed distance matrix.")
    if reset and distances.shape[0] != distances.shape[1]:
        raise InputError(f"Precomputed matrix must be square, not {distances.shape}.")
    return distances
