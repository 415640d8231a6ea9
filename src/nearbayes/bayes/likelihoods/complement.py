"""Complement Naive Bayes: a class scores high where the other classes explain a row badly."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from nearbayes.bayes.leave_out import LeaveOutPlan
from nearbayes.bayes.smoothing import MIN_ALPHA, Log, floored_log, subtract, subtract_count
from nearbayes.bayes.terms.counts import TermCounts
from nearbayes.bayes.terms.left_out_counts import LeftOutCounts, member_and_query_rows
from nearbayes.bayes.terms.linear import LinearScorer
from nearbayes.runtime.arrays import read_only, sparse_block
from nearbayes.runtime.compile import kernel
from nearbayes.runtime.threads import map_blocks


class Complement(TermCounts, tag="complement_likelihood"):
    """weight[t, c] = -log P(t | not c), a smoothed multinomial over the rows outside class c.

    With `norm`, each class's weights are divided by their sum.
    """

    smooths_by_column = True

    def scorer(self, alpha: Any, *, norm: bool = False, log: Log = floored_log) -> LinearScorer:
        entries, totals = self.entries, self.term_totals
        by_term = -log(totals + alpha)
        outside = subtract(entries.of_terms(totals), entries.counts)
        by_entry = -log(outside + entries.of_terms(alpha))
        by_entry -= entries.of_terms(by_term)
        mass = np.broadcast_to(alpha, self.n_terms).sum()
        by_class = log(subtract(self.class_totals.sum(), self.class_totals) + mass, self.n_terms)
        bias, scale = np.zeros_like(by_class), np.ones_like(by_class)
        if norm:
            sums = entries.by_class(by_entry) + by_term.sum()
            scale = _reciprocal(sums + self.n_terms * by_class)
        return LinearScorer(entries, by_entry, by_term, by_class, bias, scale)

    def left_out(
        self,
        X: Any,
        plan: LeaveOutPlan,
        alphas: Sequence,
        term_weights: np.ndarray | None = None,
        *,
        norm: bool = False,
    ) -> np.ndarray:
        members, queries = member_and_query_rows(X, plan)
        rest = LeftOutCounts.of(self, plan, members, queries, term_weights)
        totals, lengths, terms = rest.class_totals(self), rest.lengths(), rest.vocabulary()
        others = subtract(totals.sum(axis=1, keepdims=True), totals)
        if norm:  # the sum of a class's weights changes at each term that the group has
            in_group = plan.weight_matrix(by_group=True) @ rest.members > 0
            group_terms = in_group.astype(float)[plan.row_groups]
            changed = LeftOutCounts.of(self, plan, members, group_terms)
        out = np.empty((len(alphas), *totals.shape))
        for scores, alpha in zip(out, alphas, strict=True):
            by_class = floored_log(others + rest.vocabulary(alpha), terms)
            scores[:] = lengths * by_class - self._log_sums(rest, alpha)
            if norm:
                whole = self.scorer(alpha)
                unchanged = whole(csr_array(np.ones((1, self.n_terms)))) - whole(group_terms)
                unchanged -= (self.n_terms - np.diff(group_terms.indptr))[:, None] * whole.by_class
                scores *= _reciprocal(unchanged - self._log_sums(changed, alpha) + terms * by_class)
        return out

    def _log_sums(self, rest: LeftOutCounts, alpha: Any) -> np.ndarray:
        """(queries, classes): the sum of x[t] log(count of t outside the class + alpha)."""
        entries, queries = self.entries, rest.queries
        table = entries.starts, entries.classes, entries.counts
        alphas = read_only(np.maximum(np.broadcast_to(alpha, self.n_terms), MIN_ALPHA))
        sums = np.zeros((queries.shape[0], entries.n_classes))

        def add(start: int, stop: int) -> None:
            rows = sparse_block(queries, start, stop)
            _add_logs(
                *rows, rest.totals, *table, alphas, np.empty(entries.n_classes), sums[start:stop]
            )

        map_blocks(add, len(sums), 3 * entries.n_classes * queries.nnz / max(len(sums), 1))
        outside = subtract(rest.totals[rest.links.indices], rest.counts)
        rest.set_pairs(sums, floored_log(outside + rest.of_links(alpha)))
        return sums


def _reciprocal(sums: np.ndarray) -> np.ndarray:
    """A vocabulary of one term has weights of 0, which stay 0."""
    return 1 / np.where(sums > 1e-9, sums, np.inf)


@kernel
def _add_logs(
    starts: np.ndarray,
    terms: np.ndarray,
    values: np.ndarray,
    totals: np.ndarray,
    entry_starts: np.ndarray,
    entry_classes: np.ndarray,
    counts: np.ndarray,
    alphas: np.ndarray,
    changes: np.ndarray,
    out: np.ndarray,
) -> None:
    """A class that holds a share u of a term changes its logarithm by log(1 - u), which is
    -2 atanh(u / (2 - u)). Few classes can hold a large share; for the rest a short series is exact
    to 1e-13, and unlike the logarithm it vectorises."""
    for row in range(len(out)):
        shared = 0.0
        for k in range(starts[row], starts[row + 1]):
            term, total = np.int64(terms[k]), totals[k]
            smoothed, first = total + alphas[term], np.uint64(entry_starts[term])
            entries = np.uint64(entry_starts[term + 1] - entry_starts[term])
            whole = np.log(smoothed)
            shared += values[k] * whole
            for i in range(entries):
                z = counts[first + i] / (2 * smoothed - counts[first + i])
                s = z * z
                tail = 1 / 7 + s * (1 / 9 + s * (1 / 11 + s * (1 / 13)))
                changes[i] = -2 * z * (1 + s * (1 / 3 + s * (1 / 5 + s * tail)))
            for i in range(entries):
                if 4 * counts[first + i] > smoothed:
                    outside = subtract_count(total, counts[first + i])
                    changes[i] = np.log(outside + alphas[term]) - whole
                out[row, entry_classes[first + i]] += values[k] * changes[i]
        for c in range(out.shape[1]):
            out[row, c] += shared
