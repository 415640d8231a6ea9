"""The term counts that a query needs, after its group is subtracted.

A term that only the group had is lost: the model without the group would not have it in its
vocabulary. It gives no evidence, and no share of the smoothing goes to it.
"""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy.sparse import csr_array

from nearbayes.bayes.leave_out import LeaveOutPlan
from nearbayes.bayes.smoothing import subtract_count
from nearbayes.bayes.terms.counts import TermCounts
from nearbayes.bayes.terms.values import NO_THRESHOLD, term_values
from nearbayes.features.runs import starts_of
from nearbayes.runtime.arrays import sparse_parts
from nearbayes.runtime.compile import inline, kernel


@dataclass(frozen=True)
class LeftOutCounts:
    """A *link* is one stored value of a query, together with one part of the query's group."""

    plan: LeaveOutPlan
    members: csr_array  # a row per member
    queries: csr_array  # a row per query, with 0 for lost terms
    totals: np.ndarray  # for each value of `queries`: its term's count over all classes
    links: csr_array  # a row per pair; its column indices point into `queries.data`
    counts: np.ndarray  # for each link: the term's count in the pair's class
    lost: csr_array  # (groups, terms)

    @classmethod
    def of(
        cls,
        model: TermCounts,
        plan: LeaveOutPlan,
        members: Any,
        queries: Any,
        term_weights: np.ndarray | None = None,
    ) -> Self:
        members, queries = csr_array(members), csr_array(queries)
        values = queries.data.astype(float)
        if term_weights is not None:
            values *= term_weights[queries.indices]
        link_starts = starts_of(np.diff(queries.indptr)[plan.pair_queries])
        totals, counts = np.empty(queries.nnz), np.empty(link_starts[-1])
        link_values = np.empty(link_starts[-1], np.int64)
        lost_starts, lost_terms = np.zeros_like(plan.part_starts), np.empty(members.nnz, int)
        _subtract_groups(
            (*sparse_parts(members), plan.weights, plan.member_starts),
            plan.group_arrays,
            (*sparse_parts(queries)[:2], plan.pair_starts, link_starts),
            (model.entries.starts, model.entries.classes, model.entries.counts, model.term_totals),
            len(model.class_count),
            np.zeros((2, model.n_terms)),
            (values, totals, link_values, counts, lost_starts, lost_terms),
        )
        lost = np.ones(lost_starts[-1]), lost_terms[: lost_starts[-1]], lost_starts
        links = values[link_values], link_values, link_starts
        return cls(
            plan,
            members,
            csr_array((values, queries.indices, queries.indptr), shape=queries.shape),
            totals,
            csr_array(links, shape=(len(link_starts) - 1, max(queries.nnz, 1))),
            counts,
            csr_array(lost, shape=(len(lost_starts) - 1, model.n_terms)),
        )

    def class_totals(self, model: TermCounts) -> np.ndarray:
        """(queries, classes): the sum of all terms in each class."""
        lengths = self.members @ np.ones(model.n_terms)
        return self.plan.remaining(model.class_totals, lengths)

    def vocabulary(self, alpha: Any = 1.0) -> np.ndarray:
        """(queries, 1): the sum of alpha over the terms that are not lost."""
        alphas = np.broadcast_to(alpha, self.lost.shape[1])
        kept = np.maximum(alphas.sum() - self.lost @ alphas, 0)
        return kept[self.plan.row_groups, None]

    def lengths(self) -> np.ndarray:
        """(queries, 1): the sum of each query's values."""
        return (self.queries @ np.ones(self.queries.shape[1]))[:, None]

    def of_links(self, alpha: Any) -> Any:
        """Each link's alpha, given one per term or one for all."""
        return alpha[self.queries.indices[self.links.indices]] if np.ndim(alpha) else alpha

    def set_pairs(self, sums: np.ndarray, by_link: np.ndarray) -> None:
        """Where the group had rows of a class, replace the sum by that of value x `by_link`."""
        starts = self.links.indptr
        used = np.flatnonzero(np.diff(starts))
        pairs = np.zeros(len(starts) - 1)
        pairs[used] = np.add.reduceat(self.links.data * by_link, starts[used])
        sums[self.plan.pairs] = pairs


def member_and_query_rows(
    X: Any, plan: LeaveOutPlan, threshold: float = NO_THRESHOLD
) -> tuple[Any, Any]:
    """The rows of the members and of the queries. No copy is made where they are the same."""
    everything = np.array_equal(plan.rows, np.arange(X.shape[0]))
    queries = term_values(X if everything else X[plan.rows], threshold)
    if np.array_equal(plan.members, plan.rows):
        return queries, queries
    return term_values(X[plan.members], threshold), queries


@inline
def _count_in(entries: tuple, n_classes: int, term: int, label: int) -> float:
    starts, classes, counts, _ = entries
    low, high = starts[term], starts[term + 1]
    if high - low == n_classes:
        return counts[low + label]
    while low < high:
        middle = (low + high) // 2
        if classes[middle] == label:
            return counts[middle]
        low, high = (middle + 1, high) if classes[middle] < label else (low, middle)
    return 0.0


@kernel
def _subtract_groups(
    members: tuple,
    groups: tuple,
    queries: tuple,
    entries: tuple,
    n_classes: int,
    removed: np.ndarray,
    out: tuple,
) -> None:
    """`removed` holds each term's count in the part (row 0) and in the whole group (row 1)."""
    starts, terms, values, weights, member_starts = members
    part_starts, part_classes, group_queries, group_query_starts = groups
    query_starts, query_terms, pair_starts, link_starts = queries
    query_values, totals, link_values, counts, lost_starts, lost_terms = out
    term_totals, lost = entries[3], 0
    for group in range(len(part_starts) - 1):
        first_part, last_part = part_starts[group], part_starts[group + 1]
        for part in range(first_part, last_part):
            for member in range(member_starts[part], member_starts[part + 1]):
                for k in range(starts[member], starts[member + 1]):
                    removed[0, terms[k]] += weights[member] * values[k]
                    removed[1, terms[k]] += weights[member] * values[k]
            for query in range(group_query_starts[group], group_query_starts[group + 1]):
                row = group_queries[query]
                link = link_starts[pair_starts[row] + part - first_part]
                for k in range(query_starts[row], query_starts[row + 1]):
                    term = np.int64(query_terms[k])
                    whole = _count_in(entries, n_classes, term, part_classes[part])
                    link_values[link], counts[link] = k, subtract_count(whole, removed[0, term])
                    link += 1
            for k in range(starts[member_starts[part]], starts[member_starts[part + 1]]):
                removed[0, terms[k]] = 0.0
        for query in range(group_query_starts[group], group_query_starts[group + 1]):
            row = group_queries[query]
            for k in range(query_starts[row], query_starts[row + 1]):
                totals[k] = subtract_count(term_totals[query_terms[k]], removed[1, query_terms[k]])
                if totals[k] == 0 and removed[1, query_terms[k]] > 0:
                    query_values[k] = 0.0
        for k in range(starts[member_starts[first_part]], starts[member_starts[last_part]]):
            in_group = removed[1, terms[k]]
            if in_group > 0 and subtract_count(term_totals[terms[k]], in_group) == 0:
                lost_terms[lost] = terms[k]
                lost += 1
            removed[1, terms[k]] = 0.0
        lost_starts[group + 1] = lost
