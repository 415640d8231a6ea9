"""Each column takes one of a set of values, with its own table of them by class."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from nearbayes.bayes.categories import CategoryColumns, CategoryEncoder, find_values, union
from nearbayes.bayes.leave_out import LeaveOutPlan
from nearbayes.bayes.likelihood import (
    Likelihood,
    class_counts,
    count_in_blocks,
    expand_axis,
    require_counts,
)
from nearbayes.bayes.likelihoods.categorical_sums import add_codes, leave_codes_out, sum_codes
from nearbayes.bayes.scorer import Scorer
from nearbayes.bayes.smoothing import MIN_ALPHA, Log, floored_log
from nearbayes.features.runs import starts_of
from nearbayes.runtime.arrays import dense_block, read_only, row_weights
from nearbayes.runtime.forks import cached_property
from nearbayes.storage.stored import require


@dataclass(frozen=True, eq=False)
class Categorical(Likelihood, tag="categorical_likelihood"):
    """P(v | c) = (n[v, c] + alpha) / (sum over v of n[v, c] + alpha x the known values).

    A value is known once a row has had it, or if its code is below the column's `declared`.
    Missing and unknown values give no evidence. Rows are given as codes: indices into `values`,
    or -1. `alpha` and `declared` are one number, or one per column.
    """

    values: list[np.ndarray]
    counts: np.ndarray  # (the values of all columns in turn, classes)

    @classmethod
    def count(
        cls,
        X: np.ndarray,
        labels: np.ndarray,
        n_classes: int,
        weights: np.ndarray | None = None,
        sizes: Sequence[int] | np.ndarray | None = None,
    ) -> Self:
        """The codes stand for themselves, and `sizes` are the numbers of them per column."""
        sizes = X.max(axis=0, initial=0).astype(int) + 1 if sizes is None else sizes
        starts = read_only(starts_of(np.asarray(sizes, np.int64)))
        labels, by_row = read_only(labels, np.int64), row_weights(weights)

        def count_block(start: int, stop: int) -> np.ndarray:
            table, rows = np.zeros((starts[-1], n_classes)), slice(start, stop)
            add_codes(*dense_block(X, start, stop), starts, labels[rows], by_row[rows], table)
            return table

        first, *others = count_in_blocks(count_block, len(X), 2 * X.size, starts[-1] * n_classes)
        values = [np.arange(size) for size in sizes]
        return cls(class_counts(labels, n_classes, weights), values, sum(others, first))

    @classmethod
    def count_values(
        cls,
        X: CategoryColumns,
        labels: np.ndarray,
        n_classes: int,
        weights: np.ndarray | None,
        declared: np.ndarray,
    ) -> Self:
        """Count any values. In a column of whole numbers, all below `declared` are listed."""
        values = find_values(X, declared)
        codes, sizes = CategoryEncoder(values).encode(X), list(map(len, values))
        return replace(cls.count(codes, labels, n_classes, weights, sizes), values=values)

    @property
    def width(self) -> int:
        return len(self.values)

    def read(self, X: CategoryColumns) -> np.ndarray:
        return self.encoder.encode(X)

    @cached_property
    def starts(self) -> np.ndarray:
        """Where each column's rows begin in `counts`."""
        return read_only(starts_of(np.array([len(values) for values in self.values], np.int64)))

    @cached_property
    def encoder(self) -> CategoryEncoder:
        return CategoryEncoder(self.values)

    def __add__(self, other: Self) -> Self:
        pairs = [union(a, b) for a, b in zip(self.values, other.values, strict=True)]
        values = [pair[0] for pair in pairs]
        counts = self.with_values([pair[1] for pair in pairs], values).counts
        counts += other.with_values([pair[2] for pair in pairs], values).counts
        return type(self)(self.class_count + other.class_count, values, counts)

    def with_values(self, codes: Sequence[np.ndarray], values: list[np.ndarray]) -> Self:
        """The same counts under other values. Code v of column j becomes `codes[j][v]`.

        Counts that get the same code are added, and those that get a negative one are dropped.
        """
        starts = starts_of(np.array([len(column) for column in values], np.int64))
        new_codes = np.concatenate([np.arange(0), *codes])
        rows, kept = new_codes + np.repeat(starts[:-1], np.diff(self.starts)), new_codes >= 0
        counts = np.zeros((starts[-1], len(self.class_count)))
        np.add.at(counts, rows[kept], self.counts[kept])
        return replace(self, values=values, counts=counts)

    def with_classes(self, indices: np.ndarray, n_classes: int) -> Self:
        counts = expand_axis(self.counts, indices, n_classes, axis=1)
        return type(self)(expand_axis(self.class_count, indices, n_classes), self.values, counts)

    def _by_column(self, by_value: np.ndarray) -> np.ndarray:
        used = np.flatnonzero(np.diff(self.starts))
        sums = np.zeros((len(self.values), *by_value.shape[1:]))
        sums[used] = np.add.reduceat(by_value, self.starts[used])
        return sums

    def _known(self, declared: Any) -> tuple[np.ndarray, np.ndarray]:
        """Whether each value is known, and how many are in each column."""
        sizes = np.diff(self.starts)
        declared = np.broadcast_to(declared, len(sizes))
        codes = np.arange(len(self.counts)) - np.repeat(self.starts[:-1], sizes)
        known = (codes < np.repeat(declared, sizes)) | self.counts.any(axis=1)
        return known, np.maximum(self._by_column(known.astype(float)), declared)

    def log_table(self, alpha: Any, declared: Any = 0, log: Log = floored_log) -> np.ndarray:
        """log P(v | c), laid out as `counts` is, and 0 for a value that is not known."""
        known, n_known = self._known(declared)
        sizes = np.diff(self.starts)
        alphas = np.broadcast_to(alpha, len(sizes))[:, None]
        totals = log(self._by_column(self.counts) + alphas * n_known[:, None], n_known[:, None])
        table = log(self.counts + np.repeat(alphas, sizes, axis=0))
        table -= np.repeat(totals, sizes, axis=0)
        table[~known] = 0.0
        return table

    def scorer(self, alpha: Any, declared: Any = 0, *, log: Log = floored_log) -> "TableScorer":
        return TableScorer(self.starts, self.log_table(alpha, declared, log))

    def left_out_by_column(
        self, X: np.ndarray, plan: LeaveOutPlan, alpha: Any, declared: Any = 0
    ) -> np.ndarray:
        """(queries, columns, classes). A value that only the group had is unknown."""
        return self._left_out(X, plan, alpha, declared, len(self.values))

    def left_out(
        self, X: np.ndarray, plan: LeaveOutPlan, alphas: Sequence, declared: Any = 0
    ) -> np.ndarray:
        return np.stack([self._left_out(X, plan, a, declared, 1)[:, 0] for a in alphas])

    def _left_out(
        self, X: np.ndarray, plan: LeaveOutPlan, alpha: Any, declared: Any, width: int
    ) -> np.ndarray:
        columns, n_classes = len(self.values), len(self.class_count)
        out = np.zeros((len(plan.rows), width, n_classes))
        alphas = np.maximum(np.broadcast_to(alpha, columns), MIN_ALPHA)
        declared = np.broadcast_to(declared, columns).astype(np.int64)
        members, queries = (
            table_rows(X[rows], self.starts).T.copy() for rows in (plan.members, plan.rows)
        )
        tables = self.counts, self.log_table(alphas, declared), self._by_column(self.counts)
        leave_codes_out(
            (members, plan.weights, plan.member_starts),
            plan.group_arrays,
            queries,
            tuple(map(read_only, (*tables, self.counts.sum(axis=1)))),
            (alphas, self._known(declared)[1], self.starts[:-1] + declared),
            (np.zeros(self.counts.shape), np.zeros(len(self.counts)), np.zeros(n_classes)),
            out,
        )
        return out

    def _loaded(self) -> None:
        super()._loaded()
        require(all(values.ndim == 1 for values in self.values), "the categories")
        require_counts(self.counts, (self.starts[-1], len(self.class_count)))


def table_rows(X: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """Each code's row in a table of all columns' values, or -1 if it is no valid code."""
    valid = (X >= 0) & (np.diff(starts) > X)
    if X.dtype.kind == "f":
        valid &= np.floor(X) == X
    return np.where(valid, X + starts[:-1], -1).astype(np.int64)


class TableScorer(Scorer):
    """Adds one row of a table per column. Column j's rows begin at `starts[j]`."""

    def __init__(self, starts: np.ndarray, table: np.ndarray) -> None:
        self.starts, self.table = read_only(starts), read_only(table)
        self.n_classes = table.shape[1]

    def cost(self, X: np.ndarray) -> float:
        return X.shape[1] * (1 + self.n_classes / 5)

    def fill(self, X: np.ndarray, start: int, stop: int, out: np.ndarray) -> None:
        found = np.empty(X.shape[1], np.uint64)
        sum_codes(*dense_block(X, start, stop), self.starts, self.table, found, out)

    def by_column(self, X: np.ndarray, labels: np.ndarray) -> np.ndarray:
        """(rows, columns): each cell's log-likelihood under one class for each row."""
        rows = table_rows(X, self.starts)
        return (
            np.where(rows >= 0, self.table[rows, labels[:, None]], 0.0)
            if len(self.table)
            else 0.0 * rows
        )

    def information(self, prior: np.ndarray) -> np.ndarray:
        """The mutual information of each column and the class."""
        joint = np.exp(self.table) * prior
        gains = joint * (self.table - np.log(joint.sum(axis=1, keepdims=True) + 1e-300))
        return np.diff(np.append(0, gains.sum(axis=1).cumsum())[self.starts])
