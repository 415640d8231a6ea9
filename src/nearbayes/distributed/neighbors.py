"""KNN with one index for each partition. Queries travel to the rows, and neighbours travel back."""

from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import dask
import numpy as np
from scipy import sparse
from sklearn.base import clone

from nearbayes.distributed.partitions import (
    LabelledPartitions,
    constant,
    count,
    merge_tree,
    stack,
    task,
)
from nearbayes.distributed.placement import assign_workers, prefer_workers, workers_holding
from nearbayes.errors import InputError
from nearbayes.features.inputs import check_rows, check_weights
from nearbayes.features.labels import label_codes
from nearbayes.features.scaling import Scaling
from nearbayes.neighbors import LabelledIndex, NeighbourLabels, VotingRule
from nearbayes.neighbors.classifier import KNeighborsClassifier
from nearbayes.neighbors.parameters import (
    check_k,
    check_parameters,
    class_weights,
    effective_metric,
    fixed_voting,
    search_options,
)
from nearbayes.runtime.threads import using_threads
from nearbayes.search.ranking import COSINE_NOISE


@dataclass(frozen=True)
class _Reader:
    """Checks a partition against the columns of the first, and scales it."""

    estimator: KNeighborsClassifier
    scaling: Scaling | None = None

    def read(self, X: Any) -> Any:
        if not count(X):
            return np.empty((0, self.estimator.n_features_in_))
        rows = check_rows(self.estimator, X, reset=False)
        return rows if self.scaling is None else self.scaling.transform(rows)


@dataclass(frozen=True)
class _Shard:
    labelled_index: LabelledIndex
    n_jobs: int | None

    def query(self, queries: Any, k: int) -> NeighbourLabels:
        with using_threads(self.n_jobs):
            return self.labelled_index.query(queries, k)

    def __sizeof__(self) -> int:
        """The scheduler weighs this against the queries when it decides which of them to move."""
        rows = self.labelled_index.searcher.rows
        return int(1.5 * (2 * rows.data.nbytes if sparse.issparse(rows) else rows.nbytes))


class ClusterNeighbors:
    """A fitted `KNeighborsClassifier` whose indexes stay on the workers while this object lives.

    Dask keeps the task graph of each index, so the index of a lost worker is built again
    elsewhere. Get one from `nearbayes.distributed.fit`.

    Parameters
    ----------
    estimator : KNeighborsClassifier
        The settings.
    data : LabelledPartitions
        The training rows with their labels.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The sorted labels.

    Examples
    --------
    >>> from nearbayes.distributed import fit
    >>> fit(KNeighborsClassifier(1), np.array([[0], [10]]), ["low", "high"]).predict([[2]]).tolist()
    ['low']
    """

    def __init__(self, estimator: KNeighborsClassifier, data: LabelledPartitions) -> None:
        self.classes_, self._voting = data.classes, _voting(estimator)
        (estimator,) = dask.compute(task(_record_columns, clone(estimator), data.rows[0]))
        self._noise = COSINE_NOISE if estimator.metric == "cosine" else 0.0
        self._reader = constant(_Reader(estimator))
        if estimator.scale is not None:
            rows = [task(_Reader.read, self._reader, part) for part in data.rows]
            self._reader = constant(_Reader(estimator, _scaling(estimator, rows, data.weights)))
        classes, planned = constant(data.classes), []
        for part, workers in zip(data, assign_workers(data.rows), strict=True):
            with prefer_workers(workers):
                planned.append(task(_index, self._reader, classes, *part))
        shards = dask.persist(*planned)
        totals = np.array(dask.compute(*(task(_class_totals, shard) for shard in shards)))
        if not totals.any():
            raise InputError("Sample weights must contain at least one non-zero number.")
        self._shards = [shard for shard, total in zip(shards, totals, strict=True) if total.any()]
        self._workers = workers_holding(self._shards)
        self._prior = totals.sum(axis=0) / totals.sum()
        self._class_weights = class_weights(estimator.class_weight, data.classes, self._prior)

    def predict_proba(self, X: Any) -> np.ndarray:
        """Compute the class probabilities of rows that are in memory.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_queries, n_features)
            The queries.

        Returns
        -------
        ndarray of shape (n_queries, n_classes)
        """
        return self.lazy_probabilities(constant(X)).compute()

    def predict(self, X: Any) -> np.ndarray:
        """Compute the labels of rows that are in memory.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_queries, n_features)
            The queries.

        Returns
        -------
        ndarray of shape (n_queries,)
        """
        return self.classes_[self.predict_proba(X).argmax(axis=1)]

    def lazy_probabilities(self, X: Any) -> Any:
        """Plan the class probabilities of one lazy partition.

        Parameters
        ----------
        X : dask.delayed.Delayed
            The rows.

        Returns
        -------
        dask.delayed.Delayed
        """
        queries, k = task(_Reader.read, self._reader, X), self._voting.k
        parts = []
        for shard, workers in zip(self._shards, self._workers, strict=True):
            with prefer_workers(workers):
                parts.append(task(_Shard.query, shard, queries, k))
        neighbours = merge_tree(NeighbourLabels.merge, parts, k, self._noise)
        return task(_vote, constant(self._voting), neighbours, self._prior, self._class_weights)


def _voting(estimator: KNeighborsClassifier) -> VotingRule:
    check_parameters(estimator)
    k, decay = fixed_voting(estimator)
    if k is None or decay is None:
        name = "n_neighbors" if k is None else "kernel_width"
        raise InputError(
            f"{name}='auto' does not work across partitions. "
            f"Fit a sample on one machine, and pass on its {name}_."
        )
    if estimator.metric == "precomputed":
        raise InputError("metric='precomputed' does not work across partitions. Pass the rows.")
    return VotingRule(check_k(k), decay)


def _record_columns(estimator: KNeighborsClassifier, X: Any) -> KNeighborsClassifier:
    check_rows(estimator, X, reset=True, dtypes=None, values="unchecked")
    estimator.effective_metric_, estimator.effective_metric_params_ = effective_metric(estimator)
    return estimator


def _scaling(estimator: KNeighborsClassifier, rows: list[Any], weights: list[Any]) -> Scaling:
    """Ranks do not add up over partitions, so each task gathers a few whole columns."""
    width = estimator.n_features_in_
    edges = np.linspace(0, width, min(width, len(rows)) + 1).astype(int)
    strips = [[task(_columns, part, *limits) for part in rows] for limits in pairwise(edges)]
    fits = dask.compute(*(task(_fit_strip, strip, weights, estimator.scale) for strip in strips))
    return Scaling(
        np.concatenate([fit.offset for fit in fits]),
        np.concatenate([fit.factor for fit in fits]),
        [knots for fit in fits for knots in fit.knots] if estimator.scale == "rank" else None,
    )


def _columns(rows: Any, start: int, stop: int) -> Any:
    return rows[:, start:stop].copy()


def _fit_strip(parts: list[Any], weights: list[Any], kind: str) -> Scaling:
    rows = stack(parts)
    return Scaling.fit(rows, kind, check_weights(stack(weights), rows.shape[0]))


def _index(
    reader: _Reader, classes: np.ndarray, X: Any, y: Any, weights: Any
) -> _Shard | np.ndarray:
    """A partition's index, or zero totals if all its rows have weight zero."""
    rows, estimator = reader.read(X), reader.estimator
    weights = check_weights(weights, rows.shape[0], allow_all_zero=True)
    if weights is not None and not weights.any():
        return np.zeros(len(classes))
    labels, options = label_codes(classes, y, rows.shape[0]), search_options(estimator)
    with using_threads(estimator.n_jobs):
        labelled_index = LabelledIndex.fit(rows, labels, len(classes), weights, **options)
    return _Shard(labelled_index, estimator.n_jobs)


def _class_totals(shard: _Shard | np.ndarray) -> np.ndarray:
    return shard.labelled_index.label_counts.totals.weights if isinstance(shard, _Shard) else shard


def _vote(
    voting: VotingRule, neighbours: NeighbourLabels, prior: np.ndarray, weights: np.ndarray | None
) -> np.ndarray:
    return voting.probabilities(replace(neighbours, prior=prior).weighted(weights))
