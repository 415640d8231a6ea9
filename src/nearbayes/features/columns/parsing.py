"""One parser for each kind of column. A cell's value depends only on the cell and its `Column`."""

from __future__ import annotations

import re
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from nearbayes.cells.dates import SECONDS_A_DAY, date_parser, days_from_numbers
from nearbayes.cells.numbers import Parser, layouts_of
from nearbayes.cells.placeholders import is_customary
from nearbayes.cells.quantities import quantity_parser
from nearbayes.cells.spellings import NO_NUMBER, NO_TEXT, is_missing, key_of
from nearbayes.cells.units import CLOCKS
from nearbayes.features.columns.cells import CellError, Cells
from nearbayes.features.columns.column import Column
from nearbayes.features.columns.source import Source
from nearbayes.features.matrices import canonical, values_of

MIN_EMBEDDING_WIDTH = 32  # the items of a shorter vector may each have a scale of their own
_MIN_PLACEHOLDER = 99  # in a vector, a smaller code such as -1 is an ordinary item
_PLACEHOLDER_GAP = 10
_NUMPY_WRAPPER = re.compile(r"(?:np\.\w+|array|tensor)\(|, *dtype=[\w.]+")
_VECTOR_PUNCTUATION = str.maketrans("[](){},;|", " " * 9)


def read_texts(cells: Cells, column: Column) -> list[str]:
    if not column.trimmed:
        return list(cells.texts())
    return [t if len(t) > 4 or t not in NO_TEXT else "" for t in map(str.strip, cells.texts())]


def read_codes(cells: Cells, column: Column) -> Any:
    if len(cells) == 1:
        return column.code(cells.texts()[0])
    spellings, indices = cells.distinct()
    return np.array(list(map(column.code, spellings)), np.int32).take(indices)


def read_numbers(cells: Cells, column: Column, source: Source, strict: bool = True) -> np.ndarray:
    """Numbers, or dates as days. An unreadable cell is an error if `strict`, and NaN if not."""
    is_date = column.kind != "number"
    if cells.dtype_kind == "M" and is_date:
        return (cells.data.astype("M8[us]") - np.datetime64(0, "us")) / np.timedelta64(1, "D")
    if cells.dtype_kind == "m" and not is_date and column.unit in CLOCKS:
        return cells.data / np.timedelta64(1, "s")
    mark = decimal_mark_for(column, source)
    numbers, rows = cells.floats(from_text=column.unit != "s" if is_date else mark == ".")
    if is_date:
        given, numbers = numbers, _days(numbers, column)
        if (np.isnan(numbers) > np.isnan(given)).any():  # such as 20241399
            rows = np.flatnonzero(np.isnan(numbers))
    if rows is None:
        return numbers
    spellings, indices = cells.take(rows).to_parse()
    parsed, problems = parse_spellings(spellings, column, mark)
    if problems and strict:
        first = int(np.isin(indices, list(problems)).argmax())
        index = indices[first]
        raise CellError(rows[first], f"{spellings[index]!r:.60} {problems[index]}")
    numbers[rows] = parsed.take(indices)
    return numbers


def decimal_mark_for(column: Column, source: Source) -> str | None:
    """The column's own mark, unless the rows are from a file that was saved with another."""
    if source.table is None:
        return column.decimal or "."
    return column.decimal if source.decimal == column.file_decimal else source.decimal


def parse_spellings(
    spellings: Sequence[str], column: Column, mark: str | None
) -> tuple[np.ndarray, dict[int, str]]:
    """Each spelling's number, and by index what is wrong with those that are NaN but not blank."""
    is_date = column.kind != "number"
    order = column.kind.removeprefix("date").removeprefix("-")
    layouts = layouts_of(spellings)
    parsers: dict[str, Parser] = {}
    for layout in set(layouts):
        try:
            if is_date:
                parsers[layout] = date_parser(layout, order)
            else:
                parsers[layout] = quantity_parser(layout, mark, column.unit)
        except ValueError as error:
            parsers[layout] = partial(_refuse, str(error))
    numbers, problems = [], {}
    for spelling, parse in zip(spellings, map(parsers.__getitem__, layouts), strict=True):
        try:
            numbers.append(parse(spelling))
        except ValueError as error:
            number = _without_layout(spelling, column, mark)
            if number is None:
                problems[len(numbers)] = str(error)
            numbers.append(np.nan if number is None else number)
    return np.array(numbers, np.float64), problems


def _refuse(problem: str, _: str) -> float:
    raise ValueError(problem)


def _without_layout(spelling: str, column: Column, mark: str | None) -> float | None:
    """The number of a blank, a boolean, or whatever else `Cells.floats` would have accepted."""
    key = key_of(spelling)
    if key in NO_NUMBER or column.code(spelling) >= 0:
        return np.nan
    with suppress(ValueError):
        if column.kind != "number":
            (days,) = _days(np.array([float(spelling)]), column)
            return None if np.isnan(days) else days
        if mark == "." or "." not in spelling:
            return float({"true": "1", "false": "0"}.get(key, spelling))
    return None


def _days(numbers: np.ndarray, column: Column) -> np.ndarray:
    if column.unit == "s" or np.isnan(numbers).all():
        return numbers / SECONDS_A_DAY
    return days_from_numbers(numbers)


def split_vector(text: str) -> list[str]:
    """The items of a list as JSON, Python, NumPy or PostgreSQL prints it."""
    bare = _NUMPY_WRAPPER.sub(" ", text) if "(" in text else text
    return bare.translate(_VECTOR_PUNCTUATION).split()


def read_vectors(cells: Cells, column: Column) -> Any:
    """Float arrays and canonical CSR matrices pass through uncopied. No vector reads as zeros."""
    matrix = cells.data if cells.dtype_kind == "V" else _stack_vectors(cells, column.width)
    if column.width and matrix.shape[1] != column.width:
        problem = f"{matrix.shape[1]} features, but the model is expecting {column.width}."
        raise CellError(0, f"X has {problem} Embed it as the training rows were.")
    dtype = np.float32 if matrix.dtype.itemsize <= 2 or matrix.dtype == np.float32 else np.float64
    dense = isinstance(matrix, np.ndarray)
    matrix = np.ascontiguousarray(matrix, dtype) if dense else matrix.astype(dtype, copy=False)
    matrix = canonical(matrix)
    values = values_of(matrix)
    largest = np.maximum(-values.min(initial=0), values.max(initial=0))
    if dense and not largest < _MIN_PLACEHOLDER:
        matrix = values = _without_missing_items(matrix)
        largest = np.abs(values).max()
    if not np.isfinite(largest):
        index = int(np.isfinite(values).argmin())
        row = index // matrix.shape[1] if dense else matrix.indptr.searchsorted(index, "right") - 1
        raise CellError(row, "a vector holds NaN or infinity. Remove the row.")
    if column.width and dense == column.sparse:
        return csr_array(matrix) if dense else matrix.toarray()
    return matrix


def _without_missing_items(matrix: np.ndarray) -> Any:
    """A vector of NaN is a blank cell. In a long vector, an item that is NaN, or a placeholder far
    beyond the other items, would outweigh them all, and is replaced by their median."""
    missing = np.isnan(matrix)
    if matrix.shape[1] < MIN_EMBEDDING_WIDTH:
        missing &= missing.all(axis=1, keepdims=True)
    else:
        largest = np.fmax(np.fmax.reduce(matrix, axis=1), -np.fmin.reduce(matrix, axis=1))
        suspects = np.flatnonzero(is_customary(-largest))  # every code has a negative form
        sizes = np.abs(matrix[suspects])
        coded = sizes >= _MIN_PLACEHOLDER
        coded[coded] = is_customary(-sizes[coded])
        others = np.fmax.reduce(sizes, axis=1, where=~coded, initial=0, keepdims=True)
        missing[suspects] |= coded & (sizes > _PLACEHOLDER_GAP * others) & (others > 0)
    if len(rows := np.flatnonzero(missing.any(axis=1))):
        matrix, known = matrix.copy(), np.ma.array(matrix[rows], mask=missing[rows])
        medians = np.ma.median(known, axis=1, keepdims=True).filled(0)
        matrix[rows] = np.where(missing[rows], medians, matrix[rows])
    return matrix


def _stack_vectors(cells: Cells, width: int) -> np.ndarray:
    objects = cells.objects()
    width = width or next(filter(None, (np.size(_vector_items(cell)) for cell in objects)), 1)
    single = all(getattr(cell, "dtype", None) == np.float32 for cell in objects)
    matrix = np.zeros((len(objects), width), np.float32 if single else np.float64)
    for row, items in enumerate(map(_vector_items, objects)):
        try:
            if len(items):
                matrix[row] = np.asarray(items, np.float64).reshape(width)
        except (ValueError, TypeError) as error:
            problem = f"this is not a list of {width} numbers. Give all vectors the same length."
            if isinstance(objects[row], str) and "..." in objects[row]:
                problem = "this vector was cut short with '...' when it was saved. Save it whole."
            raise CellError(row, problem) from error
    return matrix


def _vector_items(cell: Any) -> Any:
    if isinstance(cell, str):
        return [] if cell.strip().lower() in NO_NUMBER else split_vector(cell)
    if hasattr(cell, "__len__"):
        return cell
    return [] if is_missing(cell) else [cell]
