"""The estimator that every Naive Bayes variant shares."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from numbers import Real
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags

from nearbayes.bayes.leave_out import LeaveOutPlan
from nearbayes.bayes.likelihood import Likelihood
from nearbayes.bayes.posterior import Posterior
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


def fitted(compute: Callable[[Any], Any]) -> Any:
    """A read-only fitted attribute, worked out when first asked for: some are very large."""

    def get(self: "NaiveBayes") -> Any:
        require_fitted(self)
        shown = self._posterior.shown
        if compute.__name__ not in shown:
            shown[compute.__name__] = _locked(compute(self))
        return shown[compute.__name__]

    return property(get, doc=compute.__doc__)


def _locked(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        value = value.view()
        value.setflags(write=False)
    return list(map(_locked, value)) if isinstance(value, list) else value


class NaiveBayes(ClassifierMixin, BaseEstimator, Stored, ABC):
    """A variant says how rows are counted, and which settings the counts are scored with."""

    _saved = ("classes_", "_posterior")
    classes_: np.ndarray
    n_features_in_: int
    _posterior: Posterior

    @abstractmethod
    def _count(self, X: Any, labels: np.ndarray, n_classes: int, weights: Any) -> Likelihood: ...

    @abstractmethod
    def _settle(self, likelihood: Likelihood, rows: Rows | None) -> Posterior:
        """Apply the parameters. `rows` are given when they are the first that the model sees."""

    def _check_rows(self, X: Any, *, reset: bool) -> Any:
        return check_rows(self, X, reset=reset, dtypes=None, values="unchecked", any_order=True)

    def _check_more_rows(self, X: Any) -> Any:
        return self._check_rows(X, reset=False)

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Learn from these rows alone. A weight of 2 counts a row twice."""
        for name in ("classes_", "_posterior"):
            self.__dict__.pop(name, None)
        X = self._check_rows(X, reset=True)
        classes, labels = encode_labels(y, X.shape[0])
        return self._learn(classes, X, labels, check_weights(sample_weight, len(labels)))

    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Add rows. New classes may come at any time; `classes` only declares some early."""
        first = "classes_" not in self.__dict__
        X = self._check_rows(X, reset=True) if first else self._check_more_rows(X)
        seen, labels = encode_labels(y, X.shape[0], warn=False)
        known = seen if first else self.classes_
        if classes is not None:
            declared = encode_labels(classes, warn=False)[0]
            known = declared if first else grow_classes(known, declared)[0]
        union, _, places = grow_classes(known, seen)
        if first and len(union) > len(known):
            raise InputError(
                f"The target label(s) {np.setdiff1d(seen, known)} in y do not exist in the "
                f"initial classes {known}. Add them, or leave `classes` out."
            )
        weights = check_weights(sample_weight, len(labels), allow_all_zero=True)
        return self._learn(union, X, places[labels], weights)

    def merge(self, other: Self) -> Self:
        """Add what another model of this kind has counted, as if fitted on the rows of both.

        This model changes and keeps its own settings. The other is left as it is.
        """
        require_fitted(self)
        if type(other) is not type(self):
            raise InputError(f"Cannot merge a {type(other).__name__} into a {type(self).__name__}.")
        require_fitted(other)
        self._check_same_columns(other)
        return self._add(other.classes_, other._posterior.likelihood)

    def _check_same_columns(self, other: Self) -> None:
        mine, theirs = (
            list(getattr(model, "feature_names_in_", range(model.n_features_in_)))
            for model in (self, other)
        )
        if mine != theirs:
            raise InputError("Cannot merge models whose columns differ in number, name or order.")

    def _learn(self, classes: np.ndarray, X: Any, labels: np.ndarray, weights: Any) -> Self:
        likelihood = self._count(X, labels, len(classes), weights)
        if "classes_" in self.__dict__:
            return self._add(classes, likelihood)
        return self._become(classes, self._settle(likelihood, (X, labels, weights)))

    def _add(self, classes: np.ndarray, likelihood: Likelihood) -> Self:
        union, old, new = grow_classes(self.classes_, classes)
        mine, theirs = (
            counted if len(places) == len(union) else counted.with_classes(places, len(union))
            for counted, places in ((self._posterior.likelihood, old), (likelihood, new))
        )
        return self._become(union, self._settle(mine + theirs, None))

    def _become(self, classes: np.ndarray, posterior: Posterior) -> Self:
        """The last step of learning, so that an error before it leaves the model as it was."""
        self.n_features_in_ = posterior.likelihood.width
        self._posterior, self.classes_ = posterior, classes
        return self

    def _read(self, X: Any) -> Any:
        require_fitted(self)
        return self._posterior.likelihood.read(self._check_rows(X, reset=False))

    def predict(self, X: Any) -> np.ndarray:
        """The most probable class of each row; of tied ones, the first."""
        X = self._read(X)
        return self.classes_.take(self._posterior.best(X))

    def predict_proba(self, X: Any) -> np.ndarray:
        X = self._read(X)
        return self._posterior.probabilities(X, log=False)

    def predict_log_proba(self, X: Any) -> np.ndarray:
        X = self._read(X)
        return self._posterior.probabilities(X, log=True)

    def predict_joint_log_proba(self, X: Any) -> np.ndarray:
        """(rows, classes): log P(class) + log P(row | class)."""
        X = self._read(X)
        scores = self._posterior.scorer(X)
        scores += self._posterior.log_prior
        return scores

    log_scores = predict_joint_log_proba

    def left_out_log_scores(
        self, X: Any, y: Any, sample_weight: Any = None, *, groups: Any = None, rows: Any = None
    ) -> np.ndarray:
        """The `log_scores` of training rows, each from the model without it, or without its group.

        X, y and the weights are what the model was fitted on. `rows` picks the ones to score.
        """
        X = self._read(X)
        count = X.shape[0]
        labels = label_codes(self.classes_, y, count)
        weights = check_weights(sample_weight, count)
        if (np.bincount(labels, weights, len(self.classes_)) > self.class_count_ * 1.000001).any():
            raise InputError("These rows outweigh the fitted ones. Pass what `fit` was given.")
        chosen = row_numbers(rows, count)
        if not len(chosen):
            return np.empty((0, len(self.classes_)))
        plan = LeaveOutPlan.of(labels, weights, group_codes(groups, count), chosen)
        return self._posterior.left_out_in_blocks(X, plan)

    @fitted
    def class_count_(self) -> np.ndarray:
        return self._posterior.likelihood.class_count

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.allow_nan = True
        return tags

    def _loaded(self) -> None:
        if "classes_" in self.__dict__:
            likelihood = self._posterior.likelihood
            require(type(likelihood).__name__ + "NB" in _lineage(self), "the kind of likelihood")
            require(self.classes_.shape == likelihood.class_count.shape, "the classes")
            require(self.n_features_in_ == likelihood.width, "the number of columns")


def linear_form(by_class: np.ndarray) -> np.ndarray:
    """As in scikit-learn's linear models, two classes have one row: the second less the first."""
    return by_class[1:] - by_class[:1] if len(by_class) == 2 else by_class


def _lineage(estimator: NaiveBayes) -> list[str]:
    return [cls.__name__ for cls in type(estimator).__mro__]


def check_amount(name: str, value: Any) -> float:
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
