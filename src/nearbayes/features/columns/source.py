"""Lists, dicts, frames, matrices and tables behind one face: cells by column."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from typing import Any

import numpy as np

from nearbayes.errors import InputError
from nearbayes.io.table import Table

Cells = Any  # a list, a NumPy array of numbers or times, or a Polars series


@dataclass(slots=True)
class Source:
    rows: int
    names: Sequence[str]
    cells: Callable[[int], Cells]  # by position
    named: bool = True
    matrix: Any = None  # all of it, if it is a 2-D array of numbers or a sparse matrix
    table: Table | None = None

    @property
    def title(self) -> str:
        return "X" if self.table is None else self.table.source

    @property
    def decimal(self) -> str | None:
        return "." if self.table is None else self.table.decimal

    def error(self, row: int, column: str, problem: str) -> InputError:
        place = f"X[{row}]" if self.table is None else f"{self.title}, row {self.table.rows[row]}"
        if self.table is not None and self.table.rows[row] == 1 and not self.table.named:
            problem += " If this row is a header, add --header."
        return InputError(f"{place}, column {column!r}: {problem}")


class _Positions(Sequence[str]):
    """x0, x1... without building a million names for a wide sparse matrix."""

    def __init__(self, count: int) -> None:
        self._places = range(count)

    def __len__(self) -> int:
        return len(self._places)

    def __getitem__(self, place: Any) -> Any:
        return f"x{self._places[place]}"


def as_source(X: Any) -> Source:
    if isinstance(X, list | tuple):
        return _from_rows(X)
    if isinstance(X, np.ndarray):
        return _from_array(np.asarray(X.filled(np.nan) if np.ma.isMaskedArray(X) else X))
    if isinstance(X, Table):
        if (matrix := X.matrix()) is not None:
            return replace(_from_array(matrix), table=X)
        return Source(len(X), X.frame.columns, partial(_polars_cells, X.frame), X.named, table=X)
    if isinstance(X, str | bytes):
        raise InputError("X is one bare string. Put it in a list, as in predict([text]).")
    if hasattr(X, "tocsr"):
        if X.ndim != 2:
            raise InputError("X is a sparse array that is not 2-D. Reshape your data to rows.")
        X = X.tocsr()
        return _from_matrix(X, lambda place: X[:, [place]].toarray()[:, 0])
    if isinstance(X, Mapping):
        return _from_mapping(X)
    if _is(X, "polars", "Series") or _is(X, "pandas", "Series"):
        return _from_rows(X.to_list())
    if _is(X, "pandas", "DataFrame"):
        return _from_pandas(X)
    if _is(X, "polars", "DataFrame"):
        return Source(X.height, X.columns, partial(_polars_cells, X))
    return _from_other(X)


def _is(value: Any, module: str, name: str) -> bool:
    """A value cannot be of a library that nobody has imported."""
    return module in sys.modules and isinstance(value, getattr(sys.modules[module], name))


def _from_other(X: Any) -> Source:
    import narwhals

    frame = narwhals.from_native(X, pass_through=True)
    if isinstance(frame, narwhals.LazyFrame):
        frame = frame.collect()
    if isinstance(frame, narwhals.DataFrame):
        return as_source(frame.to_polars())
    if hasattr(X, "__array__"):
        return _from_array(np.asarray(X))
    if isinstance(X, Iterable):
        return _from_rows(list(X))
    raise InputError(
        f"X is a {type(X).__name__}. Give a list of texts or of dicts, a frame or a matrix."
    )


def _from_rows(rows: Sequence[Any]) -> Source:
    first = next((row for row in rows if row is not None and not isinstance(row, float)), None)
    if isinstance(first, str | bytes) or (first is None and all(row is None for row in rows)):
        return Source(len(rows), ["text"], lambda _: rows, named=False)
    if isinstance(first, Mapping):
        if not all(isinstance(row, Mapping) for row in rows):
            raise InputError("X mixes dicts with other things. Give one dict for each row.")
        keys = list(first if len(rows) == 1 else dict.fromkeys(chain.from_iterable(rows)))
        names = list(map(str, keys))
        return Source(len(rows), names, lambda place: [row.get(keys[place]) for row in rows])
    try:
        array = np.array(rows)
    except ValueError as error:
        raise InputError("The rows of X differ in length. Give every row every column.") from error
    return _from_array(np.array(rows, object) if array.dtype.kind in "SU" else array)


def _from_mapping(X: Mapping[Any, Any]) -> Source:
    """A dict of equally long columns, or else one row."""
    columns = list(X.values())
    if not all(hasattr(cells, "__len__") and not isinstance(cells, str) for cells in columns):
        return _from_rows([X])
    if len(set(map(len, columns))) != 1:
        raise InputError("The columns of X differ in length. Give every column every row.")
    return Source(len(columns[0]), list(map(str, X)), lambda place: list(columns[place]))


def _from_array(array: np.ndarray) -> Source:
    if array.dtype.kind == "c":
        raise InputError("Complex data not supported. Give real numbers.")
    if array.ndim == 1 and array.dtype.kind in "OSUT":
        return _from_rows(array.tolist())
    if array.ndim != 2:
        raise InputError(
            f"X has shape {array.shape}, not rows by columns. Reshape your data: "
            "X.reshape(-1, 1) for one column, or X.reshape(1, -1) for one row."
        )
    if array.dtype.kind in "biuf":
        return _from_matrix(array, lambda place: array[:, place])
    names = _Positions(array.shape[1])
    return Source(len(array), names, lambda place: array[:, place].tolist(), named=False)


def _from_matrix(matrix: Any, cells: Callable[[int], Cells]) -> Source:
    return Source(matrix.shape[0], _Positions(matrix.shape[1]), cells, False, matrix)


def _from_pandas(frame: Any) -> Source:
    columns = frame.columns.tolist()
    named = any(isinstance(name, str) for name in columns)
    names = list(map(str, columns)) if named else _Positions(len(columns))
    if all(isinstance(dtype, np.dtype) and dtype.kind in "iuf" for dtype in frame.dtypes.tolist()):
        return replace(_from_array(frame.to_numpy()), names=names, named=named)
    if len(frame) <= 10:  # picking out a column costs more than boxing so few cells
        boxed = frame.to_numpy(object, na_value=None)
        return Source(len(frame), names, lambda place: boxed[:, place].tolist(), named)
    return Source(len(frame), names, lambda place: _pandas_cells(frame.iloc[:, place]), named)


def _polars_cells(frame: Any, place: int) -> Cells:
    return frame.to_series(place).alias("cell")  # Polars takes some names for patterns


def _pandas_cells(series: Any) -> Cells:
    kind = series.dtype.kind
    if kind in "biuf" and isinstance(series.dtype, np.dtype):
        return series.to_numpy()
    if kind in "iuf":
        return series.to_numpy(np.float64, na_value=np.nan)
    if kind == "M":
        return series.to_numpy("datetime64[us]")
    if kind == "m":
        return series.dt.total_seconds().to_numpy()
    if getattr(series.dtype, "storage", None) == "pyarrow" and len(series) > 1000:
        import polars as pl

        return pl.from_pandas(series.rename("cell"))  # shares the bytes; a list would box each cell
    return series.tolist()
