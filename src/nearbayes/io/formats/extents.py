"""How far the values of each worksheet reach, found without loading it.

Calamine allocates 32 bytes for every cell up to the farthest value, and its own limit is 100
million cells. So one stray cell in a file of 5 kB could take 3 GB.
"""

import re
from collections.abc import Iterator
from pathlib import PurePosixPath
from typing import IO, NamedTuple
from xml.etree import ElementTree
from zipfile import ZipFile, ZipInfo

from nearbayes.io.limits import MAX_EMPTY_CELLS
from nearbayes.io.streams import BLOCK_BYTES

_SHEET = re.compile(r"xl/worksheets/(\w+)\.(xml|bin)")
_LAST_CELL = re.compile(rb'dimension ref="\w+:([A-Z]{1,3})(\d{1,7})"')
_FILLED_CELL = re.compile(rb'<(?:\w+:)?c (?:[^<>]*? )??r="([A-Z]{1,3})(\d{1,7})"[^>/]*>')
_ODS_TAG = re.compile(rb"<table:(table|table-row|(?:covered-)?table-cell)([ />][^<>]*)")
_REPEATED = re.compile(rb'-repeated="(\d{1,12})"')
_ROW_RECORD, _VALUE_RECORDS = 0, range(2, 12)  # BrtRowHdr, and BrtCellRk to BrtFmlaError
_SPANNED = re.compile(rb'number-rows-spanned="(\d{1,12})"')

CellRange = tuple[tuple[int, int], tuple[int, int]]  # first and last (row, column), from 0


class Extent(NamedTuple):
    sheet: str
    rows: int
    columns: int
    filled: int  # cells; a row that the file only repeats counts once
    merged: tuple[CellRange, ...] = ()  # of OpenDocument sheets, where Calamine reports none

    @property
    def is_too_sparse(self) -> bool:
        return self.rows * self.columns > MAX_EMPTY_CELLS + 20 * self.filled

    @property
    def last_column(self) -> str:
        letters, rest = "", self.columns
        while rest:
            rest, letter = divmod(rest - 1, 26)
            letters = chr(ord("A") + letter) + letters
        return letters


def extents(archive: ZipFile) -> Iterator[Extent]:
    """The extent of each sheet that could be mostly empty. OpenDocument sheets come in order."""
    for member in archive.infolist():
        if member.filename == "content.xml":
            yield from _of_ods(archive.read(member))
        elif (sheet := _SHEET.fullmatch(member.filename)) and sheet[2] == "bin":
            yield _of_xlsb(sheet[1], archive.read(member))
        elif sheet and not _is_full(archive, member):
            with archive.open(member) as stream:
                yield _of_xlsx(sheet[1], stream)


def xlsx_titles(archive: ZipFile) -> dict[str, str]:
    """The title that people see, for each sheet's own name such as sheet1. Empty unless XLSX."""
    parts = "xl/workbook.xml", "xl/_rels/workbook.xml.rels"
    if not set(parts) <= set(archive.namelist()):
        return {}
    book, links = (ElementTree.fromstring(archive.read(part)) for part in parts)
    files = {link.get("Id"): PurePosixPath(link.get("Target", "")).stem for link in links}
    return {
        files.get(link, ""): sheet.get("name", "")
        for sheet in book.iterfind("{*}sheets/{*}sheet")
        for key, link in sheet.items()
        if key.endswith("}id")
    }


def _is_full(archive: ZipFile, sheet: ZipInfo) -> bool:
    """Whether a large sheet declares a range that its size could fill, and so needs no scan."""
    with archive.open(sheet) as stream:
        last = _LAST_CELL.search(stream.read(2000))
    return last is not None and sheet.file_size > max(
        BLOCK_BYTES, 10 * _column_number(last[1]) * int(last[2])
    )


def _column_number(column: bytes) -> int:
    return sum((letter - 64) * 26**power for power, letter in enumerate(column[::-1]))


def _of_xlsx(name: str, sheet: IO[bytes]) -> Extent:
    rows = columns = filled = 0
    rest = b""
    while block := sheet.read(BLOCK_BYTES):
        cells, rest = _FILLED_CELL.findall(rest + block), block[-200:]  # a tag may span two blocks
        if cells:
            filled, rows = filled + len(cells), max(rows, int(cells[-1][1]))
            columns = max(columns, *map(_column_number, {column for column, _ in cells}))
    return Extent(name, rows, columns, filled)


def _of_xlsb(name: str, sheet: bytes) -> Extent:
    """A record is a type, a size and a body. A row's or a cell's body starts with its index."""
    at = row = rows = columns = filled = 0
    while at < len(sheet):
        kind, at = _varint(sheet, at)
        size, at = _varint(sheet, at)
        index, at = int.from_bytes(sheet[at : at + 4], "little") + 1, at + size
        if kind == _ROW_RECORD:
            row = index
        elif kind in _VALUE_RECORDS:
            rows, columns, filled = max(rows, row), max(columns, index), filled + 1
    return Extent(name, rows, columns, filled)


def _varint(data: bytes, at: int) -> tuple[int, int]:
    value = 0
    for shift, byte in zip(range(0, 28, 7), data[at : at + 4], strict=False):
        value, at = value | (byte & 127) << shift, at + 1
        if byte < 128:
            break
    return value, at


def _of_ods(content: bytes) -> Iterator[Extent]:
    """Cells have no address: they follow one another, and a tag may stand for many."""
    sheet = row = column = rows = columns = filled = 0
    merged: list[CellRange] = []
    for tag in _ODS_TAG.finditer(content + b"<table:table>"):
        count = int(repeated[1]) if (repeated := _REPEATED.search(tag[2])) else 1
        if tag[1] == b"table":
            if sheet:
                yield Extent(f"sheet{sheet}", rows, columns, filled, tuple(merged))
            sheet, merged = sheet + 1, []
            row = rows = columns = filled = 0
        elif tag[1] == b"table-row":
            row, column = row + count, 0
        else:
            if spanned := _SPANNED.search(tag[2]):
                merged.append(((row - 1, column), (row + int(spanned[1]) - 2, column)))
            column += count
            if b"value-type=" in tag[2]:
                rows, columns, filled = row, max(columns, column), filled + count
