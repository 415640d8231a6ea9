"""Excel and OpenDocument workbooks."""

import io
import re
import zipfile
from collections.abc import Iterator
from typing import Any

import polars as pl

from nearbayes.errors import InputError
from nearbayes.io.dialect import Dialect
from nearbayes.io.extents import extents
from nearbayes.io.formats import Content
from nearbayes.io.header import Margins, count_known, find_header
from nearbayes.io.limits import MAX_EMPTY_CELLS, MAX_WORKBOOK_BYTES
from nearbayes.io.numbers import decimal_mark
from nearbayes.io.spelling import find_name, listed
from nearbayes.io.table import Chunk


def read_workbook(content: Content, name: str, dialect: Dialect) -> Iterator[Chunk]:
    import fastexcel

    _check_size(content, name)
    try:
        book = fastexcel.read_excel(content if isinstance(content, bytes) else content.read_bytes())
        heads = {title: _head(book, title) for title in _titles(book.sheet_names, name, dialect)}
        filled = [title for title, head in heads.items() if head] or list(heads)
        title = max(
            filled, key=lambda t: any(count_known(row, dialect.expected) for row in heads[t])
        )
        header = find_header(heads[title], name, dialect)
        # Read again below the header, where numbers keep their type and so their every digit.
        frame = book.load_sheet(
            title, header_row=None, skip_rows=header.data_start, schema_sample_rows=None
        ).to_polars()
    except fastexcel.FastExcelError as error:
        cause = str(error).partition("\n")[0]
        raise InputError(f"{name} is no readable workbook ({cause}). Save it as CSV.") from error
    notes = list(header.notes)
    if len(filled) > 1:
        notes.append(f"Read the sheet {title!r}; --sheet picks one of {listed(filled)}.")
    if frame.height:
        frame = Margins(header, frame).clear(frame, " ", notes)
        texts = frame.select(pl.selectors.string())
        decimal = dialect.decimal or (decimal_mark(texts, "\t") if texts.width else ".")
        yield Chunk(frame, decimal, header.named, tuple(notes))


def _head(book: Any, title: str) -> list[list[str]]:
    sheet = book.load_sheet(title, header_row=None, skip_rows=0, n_rows=100, dtypes="string")
    return [[cell or "" for cell in row] for row in sheet.to_polars().iter_rows()]


def _titles(titles: list[str], name: str, dialect: Dialect) -> list[str]:
    if dialect.sheet is None:
        return titles
    if title := find_name(dialect.sheet, titles):
        return [title]
    raise InputError(f"{name} has no sheet {dialect.sheet!r}. Its sheets are {listed(titles)}.")


def _check_size(content: Content, name: str) -> None:
    file = io.BytesIO(content) if isinstance(content, bytes) else content
    if not zipfile.is_zipfile(file):
        return
    with zipfile.ZipFile(file) as archive:
        members = archive.infolist()
        if sum(member.file_size for member in members) > MAX_WORKBOOK_BYTES:
            raise InputError(f"{name} unpacks to over 2 GB, the limit. Save it as CSV or Parquet.")
        if not any(re.match(r"xl/|content\.xml", member.filename) for member in members):
            raise InputError(
                f"{name} is a zip archive or a model, not a table. Give the data itself."
            )
        for extent in extents(archive):
            if extent.rows * extent.columns > MAX_EMPTY_CELLS + 20 * extent.filled:
                raise InputError(
                    f"{name}, {extent.sheet} reaches to column {extent.last_column} and row "
                    f"{extent.rows}, and is almost empty. Delete the stray cells there; Ctrl+End "
                    "leads to them."
                )
