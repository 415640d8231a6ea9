"""The kind of every column: guessed once from the training rows, then applied to any rows."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from nearbayes.features.columns import cells
from nearbayes.features.columns.batch import Batch
from nearbayes.features.columns.column import UNUSED, Column
from nearbayes.features.columns.guess import with_values
from nearbayes.features.columns.inference import infer_columns
from nearbayes.features.columns.matching import by_name, by_position
from nearbayes.features.columns.source import Cells, Source, as_source
from nearbayes.storage.stored import Stored, require

Name = str | int  # a column's name, or its position from 0


@dataclass(frozen=True)
class Schema(Stored, tag="schema"):
    columns: tuple[Column, ...]  # all of the training data's, in its order
    named: bool = True
    notes: list[str] = field(default_factory=list)
    optional: tuple[str, ...] = ()  # columns that no view reads; if absent, they are read as blank

    @classmethod
    def infer(
        cls,
        X: Any,
        kinds: Mapping[Any, str] | str | None = None,
        use: Sequence[Name] | None = None,
        ignore: Sequence[Name] | None = None,
    ) -> Schema:
        """Guess each column's kind, unless `kinds` gives it: by column, or one for all.

        `use` names the only columns to read. Those, and the ones in `kinds`, are never left out.
        A matrix is one "vector" if it is sparse or looks like embeddings; `kinds="number"` and
        `kinds="vector"` overrule that.
        """
        source = as_source(X)
        notes: list[str] = []
        return cls(tuple(infer_columns(source, kinds, use, ignore, notes)), source.named, notes)

    @cached_property
    def kinds(self) -> dict[str, str]:
        """The kind of each column in use."""
        return {column.name: column.kind for column in self.used}

    @cached_property
    def used(self) -> tuple[Column, ...]:
        return tuple(column for column in self.columns if column.kind not in UNUSED)

    @cached_property
    def required(self) -> tuple[Column, ...]:
        """The columns that new rows must have."""
        return tuple(column for column in self.used if column.name not in self.optional)

    @cached_property
    def texts(self) -> tuple[Column, ...]:
        return self._of_kind("text")

    @cached_property
    def numbers(self) -> tuple[Column, ...]:
        return self._of_kind("number", "date")

    @cached_property
    def categories(self) -> tuple[Column, ...]:
        return self._of_kind("category")

    @cached_property
    def vectors(self) -> tuple[Column, ...]:
        return self._of_kind("vector")

    @property
    def label(self) -> str | None:
        """The label's column, if the training rows came from a file."""
        return next((column.name for column in self._of_kind("label")), None)

    def _of_kind(self, *kinds: str) -> tuple[Column, ...]:
        return tuple(column for column in self.columns if column.kind.startswith(kinds))

    def read(self, X: Any) -> Batch:
        """Columns are matched by name, or by position where either side has no names."""
        if isinstance(X, Batch):
            return X
        source = as_source(X)
        places = self._places(source)
        found = partial(_cells, source, places)
        categories = np.empty((source.rows, len(self.categories)), np.int32)
        for place, column in enumerate(self.categories):
            categories[:, place] = cells.read_codes(found(column), column)
        return Batch(
            {column.name: cells.read_texts(found(column)) for column in self.texts},
            self._read_numbers(source, places),
            categories,
            {c.name: cells.read_vectors(found(c), c, source) for c in self.vectors},
            None if source.table is None else source.table.rows,
        )

    def _read_numbers(self, source: Source, places: dict[str, int]) -> np.ndarray:
        if not self.numbers:
            return np.empty((source.rows, 0))
        if isinstance(source.matrix, np.ndarray) and self._no_dates and source.rows:
            order = [places[column.name] for column in self.numbers]
            whole = order == list(range(len(source.names)))
            numbers = source.matrix if whole else source.matrix[:, order]
        else:
            found = ((_cells(source, places, column), column) for column in self.numbers)
            numbers = np.array([cells.read_numbers(*pair, source) for pair in found]).T
        numbers = np.ascontiguousarray(numbers, np.float64)
        if np.isinf(numbers).any():
            row, place = np.argwhere(np.isinf(numbers))[0]
            problem = "infinity is no usable number. Leave the cell empty, or NaN."
            raise source.error(row, self.numbers[place].name, problem)
        return numbers

    @cached_property
    def _no_dates(self) -> bool:
        return not self._of_kind("date")

    def _places(self, source: Source) -> dict[str, int]:
        """Where each column in use is. There are none to find in no rows, or in one matrix."""
        if not source.rows or (source.matrix is not None and self.used == self.vectors[:1]):
            return {}
        if source.named:
            places = by_name(source, self.kinds, insist=self.named)
            if places is not None:
                return places
        return by_position(source, *self._layouts)

    @cached_property
    def _layouts(self) -> tuple[list[str], ...]:
        """What nameless columns can be: those in use, all but the label, or all."""
        everything = [column.name for column in self.columns]
        return list(self.kinds), [name for name in everything if name != self.label], everything

    def label_at(self, names: Sequence[str]) -> str | None:
        """In a file with no header and the training file's columns, the label's column."""
        if len(names) != len(self.columns):
            return None
        return next(
            (n for n, c in zip(names, self.columns, strict=True) if c.kind == "label"), None
        )

    def extended(self, X: Any) -> tuple[Schema, list[np.ndarray]]:
        """The schema that also knows the categories of X, and each old code's new code."""
        source = as_source(X)
        found = partial(_cells, source, self._places(source))
        grown = {
            column.name: with_values(column, cells.count_spellings(found(column)))[0]
            for column in self.categories
        }
        places = [
            np.array([grown[old.name].codes[value] for value in old.values], np.int64)
            for old in self.categories
        ]
        return replace(self, columns=tuple(grown.get(c.name, c) for c in self.columns)), places

    def values(self, batch: Batch, row: int) -> dict[str, Any]:
        """One row as people write it, None where it is missing. Vectors are not shown."""
        shown: dict[str, Any] = {name: texts[row] for name, texts in batch.texts.items()}
        for column, code in zip(self.categories, batch.categories[row].tolist(), strict=True):
            shown[column.name] = column.values[code] if code >= 0 else None
        for column, number in zip(self.numbers, batch.numbers[row].tolist(), strict=True):
            shown[column.name] = column.shown(number)
        return {name: shown[name] for name in self.kinds if name in shown}

    def check(self, batch: Batch) -> None:
        """Refuse a model file whose stored rows are not what this schema reads."""
        sizes = [len(column.values) for column in self.categories]
        require(
            list(batch.texts) == [column.name for column in self.texts]
            and batch.numbers.shape[1] == len(self.numbers)
            and batch.categories.shape[1] == len(sizes)
            and (batch.categories < np.array(sizes, np.int32)).all()
            and {name: matrix.shape[1] for name, matrix in batch.vectors.items()}
            == {column.name: column.width for column in self.vectors},
            "stored rows that do not fit the columns",
        )

    def _loaded(self) -> None:
        require(all(isinstance(column, Column) for column in self.columns), "the columns")
        require(0 < len(self.used) == len(self.kinds), "the columns' names")


def _cells(source: Source, places: dict[str, int], column: Column) -> Cells:
    if places:
        return source.cells(places[column.name])
    return source.matrix if source.rows else []
