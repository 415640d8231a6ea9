"""What scikit-learn needs of both `AutoClassifier` and `AutoTagger`."""

from typing import Any

from sklearn.base import BaseEstimator

from nearbayes.auto.estimator import AutoEstimator


class SklearnEstimator(BaseEstimator, AutoEstimator):
    def set_params(self, **parameters: Any) -> Any:
        """Set parameters. A new `embed` also tells a fitted model where its encoder now is.

        Parameters
        ----------
        **parameters : dict
            New values, by the names of the constructor's parameters.

        Returns
        -------
        self
            This model.
        """
        self._move_encoder(parameters.get("embed"))
        return super().set_params(**parameters)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        accepted = tags.input_tags
        accepted.allow_nan = accepted.sparse = accepted.string = accepted.dict = True
        return tags
