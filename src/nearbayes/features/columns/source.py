"""Lists, dicts, frames, matrices and tables behind one interface: named columns of cells."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, fields, is_dataclass, replace
from itertools import chain
from numbers import Number
from typing import Any

import numpy as np

from nearbayes.cells.spellings import is_missing
from nearbayes.errors import InputError
from nearbayes.features.columns.cells import (
    ArrayCells,
    CellError,
    Cells,
    are_sparse,
    as_cells,
    is_instance,
    record_columns,
)
from nearbayes.io.table import Table

_MAX_BOXED_ROWS = 10  # up to here, making objects of all cells is faster than selecting columns
_MAX_DEPTH = 20  # of dicts inside dicts


@dataclass(slots=True)
class Source:
    rows: int  # how many
    names: Sequence[str]
    get_cells: Callable[[int], Cells]
    named: bool = True
    matrix: Any = None  # all of it, if it is a 2-D array of numbers or a sparse matrix
    table: Table | None = None
    flat_numbers: bool = False  # a 1-D list of numbers, which may be one row or one column
    kept_rows: np.ndarray | None = None  # indices into the user's rows, if some were dropped
    own_decimal: str | None = "."  # the decimal mark, if there is no table to ask
    _cells: dict[int, Cells] = field(default_factory=dict, init=False)

    def cells(self, index: int) -> Cells:
        """A column's cells. They remember their distinct values, so they are made only once."""
        if index not in self._cells:
            self._cells[index] = self.get_cells(index)
        return self._cells[index]

    @property
    def title(self) -> str:
        return "X" if self.table is None else self.table.source

    @property
    def not_features(self) -> tuple[str | None, ...]:
        """A file's label column, and the columns that it sets aside."""
        return () if self.table is None else (self.table.label, *self.table.aside)

    @property
    def decimal(self) -> str | None:
        """The decimal mark of the file as a whole; None if it does not show one."""
        return self.own_decimal if self.table is None else self.table.decimal

    @property
    def row_numbers(self) -> np.ndarray | None:
        """As `Batch.origins`."""
        if self.table is None:
            return None if self.kept_rows is None else self.kept_rows + 1
        return self.table.rows if self.kept_rows is None else self.table.rows[self.kept_rows]

    def error(self, column: str, error: CellError) -> InputError:
        number = error.row + 1 if self.row_numbers is None else self.row_numbers[error.row]
        if self.table is None:
            return InputError(f"X[{number - 1}], column {column!r}: {error}")
        hint = "" if self.table.named or number > 1 else " If this row is a header, add --header."
        return InputError(f"{self.title}, row {number}, column {column!r}: {error}{hint}")

    def check_two_dimensional(self) -> None:
        if self.flat_numbers:
            raise _not_two_dimensional((self.rows,))

    def take(self, rows: np.ndarray) -> Source:
        return replace(
            self,
            rows=len(rows),
            get_cells=lambda index: self.cells(index).take(rows),
            matrix=None if self.matrix is None else self.matrix[rows],
            kept_rows=rows if self.kept_rows is None else self.kept_rows[rows],
        )

    def flattened(self) -> Source:
        """With a column such as user.age for each field of a column of dicts."""
        if self.matrix is not None or not self.named:
            return self
        columns = list(_leaves((name, self.cells(i)) for i, name in enumerate(self.names)))
        return replace(self, names=[name for name, _ in columns], get_cells=lambda i: columns[i][1])


def _leaves(columns: Iterable[tuple[str, Cells]], depth: int = 0) -> Iterator[tuple[str, Cells]]:
    for name, cells in columns:
        if depth < _MAX_DEPTH and (inner := cells.fields()):
            yield from _leaves(((f"{name}.{key}", f) for key, f in inner.items()), depth + 1)
        else:
            yield name, cells


class _DefaultNames(Sequence[str]):
    """x0, x1... without building a million names for a wide sparse matrix."""

    def __init__(self, count: int) -> None:
        self._indices = range(count)

    def __len__(self) -> int:
        return len(self._indices)

    def __getitem__(self, index: Any) -> Any:
        return f"x{self._indices[index]}"


def as_source(X: Any, expected: Collection[str] = ()) -> Source:
    """`expected` are a model's columns. They tell one row from a table where X could be either."""
    if isinstance(X, list | tuple):
        return _from_rows([X] if hasattr(X, "_fields") else X)
    if isinstance(X, Source):
        return X
    if isinstance(X, np.ndarray):
        return _from_array(X)
    if isinstance(X, Table):
        matrix = X.matrix()
        source = _from_polars(X.frame) if matrix is None else _from_array(matrix)
        return replace(source, named=source.named and X.named, table=X)
    if isinstance(X, str | bytes):
        raise InputError("X is one bare string. Put it in a list, as in predict([text]).")
    if is_instance(X, "pandas", "DataFrame"):
        return _from_pandas(X)
    if is_instance(X, "polars", "DataFrame"):
        return _from_polars(X)
    if is_instance(X, "pandas", "Series") and any(name in X.index for name in expected):
        return _from_rows([X])
    if is_instance(X, "polars", "Series") or is_instance(X, "pandas", "Series"):
        return _from_rows(X.to_list())
    if hasattr(X, "tocsr"):
        if X.ndim != 2:
            raise InputError("X is a sparse array that is not 2-D. Reshape your data to rows.")
        X = X.tocsr()
        return _from_matrix(X, lambda index: ArrayCells(X[:, [index]].toarray()[:, 0]))
    return _from_mapping(X, expected) if isinstance(X, Mapping) else _from_other(X)


def _from_other(X: Any) -> Source:
    import narwhals

    frame = narwhals.from_native(X, pass_through=True)
    if isinstance(frame, narwhals.LazyFrame):
        frame = frame.collect()
    if isinstance(frame, narwhals.DataFrame):
        native = frame.to_native()
        return as_source(
            native if is_instance(native, "pandas", "DataFrame") else frame.to_polars()
        )
    if hasattr(X, "__array__"):
        return _from_array(np.asarray(X))
    if isinstance(X, Iterable):
        return _from_rows(list(X))
    raise InputError(
        f"X is a {type(X).__name__}. Give a list of texts or of dicts, a frame or a matrix."
    )


def _from_rows(rows: Sequence[Any]) -> Source:
    """All the rows decide what they are, and not the first."""
    types = set(map(type, rows))
    if types == {dict}:
        return _from_records(rows)
    if not types <= {str, list, tuple, np.ndarray}:
        examples = {type(row): row for row in rows}.values()
        if any(_as_record(row) is not None for row in examples):
            records: list[Any] = [{} if is_missing(row) else _as_record(row) for row in rows]
            if None in records:
                raise InputError("X mixes dicts with other things. Give one dict for each row.")
            return _from_records(records)
    if any(hasattr(kind, "__len__") and not issubclass(kind, str | bytes) for kind in types):
        return _from_sequences(rows)
    numbers = all(issubclass(kind, Number | np.bool_) for kind in types)
    flat = numbers and not all(map(is_missing, rows))
    return Source(len(rows), ["text"], lambda _: Cells(rows), named=False, flat_numbers=flat)


def _as_record(row: Any) -> Any:
    """A row whose cells have names as a mapping, and any other as None."""
    if isinstance(row, Mapping):
        return row
    if hasattr(row, "_asdict"):
        return row._asdict()
    if is_instance(row, "pandas", "Series") and any(isinstance(name, str) for name in row.index):
        return row.to_dict()
    return {f.name: getattr(row, f.name) for f in fields(row)} if is_dataclass(row) else None


def _from_records(rows: Sequence[Any]) -> Source:
    keys = list(rows[0] if len(rows) == 1 else dict.fromkeys(chain.from_iterable(rows)))
    names = list(map(str, keys))
    if are_sparse(rows, keys):
        return Source(len(rows), names, list(record_columns(rows).values()).__getitem__)
    return Source(len(rows), names, lambda index: Cells([row.get(keys[index]) for row in rows]))


def _from_sequences(rows: Sequence[Any]) -> Source:
    if any(isinstance(row, str | bytes) or not hasattr(row, "__len__") for row in rows) or (
        len(set(map(len, rows))) > 1
    ):
        raise InputError("The rows of X differ in length. Give every row every column.")
    if all(isinstance(cell, Number | np.bool_) for cell in rows[0]):
        with suppress(ValueError):
            if (array := np.array(rows)).dtype.kind in "biufc":
                return _from_array(array)
    columns = list(zip(*rows, strict=True))
    return Source(len(rows), _DefaultNames(len(columns)), lambda i: Cells(columns[i]), named=False)


def _from_mapping(X: Mapping[Any, Any], expected: Collection[str]) -> Source:
    """A dict of columns, or else one row. A column may map each row's index to its cell."""
    columns = list(X.values())
    if not all(hasattr(c, "__len__") and not isinstance(c, str | bytes) for c in columns):
        return _from_records([X])
    if any(isinstance(column, Mapping) for column in columns):
        nested = expected and not any(str(name) in expected for name in X)
        if not all(isinstance(column, Mapping) for column in columns):
            return _from_records([X])
        index = list(dict.fromkeys(chain.from_iterable(columns)))
        if nested and any(isinstance(key, str) for key in index):
            return _from_records([X])
        columns = [[column.get(key) for key in index] for column in columns]
    if len(set(map(len, columns))) != 1:
        raise InputError("The columns of X differ in length. Give every column every row.")
    return Source(len(columns[0]), list(map(str, X)), lambda index: as_cells(columns[index]))


def _from_array(array: np.ndarray) -> Source:
    if array.dtype.names:
        names: Sequence[str] = array.dtype.names
        return Source(len(array), names, lambda index: as_cells(array[names[index]]))
    if array.dtype.kind == "c":
        raise InputError("Complex data not supported. Give real numbers.")
    if array.ndim == 1:
        return _from_rows(as_cells(array).objects())
    if array.ndim != 2:
        raise _not_two_dimensional(array.shape)
    if array.dtype.kind not in "biuf":
        names = _DefaultNames(array.shape[1])
        return Source(len(array), names, lambda index: as_cells(array[:, index]), named=False)
    masked = isinstance(array, np.ma.MaskedArray)
    matrix = np.ma.filled(array.astype(float), np.nan) if masked else np.asarray(array)
    return _from_matrix(matrix, lambda index: ArrayCells(matrix[:, index]))


def _not_two_dimensional(shape: tuple[int, ...]) -> InputError:
    return InputError(
        f"X has shape {shape}, not rows by columns. Reshape your data: "
        "X.reshape(-1, 1) for one column, or X.reshape(1, -1) for one row."
    )


def _from_matrix(matrix: Any, get_cells: Callable[[int], Cells]) -> Source:
    return Source(matrix.shape[0], _DefaultNames(matrix.shape[1]), get_cells, False, matrix)


def _from_polars(frame: Any) -> Source:
    return Source(frame.height, frame.columns, lambda index: as_cells(frame.to_series(index)))


def _from_pandas(frame: Any) -> Source:
    columns = frame.columns.tolist()
    named = any(isinstance(name, str) for name in columns)
    names = list(map(str, columns)) if named else _DefaultNames(len(columns))
    source = Source(len(frame), names, lambda index: as_cells(frame.iloc[:, index]), named)
    dtypes = set(frame.dtypes.tolist())
    if all(isinstance(dtype, np.dtype) and dtype.kind in "iuf" for dtype in dtypes):
        source.matrix = matrix = frame.to_numpy()
        if len(dtypes) == 1:  # mixed types become floats, which would round a long code
            source.get_cells = lambda index: ArrayCells(matrix[:, index])
    elif len(frame) <= _MAX_BOXED_ROWS:
        boxed = frame.to_numpy(object, na_value=None)
        source.get_cells = lambda index: Cells(boxed[:, index].tolist())
    return source
