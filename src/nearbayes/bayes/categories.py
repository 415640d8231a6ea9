"""CategoricalNB's values, which keep their own types: strings, numbers or a mix."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import repeat
from typing import Any, Self

import numpy as np

from nearbayes.cells.spellings import is_missing
from nearbayes.errors import InputError
from nearbayes.features.columns.cells import Cells
from nearbayes.features.columns.source import Source

MAX_OWN_CODE = 256  # whole numbers from 0 to about here are their own codes, as in scikit-learn


@dataclass(frozen=True)
class CategoryColumns:
    """Row i of column j is `values[indices[i]]` for `values, indices = self[j]`."""

    shape: tuple[int, int]
    matrix: Any  # all the cells if they are numeric, or else None
    columns: list[tuple[np.ndarray, Any]]

    @classmethod
    def of(cls, source: Source) -> Self:
        shape = source.rows, len(source.names)
        cells = map(source.cells, range(shape[1]) if source.matrix is None else ())
        return cls(shape, source.matrix, list(map(_values_and_indices, cells)))

    def __getitem__(self, j: int) -> tuple[np.ndarray, Any]:
        return self.columns[j] if self.matrix is None else (self.matrix[:, j], slice(None))


def _values_and_indices(cells: Cells) -> tuple[np.ndarray, Any]:
    if cells.dtype_kind in "biuf":
        return cells.data, slice(None)
    if cells.types() == {str}:
        values, indices = cells.distinct()
        return np.array(values, object), indices
    return np.fromiter(cells.objects(), object, len(cells)), slice(None)


def find_values(X: CategoryColumns, declared: np.ndarray) -> list[np.ndarray]:
    """Each column's sorted values. Columns of codes also get every code below `declared`."""
    numbers = X.matrix
    if numbers is not None and numbers.min() >= 0:
        largest = numbers.max(axis=0)
        if largest.max() < MAX_OWN_CODE and (numbers.dtype.kind != "f" or _are_whole(numbers)):
            return [np.arange(size) for size in np.maximum(largest.astype(int) + 1, declared)]
    found = [_distinct_values(X[j][0]) for j in range(X.shape[1])]
    for j in np.flatnonzero(declared):
        if found[j].dtype != object and (found[j] >= 0).all() and _are_whole(found[j]):
            found[j] = union(found[j], np.arange(declared[j]))[0]
    return found


def _are_whole(numbers: np.ndarray) -> bool:
    return bool((np.floor(numbers) == numbers).all())


def _distinct_values(column: np.ndarray) -> np.ndarray:
    """A column's values in sorted order, numbers before strings."""
    if column.dtype.kind in "biuf":
        values = np.unique(column)
        return _as_codes(values[values == values])
    try:
        return _ordered(set(column.tolist()))
    except TypeError as error:
        raise TypeError(f"Each argument must be a string or a number: {error}") from error


def _is_blank(value: Any) -> bool:
    return not value.strip() if isinstance(value, str) else is_missing(value)


def _ordered(values: Iterable[Any]) -> np.ndarray:
    present = [value for value in values if not _is_blank(value)]
    strings = sorted(value for value in present if isinstance(value, str))
    numbers = [value for value in present if not isinstance(value, str)]
    for number in numbers:
        if not isinstance(number, int | float | np.number | np.bool_):
            raise InputError(f"The category {number!r} is neither a string nor a number.")
    if not strings:
        return _as_codes(np.array(sorted(numbers)))
    return np.array(sorted(numbers) + strings, dtype=object)


def _as_codes(values: np.ndarray) -> np.ndarray:
    """Fill the gaps between small whole numbers. A value with no rows stays unknown."""
    if not len(values):
        return np.arange(0)
    small = values[0] >= 0 and values[-1] < MAX_OWN_CODE + 4 * len(values)
    return np.arange(int(values[-1]) + 1) if small and _are_whole(values) else values


def union(a: np.ndarray, b: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The values of both, and the index of each value of `a` and of `b` among them."""
    if _are_codes(a) and _are_codes(b):
        return max(a, b, key=len), a, b
    values = _ordered({*a.tolist(), *b.tolist()})
    encoder = CategoryEncoder([values])
    return values, encoder.encode_column(0, a), encoder.encode_column(0, b)


def _are_codes(values: np.ndarray) -> bool:
    return values.dtype.kind == "i" and np.array_equal(values, np.arange(len(values)))


class CategoryEncoder:
    """Finds the code of each value of each column, and -1 for a missing or unseen one."""

    def __init__(self, values: Sequence[np.ndarray]) -> None:
        self.values = values
        self.are_codes = all(map(_are_codes, values))
        self._codes: dict[int, dict[Any, int]] = {}

    def encode(self, X: CategoryColumns) -> np.ndarray:
        """(rows, columns). Numbers that are their own codes pass as they are, unseen ones too."""
        if self.are_codes and X.matrix is not None:
            return X.matrix
        codes = np.empty(X.shape, np.int32, order="F")
        for j in range(X.shape[1]):
            values, indices = X[j]
            codes[:, j] = self.encode_column(j, values)[indices]
        return codes

    def encode_column(self, j: int, column: np.ndarray) -> np.ndarray:
        values = self.values[j]
        if len(column) > 32 and len(values) and {values.dtype.kind, column.dtype.kind} <= {*"biuf"}:
            if column.dtype.kind in "iu" and _are_codes(values):
                return np.where((column >= 0) & (column < len(values)), column.astype(np.int64), -1)
            codes = np.searchsorted(values, column).clip(max=len(values) - 1)
            return np.where(values[codes] == column, codes, -1)
        if j not in self._codes:
            self._codes[j] = {v: code for code, v in enumerate(values.tolist()) if not _is_blank(v)}
        return np.fromiter(map(self._codes[j].get, column.tolist(), repeat(-1)), np.int64)
