"""A row is a bag of draws from its class's distribution over terms."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from nearbayes.bayes.leave_out import LeaveOutPlan
from nearbayes.bayes.smoothing import Log, floored_log
from nearbayes.bayes.terms.counts import TermCounts
from nearbayes.bayes.terms.left_out_counts import LeftOutCounts, member_and_query_rows
from nearbayes.bayes.terms.linear import LinearScorer


class Multinomial(TermCounts, tag="multinomial_likelihood"):
    """P(t | c) = (n[t, c] + alpha[t]) / sum over t of (n[t, c] + alpha[t])."""

    smooths_by_column = True

    def scorer(self, alpha: Any, *, log: Log = floored_log) -> LinearScorer:
        """`alpha` is a number or one per term."""
        mass = np.broadcast_to(alpha, self.n_terms).sum()
        by_class = -log(self.class_totals + mass, self.n_terms)
        return self._numerators(alpha, by_class, log)

    def _numerators(self, alpha: Any, by_class: np.ndarray, log: Log) -> LinearScorer:
        entries, by_term = self.entries, log(alpha)
        by_entry = log(entries.counts + entries.of_terms(alpha))
        by_entry -= entries.of_terms(by_term)
        return LinearScorer(entries, by_entry, by_term, by_class, np.zeros_like(by_class))

    def left_out(
        self, X: Any, plan: LeaveOutPlan, alphas: Sequence, term_weights: np.ndarray | None = None
    ) -> np.ndarray:
        """`term_weights` multiply a query's values."""
        rest = LeftOutCounts.of(self, plan, *member_and_query_rows(X, plan), term_weights)
        totals, lengths, terms = rest.class_totals(self), rest.lengths(), rest.vocabulary()
        nothing = np.zeros(len(self.class_count))
        out = np.empty((len(alphas), *totals.shape))
        for scores, alpha in zip(out, alphas, strict=True):
            scores[:] = self._numerators(alpha, nothing, floored_log)(rest.queries)
            rest.set_pairs(scores, floored_log(rest.counts + rest.of_links(alpha)))
            scores -= lengths * floored_log(totals + rest.vocabulary(alpha), terms)
        return out
