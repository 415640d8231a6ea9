"""Excel and OpenDocument workbooks, as their owner sees them."""

import io
import re
import zipfile
from collections.abc import Iterator, Sequence
from datetime import date, datetime, time, timedelta
from typing import Any

import numpy as np
import polars as pl
from python_calamine import (
    CalamineError,
    CalamineWorkbook,
    PasswordError,
    SheetTypeEnum,
    SheetVisibleEnum,
)

from nearbayes.cells.numbers import decimal_mark
from nearbayes.cells.spellings import as_written, find_name, listed
from nearbayes.errors import InputError
from nearbayes.io.dialect import Dialect
from nearbayes.io.formats.extents import CellRange, Extent, extents, xlsx_titles
from nearbayes.io.formats.mixed import typed_column
from nearbayes.io.header import Header, count_known, find_header
from nearbayes.io.limits import MAX_WORKBOOK_BYTES
from nearbayes.io.margins import Margins, stripped
from nearbayes.io.records import Rows, SkippedRows
from nearbayes.io.table import Chunk

_HEAD_ROWS = 100  # in which the header is looked for


def read_workbook(content: bytes, name: str, dialect: Dialect) -> Iterator[Chunk]:
    """The rows of one sheet. A cell with an error, such as #N/A, is empty."""
    ods_sheets, too_sparse = _check_size(content, name)
    try:
        book = CalamineWorkbook.from_filelike(io.BytesIO(content))
        sheets = []
        for title in _candidates(book, name, dialect):
            if title not in too_sparse:
                sheets.append(book.get_sheet_by_name(title, load_merged_cells=not ods_sheets))
            elif not any(_fitness(sheet, dialect)[0] for sheet in sheets):
                raise _stray_cells(name, title, too_sparse[title])
    except PasswordError as error:
        raise InputError(f"{name} is locked with a password. Save a copy without one.") from error
    except CalamineError as error:
        cause = str(error).partition("\n")[0]
        raise InputError(f"{name} is no readable workbook ({cause}). Save it as CSV.") from error
    if not (sheets := [sheet for sheet in sheets if sheet.start is not None]):
        return
    sheet = max(sheets, key=lambda sheet: _fitness(sheet, dialect))
    index = book.sheet_names.index(sheet.name)
    merged = ods_sheets[index].merged if ods_sheets else sheet.merged_cell_ranges
    rows = sheet.to_python(empty_as_none=True)
    tall = _fill_merged(rows, merged, sheet.start or (0, 0))
    header = _find_header(rows, tall, name, dialect)
    if len(sheets) > 1:
        titles = listed(sheet.name for sheet in sheets)
        header.notes.append(f"Read the sheet {sheet.name!r}; --sheet picks one of {titles}.")
    if rows := rows[header.data_start :]:
        columns = [  # Calamine gives an error as an empty text
            [None if cell == "" else cell for cell in column] if "" in column else column
            for column in zip(*rows, strict=True)
        ]
        decimal = dialect.decimal or _decimal_mark(rows, dialect.training.decimal)
        typed = [
            typed_column(str(index), _with_days(cells), decimal)
            for index, cells in enumerate(columns)
        ]
        frame = stripped(pl.DataFrame(typed))
        lines = np.arange(len(rows)) + (sheet.start or (0, 0))[0] + header.data_start + 1
        margins = Margins(header, dialect, frame, " ", decimal, SkippedRows())
        yield from margins.chunks(Rows(frame, lines, pl.DataFrame(typed)))
        yield from margins.last_chunks(name)


def _with_days(cells: Sequence[Any]) -> Sequence[Any]:
    """The cells, with durations in place of clock times if some of those pass 24 hours.

    Under a format such as h:mm, Calamine gives 30 hours as 06:00 on the workbook's first day.
    """
    types = set(map(type, cells))
    if not types & {date, datetime} or not types & {time, timedelta, datetime}:
        return cells
    years = {cell.year for cell in cells if isinstance(cell, date)}
    if years != {1900} and not (years == {1904} and types & {time, timedelta}):
        return cells
    return [_duration(cell) if isinstance(cell, date | time) else cell for cell in cells]


def _duration(cell: date | time) -> timedelta:
    if isinstance(cell, time):
        return datetime.combine(date.min, cell) - datetime.min
    moment = cell if isinstance(cell, datetime) else datetime.combine(cell, time())
    if moment.year == 1904:  # some workbooks count their days from then
        return moment - datetime(1904, 1, 1)
    return moment - datetime(1899, 12, 31 if moment.month < 3 else 30)  # Excel has a 29 Feb 1900


def _candidates(book: CalamineWorkbook, name: str, dialect: Dialect) -> list[str]:
    """The sheets to choose from. A hidden one is read only if it is asked for."""
    titles, wanted = book.sheet_names, dialect.sheet or dialect.training.sheet
    if wanted and (title := find_name(wanted, titles)):
        return [title]
    if dialect.sheet is not None:
        raise InputError(f"{name} has no sheet {dialect.sheet!r}. Its sheets are {listed(titles)}.")
    return [
        sheet.name
        for sheet in book.sheets_metadata
        if sheet.visible == SheetVisibleEnum.Visible and sheet.typ == SheetTypeEnum.WorkSheet
    ]


def _as_text(rows: Sequence[Sequence[Any]]) -> list[list[str]]:
    return [list(map(as_written, row)) for row in rows[:_HEAD_ROWS]]


def _fitness(sheet: Any, dialect: Dialect) -> tuple[bool, bool]:
    """Whether a sheet has an expected name, and whether it is more than a cover's lines of text."""
    head = _as_text(sheet.to_python(nrows=_HEAD_ROWS))
    known = any(count_known(row, dialect.expected) for row in head)
    return known, sheet.height > 1 and sheet.width > 1


def _fill_merged(
    rows: list[list[Any]], merged: Sequence[CellRange], start: tuple[int, int]
) -> dict[int, int]:
    """Repeat each merged cell in every row that it covers. Returns the last of those by the first.

    A cell is not repeated sideways, where it is a title or a remark more often than a value.
    """
    last_rows: dict[int, int] = {}
    for (top, column), (bottom, _) in merged:
        top, bottom, column = top - start[0], bottom - start[0], column - start[1]
        if 0 <= top < len(rows) and 0 <= column < len(rows[0]):
            for row in rows[top + 1 : bottom + 1]:
                row[column] = rows[top][column]
            last_rows[top] = max(min(bottom, len(rows) - 1), last_rows.get(top, 0))
    return last_rows


def _find_header(
    rows: list[list[Any]], tall: dict[int, int], name: str, dialect: Dialect
) -> Header:
    """Where a header's cells are merged over several rows, the last of them has every name."""
    head = _as_text(rows)
    header = find_header(head, name, dialect)
    last = tall.get(header.index, header.index)
    if last == header.index or last >= len(head):
        return header
    head[last] = [cell or above for cell, above in zip(head[last], head[header.index], strict=True)]
    return find_header([[]] * last + head[last:], name, dialect)


def _decimal_mark(rows: list[list[Any]], usual: str | None) -> str | None:
    """The mark of the numbers that were typed as text. Real numbers need none."""
    sample = rows[: max(10_000 // len(rows[0]), 20)]
    texts = [[cell if type(cell) is str else None for cell in row] for row in sample]
    schema = dict.fromkeys(map(str, range(len(rows[0]))), pl.String)
    return decimal_mark(pl.DataFrame(texts, schema, orient="row"), ";" if usual else "\t") or usual


def _check_size(content: bytes, name: str) -> tuple[list[Extent], dict[str, Extent]]:
    """Refuse a workbook that would fill the memory as it opens.

    Returns the sheets of an OpenDocument file, and by title the sheets that must not be loaded.
    """
    if not zipfile.is_zipfile(file := io.BytesIO(content)):
        return [], {}
    with zipfile.ZipFile(file) as archive:
        members = archive.namelist()
        if sum(member.file_size for member in archive.infolist()) > MAX_WORKBOOK_BYTES:
            raise InputError(f"{name} unpacks to over 2 GB, the limit. Save it as CSV or Parquet.")
        if not any(re.match(r"xl/|content\.xml", member) for member in members):
            raise InputError(
                f"{name} is a zip archive or a model, not a table. Give the data itself."
            )
        found = list(extents(archive))
        too_sparse = [extent for extent in found if extent.is_too_sparse]
        titles = xlsx_titles(archive) if too_sparse else {}
    for extent in too_sparse:
        if extent.sheet not in titles:  # so it cannot be avoided
            raise _stray_cells(name, extent.sheet, extent)
    ods_sheets = found if "content.xml" in members else []
    return ods_sheets, {titles[extent.sheet]: extent for extent in too_sparse}


def _stray_cells(name: str, title: str, extent: Extent) -> InputError:
    return InputError(
        f"{name}, {title} reaches to column {extent.last_column} and row {extent.rows}, and is "
        "almost empty. Delete the stray cells there; Ctrl+End leads to them."
    )
