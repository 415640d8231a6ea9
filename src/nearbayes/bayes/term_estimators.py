"""Naive Bayes on term counts. Each of these has a linear boundary."""

from copy import copy
from typing import Any, Self

import numpy as np
from sklearn.utils import Tags

from nearbayes.bayes.discrete import DiscreteNB
from nearbayes.bayes.estimator import check_amount, check_flag, fitted, linear_form
from nearbayes.bayes.likelihood import Likelihood
from nearbayes.bayes.likelihoods.bernoulli import Bernoulli
from nearbayes.bayes.likelihoods.complement import Complement
from nearbayes.bayes.likelihoods.multinomial import Multinomial
from nearbayes.bayes.terms.values import AS_IS, without_repeats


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

    @property
    def _counts(self) -> Any:
        return self._posterior.likelihood

    @fitted
    def feature_count_(self) -> np.ndarray:
        return self._counts.counts.T.toarray(order="C")

    @fitted
    def feature_log_prob_(self) -> np.ndarray:
        return self._posterior.finite_scorer.weights().T

    @fitted
    def coef_(self) -> np.ndarray:
        """(classes, terms); for two classes one row, of log-odds in favour of the second."""
        return linear_form(self._posterior.finite_scorer.weights().T)

    @fitted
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
    """Naive Bayes for counts, such as those of words. docs/naive-bayes.md has the parameters.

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

    It uses no prior unless `class_prior` is given. `norm` scales each class's weights to sum to 1.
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

    @fitted
    def feature_all_(self) -> np.ndarray:
        return self._counts.term_totals


class BernoulliNB(TermNB, tag="bernoulli_nb"):
    """Naive Bayes for terms that are present, above `binarize`, or absent. Both are evidence."""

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
        return without_repeats(super()._check_rows(X, reset=reset))

    def _count(self, X: Any, labels: np.ndarray, n_classes: int, weights: Any) -> Likelihood:
        threshold = AS_IS if self.binarize is None else check_amount("binarize", self.binarize)
        return Bernoulli.count(X, labels, n_classes, weights, threshold)

    @fitted
    def feature_log_prob_(self) -> np.ndarray:
        scorer = self._posterior.finite_scorer
        return (scorer.weights() + scorer.absent.weights()).T
