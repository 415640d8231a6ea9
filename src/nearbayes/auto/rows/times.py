"""Find the rows' times: those that the user gives, or else those of a date column."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from nearbayes.errors import InputError
from nearbayes.features.columns import Column, Schema, names
from nearbayes.features.columns.cells import Cells, as_cells
from nearbayes.features.columns.inference import Inference, resolve_names
from nearbayes.features.columns.source import Source
from nearbayes.features.columns.times import TimeColumns, fit_time

MIN_CHECKED_ROWS = 200  # fewer cannot show that the later rows score worse
_MIN_FILLED = 0.8  # of a date column that was not asked for
_ARRAY_NAME = "times"


def settle_times(
    inference: Inference, times: Any, rows: np.ndarray, n_given: int
) -> np.ndarray | None:
    """Tell `inference` of the time column, and return the time of each of its rows.

    `times` is the argument of `fit`. Of its `n_given` rows, `inference` has those in `rows`.
    """
    source = inference.source
    if times is None:
        return _found_times(inference) if len(rows) >= MIN_CHECKED_ROWS else None
    if not isinstance(times, str | int | np.integer):
        column, values = _read_array(times, n_given)
        name = _column_with(inference, values[rows], getattr(times, "name", None))
        if name is None:
            inference.time = TimeColumns(column, in_rows=False)
            return values[rows]
        times = name
    (name,) = resolve_names([times], source)
    if (guessed := inference.columns.get(name)) is None or guessed.kind == "label":
        raise InputError(f"{name!r} cannot be the time, since it is the label or part of a vector.")
    column, values = fit_time(name, inference.cells(name), source, inference.asked_kind(name))
    time = TimeColumns(column)
    if column.kind != "number" and guessed.reason != "unwanted":
        time = time.with_derived(values, [one for one in _dates(inference) if one[0].name != name])
    inference.set_time(time)
    return values


def read_times(schema: Schema, X: Any, times: Any, n_rows: int) -> np.ndarray:
    """The times of an update's rows."""
    assert schema.time is not None
    if times is not None and not isinstance(times, str | int | np.integer):
        kind = schema.time.column.kind
        return _read_array(times, n_rows, kind)[1]
    if not schema.time.in_rows:
        raise InputError(
            "This model was trained with times, so new rows need theirs too. Pass times=."
        )
    return schema.read_times(X)


def _read_array(times: Any, n_rows: int, kind: str = "") -> tuple[Column, np.ndarray]:
    if not hasattr(times, "__len__") or len(getattr(times, "shape", "1")) != 1:
        raise InputError("times must be a column's name, or hold one date or number for each row.")
    if len(times) != n_rows:
        raise InputError(f"There are {len(times):,} times for {n_rows:,} rows. Give one for each.")
    cells: Cells = as_cells(times)
    return fit_time(_ARRAY_NAME, cells, Source(n_rows, [_ARRAY_NAME], lambda _: cells), kind)


def _column_with(inference: Inference, values: np.ndarray, name: Any) -> str | None:
    """The column that holds these very times: one of the same name, or any column of dates."""
    for column, days in _dates(inference, also=name):
        if np.allclose(days, values, rtol=0, atol=1e-6, equal_nan=True):
            return column.name
    return None


def _dates(inference: Inference, also: Any = None) -> Iterator[tuple[Column, np.ndarray]]:
    """By name, the columns whose every cell is a date or blank, with their days since 1970."""
    for name, guessed in sorted(inference.columns.items()):
        if guessed.reason == "timestamp" or guessed.kind.startswith("date") or name == also:
            try:
                kind = inference.asked_kind(name)
                column, days = fit_time(name, inference.cells(name), inference.source, kind)
            except InputError:
                continue  # it stays out, and its note says so
            if column.kind != "number" or name == also:
                yield column, days


def _found_times(inference: Inference) -> np.ndarray | None:
    """Of several dates, the one that starts latest is likeliest to say when the row was made."""
    found = [
        (column, days)
        for column, days in _dates(inference)
        if np.isfinite(days).mean() >= _MIN_FILLED and not names.BIRTH.search(column.name)
    ]
    if not found:
        return None
    column, days = max(found, key=lambda one: np.nanquantile(one[1], 0.05))
    inference.time = TimeColumns(column, asked=False)
    return days
