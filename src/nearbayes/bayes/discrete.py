"""What the estimators that smooth counts share: alpha and the prior."""

import warnings
from dataclasses import replace
from typing import Any

import numpy as np

from nearbayes.bayes.estimator import (
    NaiveBayes,
    Rows,
    check_flag,
    check_non_negative,
    check_prior,
    fitted_attribute,
)
from nearbayes.bayes.likelihood import Likelihood
from nearbayes.bayes.posterior import Posterior, log_prior
from nearbayes.bayes.tuning import choose_alpha
from nearbayes.errors import InputError
from nearbayes.features.inputs import as_input_error

_SAFE_ALPHA = 1e-10  # scikit-learn's bound, for force_alpha=False


class DiscreteNB(NaiveBayes):
    def __init__(
        self,
        *,
        alpha: Any = 1.0,
        force_alpha: bool = True,
        fit_prior: bool = True,
        class_prior: Any = None,
    ) -> None:
        self.alpha = alpha
        self.force_alpha = force_alpha
        self.fit_prior = fit_prior
        self.class_prior = class_prior

    def _options(self, likelihood: Likelihood) -> dict[str, Any]:
        """What the likelihood's scorer takes beside alpha."""
        return {}

    def _prior(self, n_classes: int) -> Any:
        rule = "fitted" if check_flag("fit_prior", self.fit_prior) else "uniform"
        return rule if self.class_prior is None else check_prior(self.class_prior, n_classes)

    def _make_posterior(self, likelihood: Likelihood, rows: Rows | None) -> Posterior:
        options = self._options(likelihood)
        posterior = Posterior(likelihood, 1.0, options, self._prior(len(likelihood.class_count)))
        if isinstance(self.alpha, str) and self.alpha == "auto":
            alpha = self.alpha_ if rows is None else choose_alpha(posterior, *rows)
        else:
            alpha = self._check_alpha()
        if np.ndim(alpha) and not likelihood.smooths_by_column:
            raise InputError(f"The 'alpha' parameter of {type(self).__name__} is a single number.")
        if np.ndim(alpha) and np.size(alpha) != likelihood.width:
            raise InputError("alpha has no entries for the new columns. Use a single number.")
        zero_limit = not np.all(alpha) and not options.get("norm")
        return replace(posterior, smoothing=alpha, zero_limit=zero_limit)

    def _check_alpha(self) -> Any:
        alpha: Any
        if np.ndim(self.alpha) == 0:
            alpha = check_non_negative("alpha", self.alpha)
        else:
            with as_input_error():
                alpha = np.array(self.alpha, float)
            if alpha.shape != (self.n_features_in_,):
                raise InputError(
                    "When alpha is an array, it should contains `n_features`. "
                    f"Got {alpha.size} elements instead of {self.n_features_in_}."
                )
            if not ((alpha >= 0) & (alpha < np.inf)).all():
                raise InputError("All values in alpha must be greater than 0.")
        if not check_flag("force_alpha", self.force_alpha) and np.min(alpha) < _SAFE_ALPHA:
            message = "alpha too small will result in numeric errors, setting alpha = 1.0e-10."
            warnings.warn(f"{message} With force_alpha=True, 0 is exact.", stacklevel=6)
            return np.maximum(alpha, _SAFE_ALPHA)
        return alpha

    @fitted_attribute
    def alpha_(self) -> Any:
        """The smoothing in use: `alpha`, or what "auto" chose."""
        return self._posterior.smoothing

    @fitted_attribute
    def class_log_prior_(self) -> np.ndarray:
        prior = self._posterior.prior
        if isinstance(prior, str) and prior == "none":  # reported, as in scikit-learn, but unused
            prior = "fitted" if self.fit_prior else "uniform"
        return log_prior(prior, self.class_count_)
