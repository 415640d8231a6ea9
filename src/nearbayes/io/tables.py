"""Any file of rows, whole or in batches. Its first bytes tell its format."""

import os
import re
import zipfile
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from nearbayes.errors import InputError
from nearbayes.io import formats
from nearbayes.io.delimited import first_rows, guess_separator, read_delimited
from nearbayes.io.dialect import Dialect
from nearbayes.io.header import count_known
from nearbayes.io.streams import STDIN, display_name, open_bytes, read_blocks
from nearbayes.io.table import Chunk, Table
from nearbayes.io.workbooks import read_workbook

_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_JSON_LINE = re.compile(r'\s*\{[ \t]*"[^\n]*?"[ \t]*:')
_JSON_LIST = re.compile(r'\s*\[\s*\{\s*"')
_MAX_BATCH_ROWS = 100_000  # of a batch: short rows can still have many scores each


def read_table(
    path: str | os.PathLike[str], dialect: Dialect | None = None, name: str | None = None
) -> Table:
    """All rows of a file, a folder, or stdin for "-". Messages call it `name`."""
    return Table.join(list(_read(os.fspath(path), dialect or Dialect(), name, whole=True)))


def read_batches(
    path: str | os.PathLike[str], dialect: Dialect | None = None, name: str | None = None
) -> Iterator[Table]:
    """The same rows, a few megabytes at a time."""
    for table in _read(os.fspath(path), dialect or Dialect(), name, whole=False):
        for start in range(0, len(table), _MAX_BATCH_ROWS):
            yield table.take(slice(start, start + _MAX_BATCH_ROWS))


def _read(path: str, dialect: Dialect, name: str | None, whole: bool) -> Iterator[Table]:
    name, count = name or display_name(path), 0
    try:
        for chunk in _without_empty_end(_chunks(path, name, dialect, whole)):
            rows = np.arange(count + 1, count + chunk.frame.height + 1)
            count += len(rows)
            yield Table(**vars(chunk), rows=rows, source=name)
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, zipfile.BadZipFile) as error:
        cause = str(error).partition("\n")[0][:200]
        raise InputError(f"{name} cannot be read ({cause}). Export it again.") from error
    if not count:
        raise InputError(
            f"{name} has no data rows: it is empty, or a header alone. Check the export."
        )


def _without_empty_end(chunks: Iterator[Chunk]) -> Iterator[Chunk]:
    """In a single column, empty rows keep their place, unless no text follows them."""
    empty: list[Chunk] = []
    for chunk in chunks:
        frame = chunk.frame
        end = frame.height
        if frame.dtypes == [pl.String]:
            filled = (frame.to_series().alias("cell").str.strip_chars() != "").arg_true()
            end = filled[-1] + 1 if len(filled) else 0
        if end:
            yield from empty
            yield replace(chunk, frame=frame[:end])
            empty = []
        if end < frame.height:
            empty.append(replace(chunk, frame=frame[end:]))


def _chunks(path: str, name: str, dialect: Dialect, whole: bool) -> Iterator[Chunk]:
    if path != STDIN and Path(path).is_dir():
        yield from formats.read_folder(Path(path), dialect)
        return
    with open_bytes(path) as stream:
        start = stream.peek(8)[:8]
        if start.startswith(b"PAR1\x15"):
            yield from formats.read_parquet(_content(path, stream), whole)
        elif start.startswith(b"\x93NUMPY"):
            yield from formats.read_npy(_content(path, stream), name, whole)
        elif start.startswith(_WORKBOOKS):
            yield from read_workbook(_content(path, stream), name, dialect)
        else:
            yield from _text_chunks(read_blocks(stream, name, dialect.encoding), name, dialect)


def _content(path: str, stream: Any) -> formats.Content:
    on_disk = path != STDIN and not hasattr(stream, "fileobj") and Path(path).is_file()
    return Path(path).absolute() if on_disk else stream.read()


def _text_chunks(blocks: Iterator[str], name: str, dialect: Dialect) -> Iterator[Chunk]:
    first = next(blocks, "")
    everything = chain([first], blocks)
    suffix = Path(name.lower().removesuffix(".gz")).suffix
    if dialect.lines:
        yield from formats.read_lines(everything, dialect.only_text or "text")
    elif _JSON_LIST.match(first) or (suffix == ".json" and not _JSON_LINE.match(first)):
        yield from formats.read_json("".join(everything), name, dialect)
    elif _JSON_LINE.match(first) or suffix in (".jsonl", ".ndjson"):
        yield from formats.read_json_lines(everything, name, dialect)
    elif dialect.only_text and suffix not in (".csv", ".tsv") and _is_plain(first, dialect):
        note = f"Read {name} as one text on each line."
        for chunk in formats.read_lines(everything, dialect.only_text):
            yield replace(chunk, notes=(note,))
    else:
        yield from read_delimited(first, blocks, name, dialect)


def _is_plain(text: str, dialect: Dialect) -> bool:
    """Lines are a table if they name our column, or are parted as no prose is."""
    if dialect.separator:
        return False
    separator, regular = guess_separator(text, dialect.expected)
    rows = first_rows(text, separator)[0]
    if any(count_known(row, dialect.expected) for row in rows[: 1 if regular < 0.8 else 10]):
        return False
    parted = separator == "\t" or (len(rows) > 2 and not re.match(rf".*\{separator} ", text))
    return not (regular == 1 and parted)
