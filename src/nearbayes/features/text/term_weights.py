"""From counts of terms to their weights."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from nearbayes.features.matrices import canonical_matrix
from nearbayes.runtime.compile import inline, vector_kernel
from nearbayes.storage.stored import Stored, require

SCHEMES = "tfidf", "counts", "presence", "bm25"
_DAMPED = np.append(0, 1 + np.log(np.arange(1, 64)))


def inverse_frequency(frequency: Any, rows: int) -> np.ndarray:
    return np.asarray(1 + np.log((1 + rows) / (1 + frequency)), np.float32)


class Weighted(NamedTuple):
    matrix: Any
    coverage: np.ndarray  # the share of each text that the vocabulary holds


@dataclass(frozen=True, eq=False)
class TermWeights(Stored, tag="term_weights"):
    """One of `SCHEMES`. The default, tfidf, is (1 + log count) x idf, scaled to length 1.

    Unknown terms count in that length, as the rarest of terms. Otherwise one known word would
    be scaled up to speak for a whole text.
    """

    scheme: str
    idf: np.ndarray
    n_texts: int
    mean_length: float
    k1: float = 1.2  # of BM25, as is b
    b: float = 0.75

    @classmethod
    def fit(cls, scheme: str, counts: Any, frequency: np.ndarray) -> Self:
        rows = counts.shape[0]
        usual = max(float(counts.data.sum(dtype=np.float64)), 1.0) / rows
        return cls(scheme, inverse_frequency(frequency, rows), rows, usual)

    def extended(self, frequency: np.ndarray, rows: int) -> Self:
        """With new terms that `rows` new rows hold so often. Old terms keep their weights."""
        idf = np.r_[self.idf, inverse_frequency(frequency, self.n_texts + rows)]
        return replace(self, idf=idf, n_texts=self.n_texts + rows)

    @cached_property
    def with_unknown(self) -> np.ndarray:
        """Each term's idf, and last that of an unknown term."""
        return np.append(self.idf, inverse_frequency(1, self.n_texts))

    def apply(self, counts: Any) -> Weighted:
        """Weigh `counts` in place. Columns past the last idf are unknown terms, and are dropped."""
        lengths = counts @ np.ones(counts.shape[1]) if self.scheme == "bm25" else None
        starts, known = counts.indptr.copy(), np.empty(counts.shape[0])
        terms, values, scaled = counts.indices, counts.data, self.scheme == "tfidf"
        size = _tfidf(starts, terms, values, self.with_unknown, scaled, known)
        terms, values = terms[:size], values[:size]
        if self.scheme == "presence":
            values.fill(1)
        elif lengths is not None:
            damping = 1 - self.b + self.b * lengths / self.mean_length
            values /= values + self.k1 * np.repeat(damping, np.diff(starts))
            values *= (1 + self.k1) * self.idf[terms]
        return Weighted(canonical_matrix(starts, terms, values, len(self.idf)), known)

    def _loaded(self) -> None:
        require(self.scheme in SCHEMES and self.n_texts > 0 < self.mean_length, "the term weights")
        require(self.idf.dtype == np.float32 and self.idf.ndim == 1, "the terms' rarity")
        require(bool(((self.idf >= 1) & (self.idf < 100)).all()), "the terms' rarity")


@inline
def _damped(count: float) -> float:
    """1 + log count, or the count itself below 1. A table spares a branch that is hard to guess."""
    whole = np.uint64(min(count, len(_DAMPED) - 1))
    if whole == count:
        return _DAMPED[whole]
    return 1 + math.log(count) if count > 1 else np.float64(count)


@vector_kernel
def _tfidf(
    starts: np.ndarray,
    terms: np.ndarray,
    values: np.ndarray,
    idf: np.ndarray,
    scaled: bool,
    known: np.ndarray,
) -> int:
    """Close up each row's known terms, which get their weights if `scaled`. Returns how many."""
    unknown, size, last = np.uint64(len(idf) - 1), np.uint64(0), np.uint64(0)
    for row in range(len(known)):
        first, last, begin = last, np.uint64(starts[row + 1]), size
        inside = whole = np.float64(0)
        for at in range(first, last):
            term = min(np.uint64(terms[at]), unknown)
            weight = np.float32(_damped(values[at]) * idf[term])
            terms[size], values[size] = term, weight if scaled else values[at]
            size += np.uint64(term < unknown)
            square = np.float64(weight * weight)
            inside, whole = inside + square * (term < unknown), whole + square
        whole = max(whole, np.float64(1))
        starts[row + 1], known[row] = size, inside / whole
        factor = np.float32(1 / math.sqrt(whole) if scaled else 1)
        for at in range(begin, size):
            values[at] *= factor
    return int(size)
