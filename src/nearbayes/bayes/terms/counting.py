"""One pass from labelled rows to a table of terms by classes, which also checks the values."""

from typing import Any

import numpy as np
from scipy.sparse import csr_array

from nearbayes.bayes.likelihood import count_in_blocks
from nearbayes.bayes.terms.values import NO_THRESHOLD, term_value
from nearbayes.features.matrices import with_values
from nearbayes.features.runs import starts_of
from nearbayes.runtime.arrays import dense_block, read_only, row_weights, sparse_block, sparse_parts
from nearbayes.runtime.compile import inline, kernel
from nearbayes.runtime.lanes import prefetch
from nearbayes.runtime.threads import map_blocks

_SMALL_TABLE = 2**16
_MIN_DENSITY = 1 / 6  # from which a sum of tables is stored in full


def count_terms(
    X: Any, labels: np.ndarray, n_classes: int, weights: np.ndarray | None, threshold: float
) -> tuple[csr_array, bool]:
    """The table, and whether a value was invalid: not finite, or a negative count."""
    labels, weights = read_only(labels, np.int64), row_weights(weights)
    dense, size = isinstance(X, np.ndarray), n_classes * X.shape[1]
    if not dense and size > max(_SMALL_TABLE, X.nnz // 2):
        return _count_by_class(X, labels, n_classes, weights, threshold)

    def count_block(start: int, stop: int) -> tuple[np.ndarray, bool]:
        table = np.zeros((n_classes, X.shape[1]))
        add, block = (_add_dense, dense_block) if dense else (_add_sparse, sparse_block)
        rows = slice(start, stop)
        return table, add(*block(X, start, stop), labels[rows], weights[rows], threshold, table)

    tables, invalid = zip(*count_in_blocks(count_block, X.shape[0], X.size, size), strict=True)
    return full_table(sum(tables[1:], tables[0]).T), any(invalid)


def full_table(table: np.ndarray) -> csr_array:
    """A dense table as CSR that stores its zeros too."""
    terms, n_classes = table.shape
    index = np.int32 if table.size < 2**31 else np.int64
    classes = np.tile(np.arange(n_classes, dtype=index), terms)
    starts = np.arange(0, table.size + 1, n_classes, dtype=index)
    return csr_array((table.ravel(), classes, starts), shape=table.shape)


def add_tables(first: csr_array, second: csr_array) -> csr_array:
    """A sum that is no longer sparse becomes a full table, to which adding needs no merge."""
    (terms, n_classes), (small, large) = first.shape, sorted((first, second), key=lambda t: t.nnz)
    if not small.nnz or large.nnz < _MIN_DENSITY * terms * n_classes:
        return first + second if small.nnz else large  # SciPy's sum of sorted tables is sorted
    full = large if large.nnz == terms * n_classes else full_table(large.toarray())
    sums = full.data.copy()
    _add_entries(*sparse_parts(small), sums.reshape(terms, n_classes))
    return with_values(full, sums)


@kernel
def _add_entries(
    starts: np.ndarray, classes: np.ndarray, counts: np.ndarray, table: np.ndarray
) -> None:
    for term in range(len(table)):
        for k in range(starts[term], starts[term + 1]):
            table[term, classes[k]] += counts[k]


def _count_by_class(
    X: Any, labels: np.ndarray, n_classes: int, weights: np.ndarray, threshold: float
) -> tuple[csr_array, bool]:
    """Take a class at a time, so that only the entries that occur are ever held."""
    rows = labels.astype(np.min_scalar_type(n_classes)).argsort(kind="stable")  # a radix sort
    bounds = starts_of(np.bincount(labels, minlength=n_classes))
    parts, sizes = sparse_parts(X), np.empty(n_classes, np.int64)
    lengths = np.diff(parts[0]).astype(np.int64)

    def count_block(start: int, stop: int) -> tuple[np.ndarray, np.ndarray, bool]:
        capacity = lengths[rows[bounds[start] : bounds[stop]]].sum() + 1
        terms, counts = np.empty(capacity, parts[1].dtype), np.empty(capacity)
        out = np.zeros(X.shape[1]), terms, counts, sizes[start:stop]
        invalid = _add_by_class(*parts, rows, bounds[start : stop + 1], weights, threshold, *out)
        used = sizes[start:stop].sum()
        return terms[:used].view(X.indices.dtype), counts[:used], invalid

    terms, counts, invalid = zip(
        *map_blocks(count_block, n_classes, 2 * X.nnz / n_classes), strict=True
    )
    entries = np.concatenate(counts), np.concatenate(terms), starts_of(sizes).astype(X.indptr.dtype)
    return csr_array(entries, shape=(n_classes, X.shape[1])).T.tocsr(), any(invalid)


@inline
def _is_invalid(value: float, threshold: float) -> bool:
    size = value if threshold == NO_THRESHOLD else abs(value)
    return not ((size >= 0) & (size < np.inf))


@kernel
def _add_dense(
    X: np.ndarray,
    start: int,
    stop: int,
    labels: np.ndarray,
    weights: np.ndarray,
    threshold: float,
    table: np.ndarray,
) -> bool:
    invalid = 0
    for i in range(stop - start):
        row, label = np.uint64(start + i), np.uint64(labels[i])
        weight = weights[i] if len(weights) else 1.0
        for term in range(X.shape[1]):
            value = np.float64(X[row, term])
            invalid |= _is_invalid(value, threshold)
            table[label, term] += weight * term_value(value, threshold)
    return invalid != 0


@kernel
def _add_sparse(
    starts: np.ndarray,
    terms: np.ndarray,
    values: np.ndarray,
    labels: np.ndarray,
    weights: np.ndarray,
    threshold: float,
    table: np.ndarray,
) -> bool:
    invalid = False
    for row in range(len(labels)):
        label = np.uint64(labels[row])
        weight = weights[row] if len(weights) else 1.0
        for k in range(starts[row], starts[row + 1]):
            invalid |= _is_invalid(values[k], threshold)
            table[label, terms[k]] += weight * term_value(values[k], threshold)
    return invalid


@kernel
def _add_by_class(
    starts: np.ndarray,
    terms: np.ndarray,
    values: np.ndarray,
    rows: np.ndarray,
    bounds: np.ndarray,
    weights: np.ndarray,
    threshold: float,
    sums: np.ndarray,
    entry_terms: np.ndarray,
    entry_counts: np.ndarray,
    sizes: np.ndarray,
) -> bool:
    invalid, used = False, 0
    for label in range(len(sizes)):
        first = used
        for i in range(bounds[label], bounds[label + 1]):
            row, ahead = rows[i], starts[rows[min(i + 2, len(rows) - 1)]]
            for k in range(0, 32, 8):
                prefetch(terms, np.int64(ahead) + k)
                prefetch(values, np.int64(ahead) + k)
            weight = weights[row] if len(weights) else 1.0
            for k in range(starts[row], starts[row + 1]):
                invalid |= _is_invalid(values[k], threshold)
                term, count = terms[k], weight * term_value(values[k], threshold)
                entry_terms[used] = term  # kept only if new: a branch here would be mispredicted
                used += (sums[term] == 0) & (count > 0)
                sums[term] += count
        for entry in range(first, used):
            entry_counts[entry] = sums[entry_terms[entry]]
            sums[entry_terms[entry]] = 0
        sizes[label] = used - first
    return invalid
