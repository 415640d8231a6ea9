"""One column's cells as numbers, codes, texts or vectors. Plain values never need Polars."""

from __future__ import annotations

from collections import Counter
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, date, datetime
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.sparse import csr_array

from nearbayes.features.columns.column import SECONDS_A_DAY, Column
from nearbayes.features.columns.source import Cells, Source
from nearbayes.features.matrices import canonical, values_of
from nearbayes.io.spelling import as_written

if TYPE_CHECKING:
    import polars as pl

FEW_CELLS = 200  # below this, a Python loop beats the set-up of a Polars query


def as_list(cells: Cells) -> list[Any]:
    if isinstance(cells, list | tuple):
        return cells if isinstance(cells, list) else list(cells)
    return list(cells) if isinstance(cells, np.ndarray) else cells.to_list()


def as_strings(cells: Cells) -> pl.Series:
    import polars as pl

    if isinstance(cells, pl.Series) and cells.dtype in (pl.String, pl.Categorical, pl.Enum):
        return cells.cast(pl.String)
    texts = read_texts(cells)
    try:
        return pl.Series(texts, dtype=pl.String)
    except UnicodeEncodeError:  # half of a surrogate pair
        return pl.Series([text.encode(errors="replace").decode() for text in texts])


def typed_numbers(cells: Cells) -> np.ndarray | None:
    """The cells as floats if their own type is numeric."""
    if isinstance(cells, np.ndarray):
        return cells.astype(np.float64, copy=False) if cells.dtype.kind in "biuf" else None
    if isinstance(cells, list | tuple):
        numeric = (int, float, np.number, np.bool_, type(None))
        plain = all(issubclass(kind, numeric) for kind in set(map(type, cells)))
        return np.array(cells, np.float64) if plain else None
    numeric_type = cells.dtype.is_numeric() or cells.dtype.to_python() is bool
    return cells.cast(float).to_numpy() if numeric_type else None


def read_texts(cells: Cells) -> list[str]:
    texts = as_list(cells)
    return texts if set(map(type, texts)) <= {str} else [str(as_written(cell)) for cell in texts]


def spellings(cells: Cells) -> tuple[list[str], np.ndarray]:
    """The distinct cells as they are written, and each cell's place among them."""
    if isinstance(cells, np.ndarray) and len(cells) >= FEW_CELLS:
        distinct, places = np.unique(cells, return_inverse=True)
        return list(map(as_written, distinct)), places
    if isinstance(cells, list | tuple) or len(cells) < FEW_CELLS:
        texts = read_texts(cells)
        found = {text: place for place, text in enumerate(dict.fromkeys(texts))}
        return list(found), np.fromiter(map(found.__getitem__, texts), np.intp, len(texts))
    values, places = distinct_strings(as_strings(cells))
    return [value or "" for value in values], places


def distinct_strings(strings: pl.Series) -> tuple[list[str | None], np.ndarray]:
    """Each value once, and each cell's place among them. Only those become Python objects."""
    import polars as pl

    values = strings.unique().drop_nulls()
    places = strings.cast(pl.Enum(values)).to_physical().cast(pl.Int64)
    if not places.has_nulls():
        return values.to_list(), places.to_numpy()
    return [*values.to_list(), None], places.fill_null(len(values)).to_numpy()


def count_spellings(cells: Cells) -> Counter[str]:
    distinct, places = spellings(cells)
    counts: Counter[str] = Counter()
    for spelling, count in zip(distinct, np.bincount(places).tolist(), strict=True):
        counts[spelling] += count
    return counts


def value_counts(cells: Cells) -> tuple[np.ndarray, int]:
    """How often each text occurs, whatever spaces surround it, and how many cells are empty."""
    if isinstance(cells, list | tuple) or len(cells) < FEW_CELLS:
        counts = Counter(map(str.strip, read_texts(cells)))
        empty = counts.pop("", 0)
        return np.fromiter(counts.values(), np.int64, len(counts)), empty
    texts, found = as_strings(cells).fill_null("").str.strip_chars().value_counts()
    filled = found.to_numpy()[(texts != "").to_numpy()]
    return filled, len(cells) - int(filled.sum())


def read_codes(cells: Cells, column: Column) -> Any:
    if len(cells) < FEW_CELLS:
        return [column.code(cell) for cell in as_list(cells)]
    distinct, places = spellings(cells)
    return np.array([column.code(spelling) for spelling in distinct], np.int32).take(places)


def read_numbers(cells: Cells, column: Column, source: Source) -> np.ndarray:
    if column.kind != "number":
        return read_dates(cells, column, source)[0]
    if isinstance(cells, list):
        with suppress(ValueError, TypeError, OverflowError):
            return np.array(cells, np.float64).reshape(len(cells))
    elif (numbers := typed_numbers(cells)) is not None:
        return numbers
    from nearbayes.io.numbers import is_blank, parse_numbers

    strings = as_strings(cells)
    values, row = parse_numbers(strings, source.decimal)
    if row is not None:
        problem = "has either a decimal mark or a thousands separator. Add --decimal . or"
        raise source.error(row, column.name, f"{strings[row]!r} {problem} --decimal ,")
    if values.null_count() == strings.null_count():
        return values.to_numpy()
    unread = values.is_null().arg_true()
    for row in unread.filter(~is_blank(strings.gather(unread))):
        if column.code(strings[row]) < 0:
            problem = "is not a number. Mend the cell, or leave it empty."
            raise source.error(row, column.name, f"{strings[row]!r:.60} {problem}")
    return values.to_numpy()


def read_dates(cells: Cells, column: Column, source: Source) -> tuple[np.ndarray, Column]:
    """Days since 1970, and the column with the order of day and month that these cells show."""
    if isinstance(cells, np.ndarray) and cells.dtype.kind == "M":
        return (cells - np.datetime64(0, "s")) / np.timedelta64(1, "D"), column
    if (seconds := typed_numbers(cells)) is not None:
        return seconds / SECONDS_A_DAY, column
    if len(cells) < FEW_CELLS:
        with suppress(ValueError, TypeError):
            return np.array([_iso_days(cell) for cell in as_list(cells)]), column
    from nearbayes.io.dates import parse_dates
    from nearbayes.io.numbers import is_blank

    temporal = not isinstance(cells, list | tuple | np.ndarray) and cells.dtype.is_temporal()
    strings = cells.cast(str) if temporal else as_strings(cells)
    readings = parse_dates(strings)
    day_first, month_first = readings["dmy"], readings["mdy"]
    if day_first.count() != month_first.count():
        order = "dmy" if day_first.count() > month_first.count() else "mdy"
        column = replace(column, kind=f"date-{order}")
    if column.kind == "date" and (differ := (day_first != month_first).arg_true()).len():
        raise source.error(
            differ[0],
            column.name,
            f"{strings[differ[0]]!r} could have the day or the month first. Write dates as "
            "2024-12-31, or train with the column's kind set to date-dmy or date-mdy.",
        )
    days = month_first if column.kind == "date-mdy" else day_first
    if (unread := (days.is_null() & ~is_blank(strings)).arg_true()).len():
        problem = "is not a date like the others. Write it as 2024-12-31, or leave it empty."
        raise source.error(unread[0], column.name, f"{strings[unread[0]]!r:.60} {problem}")
    return days.to_numpy(), column


def _iso_days(cell: Any) -> float:
    moment = datetime.fromisoformat(cell.isoformat() if isinstance(cell, date) else cell)
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() / SECONDS_A_DAY


def read_vectors(cells: Cells, column: Column, source: Source) -> Any:
    """Float arrays and canonical CSR matrices pass through uncopied. No vector reads as zeros."""
    matrix: Any = cells if getattr(cells, "ndim", 0) == 2 else _stack_vectors(cells, column, source)
    if column.width and matrix.shape[1] != column.width:
        problem = f"{matrix.shape[1]} features, but the model is expecting {column.width}."
        raise source.error(0, column.name, f"X has {problem} Embed it as the training rows were.")
    dtype = np.float32 if matrix.dtype.itemsize <= 2 or matrix.dtype == np.float32 else np.float64
    dense = isinstance(matrix, np.ndarray)
    matrix = np.ascontiguousarray(matrix, dtype) if dense else matrix.astype(dtype, copy=False)
    matrix = canonical(matrix)
    values = values_of(matrix)
    if values.size and not np.isfinite([values.min(), values.max()]).all():
        place = int(np.isfinite(values).argmin())
        row = place // matrix.shape[1] if dense else matrix.indptr.searchsorted(place, "right") - 1
        raise source.error(row, column.name, "a vector holds NaN or infinity. Remove the row.")
    if column.width and dense == column.sparse:
        return csr_array(matrix) if dense else matrix.toarray()
    return matrix


def _stack_vectors(cells: Cells, column: Column, source: Source) -> np.ndarray:
    if not isinstance(cells, list | tuple | np.ndarray) and not cells.null_count():
        import polars as pl

        with suppress(pl.exceptions.PolarsError):  # the loop below names the faulty row
            if cells.dtype == pl.List:
                cells = cells.list.to_array(len(cells[0]))
            if cells.dtype == pl.Array and cells.dtype.inner.is_numeric():
                return cells.to_numpy()
    rows = as_list(cells)
    width = column.width or next((len(row) for row in rows if np.ndim(row) == 1), 1)
    single = all(getattr(row, "dtype", None) == np.float32 for row in rows)
    matrix = np.zeros((len(rows), width), np.float32 if single else np.float64)
    for place, row in enumerate(rows):
        try:
            if row is not None:
                matrix[place] = np.asarray(row, np.float64).reshape(width)
        except (ValueError, TypeError) as error:
            problem = f"this is not a list of {width} numbers. Give all vectors the same length."
            raise source.error(place, column.name, problem) from error
    return matrix
