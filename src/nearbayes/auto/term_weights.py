"""From counts of terms to their weights."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from nearbayes.features.matrices import canonical_matrix
from nearbayes.files.stored import Stored, require
from nearbayes.simd.arrays import read_only, sparse_parts
from nearbayes.simd.compile import inline, vector_kernel

SCHEMES = "tfidf", "counts", "presence", "bm25"
_SATURATION, _LENGTH_SHARE = 1.2, 0.75  # BM25's customary k1 and b
_DAMPED = np.append(0, 1 + np.log(np.arange(1, 64)))
_FAINTEST = 0.1  # of a text's heaviest word: lighter ones slow a search and barely move it


def inverse_frequency(frequency: Any, rows: int) -> np.ndarray:
    return np.asarray(1 + np.log((1 + rows) / (1 + frequency)), np.float32)


class Weighted(NamedTuple):
    matrix: Any
    known: np.ndarray  # the share of each text that the vocabulary holds


@dataclass(frozen=True, eq=False)
class TermWeights(Stored):
    """One of `SCHEMES`. The default, tfidf, is (1 + log count) x idf, scaled to length 1.

    Unknown terms count in that length, as the rarest of terms. Otherwise one known word would
    be scaled up to speak for a whole text.
    """

    scheme: str
    idf: np.ndarray
    rows: int
    usual_length: float

    @classmethod
    def fit(cls, scheme: str, counts: Any, frequency: np.ndarray) -> Self:
        rows = counts.shape[0]
        usual = max(float(counts.data.sum(dtype=np.float64)), 1.0) / rows
        return cls(scheme, inverse_frequency(frequency, rows), rows, usual)

    def extended(self, frequency: np.ndarray, rows: int) -> Self:
        """With new terms that `rows` new rows hold so often. Old terms keep their weights."""
        idf = np.r_[self.idf, inverse_frequency(frequency, self.rows + rows)]
        return replace(self, idf=idf, rows=self.rows + rows)

    @cached_property
    def with_unknown(self) -> np.ndarray:
        """Each term's idf, and last that of an unknown term."""
        return np.append(self.idf, inverse_frequency(1, self.rows))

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
            damping = 1 - _LENGTH_SHARE + _LENGTH_SHARE * lengths / self.usual_length
            values /= values + _SATURATION * np.repeat(damping, np.diff(starts))
            values *= (1 + _SATURATION) * self.idf[terms]
        return Weighted(canonical_matrix(starts, terms, values, len(self.idf)), known)

    def _loaded(self) -> None:
        require(self.scheme in SCHEMES and self.rows > 0 < self.usual_length, "the term weights")
        require(self.idf.dtype == np.float32 and self.idf.ndim == 1, "the terms' rarity")
        require(bool(((self.idf >= 1) & (self.idf < 100)).all()), "the terms' rarity")


def emphasised(matrix: Any, gains: np.ndarray) -> Any:
    """Each term's values times its gain, without each row's faint ones."""
    starts = np.zeros(matrix.shape[0] + 1, matrix.indptr.dtype)
    ends = np.empty(matrix.shape[0], np.int64)
    terms, values = np.empty(matrix.nnz, np.int32), np.empty(matrix.nnz, np.float32)
    size = _emphasise(*sparse_parts(matrix), read_only(gains), ends, terms, values)
    starts[1:] = ends
    return canonical_matrix(starts, terms[:size], values[:size], matrix.shape[1])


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


@vector_kernel
def _emphasise(
    starts: np.ndarray,
    terms: np.ndarray,
    values: np.ndarray,
    gains: np.ndarray,
    ends: np.ndarray,
    kept_terms: np.ndarray,
    kept_values: np.ndarray,
) -> int:
    size = 0
    for row in range(len(ends)):
        first, last, heaviest = np.uint64(starts[row]), np.uint64(starts[row + 1]), np.float32(0)
        for at in range(first, last):
            heaviest = max(heaviest, values[at] * gains[terms[at]])
        for at in range(first, last):
            value = values[at] * gains[terms[at]]
            kept_terms[np.uint64(size)], kept_values[np.uint64(size)] = terms[at], value
            size += value >= _FAINTEST * heaviest
        ends[row] = size
    return size
