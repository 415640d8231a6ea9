"""Log-likelihoods that are linear in the terms of a row."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from nearbayes.bayes.scorer import Scorer
from nearbayes.bayes.terms.dense_sums import MANY_CLASSES, load_rows, sum_rows
from nearbayes.bayes.terms.padded_csr import PaddedCsr
from nearbayes.bayes.terms.sparse_sums import FEW_CLASSES, sum_entries, sum_few_classes
from nearbayes.bayes.terms.values import NO_THRESHOLD, split_missing
from nearbayes.features.inputs import check_finite
from nearbayes.runtime.arrays import dense_block, read_only, sparse_block
from nearbayes.runtime.compile import kernel
from nearbayes.runtime.forks import cached_property

_MAX_DENSE_WEIGHTS = 2**25  # above this many weights, dense rows are scored as sparse ones
_MIN_BLAS_ROWS = 16


@dataclass(eq=False)
class LinearScorer(Scorer):
    """log P(x | c) = bias[c] + sum over t of x[t] weight[t, c], in which

    weight[t, c] = (by_entry[t, c] + by_term[t] + by_class[c]) scale[c].

    `by_entry` is 0 where a class never had the term, so that smoothing keeps the model sparse.
    """

    entries: PaddedCsr
    by_entry: np.ndarray
    by_term: Any
    by_class: np.ndarray
    bias: np.ndarray
    scale: Any = 1.0
    threshold: float = NO_THRESHOLD
    absent: "LinearScorer | None" = None  # each absent term's part of the bias

    def __post_init__(self) -> None:
        self.n_classes = self.entries.n_classes
        self.n_terms = len(self.entries.starts) - 1
        self.bias = read_only(self.bias)

    def weights(self, terms: np.ndarray | None = None) -> np.ndarray:
        """(terms, classes): what a unit of each term adds to each log-likelihood."""
        chosen = slice(None) if terms is None else terms
        table = self.entries.dense(self.by_entry, terms)
        by_term = np.broadcast_to(self.by_term, self.n_terms)[chosen]
        _complete(table, read_only(by_term), self._per_class)
        return table

    def cost(self, X: Any) -> float:
        per_value = 0.2 if isinstance(X, np.ndarray) else 1.5
        return per_value * (1 + self.n_classes / 8) * X.size / X.shape[0]

    def each_block(self, work: Callable[[int, int], None], X: Any) -> None:
        if not self._suits_blas(X, X.shape[0]) or self.n_terms < 64:
            return super().each_block(work, X)
        step = max(2**21 // (self.n_terms + self.n_classes), 64)
        for start in range(0, X.shape[0], step):  # BLAS has threads of its own
            work(start, min(start + step, X.shape[0]))
        return None

    def fill(self, X: Any, start: int, stop: int, out: np.ndarray) -> None:
        if self._sum(X, start, stop, out):
            block = X[start:stop]
            if np.isinf(block if isinstance(X, np.ndarray) else block.data).any():
                check_finite(X, allow_nan=True)
            known, missing = split_missing(block)
            self._sum(known, 0, stop - start, out)
            if self.absent is not None:
                out -= self.absent(missing)

    def _sum(self, X: Any, start: int, stop: int, out: np.ndarray) -> bool:
        """Fill `out`, and return whether the rows held NaN or infinity."""
        if self._suits_blas(X, stop - start):
            tile = np.empty((stop - start, self.n_terms))
            if load_rows(*dense_block(X, start, stop), self.threshold, tile):
                return True
            np.matmul(tile, self._by_class.T, out=out)
            out += self.bias
            return False
        if isinstance(X, np.ndarray):
            if self._fits_table:
                block, tile = dense_block(X, start, stop), np.empty((4, self.n_terms))
                return sum_rows(*block, self.threshold, self._by_class, self.bias, tile, out)
            X, start, stop = csr_array(X[start:stop], dtype=float), 0, stop - start
        rows = sparse_block(X, start, stop)
        if self.n_classes <= FEW_CLASSES:
            sums = np.empty(FEW_CLASSES)
            return sum_few_classes(*rows, self.threshold, self._by_term, self.bias, sums, out)
        return sum_entries(*rows, self.threshold, *self._sparse_form, out)

    def _suits_blas(self, X: Any, rows: int) -> bool:
        large = rows >= _MIN_BLAS_ROWS and self.n_classes > MANY_CLASSES
        return large and isinstance(X, np.ndarray) and self._fits_table

    @cached_property
    def _fits_table(self) -> bool:
        return self.n_terms * self.n_classes <= max(_MAX_DENSE_WEIGHTS, 2 * len(self.by_entry))

    @cached_property
    def _by_term(self) -> np.ndarray:
        return read_only(np.append(self.weights(), np.zeros(FEW_CLASSES)))  # room for a register

    @cached_property
    def _by_class(self) -> np.ndarray:
        return read_only(self.weights().T)

    @cached_property
    def _per_class(self) -> np.ndarray:
        return read_only(np.stack(np.broadcast_arrays(self.by_class, self.scale, self.bias)))

    @cached_property
    def _sparse_form(self) -> tuple[np.ndarray, ...]:
        weights = read_only(self.by_entry), read_only(self.by_term)
        return self.entries.starts, self.entries.classes, *weights, self._per_class


@kernel
def _complete(table: np.ndarray, by_term: np.ndarray, per_class: np.ndarray) -> None:
    for t in range(len(table)):
        for c in range(table.shape[1]):
            table[t, c] = (table[t, c] + by_term[t] + per_class[0, c]) * per_class[1, c]
