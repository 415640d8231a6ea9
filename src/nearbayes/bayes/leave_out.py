"""Which rows are subtracted from the statistics while a training row is scored."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.sparse import csr_array

from nearbayes.bayes.smoothing import subtract
from nearbayes.features.runs import starts_of
from nearbayes.runtime.forks import cached_property


@dataclass(frozen=True)
class LeaveOutPlan:
    """The index arrays for leave-one-group-out scoring.

    A *query* is a training row to score. The *members* of its group are left out with it. A *part*
    is the members of one group that have one class, so leaving a group out changes only the
    classes of its parts. A *pair* is a query with one part of its group. Without groups, each row
    is its own group, part and pair.

    Each `starts` array has one item more than there are runs, like a CSR matrix's `indptr`.
    """

    rows: np.ndarray  # each query's row of X
    row_groups: np.ndarray  # each query's group
    group_queries: np.ndarray  # indices into `rows`, sorted by group
    group_query_starts: np.ndarray  # for each group, into `group_queries`
    members: np.ndarray  # rows of X, sorted by group and class
    weights: np.ndarray  # of each member
    member_starts: np.ndarray  # for each part, into `members`
    part_classes: np.ndarray
    part_starts: np.ndarray  # for each group, into the parts

    @classmethod
    def of(
        cls,
        labels: np.ndarray,
        weights: np.ndarray | None = None,
        groups: np.ndarray | None = None,
        rows: np.ndarray | None = None,
    ) -> Self:
        """`labels`, `weights` and integer `groups` cover all rows; `rows` are the ones to score."""
        rows = np.arange(len(labels)) if rows is None else np.array(rows, np.int64)
        groups = np.arange(len(labels)) if groups is None else groups
        names, row_groups = np.unique(groups[rows], return_inverse=True)
        members = np.flatnonzero(np.isin(groups, names))
        n_classes = int(labels.max()) + 1
        keys = np.searchsorted(names, groups[members]) * n_classes + labels[members]
        by_part = keys.argsort(kind="stable")
        members = members[by_part]
        parts, sizes = np.unique(keys[by_part], return_counts=True)
        return cls(
            rows=rows,
            row_groups=row_groups,
            group_queries=row_groups.argsort(kind="stable"),
            group_query_starts=starts_of(np.bincount(row_groups, minlength=len(names))),
            members=members,
            weights=np.ones(len(members)) if weights is None else weights[members].astype(float),
            member_starts=starts_of(sizes),
            part_classes=parts % n_classes,
            part_starts=starts_of(np.bincount(parts // n_classes, minlength=len(names))),
        )

    def block(self, start: int, stop: int) -> tuple[np.ndarray, np.ndarray, Self]:
        """For a range of groups: their queries, their members, and a plan for X[members]."""
        part_starts = self.part_starts[start : stop + 1]
        member_starts = self.member_starts[part_starts[0] : part_starts[-1] + 1]
        query_starts = self.group_query_starts[start : stop + 1]
        queries = self.group_queries[query_starts[0] : query_starts[-1]]
        members = self.members[member_starts[0] : member_starts[-1]]
        order = members.argsort()
        plan = type(self)(
            rows=order[members.searchsorted(self.rows[queries], sorter=order)],
            row_groups=self.row_groups[queries] - start,
            group_queries=np.arange(len(queries)),
            group_query_starts=query_starts - query_starts[0],
            members=np.arange(len(members)),
            weights=self.weights[member_starts[0] : member_starts[-1]],
            member_starts=member_starts - member_starts[0],
            part_classes=self.part_classes[part_starts[0] : part_starts[-1]],
            part_starts=part_starts - part_starts[0],
        )
        return queries, members, plan

    @property
    def group_arrays(self) -> tuple[np.ndarray, ...]:
        """The `groups` argument of the kernels that leave groups out."""
        return self.part_starts, self.part_classes, self.group_queries, self.group_query_starts

    @cached_property
    def pair_starts(self) -> np.ndarray:
        """For each query, into the pairs."""
        return starts_of(np.diff(self.part_starts)[self.row_groups])

    @cached_property
    def pair_queries(self) -> np.ndarray:
        return np.repeat(np.arange(len(self.rows)), np.diff(self.pair_starts))

    @cached_property
    def pair_parts(self) -> np.ndarray:
        offsets = self.part_starts[self.row_groups] - self.pair_starts[:-1]
        return offsets[self.pair_queries] + np.arange(len(self.pair_queries))

    @property
    def pairs(self) -> tuple[np.ndarray, np.ndarray]:
        """The pairs as an index into an array of (queries, classes)."""
        return self.pair_queries, self.part_classes[self.pair_parts]

    def weight_matrix(self, *, by_group: bool = False) -> csr_array:
        """(parts or groups, members). Multiplying by it gives their weighted sums."""
        starts = self.member_starts[self.part_starts] if by_group else self.member_starts
        arrays = self.weights, np.arange(len(self.members)), starts
        return csr_array(arrays, shape=(len(starts) - 1, len(self.members)))

    def remaining(self, totals: np.ndarray, values: np.ndarray | None = None) -> np.ndarray:
        """(queries, classes): each class's total of `values`, or of weight, without the group."""
        rest = np.tile(totals, (len(self.rows), 1))
        removed = self.weight_matrix() @ (np.ones(len(self.members)) if values is None else values)
        rest[self.pairs] = subtract(totals[self.part_classes], removed)[self.pair_parts]
        return rest
