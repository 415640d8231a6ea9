"""The kind of every column: guessed once from the training rows, then applied to any rows."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from nearbayes.features.columns import matching, parsing
from nearbayes.features.columns.batch import Batch
from nearbayes.features.columns.cells import ArrayCells, CellError, Cells
from nearbayes.features.columns.column import MISSING_CODE, UNUSED, Column
from nearbayes.features.columns.fitting import with_values
from nearbayes.features.columns.inference import Inference, left_out_notes
from nearbayes.features.columns.source import Source, as_source
from nearbayes.features.columns.times import TimeColumns
from nearbayes.runtime.forks import cached_property
from nearbayes.storage.stored import Stored, require

Name = str | int  # a column's name, or its position from 0


@dataclass(frozen=True)
class Schema(Stored, tag="schema"):
    """How a model reads each column.

    Attributes
    ----------
    columns : tuple of Column
        All the columns of the training data, in its order.
    named : bool
        Whether they had names. If not, new rows are matched by position.
    notes : list of str
        What the user should know about the reading, such as the columns that were left out.
    optional : tuple of str
        Columns that the model does not use. If absent or unreadable, they are read as blank.
    time : TimeColumns or None
        How the rows' times are read, and which columns are derived from them.

    Examples
    --------
    >>> schema = Schema.infer({"price": ["$1.2k", "$80"], "town": ["Oslo", "Bern"]})
    >>> schema.kinds
    {'price': 'number', 'town': 'category'}
    >>> schema.read([{"town": "oslo", "price": "USD 5"}]).numbers
    array([[5.]])
    """

    columns: tuple[Column, ...]
    named: bool = True
    notes: list[str] = field(default_factory=list)
    optional: tuple[str, ...] = ()
    time: TimeColumns | None = None

    @classmethod
    def infer(
        cls,
        X: Any,
        kinds: Mapping[Any, str] | str | None = None,
        use: Sequence[Name] | None = None,
        ignore: Sequence[Name] | None = None,
    ) -> Schema:
        """Guess each column's kind from its name and cells.

        Parameters
        ----------
        X : rows
            A list of texts or of dicts, a frame, an array or a sparse matrix.
        kinds : dict or str, optional
            The kind of some columns, or one kind for all. These columns are never left out. A
            matrix is one "vector" if it is sparse or looks like embeddings, unless this overrules.
        use : list, optional
            The names or positions of the only columns to read. They are never left out.
        ignore : list, optional
            The names or positions of columns to skip.

        Returns
        -------
        Schema
            The reading of every column.
        """
        return cls.of(Inference(X, kinds, use, ignore))

    @classmethod
    def of(cls, inference: Inference) -> Schema:
        columns = tuple(inference.columns.values())
        return cls(columns, inference.named, inference.notes, time=inference.time)

    @cached_property
    def kinds(self) -> dict[str, str]:
        """The kind of each column in use."""
        return {column.name: column.kind for column in self.used}

    @cached_property
    def used(self) -> tuple[Column, ...]:
        return tuple(column for column in self.with_derived if column.kind not in UNUSED)

    @property
    def with_derived(self) -> tuple[Column, ...]:
        """All the columns of the training data, then those that are derived from its times."""
        return self.columns if self.time is None else self.columns + self.time.derived

    @cached_property
    def inputs(self) -> Schema:
        """The schema of the rows as they are given: with dates in place of derived columns."""
        if self.time is None or not self.time.derived:
            return self
        dates, needed = self.time.inputs(), self.time.inputs(skipped=self.optional)
        return self._reading(dates, optional=(*self.optional, *(dates.keys() - needed)))

    def _reading(self, columns: Mapping[str, Column], optional: Iterable[str]) -> Schema:
        changed = tuple(columns.get(column.name, column) for column in self.columns)
        return Schema(changed, self.named, optional=tuple(optional))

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
        return tuple(column for column in self.with_derived if column.kind.startswith(kinds))

    def read(self, X: Any) -> Batch:
        """Read rows into typed cells.

        Parameters
        ----------
        X : rows
            Columns are matched by name, or by position where either side has no names.

        Returns
        -------
        Batch
            The texts, numbers, category codes and vectors.
        """
        if isinstance(X, Batch):
            return X
        source, indices = self.locate(X)
        categories = np.empty((source.rows, len(self.categories)), np.int32)
        for index, column in enumerate(self.categories):
            categories[:, index] = self._read_column(column, source, indices)
        return Batch(
            {column.name: self._read_column(column, source, indices) for column in self.texts},
            self._read_numbers(source, indices),
            categories,
            {column.name: self._read_column(column, source, indices) for column in self.vectors},
            source.row_numbers,
        )

    def _read_column(self, column: Column, source: Source, indices: dict[str, int] | None) -> Any:
        cells, kind = _cells_of(column, source, indices), column.kind
        try:
            if kind == "category":
                return MISSING_CODE if cells is None else parsing.read_codes(cells, column)
            cells = Cells([None] * source.rows) if cells is None else cells
            if kind == "text":
                return parsing.read_texts(cells, column)
            if kind == "vector":
                return parsing.read_vectors(cells, column)
            return parsing.read_numbers(cells, column, source, column.name not in self.optional)
        except CellError as error:
            if column.name in self.optional:
                return self._read_column(column, source, {})
            raise source.error(column.name, error) from error

    def _read_numbers(self, source: Source, indices: dict[str, int] | None) -> np.ndarray:
        if not self.numbers:
            return np.empty((source.rows, 0))
        order: Any = [indices.get(column.name) for column in self.numbers] if indices else [None]
        if isinstance(source.matrix, np.ndarray) and not self._has_dates and None not in order:
            whole = order == list(range(len(source.names)))
            numbers = source.matrix if whole else source.matrix.take(order, axis=1)
        else:
            numbers = np.array([self._read_column(c, source, indices) for c in self.numbers]).T
        numbers = np.ascontiguousarray(numbers, np.float64)
        if not (infinite := np.isinf(numbers)).any():
            return numbers
        needed = [column.name not in self.optional for column in self.numbers]
        for row, index in np.argwhere(infinite & needed)[:1]:
            problem = "infinity is no usable number. Leave the cell empty, or NaN."
            raise source.error(self.numbers[index].name, CellError(row, problem))
        return np.where(infinite, np.nan, numbers)

    @cached_property
    def _has_dates(self) -> bool:
        return bool(self._of_kind("date"))

    def locate(self, X: Any) -> tuple[Source, dict[str, int] | None]:
        """The source, and each column's index in it. None if it is all one column of vectors."""
        if self.time is not None and self.time.derived:
            source, found = self.inputs.locate(X)
            dates = self.time.inputs().items()
            days = {name: self.inputs._read_column(date, source, found) for name, date in dates}
            return self.time.add_to(source, found or {}, days)
        source = as_source(X, self.kinds)
        if not source.rows:
            return source, {}
        if source.matrix is not None and self.used == self.vectors[:1]:
            return source, None
        required = self.required
        one_text = len(required) == 1 and required[0].kind in ("text", "category")
        if not one_text:
            source.check_two_dimensional()
        if source.named:
            indices = matching.by_name(source, self.kinds)
            if len(indices) == len(self.kinds):
                return source, indices
            outer_names, source = set(source.names), source.flattened()
            indices = matching.by_name(source, self.kinds)
            # A field is blank, not absent, if the dict that would hold it is there.
            missing = [
                column.name
                for column in required
                if column.name not in indices and column.name.partition(".")[0] not in outer_names
            ]
            if self.named and missing:
                raise matching.missing_columns(source, missing)
            if self.named or (indices and not missing):
                return source, indices
            if one_text and (text := matching.by_name(source, ["text"])):
                return source, {required[0].name: text["text"]}
        everything = [column.name for column in self.columns]
        unlabelled = [column.name for column in self.columns if column.kind != "label"]
        arrangements = [list(self.kinds), unlabelled, everything]
        if one_text and source.matrix is None:
            arrangements.append([required[0].name])
        return source, matching.by_position(source, arrangements, unlabelled)

    def label_at(self, names: Sequence[str]) -> str | None:
        """In a file with no header and the training file's columns, the label's column."""
        if len(names) != len(self.columns):
            return None
        return next(
            (n for n, c in zip(names, self.columns, strict=True) if c.kind == "label"), None
        )

    def extended(self, X: Any) -> tuple[Schema, list[np.ndarray]]:
        """Add the categories of new rows.

        Parameters
        ----------
        X : rows
            As in `read`.

        Returns
        -------
        schema : Schema
            The schema that knows the new values too.
        new_codes : list of ndarray
            For each category column, the new code of each old code.
        """
        source, indices = self.locate(X)
        grown = {column.name: column for column in self.categories}
        for column in self.categories:
            if (cells := _cells_of(column, source, indices)) is not None:
                with suppress(CellError):  # `read` reports it
                    grown[column.name] = with_values(column, cells.counts())[0]
        new_codes = [
            np.array([grown[old.name].codes[value] for value in old.values], np.int64)
            for old in self.categories
        ]
        return replace(self, columns=tuple(grown.get(c.name, c) for c in self.columns)), new_codes

    def without(self, names: Collection[str], reason: str, batch: Batch) -> tuple[Schema, Batch]:
        """The schema that leaves out these numbers and categories, and the batch without them."""
        columns = tuple(
            Column(one.name, "ignored", reason) if one.name in names else one
            for one in self.columns
        )
        notes = [note for note in self.notes if not note.startswith("Left out")]
        schema = replace(self, columns=columns, notes=notes + left_out_notes(columns))
        if self.time is not None:
            derived = tuple(column for column in self.time.derived if column.name not in names)
            schema = replace(schema, time=replace(self.time, derived=derived))
        numbers = batch.numbers.compress([c.name not in names for c in self.numbers], axis=1)
        codes = batch.categories.compress([c.name not in names for c in self.categories], axis=1)
        return schema, replace(batch, numbers=numbers, categories=codes)

    def values(self, batch: Batch, row: int) -> dict[str, Any]:
        """One row as people write it, None where it is missing. Vectors are not shown."""
        shown: dict[str, Any] = {name: texts[row] for name, texts in batch.texts.items()}
        for column, code in zip(self.categories, batch.categories[row].tolist(), strict=True):
            shown[column.name] = column.values[code] if code >= 0 else None
        for column, number in zip(self.numbers, batch.numbers[row].tolist(), strict=True):
            shown[column.name] = column.shown(number)
        return {name: shown[name] for name in self.kinds if name in shown}

    def _loaded(self) -> None:
        require(all(isinstance(column, Column) for column in self.columns), "the columns")
        require(isinstance(self.time, TimeColumns | None), "the time columns")
        require(0 < len(self.used) == len(self.kinds), "the columns' names")


def _cells_of(column: Column, source: Source, indices: dict[str, int] | None) -> Cells | None:
    if indices is None:
        return ArrayCells(source.matrix)
    return source.cells(indices[column.name]) if column.name in indices else None
