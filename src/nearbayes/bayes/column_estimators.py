"""Naive Bayes on the columns of a table."""

from typing import Any

import numpy as np
from sklearn.utils import Tags

from nearbayes.bayes.categories import CategoryColumns
from nearbayes.bayes.discrete import DiscreteNB
from nearbayes.bayes.estimator import (
    NaiveBayes,
    Rows,
    check_flag,
    check_non_negative,
    check_prior,
    fitted_attribute,
    linear_form,
)
from nearbayes.bayes.layout import Layout
from nearbayes.bayes.likelihood import Likelihood
from nearbayes.bayes.likelihoods.categorical import Categorical
from nearbayes.bayes.likelihoods.gaussian import Gaussian
from nearbayes.bayes.likelihoods.mixed import Mixed
from nearbayes.bayes.posterior import Posterior
from nearbayes.bayes.tables import CheckedTable, check_table
from nearbayes.errors import InputError


class GaussianNB(NaiveBayes, tag="gaussian_nb"):
    """Naive Bayes for measurements, with a normal density for each class and column.

    Parameters
    ----------
    priors : array-like of shape (n_classes,), optional
        The prior, in the order of `classes_`. The default is the share of each class.
    var_smoothing : float, default=1e-9
        The share of a column's variance that is added to its variance in each class.
    tied : bool, default=False
        Whether all classes share one variance for each Gaussian column.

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
    class_prior_ : ndarray of shape (n_classes,)
        The prior.
    theta_, var_ : ndarray of shape (n_classes, n_features_in_)
        The means and the smoothed variances.
    epsilon_ : ndarray of shape (n_features_in_,)
        What `var_smoothing` adds to the variances of each column.
    coef_, intercept_ : ndarray
        The linear form of the scores, if `tied`. Two classes have one row.

    Examples
    --------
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

    def _make_posterior(self, likelihood: Likelihood, rows: Rows | None) -> Posterior:
        prior: Any = "fitted"
        if self.priors is not None:
            prior = check_prior(self.priors, len(likelihood.class_count))
            if not np.isclose(prior.sum(), 1):
                raise InputError(f"The sum of the priors should be 1, not {prior.sum()}.")
        smoothing = check_non_negative("var_smoothing", self.var_smoothing)
        return Posterior(likelihood, smoothing, {"tied": check_flag("tied", self.tied)}, prior)

    @fitted_attribute
    def class_prior_(self) -> np.ndarray:
        return np.exp(self._posterior.log_prior)

    @fitted_attribute
    def theta_(self) -> np.ndarray:
        moments = self._likelihood
        return np.where(moments.counts > 0, moments.means, moments.overall[0])

    @fitted_attribute
    def var_(self) -> np.ndarray:
        return self._posterior.scorer.variances * self._posterior.scorer.unit**2

    @fitted_attribute
    def epsilon_(self) -> np.ndarray:
        """What `var_smoothing` adds to the variances of each column."""
        return self._posterior.smoothing * self._posterior.scorer.unit**2

    @fitted_attribute
    def coef_(self) -> np.ndarray:
        return linear_form(self._linear_terms()[0])

    @fitted_attribute
    def intercept_(self) -> np.ndarray:
        return linear_form(self._linear_terms()[1] + self._posterior.log_prior)

    def _linear_terms(self) -> tuple[np.ndarray, np.ndarray]:
        """The terms of -(x - mean)^2 / (2 variance) that differ between classes."""
        if not self._posterior.options["tied"]:
            raise AttributeError("Only GaussianNB(tied=True) is linear, with coef_ and intercept_.")
        normal = self._posterior.scorer
        slopes = normal.means / normal.variances
        coef = slopes / np.where(normal.unit > 0, normal.unit, np.inf)
        return coef, -0.5 * (slopes * normal.means).sum(axis=1) - coef @ normal.centre


class CategoricalNB(DiscreteNB, tag="categorical_nb"):
    """Naive Bayes for categories, which may be numbers or strings.

    Missing and unseen values give no evidence.

    Parameters
    ----------
    alpha : float or "auto", default=1.0
        What is added to every count.
        "auto" chooses it by left-out log loss.
    force_alpha : bool, default=True
        If False, an alpha under 1e-10 is raised to that, with a warning.
    fit_prior : bool, default=True
        Whether the prior is the share of each class. If not, it is uniform.
    class_prior : array-like of shape (n_classes,), optional
        The prior, in the order of `classes_`.
    min_categories : int or array-like of shape (n_columns,), optional
        The smallest number of values of a column. Whole numbers below it count as seen.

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
    categories_ : list of ndarray
        Each column's values.
    n_categories_ : ndarray of shape (n_features_in_,)
        The number of those values.
    category_count_, feature_log_prob_ : list of ndarray of shape (n_classes, n_values)
        For each column, the weighted counts and log P(value | class).

    Examples
    --------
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

    def _check_rows(self, X: Any, *, reset: bool) -> CategoryColumns:
        return CategoryColumns.of(check_table(self, X, reset=reset).source)

    def _count(self, X: Any, labels: np.ndarray, n_classes: int, weights: Any) -> Likelihood:
        return Categorical.count_values(X, labels, n_classes, weights, self._declared(X.shape[1]))

    def _options(self, likelihood: Likelihood) -> dict[str, Any]:
        return {"declared": self._declared(likelihood.width)}

    def _declared(self, width: int) -> np.ndarray:
        sizes = np.asarray(0 if self.min_categories is None else self.min_categories)
        if sizes.dtype.kind not in "iu" or (sizes < 0).any():
            raise InputError(f"'min_categories' should have integral type, and be >= 0: {sizes}.")
        if sizes.shape not in ((), (1,), (width,)):
            raise InputError(f"'min_categories' should have shape ({width},), not {sizes.shape}.")
        return np.broadcast_to(sizes, width).astype(np.int64)

    def _per_column(self, table: np.ndarray) -> list[np.ndarray]:
        return np.split(table.T, self._likelihood.starts[1:-1], axis=1)

    @fitted_attribute
    def categories_(self) -> list[np.ndarray]:
        """Each column's values, in the order of `category_count_` and `feature_log_prob_`."""
        return self._likelihood.values

    @fitted_attribute
    def n_categories_(self) -> np.ndarray:
        return np.diff(self._likelihood.starts)

    @fitted_attribute
    def category_count_(self) -> list[np.ndarray]:
        return self._per_column(self._likelihood.counts)

    @fitted_attribute
    def feature_log_prob_(self) -> list[np.ndarray]:
        return self._per_column(self._posterior.finite_scorer.table)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.string = tags.input_tags.categorical = True
        tags.classifier_tags.poor_score = True
        return tags


class MixedNB(DiscreteNB, tag="mixed_nb"):
    """Naive Bayes for tables, with a likelihood that suits each column.

    Columns are read as `AutoClassifier` reads them, so "$1,200" is a number and a column of
    identifiers is ignored. Missing and unseen values give no evidence.

    Parameters
    ----------
    kinds : str, list or dict, optional
        "gaussian", "binned", "bernoulli", "categorical", "text", "multinomial" or "ignored". Give
        one for all columns, one for each, or a dict by name or position. The rest are guessed.
    bins : "auto", int, list or dict, default="auto"
        For binned columns, the number of bins or their inner edges, in the same forms.
    alpha : float or "auto", default=1.0
        What is added to every count.
        "auto" chooses it by left-out log loss.
    force_alpha : bool, default=True
        If False, an alpha under 1e-10 is raised to that, with a warning.
    fit_prior : bool, default=True
        Whether the prior is the share of each class. If not, it is uniform.
    class_prior : array-like of shape (n_classes,), optional
        The prior, in the order of `classes_`.
    var_smoothing : float, default=1e-9
        The share of a column's variance that is added to its variance in each class.
    tied : bool, default=False
        Whether all classes share one variance for each Gaussian column.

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
    kinds_ : dict
        The kind of each column.
    bin_edges_ : dict
        The inner edges of each binned column. A value on an edge falls in the lower bin.

    Examples
    --------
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

    def _check_rows(self, X: Any, *, reset: bool) -> CheckedTable:
        return check_table(self, X, reset=reset)

    def _count(self, X: Any, labels: np.ndarray, n_classes: int, weights: Any) -> Likelihood:
        targets = labels, n_classes, weights
        if "classes_" in self.__dict__:
            layout = self._likelihood.layout.extended(X.rows)
            batch = layout.schema.read(X.rows)
        else:
            smoothing = check_non_negative("var_smoothing", self.var_smoothing)
            layout, batch = Layout.choose(X, *targets, self.kinds, self.bins, smoothing)
        return Mixed.count(batch, *targets, layout)

    def _options(self, likelihood: Likelihood) -> dict[str, Any]:
        smoothing = check_non_negative("var_smoothing", self.var_smoothing)
        return {"var_smoothing": smoothing, "tied": check_flag("tied", self.tied)}

    @fitted_attribute
    def kinds_(self) -> dict[Any, str]:
        names = getattr(self, "feature_names_in_", range(self.n_features_in_))
        return dict(zip(names, self._likelihood.layout.kinds, strict=True))

    @fitted_attribute
    def bin_edges_(self) -> dict[Any, list[float]]:
        """The inner edges of each binned column. A value on an edge falls in the lower bin."""
        binned = (name for name, kind in self.kinds_.items() if kind == "binned")
        return dict(zip(binned, map(list, self._likelihood.layout.edges), strict=True))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.string = True
        return tags
