"""Rows as a textbook classifier sees them: no tuning, and nothing learned from the labels."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from nearbayes.bayes import bin_codes, bin_edges
from nearbayes.features.columns import Batch, Schema
from nearbayes.features.matrices import frequencies
from nearbayes.features.scaling import Scaling
from nearbayes.features.text import Terms, tokenise
from nearbayes.features.text.term_weights import TermWeights
from nearbayes.runtime.forks import cached_property

_INDICATORS = 600  # for all categories together
_INDICATORS_OF_A_COLUMN = 16


@dataclass(frozen=True)
class PlainFeatures:
    schema: Schema
    batch: Batch

    @cached_property
    def names(self) -> np.ndarray:
        """The table's columns: numbers, then categories."""
        return np.array([c.name for c in self.schema.numbers + self.schema.categories], object)

    @cached_property
    def scaling(self) -> Scaling:
        return Scaling.fit(self.batch.numbers)

    @cached_property
    def table(self) -> np.ndarray:
        """Standardised numbers, missing ones at the mean, then 0/1 for common category values."""
        numbers = np.nan_to_num(self.scaling.transform(self.batch.numbers, np.float32))
        return np.hstack([numbers, *self._indicators], dtype=np.float32)

    @cached_property
    def source_columns(self) -> np.ndarray:
        """For each column of `table`, its index in `names`."""
        widths = [1] * len(self.schema.numbers) + [block.shape[1] for block in self._indicators]
        return np.repeat(np.arange(len(widths)), widths)

    @cached_property
    def _ranks(self) -> np.ndarray:
        """Category values numbered from the commonest. Being missing is one more value."""
        ranks = np.empty_like(self.batch.categories)
        for column, codes in enumerate(np.maximum(self.batch.categories.T + 1, 0)):
            ranks[:, column] = np.argsort(np.argsort(-np.bincount(codes), kind="stable"))[codes]
        return ranks

    @cached_property
    def _indicators(self) -> list[np.ndarray]:
        limit = np.clip(_INDICATORS // max(self._ranks.shape[1], 1), 3, _INDICATORS_OF_A_COLUMN)
        return [ranks[:, None] == np.arange(min(ranks.max() + 1, limit)) for ranks in self._ranks.T]

    def codes(self, bins: int = 10) -> np.ndarray:
        """Numbers in equal bins, and categories with all but their commonest values as one."""
        numbers = self.batch.numbers
        binned = bin_codes(numbers, [bin_edges(column, [bins])[0] for column in numbers.T])
        return np.hstack([np.where(binned < 0, bins, binned), np.minimum(self._ranks, 10 * bins)])

    @cached_property
    def terms(self) -> list[Any]:
        """The tf-idf of each text column's words, and any sparse matrices."""
        texts = [cells for cells in self.batch.texts.values() if any(map(str.strip, cells))]
        given = [matrix for matrix in self.batch.vectors.values() if sparse.issparse(matrix)]
        return [sparse.csr_array(m) for m in (*map(_tfidf, texts), *given)]

    @cached_property
    def presence(self) -> Any:
        """1 wherever a row has one of the terms."""
        return (sparse.hstack(self.terms, format="csr") != 0).astype(np.float32).sorted_indices()

    @cached_property
    def embeddings(self) -> list[np.ndarray]:
        matrices = [m for m in self.batch.vectors.values() if not sparse.issparse(m)]
        return [_unit_rows(np.nan_to_num(matrix)) for matrix in matrices]

    @cached_property
    def matrix(self) -> Any:
        """All features in one matrix. Each text, each vector and the table count about equally."""
        blocks = [*map(_unit_rows, self.terms), *self.embeddings]
        if not blocks:
            return self.table if len(self.names) else np.zeros((len(self.batch), 1), np.float32)
        if len(self.names):
            blocks.append(self.table / np.float32(len(self.names) ** 0.5))
        if not self.terms:
            return np.hstack(blocks)
        return sparse.hstack(list(map(sparse.csr_array, blocks)), format="csr").sorted_indices()


def squared_distances(queries: Any, rows: Any) -> np.ndarray:
    """Euclidean, for all pairs of rows. scikit-learn's takes longer to import than to run."""
    queries, rows = queries.astype(float), rows.astype(float)
    products = queries @ rows.T
    products = products.toarray() if sparse.issparse(products) else products
    return np.maximum(_squares(queries)[:, None] + _squares(rows) - 2 * products, 0)


def _tfidf(texts: list[str]) -> Any:
    counts = Terms().count(tokenise(texts, "punctuation")).matrix
    return TermWeights.fit("tfidf", counts, frequencies(counts)).apply(counts).matrix


def _squares(matrix: Any) -> np.ndarray:
    if sparse.issparse(matrix):
        return matrix.astype(float).power(2).sum(axis=1)
    return np.einsum("ij,ij->i", matrix, matrix, dtype=float)


def _unit_rows(matrix: Any) -> Any:
    lengths = np.sqrt(_squares(matrix))
    factors = 1 / np.where(lengths > 0, lengths, 1)
    return (sparse.diags_array(factors) @ matrix).astype(np.float32)
