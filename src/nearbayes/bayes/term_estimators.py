"""Naive Bayes on term counts. Each of these has a linear boundary."""

from copy import copy
from typing import Any, Self

import numpy as np
from sklearn.utils import Tags

from nearbayes.bayes.discrete import DiscreteNB
from nearbayes.bayes.estimator import check_flag, check_non_negative, fitted_attribute, linear_form
from nearbayes.bayes.likelihood import Likelihood
from nearbayes.bayes.likelihoods.bernoulli import Bernoulli
from nearbayes.bayes.likelihoods.complement import Complement
from nearbayes.bayes.likelihoods.multinomial import Multinomial
from nearbayes.bayes.terms.values import NO_THRESHOLD, without_duplicate_entries


class TermNB(DiscreteNB):
    """In `partial_fit` and `merge`, extra unnamed columns at the end are new words."""

    def _check_more_rows(self, X: Any) -> Any:
        shape = getattr(X, "shape", None) or np.shape(X[:1])
        if len(shape) == 2 and shape[1] > self.n_features_in_ and not _named(self):
            return copy(self)._check_rows(X, reset=True)
        return super()._check_more_rows(X)

    def _check_same_columns(self, other: Self) -> None:
        if _named(self) or _named(other):
            super()._check_same_columns(other)

    @fitted_attribute
    def feature_count_(self) -> np.ndarray:
        return self._likelihood.counts.T.toarray(order="C")

    @fitted_attribute
    def feature_log_prob_(self) -> np.ndarray:
        return self._posterior.finite_scorer.weights().T

    @fitted_attribute
    def coef_(self) -> np.ndarray:
        """(classes, terms); for two classes one row, of log-odds in favour of the second."""
        return linear_form(self._posterior.finite_scorer.weights().T)

    @fitted_attribute
    def intercept_(self) -> np.ndarray:
        return linear_form(self._posterior.finite_scorer.bias + self._posterior.log_prior)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.poor_score = True
        tags.input_tags.positive_only = not isinstance(self, BernoulliNB)
        return tags


def _named(estimator: TermNB) -> bool:
    return hasattr(estimator, "feature_names_in_")


class MultinomialNB(TermNB, tag="multinomial_nb"):
    """Naive Bayes for counts, such as those of words.

    Parameters
    ----------
    alpha : float, array-like or "auto", default=1.0
        What is added to every count, or one such number for each column.
        "auto" chooses it by left-out log loss.
    force_alpha : bool, default=True
        If False, an alpha under 1e-10 is raised to that, with a warning.
    fit_prior : bool, default=True
        Whether the prior is the share of each class. If not, it is uniform.
    class_prior : array-like of shape (n_classes,), optional
        The prior, in the order of `classes_`.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The labels, sorted.
    class_count_ : ndarray of shape (n_classes,)
        The weighted number of rows in each class.
    n_features_in_ : int
        The number of columns.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        The names of the columns, if X had any.
    class_log_prior_ : ndarray of shape (n_classes,)
        The logarithm of the prior.
    alpha_ : float or ndarray
        The smoothing in use.
    feature_count_ : ndarray of shape (n_classes, n_features_in_)
        The weighted count of each term in each class.
    feature_log_prob_ : ndarray of shape (n_classes, n_features_in_)
        log P(term | class).
    coef_, intercept_ : ndarray
        The linear form of the scores. Two classes have one row: the log-odds of the second.

    Examples
    --------
    Spam has the words (free, win, meeting) 3, 2 and 0 times, and ham 1, 0 and 2 times. Then
    "free win" has the likelihood 4/8 x 3/8 as spam, and 2/6 x 1/6 as ham:

    >>> rows = [[2, 1, 0], [1, 1, 0], [1, 0, 1], [0, 0, 1]]
    >>> model = MultinomialNB().fit(rows, ["spam", "spam", "ham", "ham"])
    >>> (model.predict_proba([[1, 1, 0]]) * 35).round(9)
    array([[ 8., 27.]])
    """

    def _count(self, X: Any, labels: np.ndarray, n_classes: int, weights: Any) -> Likelihood:
        return Multinomial.count(X, labels, n_classes, weights)


class ComplementNB(TermNB, tag="complement_nb"):
    """Naive Bayes for counts with classes of very different sizes.

    A class is scored by how badly the other classes together explain a row. No prior is used
    unless `class_prior` is given.

    Parameters
    ----------
    alpha : float, array-like or "auto", default=1.0
        What is added to every count, or one such number for each column.
        "auto" chooses it by left-out log loss.
    force_alpha : bool, default=True
        If False, an alpha under 1e-10 is raised to that, with a warning.
    fit_prior : bool, default=True
        This affects only `class_log_prior_`.
    class_prior : array-like of shape (n_classes,), optional
        The prior, in the order of `classes_`.
    norm : bool, default=False
        Whether each class's weights are scaled to sum to 1.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The labels, sorted.
    class_count_ : ndarray of shape (n_classes,)
        The weighted number of rows in each class.
    n_features_in_ : int
        The number of columns.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        The names of the columns, if X had any.
    class_log_prior_ : ndarray of shape (n_classes,)
        The logarithm of the prior.
    alpha_ : float or ndarray
        The smoothing in use.
    feature_count_ : ndarray of shape (n_classes, n_features_in_)
        The weighted count of each term in each class.
    feature_log_prob_ : ndarray of shape (n_classes, n_features_in_)
        The weights, -log P(term | not class).
    coef_, intercept_ : ndarray
        The linear form of the scores. Two classes have one row: the log-odds of the second.
    feature_all_ : ndarray of shape (n_features_in_,)
        The weighted count of each term in all classes.

    Examples
    --------
    >>> model = ComplementNB().fit([[3, 0], [2, 1], [0, 2]], ["ham", "ham", "spam"])
    >>> model.predict([[0, 1]]).tolist()
    ['spam']
    """

    def __init__(
        self,
        *,
        alpha: Any = 1.0,
        force_alpha: bool = True,
        fit_prior: bool = True,
        class_prior: Any = None,
        norm: bool = False,
    ) -> None:
        super().__init__(
            alpha=alpha, force_alpha=force_alpha, fit_prior=fit_prior, class_prior=class_prior
        )
        self.norm = norm

    def _count(self, X: Any, labels: np.ndarray, n_classes: int, weights: Any) -> Likelihood:
        return Complement.count(X, labels, n_classes, weights)

    def _options(self, likelihood: Likelihood) -> dict[str, Any]:
        return {"norm": check_flag("norm", self.norm)}

    def _prior(self, n_classes: int) -> Any:
        prior = super()._prior(n_classes)
        return "none" if self.class_prior is None else prior

    @fitted_attribute
    def feature_all_(self) -> np.ndarray:
        return self._likelihood.term_totals


class BernoulliNB(TermNB, tag="bernoulli_nb"):
    """Naive Bayes for terms that are present or absent. Both are evidence.

    Parameters
    ----------
    alpha : float or "auto", default=1.0
        What is added to every count.
        "auto" chooses it by left-out log loss.
    force_alpha : bool, default=True
        If False, an alpha under 1e-10 is raised to that, with a warning.
    binarize : float or None, default=0.0
        A value above this is present. With None, the values must lie between 0 and 1.
    fit_prior : bool, default=True
        Whether the prior is the share of each class. If not, it is uniform.
    class_prior : array-like of shape (n_classes,), optional
        The prior, in the order of `classes_`.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The labels, sorted.
    class_count_ : ndarray of shape (n_classes,)
        The weighted number of rows in each class.
    n_features_in_ : int
        The number of columns.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        The names of the columns, if X had any.
    class_log_prior_ : ndarray of shape (n_classes,)
        The logarithm of the prior.
    alpha_ : float or ndarray
        The smoothing in use.
    feature_count_ : ndarray of shape (n_classes, n_features_in_)
        The weighted count of each term in each class.
    feature_log_prob_ : ndarray of shape (n_classes, n_features_in_)
        log P(term is present | class).
    coef_, intercept_ : ndarray
        The linear form of the scores. Two classes have one row: the log-odds of the second.

    Examples
    --------
    The term is present with a probability of 2/3 in one class and 1/3 in the other:

    >>> model = BernoulliNB().fit([[1], [0]], ["a", "b"])
    >>> (model.predict_proba([[1]]) * 3).round(9)
    array([[2., 1.]])
    """

    def __init__(
        self,
        *,
        alpha: Any = 1.0,
        force_alpha: bool = True,
        binarize: float | None = 0.0,
        fit_prior: bool = True,
        class_prior: Any = None,
    ) -> None:
        super().__init__(
            alpha=alpha, force_alpha=force_alpha, fit_prior=fit_prior, class_prior=class_prior
        )
        self.binarize = binarize

    def _check_rows(self, X: Any, *, reset: bool) -> Any:
        return without_duplicate_entries(super()._check_rows(X, reset=reset))

    def _count(self, X: Any, labels: np.ndarray, n_classes: int, weights: Any) -> Likelihood:
        threshold = (
            NO_THRESHOLD if self.binarize is None else check_non_negative("binarize", self.binarize)
        )
        return Bernoulli.count(X, labels, n_classes, weights, threshold)

    @fitted_attribute
    def feature_log_prob_(self) -> np.ndarray:
        scorer = self._posterior.finite_scorer
        return (scorer.weights() + scorer.absent.weights()).T
