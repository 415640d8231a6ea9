"""JSON Lines, JSON lists of objects, and the tables that pandas writes as one object."""

import json
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

import polars as pl

from nearbayes.cells.spellings import as_written
from nearbayes.errors import InputError
from nearbayes.io.dialect import Dialect
from nearbayes.io.formats.arrays import unnested
from nearbayes.io.formats.mixed import typed_column
from nearbayes.io.header import column_names, count_known
from nearbayes.io.table import Chunk
from nearbayes.io.written import Numeral, WrittenRows, json_text

# Of these escapes, only half a surrogate pair is no character. Cutting a text can leave one.
_ESCAPE = re.compile(r"(?i)(\\\\|\\ud[89ab]..\\ud[c-f]..)|\\ud[89a-f][0-9a-f]{2}")
_AS_WRITTEN: Any = dict.fromkeys(("parse_int", "parse_float", "parse_constant"), Numeral)


def read_json_lines(blocks: Iterable[str], name: str, dialect: Dialect) -> Iterator[Chunk]:
    lines, decimal = 0, _decimal(dialect)
    keys: dict[str, None] = {}
    for block in blocks:
        if block.strip():
            frame = None
            if decimal == ".":  # Polars writes numbers that stand among texts with a point
                with suppress(pl.exceptions.PolarsError, pl.exceptions.PanicException):
                    frame = unnested(pl.read_ndjson(block.encode(), infer_schema_length=None))
            if frame is None:
                frame = _frame(_parse_lines(block, name, lines), decimal)
            keys |= dict.fromkeys(frame.columns)  # an object may leave out what it lacks
            absent = [key for key in keys if key not in frame.columns]
            empty = [pl.Series(key, [None] * frame.height) for key in absent]
            written = None
            if dialect.keeps_written:
                written = _written(_parse_lines(block, name, lines, **_AS_WRITTEN))
            yield Chunk(frame.hstack(empty), decimal, written=written)
        lines += block.count("\n")


def read_json(text: str, name: str, dialect: Dialect) -> Iterator[Chunk]:
    frame, written = _frame(_parse(text, name, dialect), _decimal(dialect)), None
    if dialect.keeps_written:
        written = _written(_parse(text, name, dialect, **_AS_WRITTEN))
    yield Chunk(frame, _decimal(dialect), written=written)


def _parse(text: str, name: str, dialect: Dialect, **parsers: Any) -> list[dict[str, Any]]:
    try:
        objects = json.loads(_without_half_characters(text), **parsers)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{name} is not JSON ({error}). Mend it there.") from error
    if isinstance(objects, dict):
        rows = _objects_of_table(objects, name, dialect)
        objects = [objects] if rows is None and "\n" not in text.strip() else rows  # one JSON line
    if not _all_of(dict, objects):
        raise InputError(f"{name} is not a list of JSON objects. Give one object for each row.")
    return objects


def _all_of(kind: type, items: Any) -> bool:
    return isinstance(items, list) and all(isinstance(item, kind) for item in items)


def _objects_of_table(table: dict[str, Any], name: str, dialect: Dialect) -> list[Any] | None:
    """The rows of pandas' `to_json`, or None if this is some other object."""
    data, columns, parts = table.get("data"), table.get("columns"), list(table.values())
    if table.keys() == {"schema", "data"} and _all_of(dict, data):  # orient="table"
        schema = table["schema"]
        unnamed_index = isinstance(schema, dict) and schema.get("primaryKey") == ["index"]
        unwanted = {"index"} if unnamed_index else set()
        return [{key: row[key] for key in row if key not in unwanted} for row in table["data"]]
    if table.keys() - {"index"} == {"columns", "data"} and isinstance(columns, list):  # "split"
        if not _all_of(list, data) or set(map(len, table["data"])) - {len(columns)}:
            raise InputError(
                f'{name} needs a cell for each of its "columns" in each row of "data".'
            )
        names = column_names(list(map(as_written, columns)), dialect.training.columns, [])
        return [dict(zip(names, row, strict=True)) for row in table["data"]]
    if not parts or not _all_of(dict, parts):
        return None
    outer, inner = list(table), list(dict.fromkeys(key for part in parts for key in part))
    if count_known([f"{key}.{sub}" for key in outer[:100] for sub in table[key]], dialect.expected):
        return None  # one row of nested objects
    as_columns, as_index = (
        (count_known(names, dialect.expected), all(map(str.isdecimal, index)))
        for names, index in ((outer, inner), (inner, outer))
    )
    if as_columns == as_index:
        raise InputError(
            f"{name} is an object of objects, and does not show which keys name the columns. "
            'Name one with --label, or save it with to_json(orient="records").'
        )
    if as_index > as_columns:
        return parts
    return [{column: cells.get(row) for column, cells in table.items()} for row in inner]


def _decimal(dialect: Dialect) -> str:
    return dialect.decimal or dialect.training.decimal or "."


def _without_half_characters(text: str) -> str:
    return _ESCAPE.sub(lambda escape: escape[1] or "\ufffd", text)


def _parse_lines(block: str, name: str, lines_before: int, **parsers: Any) -> list[dict[str, Any]]:
    objects, decode = [], json.JSONDecoder(**parsers).decode
    for number, line in enumerate(_without_half_characters(block).split("\n"), lines_before + 1):
        try:
            if line.strip():
                objects.append({**decode(line)})
        except (ValueError, TypeError, RecursionError) as error:
            raise InputError(
                f"{name}, line {number} is not a JSON object: {line[:60]!r}. "
                "Give one whole object on each line."
            ) from error
    return objects


def _frame(objects: list[dict[str, Any]], decimal: str) -> pl.DataFrame:
    columns = _columns(objects, "")
    return pl.DataFrame([typed_column(name, cells, decimal) for name, cells in columns])


def _written(objects: list[dict[str, Any]]) -> WrittenRows:
    def text(cell: Any) -> str | None:
        return cell if cell is None or isinstance(cell, str) else json_text(cell)

    columns = _columns(objects, "")
    texts = [pl.Series(name, list(map(text, cells)), pl.String) for name, cells in columns]
    return WrittenRows.of(pl.DataFrame(texts))


def _columns(objects: list[dict[str, Any]], prefix: str) -> Iterator[tuple[str, list[Any]]]:
    for key in dict.fromkeys(key for row in objects for key in row):
        cells = [row.get(key) for row in objects]
        if dict in set(map(type, cells)):
            inner = [cell if type(cell) is dict else {} for cell in cells]
            yield from _columns(inner, f"{prefix}{key}.")
            cells = [None if type(cell) is dict else cell for cell in cells]
            if cells.count(None) == len(cells):
                continue
        yield prefix + key, cells
