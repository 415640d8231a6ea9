"""AutoClassifier: the public face of the default model."""

from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin

from nearbayes.auto.learner import Learner
from nearbayes.features.inputs import check_weights
from nearbayes.features.labels import encode_labels


class AutoClassifier(ClassifierMixin, BaseEstimator, Learner):
    """A tuned and calibrated pool of KNN and Naive Bayes, for texts, tables and embeddings.

    Every parameter left at None is chosen by left-out log loss. docs/python.md describes them.

    >>> texts = ["I love this movie.", "I hate this phone."]
    >>> model = AutoClassifier().fit(texts, ["Positive", "Negative"])
    >>> model.predict(["I loved this game."]).tolist()
    ['Positive']
    """

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Accuracy. A withheld prediction counts as wrong."""
        predictions = self.predict(X)
        found, labels = encode_labels(y, len(predictions))
        weights = check_weights(sample_weight, len(labels))
        return float(np.average(predictions == found[labels], weights=weights))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        accepted = tags.input_tags
        accepted.allow_nan = accepted.sparse = accepted.string = accepted.dict = True
        return tags
