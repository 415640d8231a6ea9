"""Each term is present or absent, and both are evidence."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy.sparse import csr_array

from nearbayes.bayes.leave_out import LeaveOutPlan
from nearbayes.bayes.likelihood import class_counts
from nearbayes.bayes.likelihoods.categorical import Categorical
from nearbayes.bayes.smoothing import Log, floored_log, subtract
from nearbayes.bayes.terms.counting import count_terms, full_table
from nearbayes.bayes.terms.counts import TermCounts
from nearbayes.bayes.terms.left_out_counts import LeftOutCounts, member_and_query_rows
from nearbayes.bayes.terms.linear import LinearScorer
from nearbayes.bayes.terms.padded_csr import PaddedCsr
from nearbayes.bayes.terms.values import NO_THRESHOLD, split_missing
from nearbayes.errors import InputError
from nearbayes.features.inputs import check_finite, locate_first
from nearbayes.features.matrices import values_of
from nearbayes.runtime.arrays import sparse_parts
from nearbayes.storage.stored import require


@dataclass(frozen=True, eq=False)
class Bernoulli(TermCounts, tag="bernoulli_likelihood"):
    """P(t is present | c) = (n[t, c] + alpha) / (rows of c in which t is not missing + 2 alpha)."""

    missing: csr_array
    threshold: float

    @classmethod
    def count(
        cls,
        X: Any,
        labels: np.ndarray,
        n_classes: int,
        weights: np.ndarray | None = None,
        threshold: float = 0.0,
    ) -> Self:
        """A value above the threshold is present. With NO_THRESHOLD, values lie between 0 and 1."""
        if threshold == NO_THRESHOLD and (outside := (values_of(X) < 0) | (values_of(X) > 1)).any():
            raise InputError(
                f"With binarize=None values lie between 0 and 1, but not at "
                f"{locate_first(X, outside)}. Set binarize to a threshold."
            )
        counts, invalid = count_terms(X, labels, n_classes, weights, threshold)
        missing = csr_array(counts.shape)
        if invalid:
            check_finite(X, allow_nan=True)
            known, is_missing = split_missing(X)
            counts, _ = count_terms(known, labels, n_classes, weights, threshold)
            missing, _ = count_terms(is_missing, labels, n_classes, weights, NO_THRESHOLD)
            missing.eliminate_zeros()
        return cls(class_counts(labels, n_classes, weights), counts, missing, threshold)

    def __add__(self, other: Self) -> Self:
        if self.threshold != other.threshold:
            raise InputError("These counts were made with another binarize. Use the same one.")
        return super().__add__(other)

    @property
    def _tables(self) -> dict[str, csr_array]:
        return {"counts": self.counts, "missing": self.missing}

    def scorer(self, alpha: float, *, log: Log = floored_log) -> LinearScorer:
        rows = self.class_count
        entries = self.entries
        if self.missing.nnz:
            entries = PaddedCsr.of(full_table(self.counts.toarray()))
        seen = entries.of_classes(rows)
        log_rows, whole = log(rows + alpha), log(rows + 2 * alpha, 2)
        if self.missing.nnz:
            seen = subtract(seen, self.missing.toarray().ravel())
        absent, odds = log(subtract(seen, entries.counts) + alpha), log(entries.counts + alpha)
        absent -= entries.of_classes(log_rows)
        odds -= absent
        odds -= log(alpha)
        if self.missing.nnz:
            absent -= log(seen + 2 * alpha, 2) - entries.of_classes(whole)
        bias = entries.by_class(absent) + self.n_terms * (log_rows - whole)
        by_absence = LinearScorer(entries, absent, 0.0, log_rows - whole, np.zeros_like(rows))
        by_class = log(alpha) - log_rows
        return LinearScorer(entries, odds, 0.0, by_class, bias, 1.0, self.threshold, by_absence)

    def left_out(
        self, X: Any, plan: LeaveOutPlan, alphas: Sequence, term_weights: np.ndarray | None = None
    ) -> np.ndarray:
        """`term_weights` multiply the log-odds of the terms that are present."""
        if self.missing.nnz or np.isnan(values_of(X).sum()):
            return self._left_out_with_missing(X, plan, alphas)
        members, queries = member_and_query_rows(X, plan, self.threshold)
        rest = LeftOutCounts.of(self, plan, members, queries, term_weights)
        rows, terms = plan.remaining(self.class_count), rest.vocabulary()
        link_rows = np.repeat(rows[plan.pairs], np.diff(rest.links.indptr))
        link_absent = subtract(link_rows, rest.counts)
        part_absent = self._absent_sums(rest, alphas)
        out = np.empty((len(alphas), *rows.shape))
        for scores, alpha, by_part in zip(out, alphas, part_absent, strict=True):
            whole = self.scorer(alpha)
            whole.threshold = NO_THRESHOLD  # the queries are already binarised and weighted
            scores[:] = whole(rest.queries)
            scores += self.n_terms * floored_log(self.class_count + 2 * alpha, 2)
            odds = floored_log(rest.counts + alpha) - floored_log(link_absent + alpha)
            rest.set_pairs(scores, odds)
            scores[plan.pairs] += by_part[plan.pair_parts]
            scores -= (self.n_terms - terms) * floored_log(rows + alpha)
            scores -= terms * floored_log(rows + 2 * alpha, 2)
        return out

    def _absent_sums(self, rest: LeftOutCounts, alphas: Sequence) -> np.ndarray:
        """(alphas, parts): the sum over all terms of log(rows left without the term + alpha)."""
        plan, weights = rest.plan, rest.plan.weight_matrix()
        classes = plan.part_classes
        rows = subtract(self.class_count[classes], weights.sum(axis=1))
        sums = np.zeros((len(alphas), len(classes)))
        # First assume that no term's count changes. Then only distinct counts need a logarithm.
        starts, _, values = sparse_parts(self.counts.T.tocsr())
        for label in np.unique(classes):
            counts = values[starts[label] : starts[label + 1]]
            unused = self.n_terms - len(counts)
            counts, repeats = np.unique(counts, return_counts=True)
            counts, repeats = np.append(counts, 0), np.append(repeats, unused)
            parts = np.flatnonzero(classes == label)
            sizes, indices = np.unique(rows[parts], return_inverse=True)
            for alpha, by_part in zip(alphas, sums, strict=True):
                found = [floored_log(subtract(size, counts) + alpha) @ repeats for size in sizes]
                by_part[parts] = np.array(found)[indices]
        # Then correct the sum for the terms that the part holds.
        removed = (weights @ rest.members).tocoo()
        if removed.nnz:
            before, sizes = self.counts[removed.col, classes[removed.row]], rows[removed.row]
            assumed = subtract(sizes, before)
            actual = subtract(sizes, subtract(before, removed.data))
            for alpha, by_part in zip(alphas, sums, strict=True):
                change = floored_log(actual + alpha) - floored_log(assumed + alpha)
                by_part += np.bincount(removed.row, change, len(classes))
        return sums

    def _left_out_with_missing(self, X: Any, plan: LeaveOutPlan, alphas: Sequence) -> np.ndarray:
        """A term with missing values has its own row count, so it is scored as a category."""
        incomplete = np.diff(self.missing.indptr) > 0
        incomplete |= np.ravel(split_missing(X)[1].sum(axis=0)) > 0
        some, others = np.flatnonzero(incomplete), np.flatnonzero(~incomplete)
        present = self.counts[some].toarray()
        absent = subtract(subtract(self.class_count, self.missing[some].toarray()), present)
        table = np.stack([absent, present], axis=1).reshape(2 * len(some), -1)
        columns = Categorical(self.class_count, [np.arange(2)] * len(some), table)
        values = X[:, some] if isinstance(X, np.ndarray) else X[:, some].toarray()
        threshold = 0.5 if self.threshold == NO_THRESHOLD else self.threshold
        codes = np.where(np.isnan(values), -1, values > threshold)
        out = columns.left_out(codes, plan, alphas, declared=2)
        if len(others):
            tables = {name: table[others] for name, table in self._tables.items()}
            out += self._with(tables).left_out(X[:, others], plan, alphas)
        return out

    def _loaded(self) -> None:
        super()._loaded()
        require(type(self.threshold) is float, "the threshold")
