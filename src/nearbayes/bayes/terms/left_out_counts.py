"""What is left of the term counts that a chosen row needs, once its group is taken out.

A term that only the group had is lost: the model without the group would not have it in its
vocabulary. It gives no evidence, and no share of the smoothing goes to it.
"""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy.sparse import csr_array

from nearbayes.bayes.leave_out import LeaveOutPlan
from nearbayes.bayes.smoothing import count_left
from nearbayes.bayes.terms.counts import TermCounts
from nearbayes.bayes.terms.values import AS_IS, as_read
from nearbayes.features.runs import starts_of
from nearbayes.runtime.arrays import sparse_parts
from nearbayes.runtime.compile import inline, kernel


@dataclass(frozen=True)
class LeftOutCounts:
    plan: LeaveOutPlan
    leavers: csr_array  # a row per member
    queries: csr_array  # a row per chosen row, with 0 for lost terms
    totals: np.ndarray  # for each value of `queries`: its term's count over all classes
    links: csr_array  # a row per pair, whose indices are the places of its values in `queries`
    counts: np.ndarray  # for each link: the term's count in the pair's class
    lost: csr_array  # (groups, terms)

    @classmethod
    def of(
        cls,
        model: TermCounts,
        plan: LeaveOutPlan,
        leavers: Any,
        queries: Any,
        term_weights: np.ndarray | None = None,
    ) -> Self:
        leavers, queries = csr_array(leavers), csr_array(queries)
        values = queries.data.astype(float)
        if term_weights is not None:
            values *= term_weights[queries.indices]
        link_starts = starts_of(np.diff(queries.indptr)[plan.pair_rows])
        totals, counts = np.empty(queries.nnz), np.empty(link_starts[-1])
        places = np.empty(link_starts[-1], np.int64)
        lost_starts, lost_terms = np.zeros_like(plan.part_starts), np.empty(leavers.nnz, int)
        _take_out(
            (*sparse_parts(leavers), plan.weights, plan.member_starts),
            (plan.part_starts, plan.part_classes, plan.askers, plan.asker_starts),
            (*sparse_parts(queries)[:2], plan.pair_starts, link_starts),
            (model.cells.starts, model.cells.classes, model.cells.counts, model.term_totals),
            len(model.class_count),
            np.zeros((2, model.n_terms)),
            (values, totals, places, counts, lost_starts, lost_terms),
        )
        lost = np.ones(lost_starts[-1]), lost_terms[: lost_starts[-1]], lost_starts
        links = values if len(places) == len(values) else values[places], places, link_starts
        return cls(
            plan,
            leavers,
            csr_array((values, queries.indices, queries.indptr), shape=queries.shape),
            totals,
            csr_array(links, shape=(len(link_starts) - 1, max(queries.nnz, 1))),
            counts,
            csr_array(lost, shape=(len(lost_starts) - 1, model.n_terms)),
        )

    def class_totals(self, model: TermCounts) -> np.ndarray:
        """(chosen rows, classes): the sum of all terms in each class."""
        lengths = self.leavers @ np.ones(model.n_terms)
        return self.plan.remaining(model.class_totals, lengths)

    def vocabulary(self, alpha: Any = 1.0) -> np.ndarray:
        """(chosen rows, 1): the sum of alpha over the terms that are not lost."""
        alphas = np.broadcast_to(alpha, self.lost.shape[1])
        kept = np.maximum(alphas.sum() - self.lost @ alphas, 0)
        return kept[self.plan.row_groups, None]

    def lengths(self) -> np.ndarray:
        """(chosen rows, 1): the sum of each query's values."""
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


def read_rows(X: Any, plan: LeaveOutPlan, threshold: float = AS_IS) -> tuple[Any, Any]:
    """The rows that leave and the rows that are scored, which are often the same, or all of X."""
    everything = np.array_equal(plan.rows, np.arange(X.shape[0]))
    queries = as_read(X if everything else X[plan.rows], threshold)
    if np.array_equal(plan.members, plan.rows):
        return queries, queries
    return as_read(X[plan.members], threshold), queries


@inline
def _count_in(cells: tuple, n_classes: int, term: int, label: int) -> float:
    starts, classes, counts, _ = cells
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
def _take_out(
    leavers: tuple,
    groups: tuple,
    queries: tuple,
    cells: tuple,
    n_classes: int,
    gone: np.ndarray,
    out: tuple,
) -> None:
    """`gone` holds what leaves of each term: with the part in row 0, with the group in row 1."""
    starts, terms, values, weights, member_starts = leavers
    part_starts, part_classes, askers, asker_starts = groups
    query_starts, query_terms, pair_starts, link_starts = queries
    query_values, totals, places, counts, lost_starts, lost_terms = out
    term_totals, lost = cells[3], 0
    for group in range(len(part_starts) - 1):
        first_part, last_part = part_starts[group], part_starts[group + 1]
        for part in range(first_part, last_part):
            for member in range(member_starts[part], member_starts[part + 1]):
                for k in range(starts[member], starts[member + 1]):
                    gone[0, terms[k]] += weights[member] * values[k]
                    gone[1, terms[k]] += weights[member] * values[k]
            for asker in range(asker_starts[group], asker_starts[group + 1]):
                row = askers[asker]
                link = link_starts[pair_starts[row] + part - first_part]
                for k in range(query_starts[row], query_starts[row + 1]):
                    term = np.int64(query_terms[k])
                    whole = _count_in(cells, n_classes, term, part_classes[part])
                    places[link], counts[link] = k, count_left(whole, gone[0, term])
                    link += 1
            for k in range(starts[member_starts[part]], starts[member_starts[part + 1]]):
                gone[0, terms[k]] = 0.0
        for asker in range(asker_starts[group], asker_starts[group + 1]):
            for k in range(query_starts[askers[asker]], query_starts[askers[asker] + 1]):
                totals[k] = count_left(term_totals[query_terms[k]], gone[1, query_terms[k]])
                if totals[k] == 0 and gone[1, query_terms[k]] > 0:
                    query_values[k] = 0.0
        for k in range(starts[member_starts[first_part]], starts[member_starts[last_part]]):
            if gone[1, terms[k]] > 0 and count_left(term_totals[terms[k]], gone[1, terms[k]]) == 0:
                lost_terms[lost] = terms[k]
                lost += 1
            gone[1, terms[k]] = 0.0
        lost_starts[group + 1] = lost
