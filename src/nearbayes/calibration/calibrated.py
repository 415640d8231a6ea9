"""A classifier whose probabilities are fitted to its own left-out scores."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, MetaEstimatorMixin, clone
from sklearn.utils import Tags, get_tags

from nearbayes.calibration.choice import check_method, fit_calibration
from nearbayes.calibration.maps import CalibrationMap, CurveMap
from nearbayes.errors import InputError
from nearbayes.features.inputs import check_rows, check_weights, require_fitted
from nearbayes.features.labels import group_codes, label_codes
from nearbayes.runtime.blas import one_blas_thread
from nearbayes.search.duplicates import find_duplicates, repeats_are_the_population
from nearbayes.storage.stored import Stored, require

_MAX_SCORES = 4_000_000
_BLOCK_SCORES = 2**18


class Calibrated(MetaEstimatorMixin, ClassifierMixin, BaseEstimator, Stored, tag="calibrated"):
    """A classifier whose probabilities are calibrated on its own left-out scores.

    The classifier is fitted once, on all rows.

    Parameters
    ----------
    estimator : estimator
        A Naive Bayes estimator or `KNeighborsClassifier` of this package. It is cloned.
    method : {"auto", "temperature", "platt", "sigmoid", "isotonic"}, default="auto"
        "auto" takes the simplest map that held-out rows support. "sigmoid" means "platt". Only
        "temperature" never changes a prediction.

    Attributes
    ----------
    estimator_ : estimator
        The fitted classifier.
    calibration_ : CalibrationMap
        The map from its log-scores to probabilities.
    method_ : str
        The kind of that map.
    classes_, n_features_in_, feature_names_in_
        Those of `estimator_`.

    Examples
    --------
    >>> from nearbayes import GaussianNB
    >>> model = Calibrated(GaussianNB()).fit([[0], [1], [2], [7], [8], [9]], list("aaabbb"))
    >>> model.method_, model.predict([[3]]).tolist()
    ('temperature', ['a'])
    """

    _saved = ("estimator_", "calibration_")
    estimator_: Any
    calibration_: CalibrationMap

    def __init__(self, estimator: Any, method: str = "auto") -> None:
        self.estimator = estimator
        self.method = method

    @one_blas_thread()
    def fit(self, X: Any, y: Any, sample_weight: Any = None, *, groups: Any = None) -> Self:
        """Fit the classifier, and then the map on its left-out scores.

        Parameters
        ----------
        X : array-like of shape (n_rows, n_columns)
            Rows that the wrapped estimator accepts.
        y : array-like of shape (n_rows,)
            The labels: all strings or all whole numbers.
        sample_weight : array-like of shape (n_rows,), optional
            The weight of each row.
        groups : array-like of shape (n_rows,), optional
            Rows of one group, such as one patient's, are left out together. By default, each row
            is left out with its copies.

        Returns
        -------
        self
            The fitted model.
        """
        check_method(self.method)
        if not hasattr(self.estimator, "left_out_log_scores"):
            raise InputError(
                f"{type(self.estimator).__name__} gives no left-out scores. Wrap a nearbayes "
                "classifier; in a Pipeline, wrap the last step."
            )
        model = clone(self.estimator).fit(X, y, sample_weight=sample_weight)
        labels = label_codes(model.classes_, y)
        weights = check_weights(sample_weight, len(labels))
        weights = np.ones(len(labels)) if weights is None else weights
        groups = _copies(model, X) if groups is None else groups
        rows = _usable_rows(labels, weights, group_codes(groups, len(labels)))
        max_rows = min(max(_MAX_SCORES // len(model.classes_), 2000), 100_000)
        if len(rows) > max_rows:
            rows = np.sort(np.random.default_rng(0).choice(rows, max_rows, replace=False))
        scores = np.empty((0, len(model.classes_)))
        if len(rows):
            known = model.classes_[labels]
            scores = model.left_out_log_scores(X, known, sample_weight, groups=groups, rows=rows)
        # Weights that average below 1 are proportions, and do not shrink the sample.
        shares = weights[rows] / min(weights[rows].mean(), 1) if len(rows) else weights[rows]
        calibration = fit_calibration(self.method, scores, labels[rows], shares)
        self.__dict__.update(
            estimator_=model, calibration_=calibration
        )  # one step, for other threads
        return self

    def predict_log_proba(self, X: Any) -> np.ndarray:
        """Predict the logarithms of the calibrated probabilities.

        Parameters
        ----------
        X : array-like of shape (n_rows, n_columns)
            Rows that the wrapped estimator accepts.

        Returns
        -------
        ndarray of shape (n_rows, n_classes)
            The columns follow `classes_`.
        """
        return _calibrate(*self._fitted(), X)

    log_scores = predict_log_proba

    def predict_proba(self, X: Any) -> np.ndarray:
        """Predict the calibrated probability of each class.

        Parameters
        ----------
        X : array-like of shape (n_rows, n_columns)
            Rows that the wrapped estimator accepts.

        Returns
        -------
        ndarray of shape (n_rows, n_classes)
            The columns follow `classes_`.
        """
        return np.exp(self.predict_log_proba(X))

    def predict(self, X: Any) -> np.ndarray:
        """Predict the most probable class. Memory does not grow as rows x classes.

        Parameters
        ----------
        X : array-like of shape (n_rows, n_columns)
            Rows that the wrapped estimator accepts.

        Returns
        -------
        ndarray of shape (n_rows,)
            The labels.
        """
        estimator, calibration = self._fitted()
        step, blocks = max(_BLOCK_SCORES // len(estimator.classes_), 64), [X]
        count = len(X) if isinstance(X, list) else (*getattr(X, "shape", ()), 0)[0]
        if count > step:
            X = X.tocsr() if hasattr(X, "tocsr") else X
            blocks = [getattr(X, "iloc", X)[at : at + step] for at in range(0, count, step)]
        best = [np.exp(_calibrate(estimator, calibration, b)).argmax(axis=1) for b in blocks]
        return estimator.classes_.take(np.concatenate(best))

    def _fitted(self) -> tuple[Any, CalibrationMap]:
        """A classifier and its own map, even while another thread calls `fit`."""
        require_fitted(self, "estimator_")
        state = vars(self).copy()
        return state["estimator_"], state["calibration_"]

    @property
    def classes_(self) -> np.ndarray:
        return self.estimator_.classes_

    @property
    def n_features_in_(self) -> int:
        return self.estimator_.n_features_in_

    @property
    def feature_names_in_(self) -> np.ndarray:
        return self.estimator_.feature_names_in_

    @property
    def method_(self) -> str:
        return self.calibration_.method

    def __sklearn_tags__(self) -> Tags:
        tags, inner = super().__sklearn_tags__(), get_tags(self.estimator)
        tags.input_tags, tags.classifier_tags = inner.input_tags, inner.classifier_tags
        return tags

    def _loaded(self) -> None:
        if "estimator_" in self.__dict__:
            require(hasattr(self.estimator_, "log_scores"), "the calibrated estimator")
            require(isinstance(self.calibration_, CalibrationMap), "the calibration")
            if isinstance(self.calibration_, CurveMap):
                curves = 1 if len(self.classes_) == 2 else len(self.classes_)
                require(len(self.calibration_.curves) == curves, "the calibration's classes")


def _calibrate(estimator: Any, calibration: CalibrationMap, X: Any) -> np.ndarray:
    """Log-probabilities. A row without evidence keeps the prior, which the map would distort."""
    scores = estimator.log_scores(X)
    calibrated = calibration.log_probabilities(scores)
    prior = getattr(estimator, "class_prior_", None)  # GaussianNB's name for it
    if hasattr(estimator, "class_log_prior_"):
        prior = np.exp(estimator.class_log_prior_)
    if prior is not None:
        rows = np.flatnonzero(np.abs(scores[:, prior.argmax()] - np.log(prior.max())) < 1e-9)
        rows = rows[np.isclose(np.exp(scores[rows]), prior, rtol=1e-9, atol=0).all(axis=1)]
        calibrated[rows] = scores[rows] - np.log(prior.sum())
    return calibrated


def _copies(model: Any, X: Any) -> np.ndarray | None:
    """A group for each set of equal rows, or None if new rows are likely to repeat them too."""
    # Cells that are strings cannot be compared as numbers, but equal rows have equal scores.
    takes_strings = get_tags(model).input_tags.string
    rows = model.log_scores(X) if takes_strings else check_rows(model, X, reset=False)
    distinct, groups = find_duplicates(rows)
    if len(distinct) == len(groups) or repeats_are_the_population(np.bincount(groups)):
        return None
    return groups


def _usable_rows(labels: np.ndarray, weights: np.ndarray, groups: np.ndarray | None) -> np.ndarray:
    """The rows whose class still has other rows once their group is left out."""
    rows = np.flatnonzero(weights > 0)
    n_classes = labels.max() + 1
    units = labels[rows]
    if groups is not None:
        units = np.unique(groups[rows] * n_classes + units) % n_classes
    return rows[np.bincount(units, minlength=n_classes)[labels[rows]] > 1]
