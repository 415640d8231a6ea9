"""The kind of every column: guessed once from the training rows, then applied to any rows."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from nearbayes.errors import InputError
from nearbayes.features.columns import cells
from nearbayes.features.columns.batch import Batch
from nearbayes.features.columns.column import KINDS, UNUSED, Column
from nearbayes.features.columns.guess import (
    guess_column,
    kept_kind,
    looks_like_embedding,
    with_values,
)
from nearbayes.features.columns.source import Cells, Source, as_source
from nearbayes.files.limits import MOST_COLUMNS
from nearbayes.files.spelling import find_name, listed, no_such_column
from nearbayes.files.stored import Stored, require

Name = str | int  # a column's name, or its position from 0


@dataclass(frozen=True)
class Schema(Stored):
    columns: tuple[Column, ...]  # all of the training data's, in its order
    named: bool = True
    notes: list[str] = field(default_factory=list)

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
        _check_size(source)
        for kind in [kinds] if isinstance(kinds, str) else (kinds or {}).values():
            if kind not in KINDS:
                raise InputError(f"{kind!r} is no kind of column. Choose from {listed(KINDS)}.")
        whole = source.matrix is not None and not (use or ignore)
        if whole and (kinds == "vector" or (not kinds and looks_like_embedding(source.matrix))):
            return cls((guess_column("vector", source.matrix, source, "vector", True, []),), False)
        if len(source.names) > MOST_COLUMNS:
            raise InputError(
                f"{source.title} has {len(source.names):,} columns; the limit is "
                f"{MOST_COLUMNS:,}. Give the numbers as one matrix or list column."
            )
        if twice := [name for name, count in Counter(source.names).items() if count > 1]:
            raise InputError(f"{source.title} has two columns named {twice[0]!r}. Rename one.")
        notes: list[str] = []
        columns = _guess_columns(source, kinds, use, ignore, notes)
        return cls(tuple(columns), source.named, notes)

    @cached_property
    def kinds(self) -> dict[str, str]:
        """The kind of each column in use."""
        return {column.name: column.kind for column in self.used}

    @cached_property
    def used(self) -> tuple[Column, ...]:
        return tuple(column for column in self.columns if column.kind not in UNUSED)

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
        found = self._cells(source)
        categories = np.empty((source.rows, len(self.categories)), np.int32)
        for place, column in enumerate(self.categories):
            categories[:, place] = cells.read_codes(found(column), column)
        return Batch(
            {column.name: cells.read_texts(found(column)) for column in self.texts},
            self._read_numbers(source, found),
            categories,
            {c.name: cells.read_vectors(found(c), c, source) for c in self.vectors},
            None if source.table is None else source.table.rows,
        )

    def _read_numbers(self, source: Source, found: Any) -> np.ndarray:
        if not self.numbers:
            return np.empty((source.rows, 0))
        if isinstance(source.matrix, np.ndarray) and self._all_numbers:
            numbers = np.ascontiguousarray(source.matrix, np.float64)
            if numbers.shape[1] != len(self.numbers):
                numbers = np.ascontiguousarray(numbers[:, list(self._places(source).values())])
        else:
            columns = [cells.read_numbers(found(c), c, source) for c in self.numbers]
            numbers = np.ascontiguousarray(np.array(columns).T)
        if np.isinf(numbers).any():
            row, place = np.argwhere(np.isinf(numbers))[0]
            problem = "infinity is no usable number. Leave the cell empty, or NaN."
            raise source.error(row, self.numbers[place].name, problem)
        return numbers

    @cached_property
    def _all_numbers(self) -> bool:
        return all(column.kind == "number" for column in self.used)

    def _cells(self, source: Source) -> Any:
        """A function from a column of ours to its cells in the source."""
        if not source.rows:
            return lambda column: []
        if source.matrix is not None and len(self.used) == len(self.vectors) == 1:
            return lambda column: source.matrix
        places = self._places(source)
        return lambda column: source.cells(places[column.name])

    def _places(self, source: Source) -> dict[str, int]:
        names = source.names
        if source.named:
            places = {name: place for place, name in enumerate(names)}
            with suppress(KeyError):
                return {name: places[name] for name in self.kinds}
            matches = {name: find_name(name, names) for name in self.kinds}
            missing = [name for name, match in matches.items() if match is None]
            if not missing:
                return {name: places[str(match)] for name, match in matches.items()}
            if self.named:
                others = f" It also lacks {listed(missing[1:])}." if missing[1:] else ""
                raise InputError(
                    f"{source.title} has {no_such_column(missing[0], names)}{others} "
                    "The model needs it, though its cells may be empty."
                )
            if len(self.used) == len(self.texts) == 1 and (text := find_name("text", names)):
                return {self.texts[0].name: places[text]}
        table = source.table
        aside = () if table is None else (table.label, *table.aside)
        features = [place for place, name in enumerate(names) if name not in aside]
        everything = [column.name for column in self.columns]
        unlabelled = [name for name in everything if name != self.label]
        for layout in (unlabelled, list(self.kinds), everything):
            if len(layout) == len(features):
                return {
                    n: place for n, place in zip(layout, features, strict=True) if n in self.kinds
                }
        raise InputError(
            f"{source.title} has {len(features)} features, but AutoClassifier is expecting "
            f"{len(unlabelled)} features as input: {listed(unlabelled)}."
        )

    def label_at(self, names: Sequence[str]) -> str | None:
        """In a file with no header and the training file's columns, the label's column."""
        if len(names) != len(self.columns):
            return None
        return next(
            (n for n, c in zip(names, self.columns, strict=True) if c.kind == "label"), None
        )

    def extended(self, X: Any) -> tuple[Schema, list[np.ndarray]]:
        """The schema that also knows the categories of X, and each old code's new code."""
        found = self._cells(as_source(X))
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


def _check_size(source: Source) -> None:
    shape = f"(shape=({source.rows}, {len(source.names)})) while a minimum of 1 is required."
    if not source.rows:
        raise InputError(f"{source.title} has 0 sample(s) {shape}")
    if not source.names:
        raise InputError(f"{source.title} has 0 feature(s) {shape}")


def _resolve(wanted: Any, source: Source) -> list[str]:
    names = []
    for name in [wanted] if isinstance(wanted, str) else wanted or ():
        if source.table is not None and source.matrix is None and isinstance(name, str):
            names.append(source.table.column(name))
        elif isinstance(name, int | np.integer) and 0 <= name < len(source.names):
            names.append(source.names[name])
        elif match := find_name(str(name), source.names):
            names.append(match)
        else:
            raise InputError(f"X has {no_such_column(str(name), list(source.names))}")
    return names


def _guess_columns(
    source: Source, kinds: Any, use: Any, ignore: Any, notes: list[str]
) -> list[Column]:
    if isinstance(kinds, str):
        fixed = dict.fromkeys(source.names, kinds)
    else:
        fixed = dict(zip(_resolve(kinds, source), (kinds or {}).values(), strict=True))
    asked, unwanted = set(_resolve(use, source)), set(_resolve(ignore, source))
    label = None if source.table is None else source.table.label
    unwanted.update(() if source.table is None else source.table.aside)
    columns = {
        name: Column(name, "label") if name == label else Column(name, "ignored", "not asked for")
        for name in source.names
    }
    wanted = {
        name: place
        for place, name in enumerate(source.names)
        if name != label and name not in unwanted and (not asked or name in asked)
    }
    if not wanted:
        raise InputError(f"{source.title} has no column left to learn from, beside the label.")

    def guess(name: str, alone: bool) -> Column:
        found: Cells = source.cells(wanted[name])
        kind = fixed.get(name)
        if kind is None and name in asked and not alone:
            kind = kept_kind(name, found, source)
        return guess_column(name, found, source, kind, alone, notes)

    columns |= {name: guess(name, len(wanted) == 1) for name in wanted}
    if all(columns[name].kind == "ignored" for name in wanted):
        columns |= {name: guess(name, True) for name in wanted}  # a poor column beats none
    left_out: dict[str, list[str]] = {}
    for name in wanted:
        if columns[name].kind == "ignored":
            left_out.setdefault(columns[name].detail, []).append(name)
    notes += [f"Left out {listed(names)}: {reason}." for reason, names in left_out.items()]
    return list(columns.values())
