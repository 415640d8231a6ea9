"""The time of each row, and the columns that are computed from it."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace

import numpy as np

from nearbayes.cells.dates import SECONDS_A_DAY
from nearbayes.features.columns.cells import ArrayCells, CellError, Cells
from nearbayes.features.columns.column import Column
from nearbayes.features.columns.fitting import fit_column, with_values
from nearbayes.features.columns.guessing import guess_kind
from nearbayes.features.columns.parsing import read_numbers
from nearbayes.features.columns.source import Source
from nearbayes.storage.stored import Stored, require

# From 1970-01-01. The last is for a row with no time.
_WEEKDAYS = ("Thursday", "Friday", "Saturday", "Sunday", "Monday", "Tuesday", "Wednesday", "")
_MIN_DAYS = 14  # with fewer, a weekday would stand for one or two particular days
_MAX_GAP = 6  # days; the weekday of a monthly date only tells the months apart


@dataclass(frozen=True)
class TimeColumns(Stored, tag="time_columns"):
    """How a model reads the rows' times; `Schema.time`.

    Attributes
    ----------
    column : Column
        How a time is read: as a date, or as a number that only puts the rows in order.
    in_rows : bool
        Whether that is a column of the rows. If not, the times were given apart from them.
    asked : bool
        Whether the user gave the times. If not, they are those of a date column that was found.
    dates : tuple of Column
        The other date columns.
    derived : tuple of Column
        The columns that are computed from these: the weekday, the hour and numbers of days.
    """

    column: Column
    in_rows: bool = True
    asked: bool = True
    dates: tuple[Column, ...] = ()
    derived: tuple[Column, ...] = ()

    def with_derived(self, days: np.ndarray, dates: list[tuple[Column, np.ndarray]]) -> TimeColumns:
        """With each derived column that varies in the training rows, whose `days` these are."""
        weekday, hour = self.calendar_names
        derived, whole_days = [], np.unique(np.floor(days[~np.isnan(days)]))
        if len(whole_days) >= _MIN_DAYS and np.median(np.diff(whole_days)) <= _MAX_GAP:
            names = dict.fromkeys(_WEEKDAYS[:-1], 1)
            derived.append(with_values(Column(weekday, "category"), names)[0])
        if len(whole_days) > 1 and _varies(_hours(days)):
            derived.append(Column(hour, "number"))
        varying = tuple(date for date, other in dates if _varies(_days_between(other, days)))
        derived += [Column(self._days_name(date), "number") for date in varying]
        return replace(self, dates=varying, derived=tuple(derived))

    def inputs(self, skipped: Collection[str] = ()) -> dict[str, Column]:
        """The columns of the rows that the derived columns, but for the `skipped`, come from."""
        names = {column.name for column in self.derived} - set(skipped)
        dates = [date for date in self.dates if self._days_name(date) in names]
        return {column.name: column for column in (self.column, *dates) if names}

    def add_to(
        self, source: Source, indices: dict[str, int], days: Mapping[str, np.ndarray]
    ) -> tuple[Source, dict[str, int]]:
        """The source and its indices with the derived columns. `days` has each of `inputs`."""
        times, (weekday, hour) = days[self.column.name], self.calendar_names
        codes = np.nan_to_num(_seconds(times) // SECONDS_A_DAY % 7, nan=7).astype(int)
        cells = {weekday: Cells(np.take(_WEEKDAYS, codes).tolist())}
        cells[hour] = ArrayCells(_hours(times))
        for date in (date for date in self.dates if date.name in days):
            cells[self._days_name(date)] = ArrayCells(_days_between(days[date.name], times))
        names, width = [column.name for column in self.derived], len(source.names)
        longer = replace(
            source,
            names=[*source.names, *names],
            get_cells=lambda at: source.cells(at) if at < width else cells[names[at - width]],
            matrix=None,
        )
        return longer, indices | {name: width + at for at, name in enumerate(names)}

    @property
    def calendar_names(self) -> tuple[str, str]:
        """Those of the weekday and the hour, whether or not they are derived."""
        return f"weekday of {self.column.name}", f"hour of {self.column.name}"

    def _days_name(self, date: Column) -> str:
        return f"days from {date.name} to {self.column.name}"

    def _loaded(self) -> None:
        columns = self.column, *self.dates, *self.derived
        require(all(isinstance(column, Column) for column in columns), "the time columns")
        names = {*self.calendar_names, *map(self._days_name, self.dates)}
        require(names >= {column.name for column in self.derived}, "the derived columns")


def fit_time(name: str, cells: Cells, source: Source, kind: str = "") -> tuple[Column, np.ndarray]:
    """How a column of times is read, and its values. Numbers that spell no dates stay numbers."""
    try:
        if kind != "number" and not kind.startswith("date"):
            guess = guess_kind("date", cells, source, alone=False)
            are_numbers = guess.kind == "number" or cells.floats(from_text=True)[1] is None
            kind = "number" if are_numbers and guess.reason != "timestamp" else "date"
        column = fit_column(name, kind, cells, source)[0]
        values = read_numbers(cells, column, source)
    except CellError as error:
        raise source.error(name, error) from error
    return column, np.where(np.isinf(values), np.nan, values)


def _seconds(days: np.ndarray) -> np.ndarray:
    """Rounded, since 09:00 as a fraction of a day may fall a microsecond short."""
    return np.floor(days * SECONDS_A_DAY + 1e-3)


def _hours(days: np.ndarray) -> np.ndarray:
    return _seconds(days) // 3600 % 24


def _days_between(earlier: np.ndarray, later: np.ndarray) -> np.ndarray:
    return (_seconds(later) - _seconds(earlier)) / SECONDS_A_DAY


def _varies(values: np.ndarray) -> bool:
    return bool(np.fmin.reduce(values) < np.fmax.reduce(values))
