"""Rows that are given to a model which holds its own, read as those were."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from nearbayes.auto.rows.held import HeldRows
from nearbayes.auto.rows.held_cells import CodedCells, HeldCells
from nearbayes.auto.rows.ids import find_ids, identifier_of, read_checksums
from nearbayes.auto.rows.labels import respelt
from nearbayes.auto.rows.metadata import RowMetadata
from nearbayes.auto.rows.times import Times
from nearbayes.errors import InputError
from nearbayes.features.columns import Column, Schema, matching, parsing
from nearbayes.features.columns.cells import ArrayCells, CellError, Cells
from nearbayes.features.columns.fitting import MAX_STRAYS
from nearbayes.features.columns.source import Source, as_source
from nearbayes.features.hashing import combined, mix_numbers
from nearbayes.runtime.forks import cached_property


@dataclass(frozen=True, eq=False)
class Arrivals:
    held: HeldRows
    source: Source
    cells: HeldCells  # of the held columns that these rows have
    raw: dict[str, Cells]  # of the columns that have no kind yet, new ones among them
    metadata: RowMetadata

    @classmethod
    def of(cls, held: HeldRows, schema: Schema, X: Any, times: Any = None, **given: Any) -> Self:
        """`given` are arguments of `RowMetadata.of`. Any of the model's columns may be absent."""
        source = as_source(X, schema.inputs.kinds).flattened()
        metadata = _read_metadata(held, schema, source, times, given)
        found = _find_columns(held, schema, source, metadata.id_column)
        if (name := identifier_of(held.cells.columns)) in found:
            metadata = replace(metadata, checksums=read_checksums(found[name]))
        columns = [column for name, column in held.cells.held.items() if name in found]
        cells = {one.name: found[one.name] for one in columns}
        for known in (one for one in schema.categories if one.name in cells):
            cells[known.name] = _respelt(known, cells[known.name], source)
        parsed = HeldCells.of(columns, cells, source)
        for column in columns:
            if _has_refused_words(column, parsed, held, schema):
                _refuse_strays(column, cells[column.name], source)
        settled = {column.name for column in held.cells.settled}
        raw = {name: one for name, one in found.items() if name not in settled}
        return cls(held, source, parsed, raw, metadata)

    def __len__(self) -> int:
        return self.source.rows

    @property
    def ids(self) -> np.ndarray:
        return np.full(len(self), "", object) if self.metadata.ids is None else self.metadata.ids

    @property
    def new_columns(self) -> list[str]:
        return [name for name in self.raw if name not in self.held.cells.held]

    def column(self, name: str) -> Cells | None:
        """A column's cells, if these rows have it."""
        if name in self.raw:
            return self.raw[name]
        return self.cells.cells(name) if name in self.cells.held else None

    def lacking(self, columns: tuple[Column, ...]) -> list[str]:
        return [column.name for column in columns if column.name not in self.cells.held]

    def require(self, columns: tuple[Column, ...]) -> None:
        if lacking := self.lacking(columns):
            raise matching.missing_columns(self.source, lacking)

    @cached_property
    def keys(self) -> tuple[np.ndarray, np.ndarray]:
        """Hashes of the held rows and of these, of all that both say of a row but its label and id.

        So the same values in another group, at another time or under another identifier are another
        row.
        """
        keys = [one.hashes(self.cells.held) for one in (self.held.cells, self.cells)]
        for name in "groups", "times", "checksums":
            arrays = [getattr(one, name) for one in (self.held.metadata, self.metadata)]
            if all(array is not None for array in arrays):
                keys = [_mixed(*pair) for pair in zip(keys, arrays, strict=True)]
        return keys[0], keys[1]


def _mixed(keys: np.ndarray, values: np.ndarray) -> np.ndarray:
    if values.dtype.kind != "f":
        return combined(keys, values if values.ndim == 1 else values[:, 1])
    mix_numbers(values[:, None], keys := keys.copy())
    return keys


def _read_metadata(
    held: HeldRows, schema: Schema, source: Source, times: Any, given: dict[str, Any]
) -> RowMetadata:
    weights = held.metadata.weights
    metadata = RowMetadata.of(source, np.median(weights[weights > 0]), **given)
    if metadata.ids is None:
        metadata = replace(metadata, ids=find_ids(schema, held.id_column, source))
    elif metadata.id_column in schema.kinds:
        if isinstance(given["ids"], str | int | np.integer):
            raise InputError(
                f"{metadata.id_column!r} cannot be the id, since this model learned from it. "
                "Train again with --id (ids=)."
            )
        metadata = replace(metadata, id_column=None)
    if times is None:
        return metadata
    if held.time is None:
        raise InputError("This model was trained without times, so drop times=, or train again.")
    if held.metadata.times is None or isinstance(times, str | int | np.integer):
        return metadata  # they are read from the model's time column
    return replace(metadata, times=Times.of(times, source.rows, held.time.kind).values)


def _find_columns(
    held: HeldRows, schema: Schema, source: Source, id_column: str | None
) -> dict[str, Cells]:
    """By the model's name for it, each column of the source that is or could be a feature."""
    unwanted = {id_column, held.id_column, *source.not_features}
    if source.named and all(name in unwanted for name in source.names):
        return {}
    indices: dict[str, int] | None
    if source.named and held.cells.named:
        indices = matching.by_name(source, [column.name for column in held.cells.columns])
        known = set(indices.values())
        indices |= {name: at for at, name in enumerate(source.names) if at not in known}
    elif (indices := schema.inputs.locate(source)[1]) is None:
        return {schema.used[0].name: ArrayCells(source.matrix)}
    return {n: source.cells(at) for n, at in indices.items() if source.names[at] not in unwanted}


def _respelt(known: Column, cells: Cells, source: Source) -> Cells:
    """A category's cells as the model spells them, where a program has converted them."""
    try:
        spellings, indices = cells.distinct()
    except CellError as error:
        raise source.error(known.name, error) from error
    codes = map(known.code, spellings)
    pairs = zip(spellings, codes, strict=True)
    return CodedCells([s if c < 0 else respelt(s, known.values[c]) for s, c in pairs], indices)


def _has_refused_words(column: Column, cells: HeldCells, held: HeldRows, schema: Schema) -> bool:
    """A column of numbers may have a few stray words, and a date that is in use may have none."""
    if column.name not in cells.spellings:
        return False
    if column.kind == "number":
        return len(cells.spellings[column.name]) > MAX_STRAYS + 1
    is_time = held.time is not None and held.time.name == column.name
    return column.kind.startswith("date") and (is_time or column.name in schema.kinds)


def _refuse_strays(column: Column, cells: Cells, source: Source) -> None:
    """The fit would refuse them too, but could not say where in the file they are."""
    try:
        parsing.read_numbers(cells, column, source)
    except CellError as error:
        raise source.error(column.name, error) from error
