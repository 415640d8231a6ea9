"""Find the rows' times: those that the user gives, or else those of a date column."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from nearbayes.errors import InputError
from nearbayes.features.columns import Column, names
from nearbayes.features.columns.cells import as_cells
from nearbayes.features.columns.inference import Inference, resolve_names
from nearbayes.features.columns.source import Source
from nearbayes.features.columns.times import TimeColumns, fit_time

MIN_CHECKED_ROWS = 200  # fewer cannot show that the later rows score worse
_MIN_FILLED = 0.8  # of a date column that was not asked for
_ARRAY_NAME = "times"


@dataclass(frozen=True)
class Times:
    """Times that are no column of the rows, already read."""

    column: Column
    values: np.ndarray

    @classmethod
    def of(cls, times: Any, n_rows: int, kind: str = "") -> Self:
        if not hasattr(times, "__len__") or len(getattr(times, "shape", "1")) != 1:
            raise InputError(
                "times must be a column's name, or hold one date or number for each row."
            )
        if len(times) != n_rows:
            raise InputError(
                f"There are {len(times):,} times for {n_rows:,} rows. Give one for each."
            )
        source = Source(n_rows, [_ARRAY_NAME], lambda _: as_cells(times))
        return cls(*fit_time(_ARRAY_NAME, source.cells(0), source, kind))

    def take(self, rows: np.ndarray) -> Self:
        return type(self)(self.column, self.values[rows])


def settle_times(
    inference: Inference, times: Any, rows: np.ndarray, n_given: int
) -> np.ndarray | None:
    """Tell `inference` of its dates and its time column, and return each row's time, or NaN.

    `times` is the argument of `fit`, or `Times`. Of its `n_given` rows, `inference` has those in
    `rows`.
    """
    source = inference.source
    inference.dates = _read_dates(inference, also=getattr(times, "name", None))
    if times is None:
        name = _found_time(inference) if len(rows) >= MIN_CHECKED_ROWS else None
        if name is None:
            return None
        inference.time = TimeColumns(inference.dates[name][0], asked=False)
    elif isinstance(times, str | int | np.integer):
        (name,) = resolve_names([times], source)
        _set_time_column(inference, name)
    else:
        given = times if isinstance(times, Times) else Times.of(times, n_given)
        if (name := _column_with(inference, given.values[rows])) is None:
            inference.time = TimeColumns(given.column, in_rows=False)
            return given.values
        _set_time_column(inference, name)
    values = np.full(n_given, np.nan)
    values[rows] = inference.dates[name][1]
    return values


def dates_in_play(inference: Inference) -> dict[str, tuple[Column, np.ndarray]]:
    """The columns that are no features themselves, but that a fit on other rows may read as times
    or derive features from."""
    asked = inference.time is not None and inference.time.asked
    return {
        name: one
        for name, one in inference.dates.items()
        if inference.columns[name].reason in ("timestamp", "time", "date")
        and (asked or not names.BIRTH.search(name))
    }


def _set_time_column(inference: Inference, name: str) -> None:
    if (guessed := inference.columns.get(name)) is None or guessed.kind == "label":
        raise InputError(f"{name!r} cannot be the time, since it is the label or part of a vector.")
    if name not in inference.dates:
        cells, kind = inference.cells(name), inference.asked_kind(name)
        inference.dates[name] = fit_time(name, cells, inference.source, kind)
    column, values = inference.dates[name]
    time = TimeColumns(column)
    if column.kind != "number" and guessed.reason != "unwanted":
        others = [one for other, one in inference.dates.items() if other != name]
        time = time.with_derived(values, others)
    inference.set_time(time)


def _column_with(inference: Inference, values: np.ndarray) -> str | None:
    """The column that holds these very times."""
    for name, (_, days) in inference.dates.items():
        if np.allclose(days, values, rtol=0, atol=1e-6, equal_nan=True):
            return name
    return None


def _read_dates(inference: Inference, also: Any) -> dict[str, tuple[Column, np.ndarray]]:
    """By name, the columns whose every cell is a date or blank, with their days since 1970."""
    dates = {}
    for name, guessed in sorted(inference.columns.items()):
        if guessed.reason == "timestamp" or guessed.kind.startswith("date") or name == also:
            try:
                kind = inference.asked_kind(name)
                column, days = fit_time(name, inference.cells(name), inference.source, kind)
            except InputError:
                continue  # it stays out, and its note says so
            if (column.kind != "number" or name == also) and not np.isnan(days).all():
                dates[name] = column, days
    return dates


def _found_time(inference: Inference) -> str | None:
    """Of several dates, the one that starts latest is likeliest to say when the row was made."""
    starts = {
        name: np.nanquantile(days, 0.05)
        for name, (_, days) in inference.dates.items()
        if np.isfinite(days).mean() >= _MIN_FILLED and not names.BIRTH.search(name)
    }
    return max(starts, key=starts.__getitem__, default=None)
