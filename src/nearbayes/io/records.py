"""Which of a table's rows are records, and a note with the lines of those that are not."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

import numpy as np
import polars as pl

from nearbayes.cells.numbers import is_number
from nearbayes.cells.spellings import as_written, find_name
from nearbayes.cells.values import value_key
from nearbayes.io.dialect import Dialect
from nearbayes.io.header import Header

_TOTAL = r"(?i)^(totals?|grand\s+total|sum):*$"
_COMPARED_ROWS = 1000  # above a row that may hold totals
_MAX_LISTED_LINES = 10
_EMPTY, _HEADER, _FOOTER = "empty rows", "rows that repeat the header", "the row of totals"


@dataclass(frozen=True)
class Rows:
    """Consecutive rows, and the line of the file on which each starts."""

    frame: pl.DataFrame
    lines: np.ndarray
    written: pl.DataFrame | None = None  # the same cells with the spaces around them

    def __getitem__(self, rows: slice | np.ndarray) -> "Rows":
        return Rows(self.frame[rows], self.lines[rows])

    def __len__(self) -> int:
        return len(self.lines)


@dataclass
class SkippedRows:
    """For each cause, how many rows were skipped, and the lines of the first."""

    found: dict[str, tuple[int, list[int]]] = field(default_factory=dict)
    lines: list[np.ndarray] = field(default_factory=list)  # of them all

    def add(self, lines: np.ndarray, cause: str = _EMPTY) -> None:
        if len(lines):
            self.lines.append(lines)
            count, first = self.found.get(cause, (0, []))
            first = sorted(first + lines[:_MAX_LISTED_LINES].tolist())[:_MAX_LISTED_LINES]
            self.found[cause] = count + len(lines), first

    def notes(self, name: str) -> Iterator[str]:
        for cause, (count, first) in self.found.items():
            more = f" and {count - len(first):,} more" * (count > len(first))
            lines = ", ".join(map(str, first))
            yield f"Skipped {cause} in {name}: line{'s' * (count > 1)} {lines}{more}."


class Records:
    """Picks the records from a file's rows, which come in blocks.

    Whether a row is the last can depend on the next block, so one block is always held back.
    """

    def __init__(
        self, header: Header, dialect: Dialect, first: pl.DataFrame, skipped: SkippedRows
    ) -> None:
        self._header, self._skipped = header, skipped
        self._keeps_blank = first.width == 1 or _lacks_labels(first, header, dialect)
        self._held: list[Rows] = []  # a block that has a filled row, and the blank ones after it
        self._above = first.clear()  # the last records before those
        categories = dialect.training.categories
        self._known = categories.get(find_name(header.names[0], list(categories)) or "", ())
        self._titles: Counter[str] = Counter()  # the first column's words for a total
        self.count = 0  # of the rows kept so far

    def add(self, rows: Rows) -> Iterator[pl.DataFrame]:
        """Take a block, and give the earlier rows that are now known to be records."""
        frame, cells = rows.frame, self._header.cells
        if self._header.named and frame.width > 1 and set(frame.dtypes) == {pl.String}:
            repeats = _in_every_cell(frame, lambda at, column: column.fill_null("") == cells[at])
            rows = self._without(rows, repeats, _HEADER)
        if not self._keeps_blank:
            rows = self._without(rows, _blank(rows.frame), _EMPTY)
        if frame.width > 2 and (first := rows.frame.to_series()).dtype == pl.String:
            self._titles.update(first.filter(first.str.contains(_TOTAL)).to_list())
        self.count += len(rows)
        # The last notes need a record to go with, so one filled row, perhaps of totals, is too few.
        if self._held and len(rows) - _blank(rows.frame).sum() > 1:
            ready, self._held = [held.frame for held in self._held], []
            self._above = pl.concat([self._above, *ready], rechunk=False).tail(_COMPARED_ROWS)
            yield from ready
        self._held += [rows] * bool(len(rows))

    def last(self) -> Iterator[pl.DataFrame]:
        """The rows that were held back, without the blank rows and the totals at their end."""
        if self._held:
            frames, lines = zip(*((rows.frame, rows.lines) for rows in self._held), strict=True)
            rows = self._without_blank_end(Rows(pl.concat(frames), np.concatenate(lines)))
            if len(rows) and self.count > 2 and self._ends_in_totals(rows.frame):
                self._skipped.add(rows.lines[-1:], _FOOTER)
                rows = self._without_blank_end(rows[:-1])
            yield rows.frame

    def _without(self, rows: Rows, unwanted: np.ndarray, cause: str) -> Rows:
        self._skipped.add(rows.lines[unwanted], cause)
        return rows[np.flatnonzero(~unwanted)] if unwanted.any() else rows

    def _without_blank_end(self, rows: Rows) -> Rows:
        end = int(np.flatnonzero(~_blank(rows.frame)).max(initial=-1)) + 1
        self._skipped.add(rows.lines[end:])
        self.count -= len(rows) - end
        return rows[:end]

    def _ends_in_totals(self, frame: pl.DataFrame) -> bool:
        title, *rest = map(as_written, frame.row(-1))
        if len(rest) < 2 or self._titles[title] != 1:
            return False
        is_value = value_key(title) in map(value_key, self._known)
        if is_value or not all(map(is_number, filter(None, rest))):
            return False
        compared = pl.concat([self._above, frame], rechunk=False).tail(_COMPARED_ROWS)
        return not (all(rest) and _ends_like_its_other_rows(compared))


def _lacks_labels(first: pl.DataFrame, header: Header, dialect: Dialect) -> bool:
    """Whether a record can be wholly blank here. Where records have labels, it cannot."""
    features = dialect.training.columns
    if not (features or dialect.only_text):  # a file to train on
        return False
    if not header.named:
        return not features or first.width <= len(features)
    wanted = set(dialect.expected) - {*features, "text"}
    names = header.names[: first.width]
    labels = filter(None, (find_name(name, names) for name in wanted))
    return not any(first.to_series(names.index(name)).count() for name in labels)


def _ends_like_its_other_rows(frame: pl.DataFrame) -> bool:
    """Whether the last row's word is among words, and its numbers are ordinary and no sums."""
    titles, *columns = frame.select(pl.all().cast(pl.String, strict=False))
    if all(map(is_number, titles[:-1].drop_nulls())):
        return False
    for column in columns:
        numbers = column.str.replace(",", ".").cast(pl.Float64, strict=False).to_numpy()
        above, last = numbers[:-1][~np.isnan(numbers[:-1])], numbers[-1]
        if not len(above) or not above.min() <= last <= above.max():
            return False
        if above.any() and np.isclose(last, above.sum(), atol=0.005):
            return False
    return True


def _blank(frame: pl.DataFrame) -> np.ndarray:
    return _in_every_cell(frame, lambda _, column: column.is_null())


def _in_every_cell(frame: pl.DataFrame, test: Callable[[int, pl.Series], pl.Series]) -> np.ndarray:
    """For each row, whether all its cells pass `test`. The first column usually settles it."""
    passing = pl.repeat(True, frame.height, eager=True)
    for index, column in enumerate(frame):
        passing &= test(index, column)
        if not passing.any():
            break
    return passing.to_numpy()
