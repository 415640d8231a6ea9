"""CSV and its relatives, block by block.

Polars is fast, but it pads short rows and misreads stray quotes without an error. So it parses only
blocks whose quotes and row widths we have checked. Python's `csv` parses the others, and names any
faulty row.
"""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain, islice
from typing import Any

import numpy as np
import polars as pl

from nearbayes.cells.numbers import decimal_mark
from nearbayes.errors import InputError
from nearbayes.io.dialect import Dialect
from nearbayes.io.header import count_known, find_header, trimmed
from nearbayes.io.limits import MAX_ROW_BYTES
from nearbayes.io.lines import too_long
from nearbayes.io.margins import Margins, stripped
from nearbayes.io.records import Rows, SkippedRows
from nearbayes.io.review_columns import SUSPICION, is_review
from nearbayes.io.table import Chunk

SEPARATORS = "\t;,|"  # the first wins a tie, since it is rarer inside cells
ONE_COLUMN = "\x1f"  # stands in as the separator of a file that has none
_QUOTE, _LINE_FEED = b'"\n'
_WIDE, _LETTERS_A_COLUMN = 1000, 2500  # a block then has a few hundred rows of numbers
_PREAMBLE = re.compile(r'(?:"?sep=(.)"?\n)?')


def _records(
    text: str, separator: str, quoted: bool = True, strict: bool = False, trims: bool = True
) -> Any:
    csv.field_size_limit(max(csv.field_size_limit(), 2 * MAX_ROW_BYTES))
    quoting: Any = csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE
    lines = (match[0] for match in re.finditer(".*\n", text))
    return csv.reader(
        lines,
        delimiter=separator,
        quoting=quoting,
        strict=strict,
        skipinitialspace=trims and separator != " ",
    )


def first_rows(text: str, separator: str) -> tuple[list[list[str]], list[int]]:
    """Up to 100 rows, and the number of lines before each and after the last."""
    reader = _records(text, separator, quoted=not _has_bare_quotes(text[: 2**18], separator))
    rows, lines, cells = [], [0], 0
    for row in islice(reader, 100):
        rows.append(row)
        lines.append(reader.line_num)
        cells += len(row)
        if cells > 50_000 and len(rows) > 3:
            break
    return rows, lines


def guess_separator(text: str, dialect: Dialect) -> tuple[str, float]:
    """The separator, and the share of the first rows that it splits to the usual width.

    A separator that reveals expected column names beats one that only gives regular rows.
    """
    expected, candidates = dialect.expected, (dialect.training.separator or "") + SEPARATORS

    def fitness(separator: str) -> tuple[bool, float]:
        rows = [row for row in first_rows(text, separator)[0] if trimmed(row)]
        if not rows:
            return False, 0.0
        width, count = Counter(map(len, rows)).most_common(1)[0]
        known = any(len(row) > 1 and count_known(row, expected) for row in rows[:1])
        return known, (count / len(rows) if width > 1 else 0.0)

    if len(expected) <= 2 and count_known([text.lstrip().partition("\n")[0].strip('"')], expected):
        return ONE_COLUMN, 1.0
    scores = {separator: fitness(separator) for separator in candidates if separator in text}
    best = max(scores, key=scores.__getitem__, default=ONE_COLUMN)
    known, regular = scores.get(best, (False, 0.0))
    return (best, regular) if known or regular else (ONE_COLUMN, 0.0)


def read_delimited(
    first: str, blocks: Iterable[str], name: str, dialect: Dialect
) -> Iterator[Chunk]:
    preamble = _PREAMBLE.match(first)
    assert preamble
    first = first[preamble.end() :]
    separator = dialect.separator or preamble[1] or guess_separator(first, dialect)[0]
    rows, lines = first_rows(first, separator)
    header = find_header(rows, name, dialect)
    first = first.split("\n", lines[header.data_start])[-1]
    parser = _Parser(name, separator, len(header.names), header.last_named or len(header.names))
    parser.lines = lines[header.data_start] + bool(preamble[0])
    parser.trims = not dialect.keeps_written
    margins, decimal, usual = None, dialect.decimal, dialect.training.decimal
    # With semicolons either mark is possible, so then only the cells themselves can overrule the
    # training file's mark. Unquoted cells between commas cannot hold a decimal comma.
    as_if = ";" if usual and (separator != "," or '"' in first) else separator
    for block in parser.blocks(_joined(chain([first], blocks), parser.width)):
        if margins is None:
            own = block.frame  # a review's suspicion has a point, whatever the other cells have
            if is_review(header.names):
                own = own.drop(str(header.names.index(SUSPICION)))
            decimal = decimal or decimal_mark(own, as_if) or usual
            margins = Margins(header, dialect, block.frame, separator, decimal, parser.skipped)
        yield from margins.chunks(block)
        parser.rows = margins.records.count
    if margins is not None:
        yield from margins.last_chunks(name)


def _joined(blocks: Iterable[str], width: int) -> Iterator[str]:
    """Each block costs time for each column, so a very wide file needs larger blocks."""
    held, size = "", min((width - _WIDE) * _LETTERS_A_COLUMN, MAX_ROW_BYTES)
    for block in blocks:
        if len(held := held + block) >= size:
            yield held
            held = ""
    if held:
        yield held


def _inside_quotes(data: np.ndarray, separator: str) -> np.ndarray | None:
    """Which bytes are quoted, or None if some quote neither opens nor closes a cell."""
    is_quote = data == _QUOTE
    quotes = np.flatnonzero(is_quote)
    # Before the first byte comes the last, a line feed.
    beside = np.concatenate([data[quotes[::2] - 1], data[quotes[1::2] + 1]])
    if not np.isin(beside, (_QUOTE, _LINE_FEED, ord(separator))).all():
        return None
    return np.logical_xor.accumulate(is_quote) if len(quotes) else is_quote


def _lines_before(data: np.ndarray, row_ends: np.ndarray, rows: int) -> np.ndarray:
    """For each row of a block, how many of the block's lines come before it."""
    if np.count_nonzero(line_ends := data == _LINE_FEED) == rows:
        return np.arange(rows)
    return np.append(0, np.flatnonzero(row_ends[line_ends])[:-1] + 1)


def _without_padded_quotes(text: str, separator: str) -> str:
    """Remove the spaces around quoted cells, which CSV parsers take for part of the cell."""
    border = re.escape(separator) + "\n"
    if separator == " " or ('" ' not in text and ' "' not in text):
        return text
    cell = rf'(?<![^{border}]) *("(?:[^"]++|"")*+(?:"|\Z)) *(?![^{border}])'
    return re.sub(cell, r"\1", text)


def _has_bare_quotes(text: str, separator: str) -> bool:
    """Whether this is the kind of tab-separated file in which a quote is an ordinary character."""
    if separator not in ("\t", ONE_COLUMN) or '"' not in text:
        return False
    text = _without_padded_quotes(text[: text.rfind("\n") + 1], separator)
    data = np.frombuffer(text.encode(errors="replace"), np.uint8)
    inside = _inside_quotes(data, separator)
    if inside is None:
        return True
    ends = np.flatnonzero(data == _LINE_FEED)
    tabs = np.diff(np.flatnonzero(data == ord(separator)).searchsorted(ends), prepend=0)
    tabs = tabs[np.diff(ends, prepend=-1) > 1]
    return bool(inside[ends].any() and tabs.min() == tabs.max() > 0)  # each line is a whole row


class _Parser:
    """Turns blocks of lines into frames of `width` columns. A row must have `needed` cells."""

    def __init__(self, name: str, separator: str, width: int, needed: int) -> None:
        self.name, self.separator, self.width, self.needed = name, separator, width, needed
        self.schema = {str(index): pl.String for index in range(width)}
        self.quoted = self.trims = True
        self.rows = self.lines = 0  # read so far
        self.skipped = SkippedRows()

    def blocks(self, blocks: Iterable[str]) -> Iterator[Rows]:
        rest = ""  # a row whose quoted cell goes on in the next block
        for block in blocks:
            if len(rest) > MAX_ROW_BYTES:
                raise too_long(self._location(0, 0))
            text = rest + block
            if rest and '"' not in block.replace('""', ""):
                rest = text
                continue
            self.quoted = self.quoted and not _has_bare_quotes(text, self.separator)
            rows, rest = self._regular(text) or self._irregular(text)
            self.lines += text.count("\n") - rest.count("\n")
            if len(rows):
                yield rows
        if rest:
            raise InputError(f"{self._location(0, 0)} opens a quote that never closes. Close it.")

    def _regular(self, text: str) -> tuple[Rows, str] | None:
        """The whole rows and the text after them, or None if Polars cannot be trusted here."""
        content = text.encode(errors="replace")
        data = np.frombuffer(content, np.uint8)
        ends, separators = data == _LINE_FEED, data == ord(self.separator)
        if self.quoted and _QUOTE in content:
            inside = _inside_quotes(data, self.separator)
            if inside is None:
                return None
            ends &= ~inside
            separators &= ~inside
        rows = np.count_nonzero(ends)
        if not rows or self.width == 1:
            return None
        end = len(ends) - int(ends[::-1].argmax())
        # Polars refuses long rows, so the right total means that no row is short.
        if np.count_nonzero(separators[:end]) == rows * (self.width - 1):
            with suppress(pl.exceptions.PolarsError):
                frame = pl.read_csv(
                    io.BytesIO(b"\n" + content[:end]),  # so that no text passes for a magic number
                    skip_lines=1,
                    has_header=False,
                    schema=self.schema,
                    separator=self.separator,
                    quote_char='"' if self.quoted else None,
                    truncate_ragged_lines=False,
                )
                if frame.height == rows:
                    bare = content.isascii() and not any(byte in content for byte in b' \t"')
                    lines = self.lines + 1 + _lines_before(data[:end], ends[:end], frame.height)
                    cells = frame if bare else stripped(frame)
                    return Rows(cells, lines, frame), content[end:].decode()
        return None

    def _irregular(self, text: str) -> tuple[Rows, str]:
        text = _without_padded_quotes(text, self.separator) if self.quoted else text
        reader = _records(text, self.separator, self.quoted, strict=True, trims=self.trims)
        rows: list[list[str]] = []
        starts: list[int] = []
        empty: list[int] = []
        lines = 0
        try:
            for row in reader:
                if len(row) != self.width and trimmed(row):
                    self._check_width(row, len(rows), lines)
                if self.width == 1 or trimmed(row) or len(row) >= max(self.needed, 2):
                    rows.append(row[: self.width] + [""] * (self.width - len(row)))
                    starts.append(self.lines + lines + 1)
                else:
                    empty.append(self.lines + lines + 1)
                lines = reader.line_num
        except csv.Error as error:
            if "end of data" not in str(error):
                raise InputError(
                    f"{self._location(len(rows), lines)} has a stray quote. Put the whole cell in "
                    'quotes, and write each quote inside it twice: "a ""b"" c".'
                ) from error
        columns = list(zip(*rows, strict=True)) or None
        frame = pl.DataFrame(columns, self.schema, orient="col")
        rest = text.split("\n", lines)[-1] if lines < reader.line_num else ""
        self.skipped.add(np.array(empty, int))
        return Rows(stripped(frame), np.array(starts, int), frame), rest

    def _check_width(self, row: list[str], rows: int, lines: int) -> None:
        if len(row) < self.needed or len(trimmed(row)) > self.width:
            raise InputError(
                f"{self._location(rows, lines)} has {len(row)} cell(s) where the table has "
                f"{self.needed}: {self.separator.join(row)[:60]!r}. Remove it if it is no data, "
                f"and put quotes around cells that hold {self.separator!r} or a line break."
            )

    def _location(self, rows: int, lines: int) -> str:
        return f"{self.name}, row {self.rows + rows + 1} (line {self.lines + lines + 1})"
