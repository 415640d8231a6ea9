"""The Naive Bayes estimators, under the module name that scikit-learn uses."""

from nearbayes.bayes.column_estimators import CategoricalNB, GaussianNB, MixedNB
from nearbayes.bayes.term_estimators import BernoulliNB, ComplementNB, MultinomialNB

__all__ = ["BernoulliNB", "CategoricalNB", "ComplementNB", "GaussianNB", "MixedNB", "MultinomialNB"]
