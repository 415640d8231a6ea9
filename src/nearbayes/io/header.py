"""Which of a table's first rows is the header, and what the columns are called."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

import polars as pl

from nearbayes.cells.numbers import is_number
from nearbayes.cells.spellings import key_of, listed, loose_key
from nearbayes.errors import InputError
from nearbayes.io.dialect import Dialect
from nearbayes.io.limits import MAX_COLUMNS
from nearbayes.io.subheader import Roles, Row, find_subheader
from nearbayes.io.table import Chunk

_MAX_TITLE_ROWS = 30
# How we, pandas and Polars rename a column whose name is repeated or empty.
_RENAMED = re.compile(r"column_\d+|Unnamed: \d+|(.+?)(?:_duplicated_|_|\.)\d+")


@dataclass(frozen=True)
class Header:
    cells: list[str]  # as written, one for each column; all empty if there is no header
    names: list[str]  # distinct and never empty
    index: int = -1  # among the rows given, as is `data_start`
    data_start: int = 0
    notes: list[str] = field(default_factory=list)
    roles: Roles = field(default_factory=Roles)

    @property
    def named(self) -> bool:
        return any(self.cells)

    @property
    def last_named(self) -> int:
        """The number of columns without the nameless ones at the end."""
        return len(trimmed(self.cells))

    def chunk(self, frame: pl.DataFrame, decimal: str | None, notes: list[str]) -> Chunk:
        """The rows of `frame`, with the names and roles that the header gives their columns."""
        label, aside, categories = (
            tuple(self.names[index] for index in indices if index < frame.width)
            for indices in (self.roles.labels, self.roles.aside, self.roles.categories)
        )
        aside += label[1:]  # one is predicted, and the others would give it away
        if self.roles.typed:  # Orange writes ? for a missing value
            indices = [at for at in self.roles.labels + self.roles.categories if at < frame.width]
            cells = pl.selectors.by_index(sorted(set(indices))) & pl.selectors.string()
            frame = frame.with_columns(cells.replace("?", None))
        frame = frame.clone()
        frame.columns = self.names[: frame.width]
        roles = aside, next(iter(label), None), categories
        return Chunk(frame, decimal, self.named, tuple(notes), *roles, has_header=self.named)


def trimmed(row: Row) -> Row:
    """The row without the empty cells at its end."""
    end = len(row)
    while end and not row[end - 1].strip():
        end -= 1
    return row[:end]


def count_known(row: Row, expected: Sequence[str]) -> int:
    """How many of the expected column names the row holds."""
    return len(set(map(loose_key, row[:MAX_COLUMNS])) & set(map(loose_key, expected)))


def find_header(rows: Sequence[Row], name: str, dialect: Dialect) -> Header:
    """The header among the first rows of the file `name`."""
    filled = [index for index, row in enumerate(rows) if trimmed(row)]
    if not filled:
        raise InputError(f"{name} is empty. Give a file with a header and a row for each example.")
    if len(rows[filled[0]]) > MAX_COLUMNS:
        raise InputError(f"{name} has over {MAX_COLUMNS:,} columns, the limit. Use a .npy file.")
    index = _header_index(rows, filled, dialect.expected)
    cells, extra_rows, roles = find_subheader(rows[index], rows[index + 1 :])
    data_start = index + 1 + extra_rows
    below = [rows[row] for row in filled if row >= data_start]
    known = count_known(cells, dialect.expected)
    counting = cells == list(map(str, range(len(cells))))  # as pandas names columns
    certain = known or counting or roles.typed
    numeric = 2 * sum(map(is_number, cells)) >= len(cells) and not certain
    over_numbers = bool(below) and not numeric and all(map(is_number, below[0]))
    if not (certain or over_numbers if dialect.header is None else dialect.header):
        width = Counter(len(rows[row]) for row in filled).most_common(1)[0][0]
        return Header([""] * width, column_names([""] * width, (), []))
    if numeric:
        raise InputError(
            f"{name} starts with numbers ({listed(cells, 4)}), not with column names. "
            "If it has no header row, add --no-header."
        )
    notes = []
    if titles := [rows[row][0] or " ".join(rows[row]).strip() for row in filled if row < index]:
        notes.append(f"Skipped {listed(titles, 3)} above the header of {name}.")
    if extra_rows:
        skipped = dict.fromkeys(filter(None, (c for r in rows[index + 1 : data_start] for c in r)))
        notes.append(
            f"Skipped {extra_rows} row(s) below the header of {name}, which describe the columns: "
            f"{listed(skipped, 3)}."
        )
    if any(_recurs(cells, column, below) for column in range(min(len(cells), 100))):
        if not (certain or extra_rows or dialect.header_confirmed):
            raise InputError(
                f"{name} seems to start with data, not with column names. Add --no-header, or "
                "--header if its first row does name the columns."
            )
        notes.append(f"The header of {name} looks like data. If it is data, add --no-header.")
    names = column_names(cells, dialect.training.columns, notes)
    return Header(cells, names, index, data_start, notes, roles)


def _recurs(cells: Row, column: int, below: Sequence[Row]) -> bool:
    """Whether this cell appears twice more in its column, as a value would and a name would not."""
    cell = cells[column]
    again = [row for row in below if column < len(row) and row[column].strip() == cell]
    return bool(cell) and sum(list(map(str.strip, row)) != cells for row in again) >= 2


def _header_index(rows: Sequence[Row], filled: list[int], expected: Sequence[str]) -> int:
    """The first row that is nearly as full as the data, unless another has the expected names."""
    fullness = {row: 1 + sum(bool(cell.strip()) for cell in rows[row][1:]) for row in filled}
    usual = sorted(fullness.values())[len(filled) // 2]
    first = next(row for row in filled if fullness[row] >= 0.75 * usual)

    def known(index: int) -> int:
        if index > first and any(map(is_number, rows[index])):
            return 0
        found = count_known(rows[index], expected)
        if found and index > first:  # a data cell can happen to say "class"
            below = [rows[row] for row in filled if row > index]
            cells = [cell.strip() for cell in rows[index]]
            if any(_recurs(cells, column, below) for column in range(len(cells))):
                return 0
            set_apart = index - 1 not in fullness or rows[first][0].rstrip().endswith(":")
            return found if set_apart or index == first + 1 or found > 1 else 0
        return found if index == first or fullness[index] > 1 else 0

    if find_subheader(rows[filled[0]], rows[filled[0] + 1 :]).roles.typed:
        return filled[0]  # Orange's row of roles has an expected name too: "class"
    return max([first, *filled[:_MAX_TITLE_ROWS]], key=known)


def column_names(cells: Row, trained: Sequence[str], notes: list[str]) -> list[str]:
    """Distinct names. A repeated or empty name gets the column's position as a suffix.

    Positions differ between files, so such columns take, in order, the names that they had among
    the `trained` ones, provided that there are as many.
    """
    names, taken, repeats = [], set(), defaultdict(list)
    for index, cell in enumerate(map(str.strip, cells)):
        name = cell or f"column_{index + 1}"
        while key_of(name) in taken:
            name = f"{name}_{index + 1}"
        if name != cell:
            repeats[key_of(cell)].append(index)
        names.append(name)
        taken.add(key_of(name))
    earlier, written = defaultdict(list), set(map(key_of, cells))
    for name in trained if repeats and any(cells) else ():
        if key_of(name) not in written and (renamed := _RENAMED.fullmatch(name)):
            earlier[key_of(renamed[1] or "")].append(name)
    for key, indices in repeats.items():
        if len(indices) == len(earlier[key]):
            for index, name in zip(indices, earlier[key], strict=True):
                names[index] = name
        notes += [
            f"Column {index + 1} repeats the name {cells[index].strip()!r}; it is now "
            f"{names[index]!r}."
            for index in indices
            if key
        ]
    return names
