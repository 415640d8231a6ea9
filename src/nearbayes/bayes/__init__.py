"""Naive Bayes: the estimators, and under them likelihoods that work on integer labels."""

from nearbayes.bayes.absence import Absence
from nearbayes.bayes.bins import bin_codes, bin_edges, choose_bins
from nearbayes.bayes.column_estimators import CategoricalNB, GaussianNB, MixedNB
from nearbayes.bayes.likelihoods.bernoulli import Bernoulli
from nearbayes.bayes.likelihoods.categorical import Categorical
from nearbayes.bayes.likelihoods.complement import Complement
from nearbayes.bayes.likelihoods.gaussian import Gaussian
from nearbayes.bayes.likelihoods.multinomial import Multinomial
from nearbayes.bayes.term_estimators import BernoulliNB, ComplementNB, MultinomialNB

__all__ = [
    "Absence",
    "Bernoulli",
    "BernoulliNB",
    "Categorical",
    "CategoricalNB",
    "Complement",
    "ComplementNB",
    "Gaussian",
    "GaussianNB",
    "MixedNB",
    "Multinomial",
    "MultinomialNB",
    "bin_codes",
    "bin_edges",
    "choose_bins",
]
