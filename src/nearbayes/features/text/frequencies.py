"""How common each term is. These statistics add, so batches and partitions give one result."""

from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any, Self

import numpy as np

from nearbayes.errors import InputError
from nearbayes.features.matrices import frequencies
from nearbayes.features.text.terms import Counts
from nearbayes.features.text.vocabulary import Vocabulary
from nearbayes.storage.stored import Stored, require


@dataclass(frozen=True, eq=False)
class TermFrequencies(Stored, tag="term_frequencies"):
    vocabulary: Vocabulary
    texts: int
    document_frequency: np.ndarray  # texts that hold each term
    totals: np.ndarray  # what `most` ranks by: occurrences, or just the document_frequency

    @classmethod
    def of(cls, counts: Counts, *, occurrences: bool) -> Self:
        matrix, width = counts.matrix, len(counts.vocabulary)
        document_frequency = frequencies(matrix)
        totals = (
            np.bincount(matrix.indices, matrix.data, width) if occurrences else document_frequency
        )
        return cls(counts.vocabulary, matrix.shape[0], document_frequency, totals)

    def __add__(self, other: Self) -> Self:
        """The other's new terms come last."""
        vocabulary, places = self.vocabulary.extended(other.vocabulary)

        def added(ours: np.ndarray, theirs: np.ndarray) -> np.ndarray:
            total = np.zeros(len(vocabulary), np.int64)
            total[: len(ours)] = ours
            total[places] += theirs.astype(np.int64)
            return total

        sums = (
            added(self.document_frequency, other.document_frequency),
            added(self.totals, other.totals),
        )
        return type(self)(vocabulary, self.texts + other.texts, *sums)

    def take(self, places: np.ndarray) -> Self:
        if len(places) == len(self.document_frequency) and (places[1:] > places[:-1]).all():
            return self
        vocabulary = self.vocabulary.take(places)
        return type(self)(
            vocabulary, self.texts, self.document_frequency[places], self.totals[places]
        )

    def within(self, min_df: Any, max_df: Any, most: int | None) -> np.ndarray:
        """The rising places of the terms within the limits. Ties go to the one that sorts first."""
        low, high = self._texts("min_df", min_df), self._texts("max_df", max_df)
        kept = (self.document_frequency >= low) & (self.document_frequency <= high)
        if most is None or kept.sum() <= most:
            return kept.nonzero()[0]
        places = self.vocabulary.order()
        places = places[kept[places]]
        return np.sort(places[(-self.totals[places]).argsort(kind="stable")[:most]])

    def idf(self, smooth: bool) -> np.ndarray:
        """ln(texts / document_frequency) + 1. Smoothing adds one text that holds every term."""
        return (
            np.log(max(self.texts + smooth, 1) / np.maximum(self.document_frequency + smooth, 1))
            + 1
        )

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
