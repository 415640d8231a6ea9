"""The estimator that every Naive Bayes variant shares."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from numbers import Real
from os import PathLike
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags

from nearbayes.bayes.leave_out import LeaveOutPlan
from nearbayes.bayes.likelihood import Likelihood
from nearbayes.bayes.posterior import Posterior
from nearbayes.bayes.snapshots import atomic, snapshot
from nearbayes.errors import InputError
from nearbayes.features.inputs import (
    as_input_error,
    check_rows,
    check_weights,
    require_fitted,
    row_numbers,
)
from nearbayes.features.labels import encode_labels, group_codes, grow_classes, label_codes
from nearbayes.storage.stored import Stored, require

Rows = tuple[Any, np.ndarray, np.ndarray | None]  # checked X, integer labels and weights


def fitted_attribute(compute: Callable[[Any], Any]) -> Any:
    """A read-only fitted attribute, computed on first use since some are very large."""

    def get(self: "NaiveBayes") -> Any:
        require_fitted(model := snapshot(self))
        attributes = model._posterior.attributes
        if compute.__name__ not in attributes:
            attributes[compute.__name__] = _read_only(compute(model))
        return attributes[compute.__name__]

    return property(get, doc=compute.__doc__)


def _read_only(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        value = value.view()
        value.setflags(write=False)
    return list(map(_read_only, value)) if isinstance(value, list) else value


class NaiveBayes(ClassifierMixin, BaseEstimator, Stored, ABC):
    """The base of all variants, each of which says how to count rows and to smooth the counts."""

    _saved = ("classes_", "_posterior")
    classes_: np.ndarray
    n_features_in_: int
    _posterior: Posterior

    @abstractmethod
    def _count(self, X: Any, labels: np.ndarray, n_classes: int, weights: Any) -> Likelihood: ...

    @abstractmethod
    def _make_posterior(self, likelihood: Likelihood, rows: Rows | None) -> Posterior:
        """Apply the parameters. `rows` are given when they are the first that the model sees."""

    def _check_rows(self, X: Any, *, reset: bool) -> Any:
        return check_rows(self, X, reset=reset, dtypes=None, values="unchecked", any_order=True)

    def _check_more_rows(self, X: Any) -> Any:
        return self._check_rows(X, reset=False)

    @atomic
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Learn from these rows alone.

        Parameters
        ----------
        X : {array-like, sparse matrix, DataFrame} of shape (n_rows, n_columns)
            The rows. NaN is a missing value, and gives no evidence.
        y : array-like of shape (n_rows,)
            The labels: all strings or all whole numbers.
        sample_weight : array-like of shape (n_rows,), optional
            A weight of 2 counts a row twice, and a weight of 0 leaves it out.

        Returns
        -------
        self
            The fitted model.
        """
        for name in ("classes_", "_posterior"):
            self.__dict__.pop(name, None)
        X = self._check_rows(X, reset=True)
        classes, labels = encode_labels(y, X.shape[0])
        return self._add_rows(classes, X, labels, check_weights(sample_weight, len(labels)))

    @atomic
    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Add rows to the counts. New classes may come in any batch.

        Parameters
        ----------
        X : {array-like, sparse matrix, DataFrame} of shape (n_rows, n_columns)
            The rows. NaN is a missing value, and gives no evidence.
        y : array-like of shape (n_rows,)
            The labels: all strings or all whole numbers.
        classes : array-like, optional
            Classes to list before any row has them.
        sample_weight : array-like of shape (n_rows,), optional
            A weight of 2 counts a row twice, and a weight of 0 leaves it out.

        Returns
        -------
        self
            The fitted model.
        """
        first = "classes_" not in self.__dict__
        X = self._check_rows(X, reset=True) if first else self._check_more_rows(X)
        seen, labels = encode_labels(y, X.shape[0], warn=False)
        known = seen if first else self.classes_
        if classes is not None:
            declared = encode_labels(classes, warn=False)[0]
            known = declared if first else grow_classes(known, declared)[0]
        union, _, indices = grow_classes(known, seen)
        if first and len(union) > len(known):
            raise InputError(
                f"The target label(s) {np.setdiff1d(seen, known)} in y do not exist in the "
                f"initial classes {known}. Add them, or leave `classes` out."
            )
        weights = check_weights(sample_weight, len(labels), allow_all_zero=True)
        return self._add_rows(union, X, indices[labels], weights)

    @atomic
    def merge(self, other: Self) -> Self:
        """Add another model's counts, as if this one had been fitted on the rows of both.

        Parameters
        ----------
        other : estimator
            A fitted model of the same class and columns. It is not changed.

        Returns
        -------
        self
            This model, which keeps its own parameters.
        """
        require_fitted(self)
        if type(other) is not type(self):
            raise InputError(f"Cannot merge a {type(other).__name__} into a {type(self).__name__}.")
        require_fitted(other := snapshot(other))
        self._check_same_columns(other)
        return self._add_counts(other.classes_, other._likelihood)

    def _check_same_columns(self, other: Self) -> None:
        mine, theirs = (
            list(getattr(model, "feature_names_in_", range(model.n_features_in_)))
            for model in (self, other)
        )
        if mine != theirs:
            raise InputError("Cannot merge models whose columns differ in number, name or order.")

    def _add_rows(self, classes: np.ndarray, X: Any, labels: np.ndarray, weights: Any) -> Self:
        likelihood = self._count(X, labels, len(classes), weights)
        if "classes_" in self.__dict__:
            return self._add_counts(classes, likelihood)
        return self._set_fitted(classes, self._make_posterior(likelihood, (X, labels, weights)))

    def _add_counts(self, classes: np.ndarray, likelihood: Likelihood) -> Self:
        union, old, new = grow_classes(self.classes_, classes)
        mine, theirs = (
            counted if len(indices) == len(union) else counted.with_classes(indices, len(union))
            for counted, indices in ((self._likelihood, old), (likelihood, new))
        )
        return self._set_fitted(union, self._make_posterior(mine + theirs, None))

    def _set_fitted(self, classes: np.ndarray, posterior: Posterior) -> Self:
        self.n_features_in_ = posterior.likelihood.width
        self._posterior, self.classes_ = posterior, classes
        return self

    def _read(self, X: Any) -> tuple[Self, Any]:
        """A snapshot of the model, and X in the form that it scores."""
        require_fitted(model := snapshot(self))
        return model, model._likelihood.read(model._check_rows(X, reset=False))

    def predict(self, X: Any) -> np.ndarray:
        """Predict the most probable class of each row. The first of tied classes wins.

        Parameters
        ----------
        X : {array-like, sparse matrix, DataFrame} of shape (n_rows, n_columns)
            The rows. NaN is a missing value, and gives no evidence.

        Returns
        -------
        ndarray of shape (n_rows,)
            The labels.
        """
        model, X = self._read(X)
        return model.classes_.take(model._posterior.best_classes(X))

    def predict_proba(self, X: Any) -> np.ndarray:
        """Predict the probability of each class.

        Parameters
        ----------
        X : {array-like, sparse matrix, DataFrame} of shape (n_rows, n_columns)
            The rows. NaN is a missing value, and gives no evidence.

        Returns
        -------
        ndarray of shape (n_rows, n_classes)
            The columns follow `classes_`.
        """
        model, X = self._read(X)
        return model._posterior.probabilities(X, log=False)

    def predict_log_proba(self, X: Any) -> np.ndarray:
        """Predict the logarithm of each class's probability.

        Parameters
        ----------
        X : {array-like, sparse matrix, DataFrame} of shape (n_rows, n_columns)
            The rows. NaN is a missing value, and gives no evidence.

        Returns
        -------
        ndarray of shape (n_rows, n_classes)
            The columns follow `classes_`.
        """
        model, X = self._read(X)
        return model._posterior.probabilities(X, log=True)

    def predict_joint_log_proba(self, X: Any) -> np.ndarray:
        """Compute log P(class) + log P(row | class). `log_scores` is the same method.

        Parameters
        ----------
        X : {array-like, sparse matrix, DataFrame} of shape (n_rows, n_columns)
            The rows. NaN is a missing value, and gives no evidence.

        Returns
        -------
        ndarray of shape (n_rows, n_classes)
            The columns follow `classes_`.
        """
        model, X = self._read(X)
        scores = model._posterior.scorer(X)
        scores += model._posterior.log_prior
        return scores

    log_scores = predict_joint_log_proba

    def left_out_log_scores(
        self, X: Any, y: Any, sample_weight: Any = None, *, groups: Any = None, rows: Any = None
    ) -> np.ndarray:
        """Score each training row with the model that was fitted without it.

        Nothing is refitted: the row, or its group, is subtracted from the counts.

        Parameters
        ----------
        X, y, sample_weight : array-like
            What the model was fitted on.
        groups : array-like of shape (n_rows,), optional
            Rows of one group are left out together.
        rows : array-like, optional
            The indices of the rows to score, or a mask. The default is all of them.

        Returns
        -------
        ndarray of shape (n_scored, n_classes)
            Scores on the scale of `log_scores`.
        """
        model, X = self._read(X)
        count = X.shape[0]
        labels = label_codes(model.classes_, y, count)
        weights = check_weights(sample_weight, count)
        totals = np.bincount(labels, weights, len(model.classes_))
        if (totals > model.class_count_ * 1.000001).any():
            raise InputError("These rows outweigh the fitted ones. Pass what `fit` was given.")
        chosen = row_numbers(rows, count)
        if not len(chosen):
            return np.empty((0, len(model.classes_)))
        plan = LeaveOutPlan.of(labels, weights, group_codes(groups, count), chosen)
        return model._posterior.left_out_in_blocks(X, plan)

    def save(self, path: str | PathLike[str]) -> None:
        """Write a model file, which `nearbayes.load` opens.

        Parameters
        ----------
        path : str or path-like
            Where to write. The file is replaced whole or not at all.
        """
        Stored.save(snapshot(self), path)

    @property
    def _likelihood(self) -> Any:
        return self._posterior.likelihood

    @fitted_attribute
    def class_count_(self) -> np.ndarray:
        return self._likelihood.class_count

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.allow_nan = True
        return tags

    def _loaded(self) -> None:
        if "classes_" in self.__dict__:
            likelihood = self._posterior.likelihood
            bases = [cls.__name__ for cls in type(self).__mro__]
            require(type(likelihood).__name__ + "NB" in bases, "the kind of likelihood")
            require(self.classes_.shape == likelihood.class_count.shape, "the classes")
            require(self.n_features_in_ == likelihood.width, "the number of columns")


def linear_form(by_class: np.ndarray) -> np.ndarray:
    """As in scikit-learn's linear models, two classes have one row: the second less the first."""
    return by_class[1:] - by_class[:1] if len(by_class) == 2 else by_class


def check_non_negative(name: str, value: Any) -> float:
    if not isinstance(value, Real) or not 0 <= float(value) < np.inf:
        raise InputError(f"The '{name}' parameter must be a finite number >= 0, not {value!r}.")
    return float(value)


def check_flag(name: str, value: Any) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise InputError(f"The '{name}' parameter must be True or False, not {value!r}.")
    return bool(value)


def check_prior(prior: Any, n_classes: int) -> np.ndarray:
    with as_input_error():
        prior = np.array(prior, float)
    if prior.shape != (n_classes,):
        raise InputError(
            f"Number of priors must match number of classes, which is {n_classes}. With "
            "partial_fit, list them all in `classes`."
        )
    if not ((prior >= 0) & (prior < np.inf)).all() or not prior.any():
        raise InputError("Priors must be non-negative and finite, and not all 0.")
    return prior
