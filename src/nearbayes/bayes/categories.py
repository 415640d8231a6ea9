"""Any values as categories: strings, numbers or a mix, with None and NaN for missing."""

from collections.abc import Iterable, Sequence
from itertools import repeat
from typing import Any

import numpy as np

from nearbayes.bayes.columns import Columns
from nearbayes.errors import InputError
from nearbayes.io.spelling import is_missing

SMALL_CODE = 256  # whole numbers from 0 to about here are their own codes, as in scikit-learn


def find_values(X: Columns, declared: np.ndarray) -> list[np.ndarray]:
    """Each column's values. Whole numbers from 0 are joined by all those below `declared`."""
    numbers = X.numbers
    if numbers is not None and numbers.min() >= 0:
        largest = numbers.max(axis=0)
        if largest.max() < SMALL_CODE and (numbers.dtype.kind != "f" or _are_whole(numbers)):
            return [np.arange(size) for size in np.maximum(largest.astype(int) + 1, declared)]
    found = [_distinct_values(X.coded(j)[0]) for j in range(X.shape[1])]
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


def _ordered(values: Iterable[Any]) -> np.ndarray:
    present = [value for value in values if not is_missing(value)]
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
    small = values[0] >= 0 and values[-1] < SMALL_CODE + 4 * len(values)
    return np.arange(int(values[-1]) + 1) if small and _are_whole(values) else values


def union(a: np.ndarray, b: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The values of both, and the places of each set in them."""
    if _are_codes(a) and _are_codes(b):
        return max(a, b, key=len), a, b
    values = _ordered({*a.tolist(), *b.tolist()})
    places = Categories([values])
    return values, places.of_column(0, a), places.of_column(0, b)


def _are_codes(values: np.ndarray) -> bool:
    return values.dtype.kind == "i" and np.array_equal(values, np.arange(len(values)))


class Categories:
    """Finds the code of each value of each column, and -1 for a missing or new one."""

    def __init__(self, values: Sequence[np.ndarray]) -> None:
        self.values = values
        self.are_codes = all(map(_are_codes, values))
        self._places: dict[int, dict[Any, int]] = {}

    def of_column(self, j: int, column: np.ndarray) -> np.ndarray:
        values = self.values[j]
        if column.dtype.kind in "iu" and _are_codes(values):
            return np.where((column >= 0) & (column < len(values)), column.astype(np.int64), -1)
        if len(column) > 32 and len(values) and {values.dtype.kind, column.dtype.kind} <= {*"biuf"}:
            places = np.searchsorted(values, column).clip(max=len(values) - 1)
            return np.where(values[places] == column, places, -1)
        return np.fromiter(map(self._lookup(j).get, column.tolist(), repeat(-1)), np.int64)

    def codes(self, X: Columns) -> np.ndarray:
        """(rows, columns). Numbers that are their own codes pass as they are, new ones too."""
        if self.are_codes and X.numbers is not None:
            return X.numbers
        if X.shape[0] == 1:
            return np.array([[self._lookup(j).get(X[j].item(), -1) for j in range(X.shape[1])]])
        codes = np.empty(X.shape, np.int32, order="F")
        for j in range(X.shape[1]):
            values, places = X.coded(j)
            found = self.of_column(j, values)
            codes[:, j] = found if places is None else found.take(places)
        return codes

    def _lookup(self, j: int) -> dict[Any, int]:
        if j not in self._places:
            self._places[j] = {value: code for code, value in enumerate(self.values[j].tolist())}
        return self._places[j]
