"""From counts of terms to their weights: tf-idf, and the other schemes of the default model."""

import math
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from nearbayes.features.matrices import canonical_matrix
from nearbayes.runtime.compile import inline, vector_kernel
from nearbayes.runtime.forks import cached_property
from nearbayes.storage.stored import Stored, require

SCHEMES = "tfidf", "counts", "presence", "bm25"
NORMS = None, "l1", "l2"  # a norm's index is its power
_SUBLINEAR = np.append(0, 1 + np.log(np.arange(1, 64)))


class Weighted(NamedTuple):
    matrix: Any
    coverage: np.ndarray  # the share of each row's norm, squared for l2, that is on known terms


def inverse_frequency(frequency: Any, n_texts: int, *, smooth: bool = True) -> np.ndarray:
    """idf = 1 + ln(n_texts / document frequency). Smoothing adds a text that holds every term."""
    return 1 + np.log(max(n_texts + smooth, 1) / np.maximum(frequency + smooth, 1))


def tfidf(
    counts: Any, idf: np.ndarray, *, sublinear: bool, norm: str | None, keep_counts: bool = False
) -> Weighted:
    """Overwrite a CSR matrix with tf x idf, where tf is the count or 1 + ln(count), and normalise.

    The last idf is that of unknown terms, which are all the columns from its index on. They count
    in the norm and are then dropped. With `keep_counts`, only the coverage uses the weights.
    """
    starts, coverage = counts.indptr.copy(), np.empty(counts.shape[0])
    terms, values = counts.indices, counts.data
    size = _tfidf(starts, terms, values, idf, sublinear, NORMS.index(norm), keep_counts, coverage)
    return Weighted(canonical_matrix(starts, terms[:size], values[:size], len(idf) - 1), coverage)


@dataclass(frozen=True, eq=False)
class TermWeights(Stored, tag="term_weights"):
    """One of `SCHEMES`. The default, tfidf, is (1 + ln count) x idf, scaled to length 1.

    Unknown terms count in that length, with the idf of a term that one text holds. Otherwise a
    text's only known word would get the weight of a whole text.
    """

    scheme: str
    idf: np.ndarray
    n_texts: int
    mean_length: float
    k1: float = 1.2  # of BM25, as is b
    b: float = 0.75

    @classmethod
    def fit(cls, scheme: str, counts: Any, frequency: np.ndarray) -> Self:
        n_texts = counts.shape[0]
        mean_length = max(float(counts.data.sum(dtype=np.float64)), 1.0) / n_texts
        idf = inverse_frequency(frequency, n_texts).astype(np.float32)
        return cls(scheme, idf, n_texts, mean_length)

    def with_unknown(self, count: int) -> Self:
        """With so many more terms, each weighted as if one text had it."""
        idf = inverse_frequency(np.ones(count), self.n_texts).astype(np.float32)
        return replace(self, idf=np.r_[self.idf, idf])

    def apply(self, counts: Any) -> Weighted:
        """Weigh `counts` in place. Columns past the last idf are unknown terms, and are dropped."""
        lengths = counts @ np.ones(counts.shape[1]) if self.scheme == "bm25" else None
        idf, keep_counts = self._idf_with_unknown, self.scheme != "tfidf"
        matrix, coverage = tfidf(counts, idf, sublinear=True, norm="l2", keep_counts=keep_counts)
        if self.scheme == "presence":
            matrix.data.fill(1)
        elif lengths is not None:
            damping = 1 - self.b + self.b * lengths / self.mean_length
            matrix.data /= matrix.data + self.k1 * np.repeat(damping, np.diff(matrix.indptr))
            matrix.data *= (1 + self.k1) * self.idf[matrix.indices]
        return Weighted(matrix, coverage)

    def min_frequency(self) -> int:
        """The document frequency of the rarest term, from its idf."""
        return round((1 + self.n_texts) / math.exp(self.idf.max(initial=1) - 1) - 1)

    @cached_property
    def _idf_with_unknown(self) -> np.ndarray:
        return np.append(self.idf, np.float32(inverse_frequency(1, self.n_texts)))

    def _loaded(self) -> None:
        require(self.scheme in SCHEMES and self.n_texts > 0 < self.mean_length, "the term weights")
        require(self.idf.dtype == np.float32 and self.idf.ndim == 1, "the terms' idf")
        require(bool(((self.idf >= 1) & (self.idf < 100)).all()), "the terms' idf")


@inline
def _sublinear(count: float) -> float:
    """1 + ln(count), or the count itself below 1. The table avoids an unpredictable branch."""
    whole = np.uint64(min(count, len(_SUBLINEAR) - 1))
    if whole == count:
        return _SUBLINEAR[whole]
    return 1 + math.log(count) if count > 1 else np.float64(count)


@vector_kernel
def _tfidf(
    starts: np.ndarray,
    terms: np.ndarray,
    values: np.ndarray,
    idf: np.ndarray,
    sublinear: bool,
    power: int,
    keep_counts: bool,
    coverage: np.ndarray,
) -> int:
    """Move the known terms' entries to the front of the arrays, and return their number."""
    real = values.dtype.type
    unknown, size, last = np.uint64(len(idf) - 1), np.uint64(0), np.uint64(0)
    for row in range(len(coverage)):
        first, last, begin = last, np.uint64(starts[row + 1]), size
        known = total = np.float64(0)
        for at in range(first, last):
            term = min(np.uint64(terms[at]), unknown)
            weight = real((_sublinear(values[at]) if sublinear else values[at]) * idf[term])
            terms[size], values[size] = term, values[at] if keep_counts else weight
            size += np.uint64(term < unknown)
            part = np.float64(weight * weight if power == 2 else weight)
            known, total = known + part * (term < unknown), total + part
        total = max(total, np.float64(1))  # any whole count already gives a weight of 1 or more
        starts[row + 1], coverage[row] = size, known / total
        if power and not keep_counts:
            factor = real(1 / (math.sqrt(total) if power == 2 else total))
            for at in range(begin, size):
                values[at] *= factor
    return int(size)
