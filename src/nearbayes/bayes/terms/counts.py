"""The statistics that the multinomial, Bernoulli and complement likelihoods share."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy.sparse import csr_array, vstack

from nearbayes.bayes.likelihood import Likelihood, class_counts, expand_axis, require_counts
from nearbayes.bayes.terms.counting import add_tables, count_terms
from nearbayes.bayes.terms.padded_csr import PaddedCsr
from nearbayes.bayes.terms.values import NO_THRESHOLD, split_missing
from nearbayes.errors import InputError
from nearbayes.features.inputs import check_finite, locate_first
from nearbayes.features.matrices import values_of
from nearbayes.runtime.forks import cached_property
from nearbayes.storage.stored import require


@dataclass(frozen=True, eq=False)
class TermCounts(Likelihood):
    """`counts[t, c]` is the weighted sum of term t over the rows of class c."""

    counts: csr_array

    @classmethod
    def count(
        cls, X: Any, labels: np.ndarray, n_classes: int, weights: np.ndarray | None = None
    ) -> Self:
        """X is dense or CSR. A missing value counts as 0."""
        counts, invalid = count_terms(X, labels, n_classes, weights, NO_THRESHOLD)
        if invalid:
            check_finite(X, allow_nan=True)
            if (negative := values_of(X) < 0).any():
                raise InputError(
                    f"Negative values in data passed to {cls.__name__}NB (input X), first at "
                    f"{locate_first(X, negative)}. Use GaussianNB or MixedNB for measurements."
                )
            return cls.count(split_missing(X)[0], labels, n_classes, weights)
        return cls(class_counts(labels, n_classes, weights), counts)

    @property
    def width(self) -> int:
        return self.counts.shape[0]

    n_terms = width

    @cached_property
    def entries(self) -> PaddedCsr:
        return PaddedCsr.of(self.counts)

    @cached_property
    def term_totals(self) -> np.ndarray:
        return self.counts @ np.ones(len(self.class_count))

    @cached_property
    def class_totals(self) -> np.ndarray:
        return self.counts.T @ np.ones(self.n_terms)

    def __add__(self, other: Self) -> Self:
        """If one has more terms, its extra terms are new ones at the end."""
        if self.n_terms < other.n_terms:
            return TermCounts.__add__(other, self)
        if self.n_terms > other.n_terms:
            other = other.with_terms(np.arange(other.n_terms), self.n_terms)
        sums = {
            name: add_tables(table, other._tables[name]) for name, table in self._tables.items()
        }
        return replace(self, **sums, class_count=self.class_count + other.class_count)

    def with_classes(self, indices: np.ndarray, n_classes: int) -> Self:
        shape = self.n_terms, n_classes
        moved = {
            name: csr_array(
                (t.data.copy(), indices[t.indices].astype(t.indices.dtype), t.indptr), shape
            )
            for name, t in self._tables.items()
        }
        return self._with(moved, class_count=expand_axis(self.class_count, indices, n_classes))

    def with_terms(self, indices: np.ndarray, n_terms: int) -> Self:
        """The same statistics in another vocabulary, in which term t is now `indices[t]`.

        Terms that get the same index are added, and those that get a negative one are dropped.
        """
        kept = np.flatnonzero(indices >= 0).astype(np.int32)
        entries = indices[kept].astype(np.int32), kept
        selection = csr_array((np.ones(len(kept)), entries), shape=(n_terms, self.n_terms))
        return self._with({name: selection @ table for name, table in self._tables.items()})

    def followed_by(self, others: list[Self]) -> Self:
        """The statistics of all the rows, with each one's terms after those of the one before."""
        parts = [self, *others]
        tables = {name: vstack([p._tables[name] for p in parts], "csr") for name in self._tables}
        return self._with(tables, class_count=sum(part.class_count for part in parts))

    @property
    def _tables(self) -> dict[str, csr_array]:
        return {"counts": self.counts}

    def _with(self, tables: dict[str, Any], **others: Any) -> Self:
        for table in tables.values():
            table.sort_indices()  # full rows are read by position, and the others are searched
        return replace(self, **tables, **others)

    def _loaded(self) -> None:
        super()._loaded()
        for table in self._tables.values():
            require(table.shape == (self.n_terms, len(self.class_count)), "the counts' shape")
            require(isinstance(table, csr_array) and table.has_canonical_format, "the counts")
            require_counts(table.data, (table.nnz,))
