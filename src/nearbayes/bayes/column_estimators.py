"""Naive Bayes on the columns of a table."""

from typing import Any

import numpy as np
from sklearn.utils import Tags

from nearbayes.bayes.columns import Columns, read_columns
from nearbayes.bayes.discrete import DiscreteNB
from nearbayes.bayes.estimator import (
    NaiveBayes,
    Rows,
    check_amount,
    check_flag,
    check_prior,
    fitted,
    linear_form,
)
from nearbayes.bayes.layout import Layout
from nearbayes.bayes.likelihood import Likelihood
from nearbayes.bayes.likelihoods.categorical import Categorical
from nearbayes.bayes.likelihoods.gaussian import Gaussian
from nearbayes.bayes.likelihoods.mixed import Mixed
from nearbayes.bayes.posterior import Posterior
from nearbayes.errors import InputError


class GaussianNB(NaiveBayes, tag="gaussian_nb"):
    """Naive Bayes for measurements. `tied` shares each column's variance: a linear boundary.

    Both classes have variance 1 here, and means of 0 and 2, so the log-odds at 0 are 2:

    >>> model = GaussianNB().fit([[-1], [1], [1], [3]], ["a", "a", "b", "b"])
    >>> np.diff(model.predict_log_proba([[0]])).round(6)
    array([[-2.]])
    """

    def __init__(
        self, *, priors: Any = None, var_smoothing: float = 1e-9, tied: bool = False
    ) -> None:
        self.priors = priors
        self.var_smoothing = var_smoothing
        self.tied = tied

    def _count(self, X: Any, labels: np.ndarray, n_classes: int, weights: Any) -> Likelihood:
        return Gaussian.count(X, labels, n_classes, weights)

    def _settle(self, likelihood: Likelihood, rows: Rows | None) -> Posterior:
        prior: Any = "fitted"
        if self.priors is not None:
            prior = check_prior(self.priors, len(likelihood.class_count))
            if not np.isclose(prior.sum(), 1):
                raise InputError(f"The sum of the priors should be 1, not {prior.sum()}.")
        smoothing = check_amount("var_smoothing", self.var_smoothing)
        return Posterior(likelihood, smoothing, {"tied": check_flag("tied", self.tied)}, prior)

    @property
    def _moments(self) -> Any:
        return self._posterior.likelihood

    @fitted
    def class_prior_(self) -> np.ndarray:
        return np.exp(self._posterior.log_prior)

    @fitted
    def theta_(self) -> np.ndarray:
        return np.where(self._moments.counts > 0, self._moments.means, self._moments.overall[0])

    @fitted
    def var_(self) -> np.ndarray:
        return self._posterior.scorer.variances * self._posterior.scorer.unit**2

    @fitted
    def epsilon_(self) -> np.ndarray:
        """What `var_smoothing` adds to the variances of each column."""
        return self._posterior.smoothing * self._posterior.scorer.unit**2

    @fitted
    def coef_(self) -> np.ndarray:
        return linear_form(self._lines()[0])

    @fitted
    def intercept_(self) -> np.ndarray:
        return linear_form(self._lines()[1] + self._posterior.log_prior)

    def _lines(self) -> tuple[np.ndarray, np.ndarray]:
        """The terms of -(x - mean)^2 / (2 variance) that differ between classes."""
        if not self._posterior.options["tied"]:
            raise AttributeError("Only GaussianNB(tied=True) is linear, with coef_ and intercept_.")
        normal = self._posterior.scorer
        slopes = normal.means / normal.variances
        coef = slopes / np.where(normal.unit > 0, normal.unit, np.inf)
        return coef, -0.5 * (slopes * normal.means).sum(axis=1) - coef @ normal.centre


class ColumnNB(DiscreteNB):
    """Cells may be strings."""

    def _check_rows(self, X: Any, *, reset: bool) -> Columns:
        return read_columns(self, X, reset=reset)

    @property
    def _counts(self) -> Any:
        return self._posterior.likelihood

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.string = True
        return tags


class CategoricalNB(ColumnNB, tag="categorical_nb"):
    """Naive Bayes for categories: numbers or strings. Missing and unseen ones give no evidence.

    >>> model = CategoricalNB().fit([["red", "S"], ["blue", "L"], ["blue", "L"]], ["a", "b", "b"])
    >>> (model.predict_proba([["green", "S"]]) * 7).round(9)
    array([[4., 3.]])
    """

    def __init__(
        self,
        *,
        alpha: Any = 1.0,
        force_alpha: bool = True,
        fit_prior: bool = True,
        class_prior: Any = None,
        min_categories: Any = None,
    ) -> None:
        super().__init__(
            alpha=alpha, force_alpha=force_alpha, fit_prior=fit_prior, class_prior=class_prior
        )
        self.min_categories = min_categories

    def _count(self, X: Any, labels: np.ndarray, n_classes: int, weights: Any) -> Likelihood:
        return Categorical.count_values(X, labels, n_classes, weights, self._declared(X.shape[1]))

    def _options(self, likelihood: Likelihood) -> dict[str, Any]:
        return {"declared": self._declared(likelihood.width)}

    def _declared(self, width: int) -> np.ndarray:
        least = np.asarray(0 if self.min_categories is None else self.min_categories)
        if least.dtype.kind not in "iu" or (least < 0).any():
            raise InputError(f"'min_categories' should have integral type, and be >= 0: {least}.")
        if least.shape not in ((), (1,), (width,)):
            raise InputError(f"'min_categories' should have shape ({width},), not {least.shape}.")
        return np.broadcast_to(least, width).astype(np.int64)

    def _per_column(self, table: np.ndarray) -> list[np.ndarray]:
        return np.split(table.T, self._counts.starts[1:-1], axis=1)

    @fitted
    def categories_(self) -> list[np.ndarray]:
        """Each column's values, in the order of `category_count_` and `feature_log_prob_`."""
        return self._counts.values

    @fitted
    def n_categories_(self) -> np.ndarray:
        return np.diff(self._counts.starts)

    @fitted
    def category_count_(self) -> list[np.ndarray]:
        return self._per_column(self._counts.counts)

    @fitted
    def feature_log_prob_(self) -> list[np.ndarray]:
        return self._per_column(self._posterior.finite_scorer.table)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.categorical = tags.classifier_tags.poor_score = True
        return tags


class MixedNB(ColumnNB, tag="mixed_nb"):
    """Naive Bayes with a likelihood for each column, chosen from the data unless `kinds` gives it.

    `kinds` and `bins` are one value for all columns, or a dict by column name or position.

    >>> rows = [[21.0, "bike"], [25.0, "bike"], [61.0, "car"], [68.0, None]]
    >>> model = MixedNB(kinds={0: "gaussian"}).fit(rows, ["a", "a", "b", "b"])
    >>> model.kinds_, model.predict([[64.0, "train"]]).tolist()
    ({0: 'gaussian', 1: 'categorical'}, ['b'])
    """

    def __init__(
        self,
        *,
        kinds: Any = None,
        bins: Any = "auto",
        alpha: Any = 1.0,
        force_alpha: bool = True,
        fit_prior: bool = True,
        class_prior: Any = None,
        var_smoothing: float = 1e-9,
        tied: bool = False,
    ) -> None:
        super().__init__(
            alpha=alpha, force_alpha=force_alpha, fit_prior=fit_prior, class_prior=class_prior
        )
        self.kinds = kinds
        self.bins = bins
        self.var_smoothing = var_smoothing
        self.tied = tied

    def _count(self, X: Any, labels: np.ndarray, n_classes: int, weights: Any) -> Likelihood:
        rows = X, labels, n_classes, weights
        if "classes_" in self.__dict__:
            return Mixed.count(*rows, self._counts.layout)
        smoothing = check_amount("var_smoothing", self.var_smoothing)
        return Mixed.count(*rows, Layout.choose(*rows, self.kinds, self.bins, smoothing))

    def _options(self, likelihood: Likelihood) -> dict[str, Any]:
        smoothing = check_amount("var_smoothing", self.var_smoothing)
        return {"var_smoothing": smoothing, "tied": check_flag("tied", self.tied)}

    @fitted
    def kinds_(self) -> dict[Any, str]:
        names = getattr(self, "feature_names_in_", range(self.n_features_in_))
        return dict(zip(names, self._counts.layout.kinds, strict=True))

    @fitted
    def bin_edges_(self) -> dict[Any, list[float]]:
        """The inner edges of each binned column. A value on an edge falls in the lower bin."""
        binned = (name for name, kind in self.kinds_.items() if kind == "binned")
        return dict(zip(binned, map(list, self._counts.layout.edges), strict=True))
