"""Which rows leave the statistics while each chosen row is scored."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.sparse import csr_array

from nearbayes.bayes.smoothing import left
from nearbayes.features.runs import starts_of


@dataclass(frozen=True)
class LeaveOutPlan:
    """The groups of the chosen rows, each split by class into parts.

    Leaving a group out changes the statistics only of its parts' classes. A pair is a chosen row
    with one part of its group. With no groups, each row is its own group, part and pair.
    """

    rows: np.ndarray  # the chosen rows
    row_groups: np.ndarray
    askers: np.ndarray  # places in `rows`, by group
    asker_starts: np.ndarray  # of each group
    members: np.ndarray  # the rows that leave, by group and class
    weights: np.ndarray  # of each member
    member_starts: np.ndarray  # of each part
    part_classes: np.ndarray
    part_starts: np.ndarray  # of each group
    pair_starts: np.ndarray  # of each chosen row
    pair_rows: np.ndarray  # places in `rows`
    pair_parts: np.ndarray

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
        width = int(labels.max()) + 1
        keys = np.searchsorted(names, groups[members]) * width + labels[members]
        by_part = keys.argsort(kind="stable")
        members = members[by_part]
        parts, sizes = np.unique(keys[by_part], return_counts=True)
        part_starts = starts_of(np.bincount(parts // width, minlength=len(names)))
        pairs = np.diff(part_starts)[row_groups]
        pair_starts = starts_of(pairs)
        pair_rows = np.repeat(np.arange(len(rows)), pairs)
        first_parts = part_starts[row_groups] - pair_starts[:-1]
        return cls(
            rows=rows,
            row_groups=row_groups,
            askers=row_groups.argsort(kind="stable"),
            asker_starts=starts_of(np.bincount(row_groups, minlength=len(names))),
            members=members,
            weights=np.ones(len(members)) if weights is None else weights[members].astype(float),
            member_starts=starts_of(sizes),
            part_classes=parts % width,
            part_starts=part_starts,
            pair_starts=pair_starts,
            pair_rows=pair_rows,
            pair_parts=first_parts[pair_rows] + np.arange(len(pair_rows)),
        )

    def block(self, start: int, stop: int) -> tuple[np.ndarray, np.ndarray, Self]:
        """For a range of groups: their places in `rows`, their members, and their own plan."""
        parts = self.part_starts[start : stop + 1]
        members = self.member_starts[parts[0] : parts[-1] + 1]
        leaving, sizes = slice(members[0], members[-1]), np.diff(members)
        order = self.members[leaving].argsort()
        rows, weights = self.members[leaving][order], self.weights[leaving][order]
        labels = np.repeat(self.part_classes[parts[0] : parts[-1]], sizes)[order]
        groups = np.repeat(np.arange(len(parts) - 1), np.diff(self.member_starts[parts]))[order]
        places = self.askers[self.asker_starts[start] : self.asker_starts[stop]]
        return places, rows, self.of(labels, weights, groups, rows.searchsorted(self.rows[places]))

    @property
    def pairs(self) -> tuple[np.ndarray, np.ndarray]:
        """Where the pairs lie in an array of (chosen rows, classes)."""
        return self.pair_rows, self.part_classes[self.pair_parts]

    def part_adder(self) -> csr_array:
        """(parts, members): its product with a row per member gives each part's weighted sum."""
        return self._adder(self.member_starts)

    def group_adder(self) -> csr_array:
        return self._adder(self.member_starts[self.part_starts])

    def _adder(self, starts: np.ndarray) -> csr_array:
        cells = self.weights, np.arange(len(self.members)), starts
        return csr_array(cells, shape=(len(starts) - 1, len(self.members)))

    def remaining(self, totals: np.ndarray, values: np.ndarray | None = None) -> np.ndarray:
        """(chosen rows, classes): each class's total of `values`, or of weight, less the group."""
        rest = np.tile(totals, (len(self.rows), 1))
        gone = self.part_adder() @ (np.ones(len(self.members)) if values is None else values)
        rest[self.pairs] = left(totals[self.part_classes], gone)[self.pair_parts]
        return rest
