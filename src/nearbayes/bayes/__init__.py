"""Naive Bayes: likelihoods that work on integer labels, and the estimators above them."""

from nearbayes.bayes.bins import bin_codes, bin_edges, choose_bins
from nearbayes.bayes.leave_out import LeaveOutPlan
from nearbayes.bayes.likelihoods.bernoulli import Bernoulli
from nearbayes.bayes.likelihoods.categorical import Categorical
from nearbayes.bayes.likelihoods.complement import Complement
from nearbayes.bayes.likelihoods.gaussian import Gaussian
from nearbayes.bayes.likelihoods.multinomial import Multinomial
from nearbayes.bayes.terms.counts import TermCounts

TERM_VARIANTS: dict[str, type[TermCounts]] = {
    "multinomial": Multinomial,
    "complement": Complement,
    "bernoulli": Bernoulli,
}

__all__ = [
    "TERM_VARIANTS",
    "Bernoulli",
    "Categorical",
    "Complement",
    "Gaussian",
    "LeaveOutPlan",
    "Multinomial",
    "bin_codes",
    "bin_edges",
    "choose_bins",
]
