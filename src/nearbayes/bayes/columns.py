"""Rows whose columns may differ in type, read a column at a time."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import issparse

from nearbayes.errors import InputError
from nearbayes.features.columns.cells import as_strings, distinct_strings
from nearbayes.features.columns.source import as_source
from nearbayes.features.inputs import check_names, check_rows
from nearbayes.io.spelling import is_missing

_FEW_ROWS = 500


class Coded(NamedTuple):
    """A column whose row i is `values[places[i]]`."""

    values: np.ndarray
    places: np.ndarray


class Columns:
    """A matrix, or a list of columns. `numbers` is the matrix if it is numeric, else None."""

    def __init__(self, cells: np.ndarray | list[Any], names: Sequence[Any] = ()) -> None:
        self._columns = cells.T if isinstance(cells, np.ndarray) else cells
        first = self._columns[0] if len(self._columns) else cells
        self.shape = len(first.places if isinstance(first, Coded) else first), len(self._columns)
        numeric = isinstance(cells, np.ndarray) and cells.dtype.kind in "biuf"
        self.numbers: Any = cells if numeric else None
        self.categorical: Sequence[int] = ()  # the columns that a frame itself calls so
        self.names = names if len(names) else range(self.shape[1])

    def __getitem__(self, j: int) -> np.ndarray:
        values, places = self.coded(j)
        return values if places is None else values.take(places)

    def coded(self, j: int) -> tuple[np.ndarray, np.ndarray | None]:
        """A column's values and each row's place among them, or None if there is one a row."""
        column = self._columns[j]
        return column if isinstance(column, Coded) else (column, None)

    def pick(self, columns: Sequence[int]) -> "Columns":
        return Columns([self._columns[j] for j in columns])

    def floats(self, columns: Sequence[int]) -> np.ndarray:
        """Those columns as a matrix of numbers, with NaN for a missing value."""
        if self.numbers is not None:
            whole = len(columns) == self.shape[1]
            return (self.numbers if whole else self.numbers[:, columns]).astype(float, copy=False)
        return np.array([self._floats(j) for j in columns], float).T

    def _floats(self, j: int) -> np.ndarray:
        try:
            return self[j].astype(float, copy=False)
        except (TypeError, ValueError):
            cells = self[j].tolist()
        for row, cell in enumerate(cells):
            try:
                cells[row] = np.nan if is_missing(cell) else float(cell)
            except ValueError as error:
                raise InputError(
                    f"X has {cell!r:.40} at row {row}, column {self.names[j]!r}, which takes "
                    "numbers. Mend the cell, or make the column categorical in `kinds`."
                ) from error
        return np.array(cells)


def read_columns(estimator: Any, X: Any, *, reset: bool) -> Columns:
    """Check X as `check_rows` does, but let its cells be strings too."""
    if not (type(X) is np.ndarray and X.dtype.kind in "biuf") and not issparse(X):
        source = as_source(X)
        if source.matrix is None and source.rows and source.names:
            check_names(estimator, source.names, named=source.named, reset=reset)
            cells = [_as_array(source.cells(j)) for j in range(len(source.names))]
            columns = Columns(cells, source.names if source.named else ())
            if reset and hasattr(X, "columns"):
                types = enumerate(getattr(X, "dtypes", ()))
                columns.categorical = [j for j, dtype in types if str(dtype) == "category"]
            return columns
        X = X if source.matrix is None or source.named else source.matrix
    rows = check_rows(estimator, X, reset=reset, dtypes=None, values="unchecked")
    names = estimator.__dict__.get("feature_names_in_", ())
    return Columns(rows if isinstance(rows, np.ndarray) else rows.toarray(), names)


def _as_array(cells: Any) -> np.ndarray | Coded:
    if isinstance(cells, list | tuple):
        return np.fromiter(cells, object, len(cells))
    if isinstance(cells, np.ndarray):
        return cells if cells.dtype.kind in "biuf" else cells.astype(object)
    if cells.dtype.is_numeric():
        return cells.to_numpy()
    if len(cells) < _FEW_ROWS or cells.dtype.to_python() is not str:
        return _as_array(cells.to_list())
    values, places = distinct_strings(as_strings(cells))
    return Coded(np.array(values, object), places)
