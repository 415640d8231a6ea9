"""Labelled rows that come in parts, too many to hold at once: a stream, or a cluster's partitions.

All that training does with them is to summarise each part and merge the summaries.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any, Protocol, Self, TypeVar

import numpy as np

from nearbayes.auto.rows.labels import read_labels
from nearbayes.errors import InputError
from nearbayes.features.inputs import check_weights
from nearbayes.features.matrices import stack
from nearbayes.io.table import Table
from nearbayes.progress import announce

Batches = Iterable[tuple[Any, Any]]  # of X and y

_MAX_PENDING = 16  # summaries; many small ones would fragment the heap


def take_rows(X: Any, rows: np.ndarray) -> Any:
    if isinstance(X, list | tuple):
        return [X[row] for row in rows.tolist()]
    if isinstance(X, Table) or hasattr(X, "iloc"):
        return X.take(rows)
    return X.tocsr()[rows] if hasattr(X, "tocsr") else X[rows]


def join_rows(pieces: Sequence[Any]) -> Any:
    first = pieces[0]
    if len(pieces) == 1:
        return first
    if isinstance(first, Table):
        return Table.join(pieces)
    if isinstance(first, list | tuple):
        return list(chain.from_iterable(pieces))
    if isinstance(first, np.ndarray) or hasattr(first, "tocsr"):
        return stack(pieces)
    import narwhals

    frames = [narwhals.from_native(piece, allow_series=True) for piece in pieces]
    if not hasattr(frames[0], "to_frame"):
        return narwhals.concat(frames).to_native()
    return narwhals.concat([series.to_frame() for series in frames])[:, 0].to_native()


def join_batches(batches: Sequence[Sequence[Any]]) -> tuple[Any, Any, Any]:
    """X, y and groups, from batches that have all three or just the first two."""
    if not batches:
        return [], [], None
    X, y = (join_rows([batch[at] for batch in batches]) for at in (0, 1))
    groups = [batch[2] for batch in batches if len(batch) > 2 and batch[2] is not None]
    return X, y, join_rows(groups) if groups else None


def count_rows(X: Any) -> int:
    return X.shape[0] if hasattr(X, "shape") else len(X)


@dataclass(frozen=True)
class PartRows:
    """Rows that have a label and a positive weight."""

    X: Any
    y: np.ndarray
    weights: np.ndarray | None
    indices: np.ndarray  # among all the rows of all the parts, ascending

    @classmethod
    def labelled(cls, X: Any, y: Any, weights: Any = None, start: int = 0) -> Self:
        """Those of a part, whose first row has the index `start`."""
        n_given = count_rows(X)
        if n_given != len(y):
            raise InputError(f"A batch has {n_given} rows and {len(y)} labels. Give one for each.")
        rows, y, weights = read_targets(y, weights)
        return cls(X if len(rows) == n_given else take_rows(X, rows), y, weights, start + rows)

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        weights = [part.weights for part in parts if part.weights is not None]
        return cls(
            join_rows([part.X for part in parts]),
            np.concatenate([part.y for part in parts]),
            np.concatenate(weights) if weights else None,
            np.concatenate([part.indices for part in parts]),
        )

    def __len__(self) -> int:
        return len(self.y)

    def take(self, rows: np.ndarray) -> Self:
        """A copy of the rows at these ascending positions."""
        weights = None if self.weights is None else self.weights[rows]
        return type(self)(take_rows(self.X, rows), self.y[rows], weights, self.indices[rows])


def read_targets(y: Any, weights: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
    """The positions, labels and weights of the rows that have a label and a positive weight."""
    found = read_labels(y)
    rows, labels = found.rows, found.classes[found.labels]
    if weights is None:
        return rows, labels, None
    weights = check_weights(weights, found.n_given, allow_all_zero=True)[rows]
    return rows[weights > 0], labels[weights > 0], weights[weights > 0]


class Mergeable(Protocol):
    @property
    def size(self) -> int:
        """What it costs to merge, beyond what every summary costs."""


PartSummary = TypeVar("PartSummary", bound=Mergeable)


class Parts(Protocol):
    def reduce(
        self,
        summarise: Callable[[Any, PartRows, int], PartSummary],
        merge: Callable[[Any, list[PartSummary]], PartSummary],
        shared: Any,
        enough_rows: int = 1,
    ) -> PartSummary:
        """Read every part once, and merge the summaries in the order of the parts.

        Both functions first get `shared`, and change nothing that they get. `summarise` also gets
        a part's rows, at least one, and a number that all the parts' rows together reach.
        Small parts may be joined until they have `enough_rows`.
        """


@dataclass
class Stream:
    """Parts that are read in a loop."""

    read: Callable[[], Batches]
    n_rows: int | None = None  # known after the first reading

    def reduce(
        self,
        summarise: Callable[[Any, PartRows, int], PartSummary],
        merge: Callable[[Any, list[PartSummary]], PartSummary],
        shared: Any,
        enough_rows: int = 1,
    ) -> PartSummary:
        summaries = (summarise(shared, *part) for part in self._parts(enough_rows))
        return merge_in_turn(merge, shared, summaries)

    def _parts(self, enough_rows: int) -> Iterator[tuple[PartRows, int]]:
        small: list[PartRows] = []
        start = n_rows = n_yielded = 0
        for X, y in self.read():
            if self.n_rows:
                announce(f"Counting: {n_rows:,} of {self.n_rows:,} rows")
            if len(y) and len(rows := PartRows.labelled(X, y, None, start)):
                n_rows += len(rows)
                if n_rows - n_yielded < enough_rows:
                    small.append(rows.take(np.arange(len(rows))))  # the reader may reuse its array
                else:
                    yield PartRows.join([*small, rows]), n_rows
                    small, n_yielded = [], n_rows
            start += len(y)
        if small:
            yield PartRows.join(small), n_rows
        check_rows_read(self.n_rows or n_rows, n_rows)
        self.n_rows = n_rows


def check_any_rows(count: int) -> None:
    if not count:
        raise InputError("There are no labelled rows to train on. Give at least two.")


def check_rows_read(expected: int, found: int) -> None:
    check_any_rows(expected)
    if found != expected:
        raise InputError(
            f"The data had {expected:,} rows on the first reading and {found:,} on a later one. "
            "It must give the same rows both times."
        )


def merge_in_turn(
    merge: Callable[[Any, list[PartSummary]], PartSummary],
    shared: Any,
    summaries: Iterable[PartSummary],
) -> PartSummary:
    """Merge into the total only once the pending summaries outweigh it.

    Memory then stays within twice the total, and a small summary does not cost as much as it.
    """
    held: list[PartSummary] = []  # the total, and then the pending ones
    for summary in summaries:
        held.append(summary)
        if sum(one.size for one in held[1:]) > held[0].size:
            held = [merge(shared, held)]
        elif len(held) > _MAX_PENDING:
            held[1:] = [merge(shared, held[1:])]
    return held[0] if len(held) == 1 else merge(shared, held)
