"""One column of any container, behind one interface.

A cell means what `as_written` makes of it, except that a number stays a number. The subclasses
only reach that result faster. Polars' thread pool hangs in a forked child, so no other container
is handed to Polars, and a Polars series is asked only for what runs on the calling thread.
"""

from __future__ import annotations

import sys
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from decimal import Decimal
from itertools import chain
from typing import Any

import numpy as np

from nearbayes.cells.spellings import as_written, is_missing
from nearbayes.errors import InputError

_NUMBER_TYPES = {int, float, bool, type(None), Decimal, np.bool_} | {
    np.dtype(code).type for code in np.typecodes["AllInteger"] + np.typecodes["Float"]
}
_USUAL_BLANKS = dict.fromkeys(["", " ", "NA", "N/A", "n/a", "?", "-", "null", "NULL", "None"])
_MIN_NATIVE_ROWS = 200  # with fewer, a list is faster than a call into pandas or Polars
_MIN_PROBED_ROWS = 2000
_MAX_DENSE_RATIO = 20  # of all the cells of some dicts to those that they have
_MAX_EXACT = 2**53  # larger whole numbers do not survive as floats


class CellError(InputError):
    """A cell that cannot be read. `Source.error` adds the column and the row's number."""

    def __init__(self, row: int, problem: str) -> None:
        super().__init__(problem)
        self.row = row


class Cells:
    """A list of Python objects."""

    __slots__ = ("_distinct", "data")
    dtype_kind = "O"  # as NumPy names it

    def __init__(self, data: Any) -> None:
        self.data = data
        self._distinct: tuple[list[str], np.ndarray] | None = None

    def __len__(self) -> int:
        return len(self.data)

    def objects(self) -> Sequence[Any]:
        return self.data

    def take(self, rows: np.ndarray) -> Cells:
        every = len(rows) == len(self) and bool((rows == np.arange(len(rows))).all())
        return self if every else self._take(rows)

    def _take(self, rows: np.ndarray) -> Cells:
        return Cells([self.data[row] for row in rows.tolist()])

    def types(self) -> set[type]:
        return set(map(type, self.data))

    def texts(self) -> Sequence[str]:
        """Every cell as it is written; "" if it is missing."""
        cells = self.objects()
        if set(map(type, cells)) <= {str}:
            return cells
        texts: list[str] = []
        try:
            texts.extend(str(as_written(cell)) for cell in cells)
        except InputError as error:
            raise CellError(len(texts), str(error)) from error
        return texts

    def distinct(self) -> tuple[list[str], np.ndarray]:
        """The spellings that occur, and each cell's index among them."""
        if self._distinct is None:
            self._distinct = self._factorize()
        return self._distinct

    def to_parse(self) -> tuple[Sequence[str], np.ndarray]:
        """As `distinct`, but without the search for repeats where a sample shows hardly any."""
        if self._distinct is None and len(self) > _MIN_PROBED_ROWS:
            sample = self.take(np.arange(0, len(self), 20)).texts()
            if len(set(sample)) > 0.95 * len(sample):
                return self.texts(), np.arange(len(self))
        return self.distinct()

    def counts(self) -> Counter[str]:
        spellings, indices = self.distinct()
        counts: Counter[str] = Counter()
        for spelling, count in zip(spellings, np.bincount(indices).tolist(), strict=True):
            counts[spelling] += count
        return counts

    def _factorize(self) -> tuple[list[str], np.ndarray]:
        texts = self.texts()
        indices = {text: index for index, text in enumerate(dict.fromkeys(texts))}
        return list(indices), np.fromiter(map(indices.__getitem__, texts), np.intp, len(texts))

    def floats(self, from_text: bool) -> tuple[np.ndarray, np.ndarray | None]:
        """The cells that need no parser as floats, and the rows of the others, if there are any.

        With `from_text`, that may include strings such as "1.5", which `float` reads.
        """
        cells = self.objects()
        others = set(map(type, cells)) - _NUMBER_TYPES
        try:
            if not others:
                return np.array(cells, np.float64), None
            if from_text and others == {str}:
                with suppress(ValueError):
                    return np.array(cells, np.float64), None
                with suppress(ValueError):
                    return np.array(list(map(_USUAL_BLANKS.get, cells, cells)), np.float64), None
            rest = np.flatnonzero([type(cell) in others for cell in cells])
            if len(rest) == len(cells):
                return np.full(len(cells), np.nan), rest
            return np.array([None if type(c) in others else c for c in cells], np.float64), rest
        except OverflowError:
            return np.full(len(cells), np.nan), np.arange(len(cells))

    def fields(self) -> dict[str, Cells] | None:
        """The columns inside a column of dicts, or None if it is no such column."""
        if not any(issubclass(kind, Mapping) for kind in self.types()):
            return None
        if not all(isinstance(cell, Mapping) or is_missing(cell) for cell in self.data):
            return None
        rows = [cell if isinstance(cell, Mapping) else {} for cell in self.data]
        return {str(key): cells for key, cells in record_columns(rows).items()} or None


class SparseCells(Cells):
    """The cells under a key that few rows have. The list of all of them is made on first use."""

    __slots__ = ("_length", "given")

    def __init__(self, length: int, given: dict[int, Any]) -> None:
        self._length, self.given, self._distinct = length, given, None

    def __getattr__(self, name: str) -> Any:
        if name != "data":
            raise AttributeError(name)
        self.data = list(map(self.given.get, range(self._length)))
        return self.data

    def __len__(self) -> int:
        return self._length

    def _take(self, rows: np.ndarray) -> Cells:
        return Cells(list(map(self.given.get, rows.tolist())))

    def types(self) -> set[type]:
        absent = {type(None)} if len(self.given) < len(self) else set()
        return absent.union(map(type, self.given.values()))

    def fields(self) -> dict[str, Cells] | None:
        places, inner = list(self.given), Cells(list(self.given.values())).fields()
        return inner and {
            key: SparseCells(len(self), {places[row]: cell for row, cell in _given(cells)})
            for key, cells in inner.items()
        }


def _given(cells: Cells) -> Iterable[tuple[int, Any]]:
    return cells.given.items() if isinstance(cells, SparseCells) else enumerate(cells.data)


def are_sparse(rows: Sequence[Mapping[Any, Any]], keys: Collection[Any]) -> bool:
    """Whether most rows lack most of these keys, which are those of all the rows."""
    return len(keys) > _MAX_DENSE_RATIO and (
        len(rows) * len(keys) > _MAX_DENSE_RATIO * sum(map(len, rows))
    )


def record_columns(rows: Sequence[Mapping[Any, Any]]) -> dict[Any, Cells]:
    """The cells under each key, in time that is linear in the cells that the rows have."""
    keys = dict.fromkeys(chain.from_iterable(rows))
    if not are_sparse(rows, keys):
        return {key: Cells([row.get(key) for row in rows]) for key in keys}
    given: defaultdict[Any, dict[int, Any]] = defaultdict(dict)
    for at, row in enumerate(rows):
        for key, cell in row.items():
            given[key][at] = cell
    return {key: SparseCells(len(rows), cells) for key, cells in given.items()}


class ArrayCells(Cells):
    """A NumPy array of numbers, booleans, times or durations, or a matrix of one vector a row."""

    __slots__ = ("dtype_kind",)

    def __init__(self, data: Any) -> None:
        super().__init__(data)
        self.dtype_kind = "V" if data.ndim == 2 else data.dtype.kind

    def __len__(self) -> int:
        return self.data.shape[0]

    def objects(self) -> Sequence[Any]:
        return list(self.data) if self.dtype_kind in "MmV" else self.data.tolist()

    def _take(self, rows: np.ndarray) -> Cells:
        return ArrayCells(self.data[rows])

    def types(self) -> set[type]:
        return {np.ndarray if self.dtype_kind == "V" else self.data.dtype.type}

    def _factorize(self) -> tuple[list[str], np.ndarray]:
        if self.dtype_kind == "V" or len(self) == 1:
            return super()._factorize()
        values, indices = np.unique(self.data, return_inverse=True)
        return list(ArrayCells(values).texts()), indices

    def floats(self, from_text: bool) -> tuple[np.ndarray, np.ndarray | None]:
        if self.dtype_kind in "biuf":
            return self.data.astype(np.float64, copy=False), None
        return np.full(len(self), np.nan), np.arange(len(self))


class PandasStrings(Cells):
    """A pandas series of a string type, or a categorical one whose values are strings."""

    __slots__ = ()

    def objects(self) -> Sequence[Any]:
        return self.data.to_numpy(object, na_value="").tolist()

    def _take(self, rows: np.ndarray) -> Cells:
        if len(rows) <= _MIN_NATIVE_ROWS:
            return Cells(self.data.array.take(rows).to_numpy(object, na_value="").tolist())
        return PandasStrings(self.data.take(rows))

    def types(self) -> set[type]:
        return {str}

    def _factorize(self) -> tuple[list[str], np.ndarray]:
        indices, values = self.data.factorize(use_na_sentinel=False)
        return values.to_numpy(object, na_value="").tolist(), indices

    def floats(self, from_text: bool) -> tuple[np.ndarray, np.ndarray | None]:
        head = self.data.array[:_MIN_NATIVE_ROWS].to_numpy(object, na_value=None)
        first = [cell for cell in head.tolist() if cell is not None]  # Arrow is slow to fail
        if not from_text or Cells(first).floats(from_text)[1] is not None:
            return np.full(len(self), np.nan), np.arange(len(self))
        strings = self.data
        if getattr(strings.dtype, "storage", None) == "pyarrow":
            if _USUAL_BLANKS.keys() & first:
                strings = strings.mask(strings.isin(_USUAL_BLANKS))
            with suppress(ValueError):
                cast = strings.astype("float64[pyarrow]")
                return cast.to_numpy(np.float64, na_value=np.nan), None
        return super().floats(from_text)


class PolarsStrings(Cells):
    """A Polars series of strings."""

    __slots__ = ()

    def objects(self) -> Sequence[Any]:
        cells = self.data.to_list()
        return [cell or "" for cell in cells] if self.data.has_nulls() else cells

    def _take(self, rows: np.ndarray) -> Cells:
        return PolarsStrings(self.data[rows])

    def types(self) -> set[type]:
        return {str}

    def _factorize(self) -> tuple[list[str], np.ndarray]:
        import polars as pl

        values = self.data.unique(maintain_order=True).to_list()
        spellings = [value for value in values if value is not None]
        indices = self.data.cast(pl.Enum(spellings)).to_physical().cast(pl.Int64).to_numpy()
        if len(spellings) == len(values):
            return spellings, indices
        return [*spellings, ""], np.nan_to_num(indices, nan=len(spellings)).astype(np.intp)

    def floats(self, from_text: bool) -> tuple[np.ndarray, np.ndarray | None]:
        if not from_text:
            return np.full(len(self), np.nan), np.arange(len(self))
        cast = self.data.cast(float, strict=False)
        if cast.null_count() == self.data.null_count():
            return cast.to_numpy(), None
        numbers = cast.to_numpy(writable=True)
        return numbers, np.flatnonzero(np.isnan(numbers))


def is_instance(value: Any, module: str, name: str) -> bool:
    """`isinstance` without an import: no value is of a library that nobody has imported."""
    return module in sys.modules and isinstance(value, getattr(sys.modules[module], name))


def as_cells(column: Any) -> Cells:
    if isinstance(column, list | tuple):
        return Cells(column)
    if isinstance(column, np.ndarray):
        if np.ma.isMaskedArray(column) or column.dtype.kind not in "biufMm":
            return Cells(column.tolist())
        return ArrayCells(column)
    if is_instance(column, "pandas", "Series"):
        return _from_pandas(column)
    if is_instance(column, "polars", "Series"):
        return _from_polars(column)
    return Cells(column.to_pylist() if hasattr(column, "to_pylist") else list(column))


def _from_pandas(series: Any) -> Cells:
    dtype = series.dtype
    if isinstance(dtype, np.dtype):
        return as_cells(series.to_numpy())
    if dtype.kind in "Mm":
        return ArrayCells(series.to_numpy(f"{dtype.kind}8[us]"))
    if dtype.kind in "iuf":
        numbers = series.to_numpy(np.float64, na_value=np.nan)
        if dtype.kind == "f" or not (np.abs(numbers) >= _MAX_EXACT).any():
            return ArrayCells(numbers)
    values_dtype = dtype.categories.dtype if dtype.name == "category" else dtype
    if values_dtype.type is str and len(series) >= _MIN_NATIVE_ROWS:
        return PandasStrings(series)
    return Cells(series.tolist())


def _from_polars(series: Any) -> Cells:
    import polars as pl

    dtype = series.dtype
    if dtype in (pl.String, pl.Categorical, pl.Enum) and len(series) >= _MIN_NATIVE_ROWS:
        return PolarsStrings(series.cast(pl.String).alias("cell"))  # some names are patterns
    if dtype.is_float() or dtype in (pl.Date, pl.Datetime, pl.Duration):
        return ArrayCells(series.to_numpy())
    if dtype.is_integer() and dtype not in (pl.Int128, pl.UInt128):
        numbers = series.to_numpy()
        if not series.has_nulls() or not (np.abs(numbers) >= _MAX_EXACT).any():
            return ArrayCells(numbers)
    if dtype == pl.Boolean and not series.has_nulls():
        return ArrayCells(series.to_numpy())
    if dtype in (pl.List, pl.Array) and dtype.inner.is_numeric() and len(series):
        with suppress(pl.exceptions.PolarsError):  # lists of unequal lengths are read one by one
            if not series.has_nulls() and (width := len(series[0])):
                return ArrayCells(series.cast(pl.Array(dtype.inner, width)).to_numpy())
    return Cells(series.to_list())
