"""JSON Lines, JSON lists of objects, and the tables that pandas writes as one object."""

import json
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

import polars as pl

from nearbayes.errors import InputError
from nearbayes.io.dialect import Dialect
from nearbayes.io.formats.arrays import unnested
from nearbayes.io.formats.mixed import typed_column
from nearbayes.io.header import column_names, count_known
from nearbayes.io.spelling import as_written
from nearbayes.io.table import Chunk

# Of these escapes, only half a surrogate pair is no character. Cutting a text can leave one.
_ESCAPE = re.compile(r"(?i)(\\\\|\\ud[89ab]..\\ud[c-f]..)|\\ud[89a-f][0-9a-f]{2}")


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
            yield Chunk(frame.hstack(empty), decimal)
        lines += block.count("\n")


def read_json(text: str, name: str, dialect: Dialect) -> Iterator[Chunk]:
    try:
        objects = json.loads(_without_half_characters(text))
    except (ValueError, RecursionError) as error:
        raise InputError(f"{name} is not JSON ({error}). Mend it there.") from error
    if isinstance(objects, dict):
        rows = _objects_of_table(objects, name, dialect)
        objects = [objects] if rows is None and "\n" not in text.strip() else rows  # one JSON line
    if not _all_of(dict, objects):
        raise InputError(f"{name} is not a list of JSON objects. Give one object for each row.")
    yield Chunk(_frame(objects, _decimal(dialect)), _decimal(dialect))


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


def _parse_lines(block: str, name: str, lines_before: int) -> list[dict[str, Any]]:
    objects = []
    for number, line in enumerate(_without_half_characters(block).split("\n"), lines_before + 1):
        try:
            if line.strip():
                objects.append({**json.loads(line)})
        except (ValueError, TypeError, RecursionError) as error:
            raise InputError(
                f"{name}, line {number} is not a JSON object: {line[:60]!r}. "
                "Give one whole object on each line."
            ) from error
    return objects


def _frame(objects: list[dict[str, Any]], decimal: str) -> pl.DataFrame:
    return pl.DataFrame(list(_columns(objects, "", decimal)))


def _columns(objects: list[dict[str, Any]], prefix: str, decimal: str) -> Iterator[pl.Series]:
    for key in dict.fromkeys(key for row in objects for key in row):
        cells = [row.get(key) for row in objects]
        if dict in set(map(type, cells)):
            inner = [cell if type(cell) is dict else {} for cell in cells]
            yield from _columns(inner, f"{prefix}{key}.", decimal)
            cells = [None if type(cell) is dict else cell for cell in cells]
            if cells.count(None) == len(cells):
                continue
        yield typed_column(prefix + key, cells, decimal)
