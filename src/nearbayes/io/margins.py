"""What spreadsheets leave around data: padding, empty rows, nameless columns, repeated headers."""

from collections.abc import Callable

import polars as pl

from nearbayes.io.header import Header
from nearbayes.io.spelling import as_written, key_of
from nearbayes.io.subheader import is_number


def stripped(frame: pl.DataFrame) -> pl.DataFrame:
    """The frame without spaces around its texts, and with null for each empty one."""
    text = pl.selectors.string().str.strip_chars()
    return frame.with_columns(pl.when(text != "").then(text))


class Margins:
    """Removes the margins from `stripped` frames, and names their columns.

    The first frame decides which nameless columns at the end hold data.
    """

    def __init__(self, header: Header, first: pl.DataFrame) -> None:
        self._header = header
        self._width, min_width = first.width, max(header.last_named, 1)
        max_strays = first.height / 10 if header.named else 0
        while self._width > min_width and first.to_series(self._width - 1).count() <= max_strays:
            self._width -= 1
        last = first.to_series(self._width - 1)
        self._ends_in_prose = last.dtype == pl.String and (
            (last.str.count_matches(" ") >= 3).sum() > len(last) / 2
        )

    def clear(self, frame: pl.DataFrame, separator: str, notes: list[str]) -> pl.DataFrame:
        """The data alone. Anything that is changed or dropped is added to `notes`."""
        frame = self._without_extra_columns(frame, separator, notes)
        if frame.width > 1:  # with one column, an empty row is an empty text, and is kept
            frame = _without_rows(frame, lambda _, column: column.is_null())
        if self._header.named and frame.width > 1 and set(frame.dtypes) == {pl.String}:
            cells, before = self._header.cells, frame.height
            frame = _without_rows(frame, lambda index, column: column.fill_null("") == cells[index])
            if frame.height < before:
                notes.append("Skipped rows that repeat the header.")
        if frame.width > 2 and frame.height > 2 and _ends_in_totals(frame):
            frame = frame[:-1]
            notes.append("Skipped the row of totals.")
        frame.columns = self._header.names[: self._width]
        return frame

    def _without_extra_columns(
        self, frame: pl.DataFrame, separator: str, notes: list[str]
    ) -> pl.DataFrame:
        columns = frame.get_columns()
        kept, extra = columns[: self._width], columns[self._width :]
        if any(column.count() for column in extra):
            last = self._header.names[self._width - 1]
            if self._ends_in_prose:
                glue = f"{separator} ".lstrip() or " "  # the cells have lost their spaces
                joined = pl.concat_str(pl.all(), separator=glue, ignore_nulls=True)
                kept[-1] = pl.DataFrame([kept[-1], *extra]).select(joined.replace("", None))[:, 0]
                notes.append(f"Some texts of {last!r} spill into nameless columns; joined them.")
            else:
                notes.append(f"Left out stray cells in the nameless columns after {last!r}.")
        return pl.DataFrame(kept)


def _ends_in_totals(frame: pl.DataFrame) -> bool:
    title, *rest = map(as_written, frame.row(-1))
    if key_of(title).rstrip(":") not in ("total", "totals", "grand total", "sum"):
        return False
    return all(map(is_number, filter(None, rest))) and (frame.to_series() == title).sum() == 1


def _without_rows(frame: pl.DataFrame, test: Callable[[int, pl.Series], pl.Series]) -> pl.DataFrame:
    """Drop the rows whose every cell passes `test`. The first column usually settles it."""
    passing = pl.repeat(True, frame.height, eager=True)
    for index, column in enumerate(frame):
        passing &= test(index, column)
        if not passing.any():
            return frame
    return frame.filter(~passing)
