"""How common each term is. These statistics add, so batches and partitions give one result."""

from collections.abc import Callable
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any, Self

import numpy as np

from nearbayes.errors import InputError
from nearbayes.features.matrices import frequencies
from nearbayes.features.text.terms import TermMatrix
from nearbayes.features.text.vocabulary import Vocabulary
from nearbayes.storage.stored import Stored, require


@dataclass(frozen=True, eq=False)
class TermFrequencies(Stored, tag="term_frequencies"):
    vocabulary: Vocabulary
    texts: int
    document_frequency: np.ndarray  # texts that hold each term
    totals: np.ndarray  # what max_features ranks by: occurrences, or the document frequency

    @classmethod
    def of(cls, counts: TermMatrix, *, occurrences: bool) -> Self:
        matrix, width = counts.matrix, len(counts.vocabulary)
        document_frequency = frequencies(matrix)
        totals = (
            np.bincount(matrix.indices, matrix.data, width) if occurrences else document_frequency
        )
        return cls(counts.vocabulary, matrix.shape[0], document_frequency, totals)

    def __add__(self, other: Self) -> Self:
        """The other's new terms come last."""
        vocabulary, indices = self.vocabulary.extended(other.vocabulary)

        def added(ours: np.ndarray, theirs: np.ndarray) -> np.ndarray:
            total = np.zeros(len(vocabulary), np.int64)
            total[: len(ours)] = ours
            total[indices] += theirs.astype(np.int64)
            return total

        sums = (
            added(self.document_frequency, other.document_frequency),
            added(self.totals, other.totals),
        )
        return type(self)(vocabulary, self.texts + other.texts, *sums)

    def take(self, indices: np.ndarray) -> Self:
        if len(indices) == len(self.document_frequency) and (indices[1:] > indices[:-1]).all():
            return self
        vocabulary = self.vocabulary.take(indices)
        return type(self)(
            vocabulary, self.texts, self.document_frequency[indices], self.totals[indices]
        )

    def within(
        self,
        min_df: Any,
        max_df: Any,
        max_features: int | None,
        order: Callable[[Vocabulary], np.ndarray],
    ) -> np.ndarray:
        """The ascending indices of the terms within the limits. Ties go by `order`."""
        low, high = self._texts("min_df", min_df), self._texts("max_df", max_df)
        kept = (self.document_frequency >= low) & (self.document_frequency <= high)
        if max_features is None or kept.sum() <= max_features:
            return kept.nonzero()[0]
        indices = order(self.vocabulary)
        indices = indices[kept[indices]]
        return np.sort(indices[(-self.totals[indices]).argsort(kind="stable")[:max_features]])

    def _texts(self, name: str, limit: Any) -> float:
        if isinstance(limit, Integral) and int(limit) >= 0:
            return int(limit)
        if isinstance(limit, Real) and 0 <= float(limit) <= 1:
            return float(limit) * self.texts
        raise InputError(f"{name}={limit!r} must be a count of texts, or a share from 0.0 to 1.0.")

    def _loaded(self) -> None:
        shape = (len(self.vocabulary),)
        require(
            self.document_frequency.shape == self.totals.shape == shape, "the terms' frequencies"
        )
