"""Rows from a file, and where each one came from."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from nearbayes.cells.spellings import find_name, no_such_column
from nearbayes.errors import InputError

if TYPE_CHECKING:
    import polars as pl

    from nearbayes.io.written import WrittenRows


@dataclass(frozen=True)
class Chunk:
    """Consecutive rows, as a format's reader yields them. A text file's cells are still text."""

    frame: pl.DataFrame
    decimal: str | None = "."  # None if the file does not show its decimal mark
    named: bool = True  # False if the columns are known by position only
    notes: tuple[str, ...] = ()
    aside: tuple[str, ...] = ()  # columns that are no features, such as a file's name
    label: str | None = None  # the label's column; some formats declare it
    categories: tuple[str, ...] = ()  # columns that the file declares to be categories
    vectors: Any = None  # a wide matrix of all the features; the frame then has only the label
    first_index: int | None = None  # of a LIBSVM file's features: 0 or 1
    has_header: bool = False  # whether the names come from a row, which could instead be data
    written: WrittenRows | None = None  # see `Dialect.keeps_written`; `take` leaves it whole


@dataclass(frozen=True, kw_only=True)
class Table(Chunk):
    """Rows with their numbers and their file's name. `AutoClassifier` takes it as a frame."""

    rows: np.ndarray  # each row's number among the file's data rows, from 1
    source: str  # the file, as messages name it

    def __len__(self) -> int:
        return self.frame.height

    @property
    def features(self) -> Any:
        """What to give a model as X."""
        return self if self.vectors is None else self.vectors

    def column(self, wanted: str) -> str:
        """The name of the column that `wanted` means: a name, or a position from 1."""
        names = self.frame.columns
        if name := find_name(wanted, names):
            return name
        if wanted.isdecimal() and 1 <= int(wanted) <= len(names):
            return names[int(wanted) - 1]
        raise InputError(f"{self.source} has {no_such_column(wanted, names)}{self.header_hint}")

    @property
    def header_hint(self) -> str:
        """What to add to the message for a missing column."""
        return " If the file has no header row, add --no-header." * self.has_header

    def matrix(self) -> np.ndarray | None:
        """The numbers of a .npy file, uncopied."""
        first = self.frame.to_series()
        return first.to_numpy() if not self.named and first.dtype.is_nested() else None

    def take(self, rows: Any) -> Table:
        """The rows at these positions, in this slice, or where this mask is true."""
        if not isinstance(rows, slice):
            rows = np.flatnonzero(rows) if np.asarray(rows).dtype == bool else np.asarray(rows, int)
        vectors = None if self.vectors is None else self.vectors[rows]
        return replace(self, frame=self.frame[rows], rows=self.rows[rows], vectors=vectors)

    @staticmethod
    def join(tables: Sequence[Table]) -> Table:
        """The rows of all the tables, in order."""
        import polars as pl

        if len(tables) == 1:
            return tables[0]
        vectors = tables[0].vectors
        if vectors is not None:
            from scipy import sparse

            stack = sparse.vstack if sparse.issparse(vectors) else np.vstack
            vectors = stack([table.vectors for table in tables])
        frames = [table.frame for table in tables]
        lists = {name for f in frames for name, kind in f.schema.items() if kind == pl.List}
        if lists:  # a column that has lists in some rows has them in all
            texts = pl.selectors.by_name(lists, require_all=False) & pl.selectors.string()
            frames = [frame.with_columns(texts.repeat_by(1)) for frame in frames]
        return replace(
            tables[0],
            vectors=vectors,
            frame=pl.concat(frames, how="diagonal_relaxed"),
            rows=np.concatenate([table.rows for table in tables]),
            notes=tuple(dict.fromkeys(note for table in tables for note in table.notes)),
        )
