"""The k-nearest-neighbour classifier."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.utils.metaestimators import available_if

from nearbayes.errors import InputError
from nearbayes.features.inputs import check_weights, require_fitted, row_numbers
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


class KNeighborsClassifier(ClassifierMixin, NeighborsEstimator, tag="knn_classifier"):
    """scikit-learn's `KNeighborsClassifier`, with ties that do not depend on the order of rows.

    Beyond its parameters:

    n_neighbors="auto"  chooses k by leaving rows out; see `n_neighbors_` and `curves_`
    weights="kernel"    votes weigh exp(-(d - d_nearest) / kernel_width)
    class_weight        "balanced" or a dict; multiplies the votes of each class
    recall              allows an approximate index that finds this share of the true neighbours
    scale               "standard", "minmax" or "rank"

    Three rows tie for one seat, so each gets a third of it:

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
        """Index X. A C-ordered float array or CSR matrix is kept as it is: do not change it.

        A whole weight w counts as w copies of the row. A row of weight below 1 takes one of the
        k seats and casts that fraction of a vote.
        """
        rows = self._training_rows(X, reset=True)
        self._add(TrainingRows.labelled(rows, y, check_weights(sample_weight, rows.shape[0])))
        return self

    @available_if(holds_rows)
    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Add a copy of these rows. The index is rebuilt, and tuned, at the next query.

        New classes may come at any time; `classes` only announces some ahead.
        """
        fitted = self.__sklearn_is_fitted__()
        rows = self._training_rows(X, reset=not fitted)
        weights = check_weights(sample_weight, rows.shape[0], allow_all_zero=fitted)
        batch = TrainingRows.labelled(rows.copy(), y, weights)
        known = [self._classes] if fitted else []
        if classes is not None:
            listed = [classes] if len(batch.classes) == 1 else classes
            known.append([np.unique(np.asarray(output)) for output in listed])
        for others in known:
            if len(others) != len(batch.classes):
                raise InputError(f"y has {len(batch.classes)} columns; it needs {len(others)}.")
            pairs = zip(others, batch.classes, strict=True)
            batch = batch.under([grow_classes(*pair)[0] for pair in pairs])
        self._add(batch)
        return self

    def predict(self, X: Any) -> np.ndarray:
        """The winning class. With X=None, that of each training row when it is left out."""
        winners = self._vote(X, lambda shares: shares.argmax(axis=1))
        outputs = [classes[best] for classes, best in zip(self._classes, winners, strict=True)]
        return outputs[0] if len(outputs) == 1 else np.stack(outputs, axis=1)

    def predict_proba(self, X: Any) -> Any:
        """Each class's share of the votes; a list of such arrays for several outputs."""
        outputs = self._vote(X, lambda shares: shares)
        return outputs[0] if len(outputs) == 1 else outputs

    def log_scores(self, X: Any) -> np.ndarray:
        """The log of the shares, with a tenth of a vote spread evenly to keep them finite."""
        self._require_one_output("log_scores")
        return self._logs(self.predict_proba(X))

    def left_out_log_scores(
        self, X: Any, y: Any, sample_weight: Any = None, *, groups: Any = None, rows: Any = None
    ) -> np.ndarray:
        """`log_scores` of training `rows`, each without itself, or without its whole group.

        The model holds its rows, so X, y and sample_weight must be those that it was fitted on.
        """
        self._require_one_output("left_out_log_scores")
        index, count = self._index, self.n_samples_fit_
        encode_labels(y, count)
        without = "row" if groups is None else group_codes(groups, count)
        with using_threads(self.n_jobs):
            (shares,) = index.left_out(self._voting(index), row_numbers(rows, count), without)
        return self._logs(shares)

    @property
    def classes_(self) -> Any:
        return self._classes if self.outputs_2d_ else self._classes[0]

    @property
    def outputs_2d_(self) -> bool:
        return len(self._classes) > 1

    @property
    def n_neighbors_(self) -> int:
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
        require_fitted(self, "_held")
        index, waiting = self._held
        return (waiting[-1] if waiting else index.training).classes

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

    def _k(self, index: LabelledRows) -> Any:
        return self.n_neighbors_ if self.n_neighbors == "auto" else self.n_neighbors

    def _vote(self, X: Any, reduce: Reducer) -> list[np.ndarray]:
        index = self._index
        voting = self._voting(index)
        with using_threads(self.n_jobs):
            if X is None:
                return [reduce(shares) for shares in index.left_out(voting)]
            return index.vote(self._queries(X, index), voting, reduce)

    def _logs(self, shares: np.ndarray) -> np.ndarray:
        floor = 0.1 / self.n_neighbors_
        return log_shares((shares + floor / shares.shape[1]) / (1 + floor))

    def _require_one_output(self, method: str) -> None:
        if self.outputs_2d_:
            raise InputError(f"{method} needs one output. Fit a model for each column of y.")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags
