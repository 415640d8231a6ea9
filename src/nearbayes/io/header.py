"""Which of a sheet's first rows is the header, and what the columns are called."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import polars as pl

from nearbayes.errors import InputError
from nearbayes.io.dialect import Dialect
from nearbayes.io.limits import MOST_COLUMNS
from nearbayes.io.spelling import as_written, key_of, listed, loose_key

Row = Sequence[str]
_NUMBER = re.compile(r"\s*[+-]?[\d.,]*\d([eE][+-]?\d+)?\s*")
_MAX_TITLE_ROWS = 30


@dataclass(frozen=True)
class Header:
    cells: list[str]  # as written, one for each column; all empty if there is no header
    names: list[str]  # distinct and never empty
    data_start: int  # among the rows given
    notes: list[str]

    @property
    def named(self) -> bool:
        return any(self.cells)

    @property
    def last_named(self) -> int:
        """The number of columns without the nameless ones at the end."""
        return len(trimmed(self.cells))


def trimmed(row: Row) -> Row:
    end = len(row)
    while end and not row[end - 1].strip():
        end -= 1
    return row[:end]


def count_known(row: Row, expected: Sequence[str]) -> int:
    return len(set(map(loose_key, row[:MOST_COLUMNS])) & set(map(loose_key, expected)))


def find_header(rows: Sequence[Row], name: str, dialect: Dialect) -> Header:
    filled = [index for index, row in enumerate(rows) if trimmed(row)]
    if not filled:
        raise InputError(f"{name} is empty. Give a file with a header and a row for each example.")
    if len(rows[filled[0]]) > MOST_COLUMNS:
        raise InputError(f"{name} has over {MOST_COLUMNS:,} columns, the limit. Use a .npy file.")
    index = _header_index(rows, filled, dialect.expected)
    cells, below = list(rows[index]), [rows[row] for row in filled if row > index]
    known = count_known(cells, dialect.expected)
    counting = cells == list(map(str, range(len(cells))))  # as pandas names columns
    numeric = 2 * sum(map(_is_number, cells)) >= len(cells) and not known and not counting
    over_numbers = bool(below) and not numeric and all(map(_is_number, below[0]))
    if not (known or counting or over_numbers if dialect.header is None else dialect.header):
        width = Counter(len(rows[row]) for row in filled).most_common(1)[0][0]
        return Header([""] * width, _names([""] * width, []), 0, [])
    if numeric:
        raise InputError(
            f"{name} starts with numbers ({listed(cells, 4)}), not with column names. "
            "If it has no header row, add --no-header."
        )
    notes = []
    if titles := [rows[row][0] or " ".join(rows[row]).strip() for row in filled if row < index]:
        notes.append(f"Skipped {listed(titles, 3)} above the header of {name}.")
    if any(_recurs(cells, column, below) for column in range(min(len(cells), 100))):
        if not (known or counting or dialect.header_confirmed):
            raise InputError(
                f"{name} seems to start with data, not with column names. Add --no-header, or "
                "--header if its first row does name the columns."
            )
        notes.append(f"The header of {name} looks like data. If it is data, add --no-header.")
    return Header(cells, _names(cells, notes), index + 1, notes)


def _is_number(cell: str) -> bool:
    return len(cell) < 40 and _NUMBER.fullmatch(cell) is not None


def _recurs(cells: Row, column: int, below: Sequence[Row]) -> bool:
    again = sum(list(row[column : column + 1]) == [cells[column]] and row != cells for row in below)
    return bool(cells[column].strip()) and again >= 2


def _header_index(rows: Sequence[Row], filled: list[int], expected: Sequence[str]) -> int:
    """The first row that is nearly as full as the data, unless a later one has the known names."""
    fullness = {row: 1 + sum(bool(cell.strip()) for cell in rows[row][1:]) for row in filled}
    usual = sorted(fullness.values())[len(filled) // 2]
    first = next(row for row in filled if fullness[row] >= 0.75 * usual)

    def known(index: int) -> int:
        found = count_known(rows[index], expected)
        if found and index > first:  # a data cell can happen to say "class"
            below = [rows[row] for row in filled if row > index]
            columns = range(len(rows[index]))
            if any(_is_number(rows[index][c]) or _recurs(rows[index], c, below) for c in columns):
                return 0
            parted = index - 1 not in fullness or rows[first][0].rstrip().endswith(":")
            return found if parted or index == first + 1 or found > 1 else 0
        return found if index == first or fullness[index] > 1 else 0

    return max([first, *filled[:_MAX_TITLE_ROWS]], key=known)


def _names(cells: Row, notes: list[str]) -> list[str]:
    names, taken = [], set()
    for index, cell in enumerate(cells, 1):
        name = cell.strip() or f"column_{index}"
        while key_of(name) in taken:
            notes.append(f"Column {index} repeats the name {name!r}; it is now '{name}_{index}'.")
            name = f"{name}_{index}"
        names.append(name)
        taken.add(key_of(name))
    return names


class Margins:
    """Clears what spreadsheets leave around data: empty rows, nameless columns, repeated headers.

    The first frame decides what the nameless columns are.
    """

    def __init__(self, header: Header, first: pl.DataFrame) -> None:
        self._header = header
        self._width, least = first.width, max(header.last_named, 1)
        stray = first.height / 10 if header.named else 0
        while self._width > least and _filled(first.to_series(self._width - 1)).sum() <= stray:
            self._width -= 1
        last = first.to_series(self._width - 1)
        prose = last.dtype == pl.String and (last.str.count_matches(" ") >= 3).sum() > len(last) / 2
        self._spills = bool(prose)

    def clear(self, frame: pl.DataFrame, separator: str, notes: list[str]) -> pl.DataFrame:
        columns = frame.get_columns()
        kept, beyond = columns[: self._width], columns[self._width :]
        if any(_filled(column).any() for column in beyond):
            last = self._header.names[self._width - 1]
            if self._spills:
                parts = pl.DataFrame([kept[-1], *beyond])
                joined = pl.concat_str(pl.all(), separator=separator, ignore_nulls=True)
                kept[-1] = parts.select(joined).to_series()
                notes.append(f"Some texts of {last!r} spill into nameless columns; joined them.")
            else:
                notes.append(f"Left out stray cells in the nameless columns after {last!r}.")
        frame = pl.DataFrame(kept)
        if frame.width > 1:  # with one column, an empty row is an empty text and is kept
            frame = _without(frame, lambda index, column: ~_filled(column))
        if self._header.named:
            cells, before = self._header.cells, frame.height
            if frame.width > 1 and all(dtype == pl.String for dtype in frame.dtypes):
                frame = _without(frame, lambda index, column: column.fill_null("") == cells[index])
            if frame.height < before:
                notes.append("Skipped rows that repeat the header.")
        if frame.width > 2 and frame.height > 2 and _ends_in_totals(frame):
            frame = frame[:-1]
            notes.append("Skipped the row of totals.")
        frame.columns = self._header.names[: self._width]
        return frame


def _ends_in_totals(frame: pl.DataFrame) -> bool:
    title, *rest = map(as_written, frame.row(-1))
    if key_of(title).rstrip(":") not in ("total", "totals", "grand total", "sum"):
        return False
    return all(map(_is_number, filter(None, rest))) and (frame.to_series() == title).sum() == 1


def _filled(column: pl.Series) -> pl.Series:
    if column.dtype != pl.String:
        return column.is_not_null()
    return (column.str.strip_chars_start() != "").fill_null(False)


def _without(frame: pl.DataFrame, test: Callable[[int, pl.Series], pl.Series]) -> pl.DataFrame:
    """Drop the rows whose every cell passes `test`. The first column usually settles it."""
    passing = pl.repeat(True, frame.height, eager=True)
    for index, column in enumerate(frame):
        passing &= test(index, column)
        if not passing.any():
            return frame
    return frame.filter(~passing)
