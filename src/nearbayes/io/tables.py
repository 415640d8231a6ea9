"""Any file of rows, whole or in batches. Its first bytes tell its format."""

import os
import re
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import IO, Any
from xml.etree import ElementTree

import numpy as np
import polars as pl

from nearbayes.errors import InputError
from nearbayes.io.dialect import Dialect
from nearbayes.io.formats import arff, arrays, json_rows, libsvm, texts
from nearbayes.io.formats.delimited import first_rows, guess_separator, read_delimited
from nearbayes.io.formats.workbooks import read_workbook
from nearbayes.io.header import count_known
from nearbayes.io.limits import MAX_ROW_BYTES
from nearbayes.io.lines import read_blocks, too_long
from nearbayes.io.review import restored
from nearbayes.io.review_columns import is_review
from nearbayes.io.streams import STDIN, Origin, display_name, open_bytes
from nearbayes.io.table import Chunk, Table
from nearbayes.io.written import WrittenRows

_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_JSON_LINE = re.compile(r'\s*\{[ \t]*"[^\n]*?"[ \t]*:')
_JSON_DOCUMENT = re.compile(r'\s*(\[\s*\{|\{ *\n)\s*"')
_MAX_BATCH_ROWS = 100_000  # even short rows can have many scores each
_DAMAGE = (
    pl.exceptions.PolarsError,
    pl.exceptions.PanicException,
    zipfile.BadZipFile,
    ElementTree.ParseError,
)

File = str | os.PathLike[str] | IO[bytes]


def read_table(file: File, dialect: Dialect | None = None, name: str | None = None) -> Table:
    """All rows of a file, a folder, or stdin for "-". Messages call it `name`."""
    tables = list(_read(file, dialect or Dialect(), name, whole=True))
    with _reading_errors(tables[0].source):
        table = Table.join(tables)
        if not (dialect and dialect.keeps_written):
            return table
        parts = [one.written for one in tables if one.written is not None]
        if table.vectors is not None:  # too wide to copy
            parts = [WrittenRows.of(table.frame.with_row_index("row", 1))]
        parts = parts or [WrittenRows.of(one.frame) for one in tables]
        return replace(table, written=WrittenRows.join(parts))


def read_batches(
    file: File, dialect: Dialect | None = None, name: str | None = None
) -> Iterator[Table]:
    """The same rows as `read_table`, a few megabytes at a time."""
    for table in _read(file, dialect or Dialect(), name, whole=False):
        for start in range(0, len(table), _MAX_BATCH_ROWS):
            yield table.take(slice(start, start + _MAX_BATCH_ROWS))


def _read(file: File, dialect: Dialect, name: str | None, whole: bool) -> Iterator[Table]:
    origin = os.fspath(file) if isinstance(file, os.PathLike) else file
    name, count = name or display_name(str(origin)), 0
    with _reading_errors(name):
        for chunk in _chunks(origin, name, dialect, whole):
            if not chunk.frame.height:
                continue
            if is_review(chunk.frame.columns):
                chunk = replace(
                    chunk, frame=restored(chunk.frame, dialect.training.own_apostrophes)
                )
            rows = np.arange(count + 1, count + chunk.frame.height + 1)
            count += len(rows)
            yield _checked(Table(**vars(chunk), rows=rows, source=name))
    if not count:
        raise InputError(
            f"{name} has no data rows: it is empty, or a header alone. Check the export."
        )


@contextmanager
def _reading_errors(name: str) -> Iterator[None]:
    try:
        yield
    except _DAMAGE as error:
        cause = str(error).partition("\n")[0][:200]
        raise InputError(f"{name} cannot be read ({cause}). Export it again.") from error


def _checked(table: Table) -> Table:
    """Refuse a row that is too long. It may have spanned many lines, or come from no lines."""
    if pl.String in table.frame.dtypes and table.frame.estimated_size() > MAX_ROW_BYTES:
        sizes = table.frame.select(pl.sum_horizontal(pl.selectors.string().str.len_bytes()))
        for row in (sizes.to_series() > MAX_ROW_BYTES).arg_true().head(1):
            raise too_long(f"{table.source}, row {table.rows[row]}")
    return table


def _without_empty_end(chunks: Iterator[Chunk]) -> Iterator[Chunk]:
    """Empty lines are rows only if some text follows them."""
    empty: list[Chunk] = []
    for chunk in chunks:
        frame = chunk.frame
        filled = (frame.to_series() != "").arg_true()
        end = filled[-1] + 1 if len(filled) else 0
        if end:
            yield from empty
            yield replace(chunk, frame=frame[:end])
            empty = []
        if end < frame.height:
            empty.append(replace(chunk, frame=frame[end:]))


def _chunks(origin: Origin, name: str, dialect: Dialect, whole: bool) -> Iterator[Chunk]:
    path = Path(origin) if isinstance(origin, str) and origin != STDIN else None
    if path and path.is_dir():
        yield from texts.read_folder(path, dialect)
        return
    with open_bytes(origin, name) as stream:
        start = stream.peek(8)[:8]
        if start.startswith(b"PAR1\x15"):
            yield from arrays.read_parquet(_content(path, stream), whole)
        elif start.startswith(b"\x93NUMPY"):
            yield from arrays.read_npy(_content(path, stream), name, whole)
        elif start.startswith(_WORKBOOKS):
            yield from read_workbook(stream.read(), name, dialect)
        else:
            blocks = read_blocks(stream, name, dialect.encoding, dialect.training.encoding)
            yield from _text_chunks(blocks, name, dialect)


def _content(path: Path | None, stream: Any) -> arrays.Content:
    return path.absolute() if path and stream.seekable() else stream.read()


def _text_chunks(rest: Iterator[str], name: str, dialect: Dialect) -> Iterator[Chunk]:
    first = next(rest, "")
    blocks, text_column = chain([first], rest), dialect.only_text or "text"
    suffix = Path(re.sub(r"\.(gz|bz2|xz)$", "", name.lower())).suffix
    # These options say that it is a table, though its lines may look like those of another format.
    is_table = dialect.separator or (dialect.header is False and "\t" in first.partition("\n")[0])
    wants_texts = dialect.only_text and dialect.training.columns
    if dialect.lines:
        return _without_empty_end(texts.read_lines(blocks, text_column))
    if _JSON_DOCUMENT.match(first) or (suffix == ".json" and not _JSON_LINE.match(first)):
        return json_rows.read_json("".join(blocks), name, dialect)
    if _JSON_LINE.match(first) or suffix in (".jsonl", ".ndjson"):
        if suffix not in (".jsonl", ".ndjson") and "\n" not in first.rstrip():
            if (second := next(rest, None)) is None:
                return json_rows.read_json(first, name, dialect)
            blocks = chain([first, second], rest)
        return json_rows.read_json_lines(blocks, name, dialect)
    if suffix == ".arff" or arff.is_arff(first):
        return arff.read_arff(blocks, name, dialect)
    if not is_table and texts.is_fasttext(first):
        return texts.read_fasttext(blocks, text_column)
    if not is_table and not wants_texts and libsvm.is_libsvm(first, dialect.training):
        return libsvm.read_libsvm(blocks, name, dialect.training)
    if dialect.only_text and suffix not in (".csv", ".tsv") and _is_plain(first, dialect):
        notes = (f"Read {name} as one text on each line.",)
        chunks = _without_empty_end(texts.read_lines(blocks, text_column))
        return (replace(chunk, notes=notes) for chunk in chunks)
    chunks, own = read_delimited(first, rest, name, dialect), dialect.training.own_apostrophes
    return (replace(chunk, frame=restored(chunk.frame, own)) for chunk in chunks)


def _is_plain(text: str, dialect: Dialect) -> bool:
    """Lines are plain texts unless they name our column, or are separated as evenly as a table."""
    if dialect.separator:
        return False
    separator, regular = guess_separator(text, dialect)
    rows = first_rows(text, separator)[0]
    if any(count_known(row, dialect.expected) for row in rows[: 1 if regular < 0.8 else 10]):
        return False
    like_prose = separator == " " or f"{separator} " in text.partition("\n")[0]
    return not (regular == 1 and (separator == "\t" or (len(rows) > 2 and not like_prose)))
