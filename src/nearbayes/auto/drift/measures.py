"""What drift counts in a column: numbers by the bins that they fall in, and words or values."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from nearbayes.features.columns import Batch, Column, Schema
from nearbayes.features.columns.column import MISSING_CODE, UNSEEN_CODE
from nearbayes.features.hashing import combined
from nearbayes.features.matrices import presence
from nearbayes.features.text import Terms, tokenise

N_CUTS = 16
_DIRECTIONS = 16  # on which a vector is projected
_MIN_BIN_ROWS = 5
_ASPECTS = {
    "category": ["unseen"],
    "text": ["length", "rare"],
    "vector": ["direction"] * _DIRECTIONS,
}


class Occurrences(NamedTuple):
    """Which values of a category, or which words of a text, each row has."""

    names: list[str]
    matrix: Any  # CSR of ones, (rows, names)

    def counts(self) -> np.ndarray:
        return np.bincount(self.matrix.indices, minlength=len(self.names))

    def among(self, names: Sequence[str]) -> np.ndarray:
        return np.fromiter(map(set(names).__contains__, self.names), bool, len(self.names))


def aspects(schema: Schema) -> list[tuple[Column, str]]:
    """The column of each of the measures, and what is measured."""
    columns = schema.numbers + schema.categories + schema.texts + schema.vectors
    return [(column, one) for column in columns for one in _ASPECTS.get(column.kind, ["value"])]


def find_occurrences(schema: Schema, batch: Batch) -> list[Occurrences]:
    """For the category columns, and then the text columns."""
    found = []
    for column, codes in zip(schema.categories, batch.categories.T, strict=True):
        known = codes >= 0
        parts = np.ones(known.sum()), codes[known], np.append(0, known.cumsum())
        matrix = sparse.csr_array(parts, (len(batch), len(column.values)))
        found.append(Occurrences(column.values, matrix))
    for column in schema.texts:
        words = Terms().count(tokenise(batch.texts[column.name]))
        found.append(Occurrences(words.vocabulary.tolist(), presence(words.matrix)))
    return found


def measure(batch: Batch, words: Sequence[Occurrences], common: Sequence[np.ndarray]) -> np.ndarray:
    """(rows, measures), in the order of `aspects`, with NaN for blank cells.

    `common` has a mask of the common words for each text column.
    """
    codes = batch.categories
    parts = [batch.numbers, np.where(codes == MISSING_CODE, np.nan, codes == UNSEEN_CODE)]
    for found, mask in zip(words, common, strict=True):
        lengths = np.diff(found.matrix.indptr)
        lengths = np.where(lengths > 0, lengths, np.nan)
        parts += [lengths, found.matrix @ (1.0 - mask) / lengths]
    for vectors in batch.vectors.values():
        indices = np.arange(vectors.shape[1])
        bits = combined(np.ones(len(indices), np.uint64), indices)[:, None]
        signs = (bits >> np.arange(_DIRECTIONS, dtype=np.uint64) & 1) * 2.0 - 1
        # In float32, sums that differ only in their order fall in the same bin.
        parts.append((vectors @ signs).astype(np.float32))
    return np.column_stack(parts)


def place_cuts(measures: np.ndarray) -> np.ndarray:
    """(measures, N_CUTS): the means of equal slices of the sorted rows, so no one row's value."""
    cuts = np.zeros((measures.shape[1], N_CUTS))
    ordered, known = np.sort(measures.T), np.count_nonzero(~np.isnan(measures), axis=0)
    for size in np.unique(known[known >= _MIN_BIN_ROWS]):
        count, alike = min(size // _MIN_BIN_ROWS, N_CUTS), known == size
        bounds = np.arange(count + 1) * size // count
        means = np.add.reduceat(ordered[alike, :size] / size, bounds[:-1], axis=1)
        means *= size / np.diff(bounds)
        # Rounding must not move the mean of equal values below them.
        means = means.clip(ordered[alike][:, bounds[:-1]], ordered[alike][:, bounds[1:] - 1])
        cuts[alike] = means[:, np.minimum(np.arange(N_CUTS), count - 1)]
    return cuts


def count_above(measures: np.ndarray, cuts: np.ndarray) -> np.ndarray:
    """(measures, N_CUTS + 1): how many rows lie above each cut, and last how many are blank."""
    by_measure = np.ascontiguousarray(measures.T)
    above = [(by_measure > cut[:, None]).sum(axis=1) for cut in cuts.T]
    return np.column_stack([*above, np.isnan(by_measure).sum(axis=1)])
