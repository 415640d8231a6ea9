"""The k-nearest-neighbour classifier."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
import sklearn.neighbors
from sklearn.base import ClassifierMixin
from sklearn.utils.metaestimators import available_if

from nearbayes.errors import InputError
from nearbayes.features.inputs import check_weights, row_numbers
from nearbayes.features.labels import encode_labels, group_codes, grow_classes
from nearbayes.neighbors.curves import TuningGrid
from nearbayes.neighbors.estimator import NeighborsEstimator, holds_rows
from nearbayes.neighbors.fitted import LabelledRows, OutputLabels, Reducer
from nearbayes.neighbors.label_counts import LabelCounts
from nearbayes.neighbors.parameters import check_k, class_weights, fixed_voting
from nearbayes.neighbors.training import TrainingRows
from nearbayes.neighbors.tuning import tune
from nearbayes.neighbors.voting import VotingRule, log_shares
from nearbayes.runtime.threads import using_threads


@sklearn.neighbors.KNeighborsClassifier.register
class KNeighborsClassifier(ClassifierMixin, NeighborsEstimator, tag="knn_classifier"):
    """Classify by a vote of the k nearest training rows.

    It replaces scikit-learn's class of the same name. No result depends on the order of the rows.

    Parameters
    ----------
    n_neighbors : int or "auto", default=5
        k. "auto" chooses it by leave-one-out validation.
    weights : {"uniform", "distance", "kernel"} or callable, default="uniform"
        The vote of a row at distance d: 1, 1 / d, exp(-(d - d_nearest) / kernel_width), or what
        the function returns for a queries x k matrix of distances.
    kernel_width : float or "auto", default="auto"
        The width under `weights="kernel"`.
    class_weight : dict or "balanced", optional
        Multiplies the votes of each class.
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
    classes_ : ndarray of shape (n_classes,), or a list of them for several outputs
    outputs_2d_ : bool
        Whether y had several columns.
    n_neighbors_ : int
        The k in use.
    kernel_width_ : float or None
        The width in use under `weights="kernel"`.
    curves_ : TuningGrid or None
        The left-out error and log loss of every setting that tuning tried.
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
    Three rows tie as the one nearest neighbour, so each casts a third of the vote:

    >>> model = KNeighborsClassifier(1).fit([[0], [0], [0]], ["a", "b", "b"])
    >>> model.predict_proba([[0]]) * 3
    array([[1., 2.]])
    """

    def __init__(
        self,
        n_neighbors: int | str = 5,
        *,
        weights: Any = "uniform",
        algorithm: str = "auto",
        leaf_size: int = 30,
        p: float = 2,
        metric: Any = "minkowski",
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
        kernel_width: float | str = "auto",
        class_weight: Any = None,
        recall: float | None = None,
        scale: str | None = None,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.weights = weights
        self.algorithm = algorithm
        self.leaf_size = leaf_size
        self.p = p
        self.metric = metric
        self.metric_params = metric_params
        self.n_jobs = n_jobs
        self.kernel_width = kernel_width
        self.class_weight = class_weight
        self.recall = recall
        self.scale = scale

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Index the training rows.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            A C-ordered float array or a CSR matrix is not copied, so do not change it afterwards.
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
            The labels.
        sample_weight : array-like of shape (n_samples,), optional
            A whole weight w counts as w copies of the row. A row of weight below 1 counts as one
            of the k neighbours and casts that fraction of a vote.

        Returns
        -------
        self
        """
        with self._editing() as model:
            rows = model._training_rows(X, reset=True)
            model._add(TrainingRows.labelled(rows, y, check_weights(sample_weight, rows.shape[0])))
        return self

    @available_if(holds_rows)
    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Add a copy of these rows. The index is rebuilt and tuned at the next query.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The rows.
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
            The labels.
        classes : array-like, optional
            Classes to list before any row has them. New classes may also come unannounced.
        sample_weight : array-like of shape (n_samples,), optional
            The weight of each row.

        Returns
        -------
        self
        """
        with self._editing() as model:
            fitted = model.__sklearn_is_fitted__()
            rows = model._training_rows(X, reset=not fitted)
            weights = check_weights(sample_weight, rows.shape[0], allow_all_zero=fitted)
            batch = TrainingRows.labelled(rows.copy(), y, weights)
            known = [model._classes] if fitted else []
            if classes is not None:
                listed = [classes] if len(batch.classes) == 1 else classes
                known.append([np.unique(np.asarray(output)) for output in listed])
            for others in known:
                if len(others) != len(batch.classes):
                    raise InputError(f"y has {len(batch.classes)} columns; it needs {len(others)}.")
                pairs = zip(others, batch.classes, strict=True)
                batch = batch.under([grow_classes(*pair)[0] for pair in pairs])
            model._add(batch)
        return self

    def predict(self, X: Any) -> np.ndarray:
        """Predict the class with the most votes.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_queries, n_features), or None
            With None, each training row is a query, and is not its own neighbour.

        Returns
        -------
        ndarray of shape (n_queries,) or (n_queries, n_outputs)
        """
        model = self._snapshot()
        index = model._index
        winners = model._vote(index, X, lambda shares: shares.argmax(axis=1))
        outputs = [names[best] for names, best in zip(index.training.classes, winners, strict=True)]
        return outputs[0] if len(outputs) == 1 else np.stack(outputs, axis=1)

    def predict_proba(self, X: Any) -> Any:
        """Return each class's share of the votes. A query with no votes gets the class prior.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_queries, n_features), or None
            With None, each training row is a query, and is not its own neighbour.

        Returns
        -------
        ndarray of shape (n_queries, n_classes), or a list of them for several outputs
        """
        model = self._snapshot()
        outputs = model._vote(model._index, X, lambda shares: shares)
        return outputs[0] if len(outputs) == 1 else outputs

    def log_scores(self, X: Any) -> np.ndarray:
        """Return log probabilities, kept finite by a tenth of a vote that is spread evenly.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_queries, n_features), or None
            With None, each training row is a query, and is not its own neighbour.

        Returns
        -------
        ndarray of shape (n_queries, n_classes)
        """
        model = self._single_output("log_scores")
        index = model._index
        (shares,) = model._vote(index, X, lambda shares: shares)
        return _log_scores(shares, model._voting(index).k)

    def left_out_log_scores(
        self, X: Any, y: Any, sample_weight: Any = None, *, groups: Any = None, rows: Any = None
    ) -> np.ndarray:
        """Return the `log_scores` of training rows, each without itself or its whole group.

        Parameters
        ----------
        X, y, sample_weight : array-like
            Those that the model was fitted on.
        groups : array-like of shape (n_samples,), optional
            Rows of one group are left out together.
        rows : array-like of int or bool, optional
            The rows to score. By default, all of them.

        Returns
        -------
        ndarray of shape (n_rows, n_classes)
        """
        model = self._single_output("left_out_log_scores")
        index = model._index
        voting, count = model._voting(index), len(index.training)
        encode_labels(y, count)
        without = "row" if groups is None else group_codes(groups, count)
        with using_threads(self.n_jobs):
            (shares,) = index.left_out(voting, row_numbers(rows, count), without)
        return _log_scores(shares, voting.k)

    @property
    def classes_(self) -> Any:
        """The sorted classes, or a list of them for several outputs."""
        classes = self._classes
        return classes if len(classes) > 1 else classes[0]

    @property
    def outputs_2d_(self) -> bool:
        """Whether y had several columns."""
        return len(self._classes) > 1

    @property
    def n_neighbors_(self) -> int:
        """The k in use."""
        return self._voting(self._index).k

    @property
    def kernel_width_(self) -> Any:
        """The width in use under weights="kernel", or None."""
        return self._voting(self._index).decay if self.weights == "kernel" else None

    @property
    def curves_(self) -> TuningGrid | None:
        """The left-out error and log loss of everything that tuning tried, or None."""
        return self._index.curves

    @property
    def _classes(self) -> list[np.ndarray]:
        index, pending = self._snapshot()._state
        return (pending[-1] if pending else index.training).classes

    def _build(self, training: TrainingRows) -> LabelledRows:
        indexed = super()._build(training)
        outputs = []
        for classes, labels in zip(training.classes, training.labels, strict=True):
            label_counts = LabelCounts(indexed.duplicates, labels, len(classes), training.weights)
            weights = class_weights(self.class_weight, classes, label_counts.prior)
            outputs.append(OutputLabels(label_counts, weights))
        index = LabelledRows(**vars(indexed), outputs=outputs)
        k, decay = fixed_voting(self)
        if k is not None and decay is not None:
            return index
        with using_threads(self.n_jobs):
            tuned, curves = tune(index, k, decay)
        return replace(index, tuned=tuned, curves=curves)

    def _voting(self, index: LabelledRows) -> VotingRule:
        """As in scikit-learn, `set_params` may change k and the weights without a new fit."""
        k, decay = fixed_voting(self)
        if k is None or decay is None:
            if index.tuned is None:
                raise InputError("A parameter became 'auto' after fitting. Call fit again.")
            k = index.tuned.k if k is None else k
            decay = index.tuned.decay if decay is None else decay
        return VotingRule(check_k(k), decay)

    def _k(self) -> Any:
        return self.n_neighbors_ if self.n_neighbors == "auto" else self.n_neighbors

    def _vote(self, index: LabelledRows, X: Any, reduce: Reducer) -> list[np.ndarray]:
        voting = self._voting(index)
        with using_threads(self.n_jobs):
            if X is None:
                return [reduce(shares) for shares in index.left_out(voting)]
            return index.vote(self._queries(X, index), voting, reduce)

    def _single_output(self, method: str) -> Self:
        model = self._snapshot()
        if model.outputs_2d_:
            raise InputError(f"{method} needs one output. Fit a model for each column of y.")
        return model

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags


def _log_scores(shares: np.ndarray, k: int) -> np.ndarray:
    floor = 0.1 / k
    return log_shares((shares + floor / shares.shape[1]) / (1 + floor))
